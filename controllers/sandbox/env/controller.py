"""The SandboxEnv handler. It decides which changes trigger a sync, and runs the steps of a sync in order."""

import logging
from collections.abc import Container, Iterator

from controllers.sandbox.env.availability import report_availability, withdraw_availability
from controllers.sandbox.env.caches import RenderCaches
from controllers.sandbox.env.cluster_id_check import cluster_problem
from controllers.sandbox.env.limits import MOST_MEMBERS, limit_problem
from controllers.sandbox.env.pool_sync import POOL_REJECTED, PoolSync
from controllers.sandbox.env.problems import Problem
from controllers.sandbox.env.pull_secret import PREFIX
from controllers.sandbox.env.spec import segments, template_name
from controllers.sandbox.env.status import Outcome, full_status, guarded_status, is_told, problems_of
from controllers.sandbox.kinds import AGENT_NAME, ENV, POOL, Json
from controllers.sandbox.settings import Settings
from events import Event, EventfulError
from kit import ControllerHandler, ControllerKit, InformerFactory, Object, Result, TransientError, Watch
from kit.controller import generation_changed, labels_changed
from kit.objects import is_owned_by, merge_patch_between
from kit.runtime import ApiError, ConflictError
from kit.workqueue import ExponentialBackoff

log = logging.getLogger(__name__)


def env_kit(informers: InformerFactory, settings: Settings, *, sharded: bool) -> ControllerKit:
    """If `sharded`, shards split the caches of envs and pools. A pool of another replica's env is then fetched."""
    handler = SandboxHandler(informers, settings, sharded=sharded)
    envs, pools = (informers.informer(kind, sharded=sharded) for kind in (ENV, POOL))
    return ControllerKit(handler, informers.client, envs, [pools])


class SandboxHandler(ControllerHandler):
    """Reconciles the pools and the status of each SandboxEnv."""

    agent_name = AGENT_NAME
    kind = ENV

    def __init__(self, informers: InformerFactory, settings: Settings, *, sharded: bool) -> None:
        self._client = informers.client
        self._cluster_id = settings.cluster_id
        self._refresh_snapshots = settings.refresh_snapshots
        self._run_pools = settings.run_pools
        self._caches = RenderCaches(informers, pull_secret=settings.pull_secret, sharded=sharded)
        self._envs = self._caches.envs
        self._pools = informers.informer(POOL, sharded=sharded)
        self._envs.add_index("member", self._member_keys)
        self._checked_pools: dict[str, set[int]] = {}  # `PoolSync.checked` of each env's last sync
        self._rejections = ExponentialBackoff(first=5, longest=600)
        self.need_periodic_sync = bool(self._envs.resync_period)

    def predicate(self, old: Object, new: Object) -> bool:
        return generation_changed(old, new) or labels_changed(old, new)

    def watches(self) -> list[Watch]:
        watches = [Watch(self._caches.templates, lambda template: self._envs.keys_by_index("template", template.name))]
        if self._caches.secrets is not None:
            watches.append(Watch(self._caches.secrets, _env_of_secret, predicate=lambda old, new: False))
        return watches

    def on_controlled_object_update(self, pool: Object) -> list[str]:
        # Sync each env that lists a member of this name, because it may be waiting for the name to become free. Also
        # sync each env that owns the pool, because its owner reference may lack `controller: true`.
        owners = [f"{pool.namespace}/{each['name']}" for each in pool.owner_references if each["kind"] == ENV.name]
        return self._envs.keys_by_index("member", pool.key) + owners

    def sync(self, env: Object) -> Result:
        if env.deleting:
            return Result()
        template = self._caches.templates.get(template_name(env))
        members = segments(env).get(self._cluster_id, [])
        problem = cluster_problem(env, self._cluster_id, owns_pools=lambda: any(self._owned_pools(env)))
        if problem := problem or limit_problem(env, template, members):
            self._warn(env, [problem])
            status = guarded_status(env, problem, self._client.clock.time())
            return Result(self._write_status(env, status, None), event=None)

        work = PoolSync(
            self._client,
            self._pools,
            env,
            template,
            self._caches.has_secret(env),
            refresh_snapshots=self._refresh_snapshots,
            checked_before=self._checked_pools.pop(env.key, set()),
        )
        outcomes = [work.sync_member(member) for member in members]
        for pool in self._owned_pools(env, apart_from={outcome.name for outcome in outcomes}):
            work.delete(pool)
        if work.checked:
            self._checked_pools[env.key] = work.checked

        # The Event is recorded here and not returned, because the kit would drop it if the sync failed later.
        if event := work.event:
            self.recorder.record(env, event)
        self._warn(env, problems := problems_of(outcomes))
        error = _worst(work.errors)
        try:
            status = full_status(env, self._cluster_id, outcomes, self._client.clock.time())
            wrote = self._write_status(env, status, outcomes)
        except Exception:
            if error is None:
                raise
        if error is not None:
            raise _with_warning(error)
        return Result(wrote or event is not None, self._retry_delay(env, problems), event=None)

    def on_gone(self, namespace: str, name: str) -> None:
        self._rejections.forget(f"{namespace}/{name}")
        self._checked_pools.pop(f"{namespace}/{name}", None)

    def _member_keys(self, env: Object) -> list[str]:
        members = segments(env).get(self._cluster_id, [])
        return [f"{env.namespace}/{member['name']}" for member in members[:MOST_MEMBERS]]

    def _owned_pools(self, env: Object, apart_from: Container[str] = ()) -> Iterator[Object]:
        """Decode the env's pools one at a time, because together they can be large."""
        for namespace, _, name in (key.partition("/") for key in self._pools.keys_by_index("owner", env.uid)):
            pool = None if name in apart_from else self._pools.get(name, namespace=namespace)
            if pool is not None and is_owned_by(pool, env):
                yield pool

    def _warn(self, env: Object, problems: list[Problem]) -> None:
        """Log and record a Warning for each problem that the status does not report yet.

        Known problems are skipped, so that a restart or a resync writes nothing.
        """
        for problem in problems:
            if not is_told(env, problem):
                log.warning("%s: %s: %s", env, *problem)
                self.recorder.record(env, Event("Warning", *problem))

    def _retry_delay(self, env: Object, problems: list[Problem]) -> float | None:
        """A refused pool is tried again, because the cause may lie elsewhere, as in an admission policy."""
        if any(problem.reason == POOL_REJECTED for problem in problems):
            return self._rejections.next_delay(env.key)
        self._rejections.forget(env.key)
        return None

    def _write_status(self, env: Object, status: Json, outcomes: list[Outcome] | None) -> bool:
        if self._run_pools:
            report_availability(status, env, outcomes, self._client.clock.time())
        else:
            withdraw_availability(status)
        if status == env.get("status") or not (patch := merge_patch_between(env.get("status") or {}, status)):
            return False
        # A merge patch replaces whole lists, and other controllers have entries in these lists. The precondition keeps
        # the patch from overwriting their changes.
        precondition = {"resourceVersion": env.resource_version}
        self._client.patch(env, {"metadata": precondition, "status": patch}, subresource="status")
        return True


def _worst(errors: list[Exception]) -> Exception | None:
    """Choose the error to raise. Conflicts are routine, so any other error comes first."""
    return min(errors, key=lambda error: isinstance(error, ConflictError), default=None)


def _with_warning(error: Exception) -> Exception:
    """Attach a Warning if the API server has refused a pool write, because the status does not report that."""
    refusal = error.__cause__ if isinstance(error, TransientError) else error
    if isinstance(refusal, ApiError) and not isinstance(refusal, ConflictError):
        return EventfulError(error, Event("Warning", "PoolWriteFailed", f"{refusal}; it is being retried"))
    return error


def _env_of_secret(secret: Object) -> tuple[str, str] | None:
    return (secret.namespace, secret.name.removeprefix(PREFIX)) if secret.name.startswith(PREFIX) else None
