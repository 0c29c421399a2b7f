"""The stand-in for the ReplicaSet controller."""

from kit.objects import Object
from kit.testing.workloads.changes import Change, Creation, Removal, status_change, without_zeros
from kit.testing.workloads.pod_states import is_active, is_available, is_ready, least_useful
from kit.testing.workloads.templates import adopt_or_release, new_pod, replicas_of, template_of
from kit.testing.workloads.view import ClusterView


def sync_replica_set(view: ClusterView, replica_set: Object) -> Change | None:
    if change := adopt_or_release(view, replica_set, "Pod"):
        return change
    pods = list(filter(is_active, view.controlled("Pod", replica_set.namespace, replica_set.uid)))
    if not replica_set.deleting:
        if len(pods) < replicas_of(replica_set):
            return Creation(new_pod(view, replica_set, template_of(replica_set), {}))
        if len(pods) > replicas_of(replica_set):
            return Removal(least_useful(pods))
    counts = without_zeros(
        fullyLabeledReplicas=len(pods),
        readyReplicas=sum(map(is_ready, pods)),
        availableReplicas=sum(is_available(view, pod, replica_set) for pod in pods),
    )
    return status_change(replica_set, {"replicas": len(pods), "observedGeneration": replica_set.generation} | counts)
