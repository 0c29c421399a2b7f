"""Tells whether a real controller still has something to do for an object, without waiting for a timer.

A controller writes the status at the end of a sync. So once the status agrees with the spec and with the Pods, the
controller has acted on them. The other checks here are for the steps that no change of the status announces.
"""

from collections.abc import Callable

from kit.objects import Object, find_condition
from kit.objects.codec import Json
from kit.objects.object import finalizers_of
from kit.testing.fake.built_ins.admission import CLAIM_PROTECTION
from kit.testing.fake.collector import is_in_use
from kit.testing.workloads.deployment_status import REVISION, is_complete
from kit.testing.workloads.deployments import HASH_LABEL
from kit.testing.workloads.jobs import has_failed_too_often, true_condition
from kit.testing.workloads.pod_states import has_ended, is_active, is_ready
from kit.testing.workloads.stateful_sets import REVISION_LABEL, claim_templates, ordinals_of
from kit.testing.workloads.templates import adopt_or_release, replicas_of, spec_of, status_of, template_of
from kit.testing.workloads.view import ClusterView

_JOB_TRACKING = "batch.kubernetes.io/job-tracking"


def has_caught_up(view: ClusterView, obj: Object) -> bool:
    kind = obj["kind"]
    if kind == "Pod":
        return is_active(obj) or _JOB_TRACKING not in finalizers_of(obj)
    if kind == "PersistentVolumeClaim":
        pods = (each for each in view.by_uid.values() if each["kind"] == "Pod")
        return not obj.deleting or CLAIM_PROTECTION not in finalizers_of(obj) or is_in_use(obj, pods)
    if kind not in _BY_KIND or obj.deleting:
        return True
    child = "ReplicaSet" if kind == "Deployment" else "Pod"
    if kind != "Job" and status_of(obj).get("observedGeneration") != obj.generation:
        return False
    if kind != "Job" and adopt_or_release(view, obj, child, prefix=f"{obj.name}-" * (kind == "StatefulSet")):
        return False
    return _BY_KIND[kind](view, obj, view.controlled(child, obj.namespace, obj.uid))


def _deployment(view: ClusterView, deployment: Object, sets: list[Object]) -> bool:
    spec, status = spec_of(deployment), status_of(deployment)
    fields = "replicas", "readyReplicas", "availableReplicas"
    if not _reports(deployment, **{name: sum(status_of(each).get(name, 0) for each in sets) for name in fields}):
        return False
    if spec.get("paused"):
        return True
    new = next((each for each in sets if _unhashed(template_of(each)) == _unhashed(template_of(deployment))), None)
    old = [each for each in sets if each is not new and not each.deleting]
    has_old_pods = any(not has_ended(pod) for each in old for pod in view.controlled("Pod", each.namespace, each.uid))
    if spec["strategy"]["type"] == "Recreate" and has_old_pods:
        return not any(map(replicas_of, old))
    if new is None or new.annotations.get(REVISION) != deployment.annotations.get(REVISION):
        return False
    if is_complete(deployment, status):
        progress = find_condition(status, "Progressing")
        is_announced = progress is None or progress["reason"] == "NewReplicaSetAvailable"
        return is_announced and len(old) <= int(spec["revisionHistoryLimit"])
    if status_of(new).get("availableReplicas", 0) == replicas_of(new) > 0:
        # All new Pods are available, so the rollout can go on, unless it is waiting for nothing but old Pods to go.
        return replicas_of(new) == replicas_of(deployment) and not any(map(replicas_of, old))
    return any(map(replicas_of, old)) or replicas_of(new) == replicas_of(deployment)


def _replica_set(view: ClusterView, replica_set: Object, pods: list[Object]) -> bool:
    active = list(filter(is_active, pods))
    is_scaled = len(active) == replicas_of(replica_set) or find_condition(status_of(replica_set), "ReplicaFailure")
    return bool(is_scaled) and _reports(replica_set, replicas=len(active), readyReplicas=sum(map(is_ready, active)))


def _stateful_set(view: ClusterView, stateful_set: Object, pods: list[Object]) -> bool:
    spec, status = spec_of(stateful_set), status_of(stateful_set)
    ready = sum(map(is_ready, pods))
    updated = sum(not pod.deleting and pod.labels.get(REVISION_LABEL) == status.get("updateRevision") for pod in pods)
    if not _reports(stateful_set, replicas=len(pods), readyReplicas=ready, updatedReplicas=updated):
        return False
    if any(has_ended(pod) and not pod.deleting for pod in pods):
        return False
    for ordinal in ordinals_of(stateful_set):
        pod = view.find("Pod", stateful_set.namespace, f"{stateful_set.name}-{ordinal}")
        names = claim_templates(stateful_set, ordinal)
        claims = (view.find("PersistentVolumeClaim", stateful_set.namespace, name) for name in names)
        if pod is None and not any(claim and claim.deleting for claim in claims):
            return bool(spec.get("minReadySeconds")) and status.get("availableReplicas", 0) < ready
        if spec["podManagementPolicy"] != "Parallel" and (pod is None or pod.deleting or not is_ready(pod)):
            break
    return True


def _daemon_set(view: ClusterView, daemon_set: Object, pods: list[Object]) -> bool:
    wanted, active = status_of(daemon_set)["desiredNumberScheduled"], list(filter(is_active, pods))
    if any(has_ended(pod) and not pod.deleting for pod in pods):
        return False
    if len(active) != len(pods):
        return True  # the controller waits for a Pod to go
    if len(active) > wanted:
        return wanted > 0 and not all(map(is_ready, active))  # a surge that waits for its new Pod
    counts = {"currentNumberScheduled": wanted, "numberReady": sum(map(is_ready, active))}
    if spec_of(daemon_set)["updateStrategy"]["type"] != "OnDelete":
        counts["updatedNumberScheduled"] = wanted
    return len(active) == wanted and _reports(daemon_set, **counts)


def _job(view: ClusterView, job: Object, pods: list[Object]) -> bool:
    spec, status, active = spec_of(job), status_of(job), list(filter(is_active, pods))
    if spec.get("managedBy", "kubernetes.io/job-controller") != "kubernetes.io/job-controller":
        return True
    if true_condition(job, "Complete") or true_condition(job, "Failed"):
        return spec.get("ttlSecondsAfterFinished") != 0
    if true_condition(job, "FailureTarget") or true_condition(job, "SuccessCriteriaMet"):
        return False
    if status.get("uncountedTerminatedPods") != {} or bool(true_condition(job, "Suspended")) != spec["suspend"]:
        return False
    if has_failed_too_often(job, status.get("failed", 0), active):
        return False
    if spec["suspend"]:
        wanted = 0
    elif "completions" in spec:
        wanted = min(spec["parallelism"], spec["completions"] - status.get("succeeded", 0))
    else:
        wanted = len(active) if status.get("succeeded") else spec["parallelism"]
    is_backing_off = status.get("failed", 0) > 0 and len(active) < wanted
    is_about_to_finish = not (wanted or spec["suspend"]) and spec["parallelism"] > 0
    is_scaled = (len(active) == wanted or is_backing_off) and not is_about_to_finish
    return is_scaled and _reports(job, active=len(active), ready=sum(map(is_ready, active)))


def _reports(workload: Object, **counts: int) -> bool:
    return all(status_of(workload).get(name, 0) == count for name, count in counts.items())


def _unhashed(template: Json) -> Json:
    metadata = template.get("metadata") or {}
    return template | {"metadata": metadata | {"labels": (metadata.get("labels") or {}) | {HASH_LABEL: ""}}}


_BY_KIND: dict[str, Callable[[ClusterView, Object, list[Object]], bool]] = {
    "Deployment": _deployment,
    "ReplicaSet": _replica_set,
    "StatefulSet": _stateful_set,
    "DaemonSet": _daemon_set,
    "Job": _job,
}
