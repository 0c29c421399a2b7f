"""Judges whether an object of any kind is ready, by the rule that fits its kind."""

from kit.components.built_in import job_status
from kit.components.rollout import rollout_status, title
from kit.components.statuses import AliveStatus, TaskStatus
from kit.objects import Object, find_condition

_WORKLOADS = {("apps", "Deployment"), ("apps", "StatefulSet"), ("apps", "DaemonSet")}


def why_not_ready(live: Object, *, has_status: bool) -> str | None:
    """What the object still waits for, or `None` if it is ready.

    `has_status` says whether its kind has a status subresource. A custom kind without one need only exist.
    """
    kind = live.kind
    if live.deleting:
        return f"{title(live)} is being deleted"
    if (kind.group, kind.name) in _WORKLOADS:
        state, text = rollout_status(None, live)
        return None if state is AliveStatus.HEALTHY else text
    if (kind.group, kind.name) == ("batch", "Job"):
        state, text = job_status(None, live)
        return None if state is TaskStatus.COMPLETED else text
    status = live.get("status") if isinstance(live.get("status"), dict) else None
    if (ready := find_condition(status, "Ready")) is None:
        # A custom kind's group has a dot, and the groups under k8s.io are Kubernetes' own.
        is_custom = "." in kind.group and not kind.group.endswith(".k8s.io")
        reports_ready = (kind.group, kind.name) == ("", "Pod") or (is_custom and has_status)
        return f"{title(live)} has no Ready condition yet" if reports_ready else None
    observed = ready.get("observedGeneration", (status or {}).get("observedGeneration"))
    if isinstance(observed, int) and observed < live.generation:
        return f"{title(live)}: its controller has not seen this spec yet"
    if ready.get("status") == "True":
        return None
    cause = ready.get("message") or ready.get("reason")
    return f"{title(live)} is not ready" + (f": {cause}" if cause else "")
