"""How far the rollout of a Deployment, StatefulSet or DaemonSet has come."""

from collections.abc import Callable

from kit.components.statuses import AliveStatus, GraceStatus, Operation, Report
from kit.objects import Object, find_condition
from kit.objects.codec import Json
from kit.runtime import PermanentError

_Waiting = tuple[AliveStatus, str] | None


def rollout_status(operation: Operation | None, live: Object) -> Report:
    """`Healthy` just when `kubectl rollout status` says that it is done.

    Under the strategy `OnDelete`, where kubectl has no answer, that is when all Pods are available, old or new.
    """
    status = live.get("status") or {}
    waiting = _kind(live)[0](live.get("spec") or {}, status)
    if not is_observed(live):
        replicas = live.get("spec", {}).get("replicas")
        scales = replicas is not None and replicas != status.get("replicas", 0)
        waiting = AliveStatus.SCALING if scales else AliveStatus.UPDATING, "its controller has not seen this spec yet"
    if waiting is None:
        return Report(AliveStatus.HEALTHY, f"{title(live)} is rolled out")
    state, text = waiting
    is_new = operation is Operation.CREATED or live.generation <= 1 or not status.get("observedGeneration")
    return Report(AliveStatus.CREATING if is_new and state != AliveStatus.FAILING else state, f"{title(live)}: {text}")


def rollout_grace(live: Object) -> Report:
    """A rollout that is stuck is `Degraded` even while the old Pods all serve."""
    state, text = rollout_status(None, live)
    if state is AliveStatus.HEALTHY:
        return Report(GraceStatus.HEALTHY, text)
    serving = (live.get("status") or {}).get(_kind(live)[1], 0)
    return Report(GraceStatus.DEGRADED if serving else GraceStatus.DOWN, text)


def is_observed(live: Object) -> bool:
    return bool((live.get("status") or {}).get("observedGeneration", 0) >= max(live.generation, 1))


def title(live: Object) -> str:
    return f"{live['kind']} {live.name}"


def _deployment(spec: Json, status: Json) -> _Waiting:
    wanted, updated = spec.get("replicas", 1), status.get("updatedReplicas", 0)
    old, available = status.get("replicas", 0) - updated, status.get("availableReplicas", 0)
    progress = (find_condition(status, "Progressing") or {}).get("reason")
    if progress == "ProgressDeadlineExceeded":
        return AliveStatus.FAILING, "it has exceeded its progress deadline"
    if updated >= wanted and old <= 0 and available >= updated:
        return None
    if (failure := find_condition(status, "ReplicaFailure")) and failure.get("status") == "True":
        return AliveStatus.FAILING, failure.get("message") or "its Pods cannot be created"
    state = AliveStatus.SCALING if progress == "NewReplicaSetAvailable" and old <= 0 else AliveStatus.UPDATING
    if updated < wanted:
        return state, f"{updated} of {wanted} Pods are up to date"
    return state, f"{old} old Pods remain" if old > 0 else f"{available} of {updated} Pods are available"


def _stateful_set(spec: Json, status: Json) -> _Waiting:
    wanted, ready, updated = spec.get("replicas", 1), status.get("readyReplicas", 0), status.get("updatedReplicas", 0)
    strategy, revises = spec.get("updateStrategy") or {}, status.get("updateRevision") != status.get("currentRevision")
    if ready < wanted:
        return AliveStatus.UPDATING if revises else AliveStatus.SCALING, f"{ready} of {wanted} Pods are ready"
    if strategy.get("type") == "OnDelete":
        return None
    # Without a strategy, the server's default is a rolling update with a partition of 0.
    if (rolling := strategy.get("rollingUpdate", None if strategy else {})) is not None:
        due = wanted - rolling.get("partition", 0)
        return (AliveStatus.UPDATING, f"{updated} of {due} Pods are up to date") if updated < due else None
    return (AliveStatus.UPDATING, f"{updated} of {wanted} Pods are up to date") if revises else None


def _daemon_set(spec: Json, status: Json) -> _Waiting:
    wanted, updated = status.get("desiredNumberScheduled", 0), status.get("updatedNumberScheduled", 0)
    if updated < wanted and (spec.get("updateStrategy") or {}).get("type") != "OnDelete":
        return AliveStatus.UPDATING, f"{updated} of {wanted} Pods are up to date"
    available = status.get("numberAvailable", 0)
    return (AliveStatus.SCALING, f"{available} of {wanted} Pods are available") if available < wanted else None


# What each waits for, and the field that counts its serving Pods.
_KINDS: dict[str, tuple[Callable[[Json, Json], _Waiting], str]] = {
    "Deployment": (_deployment, "availableReplicas"),
    "StatefulSet": (_stateful_set, "readyReplicas"),
    "DaemonSet": (_daemon_set, "numberAvailable"),
}


def _kind(live: Object) -> tuple[Callable[[Json, Json], _Waiting], str]:
    if live["kind"] not in _KINDS:
        raise PermanentError(f"rollout_status knows {', '.join(_KINDS)}, but not {live['kind']}")
    return _KINDS[live["kind"]]
