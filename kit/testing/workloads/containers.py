"""How the stand-in for the kubelet starts, restarts and stops one container. No real command runs."""

from kit.objects import Object
from kit.objects.codec import Json
from kit.testing.workloads.faults import PodFault
from kit.testing.workloads.pod_needs import why_not_started
from kit.testing.workloads.templates import spec_of
from kit.testing.workloads.view import ClusterView

_FIRST_DELAY, _LONGEST_DELAY = 10, 300  # seconds, before a container that has crashed is restarted


class Container:
    """Each method returns the container's next status. `before` is its status now, or empty."""

    def __init__(self, view: ClusterView, pod: Object, spec: Json, before: Json) -> None:
        self.spec = spec
        self.before = before
        self.state: Json = before.get("state") or {}
        self._view = view
        self._pod = pod
        self._image = spec.get("image", "")
        self._restarts: int = before.get("restartCount", 0)
        self._last: Json = before.get("lastState") or {}

    def waiting(self, why: Json) -> Json:
        return self._status({"waiting": why})

    def run(self, fault: PodFault | None, *, most_restarts: int) -> Json:
        if "terminated" in self.state:
            return self.before
        is_running = "running" in self.state
        if is_running and self.before.get("image") != self._image:
            self._last, is_running = self._ended(0), False
        if not is_running and (why := why_not_started(self._view, self._pod, self.spec)):
            return self.waiting(why)
        if fault in (PodFault.CRASH, PodFault.FAIL):
            return self._crash(most_restarts)
        if not is_running:
            self._restarts += bool(self._last)
            self.state = {"running": {"startedAt": self._view.stamp()}}
            self._view.memory().pop(("crashes", self.spec["name"]), None)
        return self._status(self.state, ready=fault is None)

    def stop(self, exit_code: int) -> Json:
        return self.before if "terminated" in self.state else self._status(self._ended(exit_code))

    def _crash(self, most_restarts: int) -> Json:
        """A crashing container runs for no time, so it is only ever seen waiting for its next restart."""
        if spec_of(self._pod).get("restartPolicy") == "Never":
            return self.stop(1)
        memory, name = self._view.memory(), self.spec["name"]
        crashes, restart_at = memory.get(("crashes", name), (0, 0.0))
        if crashes and self.before.get("image") == self._image:
            if crashes > most_restarts or not self._view.has_come(restart_at):
                return self.before
            self._restarts += 1
        else:
            crashes = 0
            self._restarts += bool(self._last) and ("running" not in self.state or self.before["image"] != self._image)
        delay = min(_FIRST_DELAY * 2 ** min(crashes, 10), _LONGEST_DELAY)
        memory["crashes", name] = crashes + 1, self._view.now + delay
        self._last = self._ended(1)
        duration = f"{delay // 60}m{delay % 60}s".removeprefix("0m")
        subject = f"container={name} pod={self._pod.name}_{self._pod.namespace}({self._pod.uid})"
        message = f"back-off {duration} restarting failed {subject}"
        return self.waiting({"reason": "CrashLoopBackOff", "message": message})

    def _ended(self, exit_code: int) -> Json:
        now = self._view.stamp()
        times = {"startedAt": self.state.get("running", {}).get("startedAt", now), "finishedAt": now}
        return {"terminated": {"exitCode": exit_code, "reason": "Error" if exit_code else "Completed"} | times}

    def _status(self, state: Json, *, ready: bool = False) -> Json:
        status = {
            "name": self.spec["name"],
            "image": self._image,
            "imageID": "",
            "state": state,
            "lastState": self._last,
            "ready": ready,
            "started": "running" in state,
            "restartCount": self._restarts,
        }
        if self._last or "waiting" not in state:
            status["imageID"] = self._image
            status["containerID"] = f"stand-in://{self._pod.uid}-{self.spec['name']}-{self._restarts}"
        return status
