"""The stand-in for the Job controller, and for the controller that deletes a finished Job after its TTL."""

from kit.objects import Object, find_condition
from kit.objects.codec import Json
from kit.testing.workloads.changes import Change, Creation, Removal, status_change, without_zeros
from kit.testing.workloads.pod_states import has_ended, is_active, is_ready, least_useful
from kit.testing.workloads.templates import new_pod, spec_of, status_of, template_of
from kit.testing.workloads.view import ClusterView, seconds_of

DEFAULT_BACKOFF_LIMIT = 6
_INDEX = "batch.kubernetes.io/job-completion-index"
_FIRST_DELAY, _LONGEST_DELAY = 10, 600  # seconds, before a failed Pod is replaced


def sync_job(view: ClusterView, job: Object) -> Change | None:
    if spec_of(job).get("managedBy", "kubernetes.io/job-controller") != "kubernetes.io/job-controller":
        return None
    if finished := true_condition(job, "Complete") or true_condition(job, "Failed"):
        ttl, since = spec_of(job).get("ttlSecondsAfterFinished"), finished.get("lastTransitionTime")
        if ttl is not None and since and not job.deleting and view.has_come(seconds_of(since) + ttl):
            return Removal(job, {"propagationPolicy": "Foreground"}, who="the TTL controller")
        return None
    return None if job.deleting else _JobSync(view, job).next_change()


class _JobSync:
    def __init__(self, view: ClusterView, job: Object) -> None:
        self._view = view
        self._job = job
        self._spec = spec = spec_of(job)
        self._pods = view.controlled("Pod", job.namespace, job.uid)
        self._active = list(filter(is_active, self._pods))
        self._parallelism = spec.get("parallelism", 1)
        self._completions = spec.get("completions", None if "parallelism" in spec else 1)
        # A real controller uses finalizers to count each Pod once, even if the Pod is deleted. This one remembers.
        memory = view.memory()
        self._running: dict[str, None] = memory.setdefault("running", {})  # UIDs
        self._succeeded: list[str | None] = memory.setdefault("succeeded", [])  # completion indexes
        self._failed: list[float] = memory.setdefault("failed", [])  # times
        self._recent_failures: list[float] = memory.setdefault("failed since the last success", [])
        self._count_ended_pods()

    def next_change(self) -> Change | None:
        outcome = self._outcome()
        wanted = 0 if outcome or self._spec.get("suspend") else self._wanted()
        if len(self._active) > wanted:
            pod = least_useful(self._active)
            if not outcome:
                self._running.pop(pod.uid, None)  # a Pod that is merely not needed has not failed
            return Removal(pod)
        if len(self._active) < wanted and self._has_backed_off():
            return Creation(self._new_pod())
        return status_change(self._job, self._status(outcome))

    def _count_ended_pods(self) -> None:
        active = {pod.uid: None for pod in self._active}
        for uid in [each for each in self._running if each not in active]:
            del self._running[uid]
            pod = self._view.by_uid.get(uid)
            if pod is not None and status_of(pod).get("phase") == "Succeeded":
                self._succeeded.append(pod.annotations.get(_INDEX))
                self._recent_failures.clear()
            else:
                self._failed.append(self._view.now)
                self._recent_failures.append(self._view.now)
        self._running.update(active)

    def _wanted(self) -> int:
        if self._completions is None:
            return len(self._active) if self._succeeded else int(self._parallelism)
        return int(min(self._parallelism, max(self._completions - len(self._succeeded), 0)))

    def _has_backed_off(self) -> bool:
        if not (failures := self._recent_failures):
            return True
        return self._view.has_come(failures[-1] + min(_FIRST_DELAY * 2 ** min(len(failures) - 1, 10), _LONGEST_DELAY))

    def _outcome(self) -> tuple[str, str, str] | None:
        """The type, reason and message of the condition with which the Job ends. Once it is decided, it stays."""
        memory = self._view.memory()
        memory["outcome"] = outcome = memory.get("outcome") or self._decide()
        return outcome

    def _decide(self) -> tuple[str, str, str] | None:
        if has_failed_too_often(self._job, len(self._failed), self._active):
            return "Failed", "BackoffLimitExceeded", "Job has reached the specified backoff limit"
        deadline, start = self._spec.get("activeDeadlineSeconds"), self._start_time()
        if deadline is not None and start and self._view.has_come(seconds_of(start) + deadline):
            return "Failed", "DeadlineExceeded", "Job was active longer than specified deadline"
        if not self._active and len(self._succeeded) >= (1 if self._completions is None else self._completions):
            return "Complete", "CompletionsReached", "Reached expected number of succeeded pods"
        return None

    def _start_time(self) -> str | None:
        if self._spec.get("suspend"):
            return None
        return status_of(self._job).get("startTime") or self._view.stamp()

    def _new_pod(self) -> Object:
        job = self._job
        pod = new_pod(self._view, job, template_of(job), {})
        if self._spec.get("completionMode") == "Indexed":
            taken = {*self._succeeded, *(each.annotations.get(_INDEX) for each in self._active)}
            index = next(str(each) for each in range(len(taken) + 1) if str(each) not in taken)
            for field in ("labels", "annotations"):
                pod.metadata[field] = pod.metadata.get(field, {}) | {_INDEX: index}
            pod["spec"]["hostname"] = f"{job.name}-{index}"
        return pod

    def _status(self, outcome: tuple[str, str, str] | None) -> Json:
        terminating = sum(pod.deleting and not has_ended(pod) for pod in self._pods)
        conditions = {each["type"]: each for each in status_of(self._job).get("conditions") or ()}

        def set_condition(name: str, value: str, reason: str, message: str) -> None:
            if conditions.get(name, {}).get("status") != value:
                times = dict.fromkeys(("lastProbeTime", "lastTransitionTime"), self._view.stamp())
                conditions[name] = {"type": name, "status": value, "reason": reason, "message": message} | times

        if outcome:
            name, reason, message = outcome
            set_condition("FailureTarget" if name == "Failed" else "SuccessCriteriaMet", "True", reason, message)
            if not terminating:
                set_condition(name, "True", reason, message)
        elif self._spec.get("suspend"):
            set_condition("Suspended", "True", "JobSuspended", "Job suspended")
        elif "Suspended" in conditions:
            set_condition("Suspended", "False", "JobResumed", "Job resumed")
        always = {"ready": sum(map(is_ready, self._active)), "terminating": terminating, "uncountedTerminatedPods": {}}
        return always | without_zeros(
            conditions=list(conditions.values()),
            startTime=self._start_time(),
            completionTime="Complete" in conditions and self._view.stamp(),
            active=len(self._active),
            succeeded=len(self._succeeded),
            failed=len(self._failed),
        )


def true_condition(job: Object, name: str) -> Json | None:
    condition = find_condition(status_of(job), name)
    return condition if condition and condition.get("status") == "True" else None


def has_failed_too_often(job: Object, failed_pods: int, active: list[Object]) -> bool:
    """Failed Pods count against the `backoffLimit`, and so do the restarts in the Pods that are active."""
    limit: int = spec_of(job).get("backoffLimit", DEFAULT_BACKOFF_LIMIT)
    fields = "initContainerStatuses", "containerStatuses"
    restarts: int = sum(
        each["restartCount"] for pod in active for name in fields for each in status_of(pod).get(name) or ()
    )
    return failed_pods > limit or restarts >= max(limit, 1)
