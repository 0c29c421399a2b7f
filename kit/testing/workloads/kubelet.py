"""The stand-in for the scheduler and the kubelet."""

from ipaddress import IPv4Address

from kit.objects import Object
from kit.objects.codec import Json
from kit.objects.owners import controller_of
from kit.testing.workloads.changes import Change, Edit, Removal, status_change, without_zeros
from kit.testing.workloads.containers import Container
from kit.testing.workloads.faults import PodFault
from kit.testing.workloads.jobs import DEFAULT_BACKOFF_LIMIT
from kit.testing.workloads.node import NODE_IP, NODE_NAME
from kit.testing.workloads.pod_needs import why_unschedulable
from kit.testing.workloads.pod_states import has_ended
from kit.testing.workloads.stand_ins import StandIn
from kit.testing.workloads.templates import spec_of, status_of
from kit.testing.workloads.view import ClusterView

_POD_NETWORK = IPv4Address("10.244.0.1")
_KILLED = 137
_REPLACE_FAILED_PODS = ("ReplicaSet", "StatefulSet", "DaemonSet")


def sync_pod(view: ClusterView, pod: Object) -> Change | None:
    spec = spec_of(pod)
    if pod.deleting:
        # Only a Pod that its finalizers keep is there long enough for its last status to matter.
        if spec.get("nodeName") and pod.metadata.get("finalizers") and not has_ended(pod):
            return Edit(pod, status=_PodSync(view, pod).stopped(_KILLED))
        return Removal(pod, {"gracePeriodSeconds": 0}) if pod.metadata.get("deletionGracePeriodSeconds") else None
    if has_ended(pod):
        return None
    if spec.get("nodeName"):
        return status_change(pod, _PodSync(view, pod).next_status())
    if spec.get("schedulingGates"):
        return None
    if why := why_unschedulable(view, pod):
        unscheduled = {"status": "False", "reason": "Unschedulable", "message": f"0/1 nodes are available: {why}."}
        conditions = _conditions(view, pod, {"PodScheduled": unscheduled})
        change = status_change(pod, status_of(pod) | {"phase": "Pending", "conditions": conditions})
        return change and change._replace(who="the scheduler")
    return Edit(pod, spec={"nodeName": NODE_NAME}, status=_PodSync(view, pod).next_status())


KUBELET = StandIn("the kubelet", sync_pod)


class _PodSync:
    def __init__(self, view: ClusterView, pod: Object) -> None:
        self._view = view
        self._pod = pod
        self._controller = controller_of(pod) or {}
        self._init = self._containers("initContainers", "initContainerStatuses")
        self._main = self._containers("containers", "containerStatuses")

    def next_status(self) -> Json:
        everything = [*self._init, *self._main]
        faults = {each: self._fault(each) for each in everything}
        is_replaced = self._controller.get("kind") in _REPLACE_FAILED_PODS
        if any(faults[each] is PodFault.FAIL and (not is_replaced or "running" in each.state) for each in everything):
            return self.stopped(1)
        is_task = self._controller.get("kind") == "Job"
        if is_task and not any(faults.values()) and all("running" in each.state for each in self._main):
            return self.stopped(0)
        most_restarts, is_initialized, init = self._most_restarts(), True, []
        for each in self._init:
            if not is_initialized:
                init.append(each.waiting({"reason": "PodInitializing"}))
                continue
            status = each.run(faults[each], most_restarts=most_restarts)
            if not _is_sidecar(each.spec):
                status = each.stop(0) | {"ready": True} if status["ready"] else status | {"ready": False}
            init.append(status)
            is_initialized = status["started"] if _is_sidecar(each.spec) else status["ready"]
            is_initialized = is_initialized or status_of(self._pod).get("phase") == "Running"
        if is_initialized:
            main = [each.run(faults[each], most_restarts=most_restarts) for each in self._main]
        else:
            main = [each.waiting({"reason": "PodInitializing"}) for each in self._main]
        if any(map(_has_failed, init)) or (main and all(map(_has_failed, main))):
            phase = "Failed"
        else:
            phase = "Running" if is_initialized and all("containerID" in each for each in main) else "Pending"
        return self._status(phase, init, main, is_initialized=is_initialized)

    def stopped(self, exit_code: int) -> Json:
        init, main = ([each.stop(exit_code) for each in group] for group in (self._init, self._main))
        return self._status("Failed" if exit_code else "Succeeded", init, main, is_initialized=True)

    def _containers(self, field: str, status_field: str) -> list[Container]:
        before = {each["name"]: each for each in status_of(self._pod).get(status_field) or ()}
        specs = spec_of(self._pod).get(field) or ()
        return [Container(self._view, self._pod, each, before.get(each["name"], {})) for each in specs]

    def _fault(self, container: Container) -> PodFault | None:
        if (breaks := self._view.faults.breaks) and breaks(container.spec):
            return PodFault.NEVER_READY
        if not self._view.faults.rules:
            return None
        names = [self._pod.name, self._controller.get("name", "")]
        owner = self._view.by_uid.get(self._controller.get("uid", ""))
        if owner and (above := controller_of(owner)) and above["kind"] in ("Deployment", "CronJob"):
            names.append(above["name"])
        return self._view.faults.of(container.spec.get("image", ""), names)

    def _most_restarts(self) -> int:
        """Restarts end, so that a simulation comes to rest. They go on for long enough to make a Job fail."""
        owner = self._view.by_uid.get(self._controller.get("uid", "")) or Object()
        return max(DEFAULT_BACKOFF_LIMIT, min(int(spec_of(owner).get("backoffLimit", 0)), 100))

    def _status(self, phase: str, init: list[Json], main: list[Json], *, is_initialized: bool) -> Json:
        view, pod, before = self._view, self._pod, status_of(self._pod)
        true: Json = {"status": "True"}
        containers_ready = initialized = true
        if phase in ("Succeeded", "Failed"):
            containers_ready = {"status": "False", "reason": "PodFailed" if phase == "Failed" else "PodCompleted"}
        elif unready := [each["name"] for each in (*init, *main) if not each["ready"]]:
            containers_ready = _false("ContainersNotReady", "containers with unready status", unready)
        if not is_initialized:
            incomplete = [each["name"] for each in init if not each["ready"]]
            initialized = _false("ContainersNotInitialized", "containers with incomplete status", incomplete)
        conditions = {
            "PodReadyToStartContainers": {"status": "False"} if phase in ("Succeeded", "Failed") else true,
            "Initialized": initialized,
            "Ready": (self._closed_gate() or true) if containers_ready is true else containers_ready,
            "ContainersReady": containers_ready,
            "PodScheduled": true,
        }
        address = before.get("podIP") or str(_POD_NETWORK + view.serial("address"))
        return before | without_zeros(
            observedGeneration=pod.generation,
            phase=phase,
            conditions=_conditions(view, pod, conditions),
            hostIP=NODE_IP,
            hostIPs=[{"ip": NODE_IP}],
            podIP=address,
            podIPs=[{"ip": address}],
            startTime=before.get("startTime") or view.stamp(),
            initContainerStatuses=init,
            containerStatuses=main,
        )

    def _closed_gate(self) -> Json | None:
        if not (gates := spec_of(self._pod).get("readinessGates")):
            return None
        met = {each["type"] for each in status_of(self._pod).get("conditions") or () if each["status"] == "True"}
        closed = [each["conditionType"] for each in gates if each["conditionType"] not in met]
        return _false("ReadinessGatesNotReady", "readiness gates that are not true", closed) if closed else None


def _conditions(view: ClusterView, pod: Object, wanted: dict[str, Json]) -> list[Json]:
    """The Pod's conditions with these changes. Those that others have set are kept."""
    conditions = {each["type"]: each for each in status_of(pod).get("conditions") or ()}
    for name, fields in wanted.items():
        before = conditions.get(name, {})
        since = before.get("lastTransitionTime") if before.get("status") == fields["status"] else None
        conditions[name] = {"type": name, **fields, "lastProbeTime": None, "lastTransitionTime": since or view.stamp()}
    return list(conditions.values())


def _false(reason: str, what: str, names: list[str]) -> Json:
    return {"status": "False", "reason": reason, "message": f"{what}: [{' '.join(names)}]"}


def _is_sidecar(init_container: Json) -> bool:
    return init_container.get("restartPolicy") == "Always"


def _has_failed(status: Json) -> bool:
    return bool(status["state"].get("terminated", {}).get("exitCode"))
