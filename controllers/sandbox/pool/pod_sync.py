"""Creates, changes and deletes one pool's Pods during one sync."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from controllers.sandbox.env.pool_spec import DEFAULT_MAX_UNAVAILABLE
from controllers.sandbox.env.problems import explanation
from controllers.sandbox.max_unavailable import pods_allowed
from controllers.sandbox.pool import deletions, transitions
from controllers.sandbox.pool.cache import pods_of
from controllers.sandbox.pool.marks import POD_FINALIZER, POOL_LABEL, STARTING, STOPPING
from controllers.sandbox.pool.pods import has_ended, is_claimed, new_pod, phase_of, waiting_reason
from controllers.sandbox.pool.spec import revision_of
from controllers.sandbox.pool.status import PoolContext, report
from controllers.sandbox.pool.times import latest_time
from kit import Object, PermanentError
from kit.objects import label_problem
from kit.runtime import ApiError, ConflictError, NotFoundError, TransportError

# A step writes at most so many Pods, so that claims and other pools do not wait behind a large change. Those writes
# trigger the next sync.
BATCH = 50
# Every sync reads all of a pool's Pods, so one huge pool would slow down the others.
MOST_REPLICAS = 5000
# An unclaimed Pod that has ended is replaced only at this age, in seconds. Otherwise a template whose Pods fail at once
# would have Pods created as fast as the API server allows.
SHORTEST_LIFE = 10


class PodSync:
    """A Pod that cannot be written does not stop the others. Such errors are raised after the status has been set."""

    def __init__(self, ctx: PoolContext) -> None:
        self._ctx = ctx
        self._client = ctx.client
        self._now = ctx.client.clock.time()
        self._pods = pods_of(ctx, ctx.obj)
        self._errors: list[Exception] = []
        self._has_written = False

    def reconcile(self) -> None:
        self._run(self._tend_claims, self._delete_used, self._unblock_deletions, self._resize)

    def delete_all(self) -> bool:
        """Return whether all Pods are gone."""
        self._run(lambda: self._delete(self._pods), self._unblock_deletions)
        return not self._pods

    def _run(self, *steps: Callable[[], None]) -> None:
        for step in steps:
            step()
            if self._has_written:
                self._pods, self._has_written = pods_of(self._ctx, self._ctx.obj), False  # the cache shows our writes
        report(self._ctx, self._pods)
        if self._errors:
            raise self._errors[0]

    def _tend_claims(self) -> None:
        for pod in self._pods:
            if is_claimed(pod) and not pod.deleting and not has_ended(pod):
                with self._going_on():
                    self._tend_claim(pod)

    def _tend_claim(self, pod: Object) -> None:
        if phase_of(pod) == STARTING and transitions.has_started(pod):
            self._client.patch(pod, transitions.starting_to_running(pod, self._now), type="strategic")
            self._has_written = True
        elif stop := transitions.due_stop(pod, self._now):
            self._client.patch(pod, transitions.stopping(pod, stop, self._now), type="strategic")
            self._has_written = True
            cause = ", ".join(filter(None, (stop.failure, waiting_reason(pod))))
            is_routine = stop.failure == "IdleTimeout"
            self._ctx.event("SandboxStopped", f"stopped the sandbox in Pod {pod.name}: {cause}", warning=not is_routine)
        else:
            self._ctx.requeue_after(transitions.deadline_of(pod) - self._now)

    def _delete_used(self) -> None:
        """A released Pod is never used again, because its volumes and sidecars may hold the last user's files."""
        used = [pod for pod in self._pods if phase_of(pod) == STOPPING]
        for pod in self._pods:
            if has_ended(pod) and phase_of(pod) != STOPPING:
                if not is_claimed(pod) and (wait := latest_time(pod) + SHORTEST_LIFE - self._now) > 0:
                    self._ctx.requeue_after(wait)
                else:
                    used.append(pod)
        self._delete(used)

    def _unblock_deletions(self) -> None:
        held = [pod for pod in self._pods if pod.deleting and POD_FINALIZER in pod.metadata.get("finalizers", ())]
        for pod in held[:BATCH]:
            with self._going_on():
                self._client.remove_finalizer(pod, POD_FINALIZER)
                self._has_written = True

    def _resize(self) -> None:
        recipe = self._ctx.spec
        if len(self._pods) < recipe.replicas:
            self._create(recipe.replicas - len(self._pods))
        elif len(self._pods) > recipe.replicas:
            self._delete(deletions.surplus(self._pods, recipe.replicas))
        elif (revision := revision_of(recipe.template)) and (outdated := deletions.outdated(self._pods, revision)):
            self._delete(deletions.next_to_replace(self._pods, outdated, max(self._max_unavailable(), 1)))

    def _max_unavailable(self) -> int:
        value, replicas = self._ctx.spec.max_unavailable, self._ctx.spec.replicas
        try:
            return pods_allowed(DEFAULT_MAX_UNAVAILABLE if value is None else value, replicas)
        except ValueError as error:
            message = f"spec.maxUnavailable: {error}; the rollout uses {DEFAULT_MAX_UNAVAILABLE}"
            self._ctx.event("InvalidMaxUnavailable", message, warning=True)
            return pods_allowed(DEFAULT_MAX_UNAVAILABLE, replicas)

    def _create(self, missing: int) -> None:
        pool, recipe = self._ctx.obj, self._ctx.spec
        try:
            if problem := label_problem(POOL_LABEL, pool.name):
                raise PermanentError(f"the pool's name cannot be a label of its Pods: {problem}")
            if recipe.replicas > MOST_REPLICAS:
                raise PermanentError(f"spec.replicas is above the limit of {MOST_REPLICAS}, so no Pod is created")
            pod = new_pod(pool, recipe)
            # The first error ends the step, because the other Pods would be refused for the same reason.
            for _ in range(min(missing, BATCH)):
                self._client.create(pod)
                self._has_written = True
        except (ApiError, PermanentError, TransportError) as error:
            self._errors.append(_without_pod_name(error))
        if self._has_written and (unenforced := [it for it in ("networkPolicy", "gateway") if pool["spec"].get(it)]):
            message = (
                f"sandbox-controller does not enforce spec.{' or spec.'.join(unenforced)} on the Pods that it runs"
            )
            self._ctx.event("NotEnforced", message, warning=True)

    def _delete(self, pods: list[Object]) -> None:
        for pod in [pod for pod in pods if not pod.deleting][:BATCH]:
            with self._going_on():
                # The precondition lets a claim win that the cache has not seen yet.
                self._client.delete(pod, resource_version=pod.resource_version)
                self._has_written = True

    @contextmanager
    def _going_on(self) -> Iterator[None]:
        try:
            yield
        except (ConflictError, NotFoundError):
            pass  # the Pod has changed, and that change triggers another sync
        except (ApiError, TransportError) as error:
            self._errors.append(error)


def _without_pod_name(error: Exception) -> Exception:
    """A new Pod's name is random, so with it each retry would write the status and record another Event."""
    if not isinstance(error, ApiError) or error.status not in (400, 403, 422):
        return error
    cause = re.sub(r'^pods "[^"]*" is forbidden: ', "", explanation(error))
    return type(error)(error.status, error.reason, f"a new Pod was refused: {cause}")
