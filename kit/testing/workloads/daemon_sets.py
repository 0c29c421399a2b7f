"""The stand-in for the DaemonSet controller, in a cluster of one node."""

from kit.objects import Object
from kit.testing.workloads.changes import Change, Creation, Removal, status_change, without_zeros
from kit.testing.workloads.node import NODE_LABELS
from kit.testing.workloads.pod_states import has_ended, is_available, is_ready
from kit.testing.workloads.stateful_sets import REVISION_LABEL
from kit.testing.workloads.templates import adopt_or_release, new_pod, spec_of, template_hash, template_of
from kit.testing.workloads.view import ClusterView


def sync_daemon_set(view: ClusterView, daemon_set: Object) -> Change | None:
    if adoption := adopt_or_release(view, daemon_set, "Pod"):
        return adoption
    template = template_of(daemon_set)
    revision = template_hash(template)
    fits = (spec_of(template).get("nodeSelector") or {}).items() <= NODE_LABELS.items()
    pods = view.controlled("Pod", daemon_set.namespace, daemon_set.uid)
    if not daemon_set.deleting and (change := _next_change(view, daemon_set, pods, revision, fits=fits)):
        return change
    oldest = sorted(pods, key=lambda pod: pod.labels.get(REVISION_LABEL) == revision)[: int(fits)]
    available = sum(is_available(view, pod, daemon_set) for pod in oldest)
    status = {
        "observedGeneration": daemon_set.generation,
        "desiredNumberScheduled": int(fits),
        "currentNumberScheduled": len(oldest),
        "numberMisscheduled": int(bool(pods) and not fits),
        "numberReady": sum(map(is_ready, oldest)),
    }
    updated = sum(pod.labels.get(REVISION_LABEL) == revision for pod in oldest)
    counts = without_zeros(
        updatedNumberScheduled=updated, numberAvailable=available, numberUnavailable=int(fits) - available
    )
    return status_change(daemon_set, status | counts)


def _next_change(
    view: ClusterView, daemon_set: Object, pods: list[Object], revision: str, *, fits: bool
) -> Change | None:
    strategy = spec_of(daemon_set).get("updateStrategy") or {}
    rolls = strategy.get("type") != "OnDelete"
    surges = rolls and (strategy.get("rollingUpdate") or {}).get("maxSurge", 0) not in (0, "0%")
    staying = [pod for pod in pods if not pod.deleting]
    new = [pod for pod in staying if not rolls or pod.labels.get(REVISION_LABEL) == revision]
    is_replaced = any(is_available(view, pod, daemon_set) for pod in new)
    for pod in staying:
        must_serve = surges and not is_replaced and is_ready(pod)
        if not fits or has_ended(pod) or pod in new[1:] or (pod not in new and not must_serve):
            return Removal(pod)
    if fits and not new and (surges or not pods):
        generation = daemon_set.annotations.get("deprecated.daemonset.template.generation", "1")
        labels = {REVISION_LABEL: revision, "pod-template-generation": generation}
        return Creation(new_pod(view, daemon_set, template_of(daemon_set), labels))
    return None
