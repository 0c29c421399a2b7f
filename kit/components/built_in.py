"""Ready-made health and suspension. Each takes the options of its base, and any callback may be replaced."""

from typing import Any, Unpack

from kit.components.callback_parts import CallbackOptions, Task, Workload
from kit.components.part import Part, refuse
from kit.components.rollout import is_observed, rollout_grace, rollout_status, title
from kit.components.statuses import GraceStatus, Operation, Report, SuspensionStatus, TaskStatus
from kit.objects import Object, find_condition
from kit.objects.codec import Json


def scale_to_zero(obj: Object) -> None:
    """Set `spec.replicas` to 0. This is the default suspend mutation of `Deployment` and `StatefulSet`."""
    obj.setdefault("spec", {})["replicas"] = 0


def _scaled_down(live: Object) -> Report:
    if not is_observed(live):
        return Report(SuspensionStatus.PENDING, f"{title(live)}: its controller has not seen this spec yet")
    return _until_none(live, "replicas", "terminatingReplicas")


def _until_none(live: Object, *counts: str) -> Report:
    if left := sum((live.get("status") or {}).get(name) or 0 for name in counts):
        return Report(SuspensionStatus.SUSPENDING, f"{title(live)}: {left} Pods remain")
    return Report(SuspensionStatus.SUSPENDED, f"{title(live)} has no Pods")


def _true_condition(live: Object, *types: str) -> Json | None:
    found = (find_condition(live.get("status"), each) for each in types)
    return next((each for each in found if each and each.get("status") == "True"), None)


def job_status(operation: Operation | None, live: Object) -> Report:
    if _true_condition(live, "Complete"):
        return Report(TaskStatus.COMPLETED, f"{title(live)} is complete")
    if failed := _true_condition(live, "Failed", "FailureTarget"):
        return Report(TaskStatus.FAILING, f"{title(live)} has failed: {failed.get('message') or failed.get('reason')}")
    status = live.get("status") or {}
    if any(status.get(name) for name in ("active", "succeeded", "failed")):
        counts = ", ".join(f"{status.get(name, 0)} {name}" for name in ("active", "succeeded", "failed"))
        return Report(TaskStatus.RUNNING, f"{title(live)} is running: {counts}")
    return Report(TaskStatus.PENDING, f"{title(live)} has no Pod yet")


def _job_grace(live: Object) -> Report:
    state, text = job_status(None, live)
    if state is TaskStatus.COMPLETED:
        return Report(GraceStatus.HEALTHY, text)
    return Report(GraceStatus.DEGRADED if state is TaskStatus.RUNNING else GraceStatus.DOWN, text)


def _suspend_job(obj: Object) -> None:
    obj.setdefault("spec", {})["suspend"] = True


def _job_stopped(live: Object) -> Report:
    if not _true_condition(live, "Suspended", "Complete", "Failed"):
        return Report(SuspensionStatus.PENDING, f"{title(live)}: its controller has not suspended it yet")
    return _until_none(live, "active", "terminating")


_ROLLED_OUT = CallbackOptions(converge_status=rollout_status, grace_status=rollout_grace)
_SCALED = _ROLLED_OUT | CallbackOptions(suspend_mutation=scale_to_zero, suspend_status=_scaled_down)
_DELETED = _ROLLED_OUT | CallbackOptions(delete_on_suspend=lambda obj: True)
_JOB = CallbackOptions(
    converge_status=job_status, grace_status=_job_grace, suspend_mutation=_suspend_job, suspend_status=_job_stopped
)


class Deployment(Workload):
    """Suspended by scaling to zero."""

    def __init__(self, obj: Any, **options: Unpack[CallbackOptions]) -> None:
        super().__init__(obj, **_SCALED | options)
        _require_kind(self, "apps", "Deployment")


class StatefulSet(Workload):
    """Suspended by scaling to zero."""

    def __init__(self, obj: Any, **options: Unpack[CallbackOptions]) -> None:
        super().__init__(obj, **_SCALED | options)
        _require_kind(self, "apps", "StatefulSet")


class DaemonSet(Workload):
    """It cannot be scaled, so it is deleted on suspend."""

    def __init__(self, obj: Any, **options: Unpack[CallbackOptions]) -> None:
        super().__init__(obj, **_DELETED | options)
        _require_kind(self, "apps", "DaemonSet")


class Job(Task):
    """Suspended by `spec.suspend`."""

    def __init__(self, obj: Any, **options: Unpack[CallbackOptions]) -> None:
        super().__init__(obj, **_JOB | options)
        _require_kind(self, "batch", "Job")
        if (self.object().get("spec") or {}).get("ttlSecondsAfterFinished") is not None:
            refuse(self, "with spec.ttlSecondsAfterFinished it would be deleted, made again and run again, forever")


def _require_kind(part: Part, group: str, name: str) -> None:
    if (part.kind.group, part.kind.name) != (group, name):
        refuse(part, f"it is not a {name} of the group {group}")
