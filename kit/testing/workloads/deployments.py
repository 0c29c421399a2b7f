"""The stand-in for the Deployment controller: how it makes, scales and deletes ReplicaSets."""

from kit.objects import Object
from kit.objects.codec import Json
from kit.objects.owners import owner_reference
from kit.testing.workloads.changes import Change, Creation, Edit, Removal, without_zeros
from kit.testing.workloads.deployment_status import REVISION, is_complete, rollout_limits, status_update
from kit.testing.workloads.pod_states import has_ended
from kit.testing.workloads.templates import (
    adopt_or_release,
    replicas_of,
    spec_of,
    status_of,
    template_hash,
    template_of,
)
from kit.testing.workloads.view import ClusterView

HASH_LABEL = "pod-template-hash"
_NOT_COPIED = (REVISION, "kubectl.kubernetes.io/last-applied-configuration")


def sync_deployment(view: ClusterView, deployment: Object) -> Change | None:
    if adoption := adopt_or_release(view, deployment, "ReplicaSet"):
        return adoption
    sets = sorted(view.controlled("ReplicaSet", deployment.namespace, deployment.uid), key=_revision)
    wanted_hash = template_hash(template_of(deployment))
    new = next((each for each in sets if each.labels.get(HASH_LABEL) == wanted_hash), None)
    old = [each for each in sets if each is not new]
    if deployment.deleting:
        return status_update(view, deployment, new, sets)
    if spec_of(deployment).get("paused"):
        change = _scale_while_paused(deployment, new, sets)
    elif (spec_of(deployment).get("strategy") or {}).get("type") == "Recreate":
        change = _recreate(view, deployment, new, old)
    else:
        change = _roll(view, deployment, new, old)
    return change or status_update(view, deployment, new, sets) or _trim_history(deployment, old)


def _scale_while_paused(deployment: Object, new: Object | None, sets: list[Object]) -> Change | None:
    scalable = [each for each in sets if replicas_of(each)] or ([new] if new else sets[-1:])
    return _scale(scalable[0], replicas_of(deployment)) if len(scalable) == 1 else None


def _recreate(view: ClusterView, deployment: Object, new: Object | None, old: list[Object]) -> Change | None:
    for each in old:
        if replicas_of(each):
            return _scale(each, 0)
    if not all(has_ended(pod) for each in old for pod in view.controlled("Pod", each.namespace, each.uid)):
        return None
    return _keep_newest(view, deployment, new, old, replicas_of(deployment))


def _roll(view: ClusterView, deployment: Object, new: Object | None, old: list[Object]) -> Change | None:
    wanted, (surge, unavailable) = replicas_of(deployment), rollout_limits(deployment)
    updated, outdated = replicas_of(new) if new else 0, sum(map(replicas_of, old))
    old_pods = sum(max(replicas_of(each), status_of(each).get("replicas", 0)) for each in old)
    room = max(wanted + surge - updated - old_pods, 0)
    if (change := _keep_newest(view, deployment, new, old, min(updated + room, wanted))) or new is None:
        return change
    # Old Pods may go as long as they and the available new Pods are enough. Those that are not available go first.
    spare = outdated + _available(new) - (wanted - unavailable)
    if spare <= 0:
        return None
    for each in old:
        if unhealthy := replicas_of(each) - _available(each):
            return _scale(each, replicas_of(each) - min(unhealthy, spare))
    oldest = next((each for each in old if replicas_of(each)), None)
    return _scale(oldest, max(replicas_of(oldest) - spare, 0)) if oldest else None


def _keep_newest(
    view: ClusterView, deployment: Object, new: Object | None, old: list[Object], replicas: int
) -> Change | None:
    """Make the ReplicaSet of the current template exist, with the highest revision and with this many replicas."""
    revision = max(_revision(old[-1]) + 1 if old else 1, _revision(new) if new else 0)
    annotations = {name: value for name, value in deployment.annotations.items() if name not in _NOT_COPIED}
    annotations[REVISION] = str(revision)
    wait = spec_of(deployment).get("minReadySeconds", 0)
    if new is None:
        made = _new_replica_set(deployment, annotations, {"replicas": replicas} | without_zeros(minReadySeconds=wait))
        return None if view.find("ReplicaSet", made.namespace, made.name) else Creation(made)
    if not annotations.items() <= new.annotations.items():
        return Edit(new, {"annotations": {**new.annotations, **annotations}})
    if spec_of(new).get("minReadySeconds", 0) != wait:
        return Edit(new, spec={"minReadySeconds": wait or None})
    return _scale(new, replicas)


def _new_replica_set(deployment: Object, annotations: Json, spec: Json) -> Object:
    template, selector = template_of(deployment), spec_of(deployment).get("selector") or {}
    label = {HASH_LABEL: template_hash(template)}
    given = template.get("metadata") or {}
    labels = (given.get("labels") or {}) | label
    metadata = {
        "name": f"{deployment.name}-{label[HASH_LABEL]}",
        "namespace": deployment.namespace,
        "labels": labels,
        "annotations": annotations,
        "ownerReferences": [owner_reference(deployment)],
    }
    spec["selector"] = selector | {"matchLabels": (selector.get("matchLabels") or {}) | label}
    spec["template"] = template | {"metadata": given | {"labels": labels}}
    return Object(apiVersion="apps/v1", kind="ReplicaSet", metadata=metadata, spec=spec)


def _trim_history(deployment: Object, old: list[Object]) -> Change | None:
    kept = [each for each in old if not each.deleting]
    excess = len(kept) - spec_of(deployment).get("revisionHistoryLimit", 10)
    if excess > 0 and (spec_of(deployment).get("paused") or is_complete(deployment, status_of(deployment))):
        for each in kept[:excess]:
            if not replicas_of(each) and not status_of(each).get("replicas"):
                return Removal(each)
    return None


def _scale(replica_set: Object, replicas: int) -> Edit | None:
    return None if replicas_of(replica_set) == replicas else Edit(replica_set, spec={"replicas": replicas})


def _available(replica_set: Object) -> int:
    """Pods that are about to be scaled away do not count."""
    return min(int(status_of(replica_set).get("availableReplicas", 0)), replicas_of(replica_set))


def _revision(replica_set: Object) -> int:
    revision = replica_set.annotations.get(REVISION, "")
    return int(revision) if revision.isdecimal() else 0
