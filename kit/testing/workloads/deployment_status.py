"""The status that the stand-in for the Deployment controller writes."""

import math

from kit.objects import Object, find_condition
from kit.objects.codec import Json
from kit.testing.workloads.changes import Edit, status_change, without_zeros
from kit.testing.workloads.templates import replicas_of, spec_of, status_of
from kit.testing.workloads.view import ClusterView, seconds_of

REVISION = "deployment.kubernetes.io/revision"
_DONE, _TIMED_OUT, _PAUSED = "NewReplicaSetAvailable", "ProgressDeadlineExceeded", "DeploymentPaused"
_NO_DEADLINE = 2**31 - 1


def rollout_limits(deployment: Object) -> tuple[int, int]:
    """How many Pods too many there may be during a rollout, and how many may be unavailable."""
    strategy, wanted = spec_of(deployment).get("strategy") or {}, replicas_of(deployment)
    if strategy.get("type") == "Recreate":
        return 0, 0
    rolling = strategy.get("rollingUpdate") or {}
    surge = math.ceil(_share(rolling.get("maxSurge", "25%"), wanted))
    unavailable = math.floor(_share(rolling.get("maxUnavailable", "25%"), wanted))
    return surge, min(unavailable if surge or unavailable else 1, wanted)


def is_complete(deployment: Object, status: Json) -> bool:
    wanted = replicas_of(deployment)
    return all(status.get(name, 0) == wanted for name in ("replicas", "updatedReplicas", "availableReplicas"))


def status_update(view: ClusterView, deployment: Object, new: Object | None, sets: list[Object]) -> Edit | None:
    """The revision annotation is written with the status, so it does not raise the generation."""

    def total(field: str) -> int:
        return sum(status_of(each).get(field, 0) for each in sets)

    available = total("availableReplicas")
    status = without_zeros(
        observedGeneration=deployment.generation,
        replicas=total("replicas"),
        updatedReplicas=new and status_of(new).get("replicas"),
        readyReplicas=total("readyReplicas"),
        availableReplicas=available,
        unavailableReplicas=max(sum(map(replicas_of, sets)) - available, 0),
    )
    revision = new and new.annotations.get(REVISION)
    is_new_revision = bool(revision) and revision != deployment.annotations.get(REVISION)
    if available >= replicas_of(deployment) - rollout_limits(deployment)[1]:
        availability = "True", "MinimumReplicasAvailable", "Deployment has minimum availability."
    else:
        availability = "False", "MinimumReplicasUnavailable", "Deployment does not have minimum availability."
    status["conditions"] = [_condition(view, deployment, "Available", *availability)]
    if progress := _progress(view, deployment, new, status, is_new_revision=is_new_revision):
        status["conditions"].append(progress)
    if is_new_revision:
        return Edit(deployment, {"annotations": {**deployment.annotations, REVISION: revision}}, status=status)
    return status_change(deployment, status)


def _progress(
    view: ClusterView, deployment: Object, new: Object | None, status: Json, *, is_new_revision: bool
) -> Json | None:
    def condition(value: str, reason: str, message: str) -> Json:
        return _condition(view, deployment, "Progressing", value, reason, message)

    deadline = spec_of(deployment).get("progressDeadlineSeconds", 600)
    if deadline == _NO_DEADLINE:
        return None
    current = find_condition(status_of(deployment), "Progressing")
    reason = current and current.get("reason")
    subject = f'ReplicaSet "{new.name}"' if new else f'Deployment "{deployment.name}"'
    if spec_of(deployment).get("paused"):
        return current if reason == _TIMED_OUT else condition("Unknown", _PAUSED, "Deployment is paused")
    if is_new_revision:
        return condition("True", "NewReplicaSetCreated", f'Created new replica set "{new and new.name}"')
    if reason == _DONE and status.get("replicas") == status.get("updatedReplicas"):
        return current  # scaling, or a Pod that stops being ready, is no rollout
    if is_complete(deployment, status):
        return condition("True", _DONE, f"{subject} has successfully progressed.")
    if reason == _PAUSED:
        return condition("Unknown", "DeploymentResumed", "Deployment is resumed")
    if current is None or _has_progressed(status_of(deployment), status):
        return condition("True", "ReplicaSetUpdated", f"{subject} is progressing.") | {"lastUpdateTime": view.stamp()}
    since = current.get("lastUpdateTime")
    if reason not in (_DONE, _TIMED_OUT) and since and view.has_come(seconds_of(since) + deadline):
        return condition("False", _TIMED_OUT, f"{subject} has timed out progressing.")
    return current


def _has_progressed(before: Json, after: Json) -> bool:
    def outdated(status: Json) -> int:
        return int(status.get("replicas", 0) - status.get("updatedReplicas", 0))

    rising = ("updatedReplicas", "readyReplicas", "availableReplicas")
    return outdated(after) < outdated(before) or any(after.get(name, 0) > before.get(name, 0) for name in rising)


def _condition(view: ClusterView, deployment: Object, name: str, value: str, reason: str, message: str) -> Json:
    current = find_condition(status_of(deployment), name) or {}
    if (current.get("status"), current.get("reason"), current.get("message")) == (value, reason, message):
        return current
    since = current.get("lastTransitionTime") if current.get("status") == value else None
    times = {"lastUpdateTime": view.stamp(), "lastTransitionTime": since or view.stamp()}
    return {"type": name, "status": value, "reason": reason, "message": message} | times


def _share(amount: int | str, whole: int) -> float:
    return int(amount.removesuffix("%")) * whole / 100 if isinstance(amount, str) else amount
