"""The states of a Pod that the workload controllers tell apart."""

from kit.objects import Object
from kit.objects.codec import Json
from kit.testing.workloads.templates import spec_of, status_of
from kit.testing.workloads.view import ClusterView, seconds_of


def has_ended(pod: Object) -> bool:
    return status_of(pod).get("phase") in ("Succeeded", "Failed")


def is_active(pod: Object) -> bool:
    return not pod.deleting and not has_ended(pod)


def is_ready(pod: Object) -> bool:
    return _true_ready_condition(pod) is not None


def is_available(view: ClusterView, pod: Object, workload: Object) -> bool:
    """Whether the Pod has been ready for the workload's `minReadySeconds`."""
    if (ready := _true_ready_condition(pod)) is None:
        return False
    wait = spec_of(workload).get("minReadySeconds")
    return not wait or view.has_come(seconds_of(ready["lastTransitionTime"]) + wait)


def least_useful(pods: list[Object]) -> Object:
    """The Pod to delete first: one that is not scheduled, then not running, then not ready, and then the newest."""

    def usefulness(pod: Object) -> tuple[bool, bool, bool, int]:
        cost = pod.annotations.get("controller.kubernetes.io/pod-deletion-cost", "0")
        is_running = status_of(pod).get("phase") == "Running"
        number = int(cost) if cost.removeprefix("-").isdecimal() else 0
        return "nodeName" in spec_of(pod), is_running, is_ready(pod), number

    return min(sorted(pods, key=lambda pod: pod.metadata["creationTimestamp"])[::-1], key=usefulness)


def _true_ready_condition(pod: Object) -> Json | None:
    condition: Json
    for condition in status_of(pod).get("conditions") or ():
        if condition["type"] == "Ready":
            return condition if condition["status"] == "True" else None
    return None
