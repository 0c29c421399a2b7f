"""Creates, updates and deletes an env's pools during one sync, and describes those writes in an Event."""

from typing import NamedTuple

from controllers.sandbox.env.planning import NOT_OWNED, plan_member
from controllers.sandbox.env.problems import Problem, explanation, some
from controllers.sandbox.env.snapshots import outdated_problem
from controllers.sandbox.env.status import Outcome, reported_part
from controllers.sandbox.env.takeover import dropped_fields, managed_fields_after_takeover
from controllers.sandbox.kinds import HASH_LABEL, POOL, Json
from events import Event
from kit import Client, Object, TransientError
from kit.controller import SUCCESS_SYNCED
from kit.informers import Lister
from kit.objects import changed_fields, is_owned_by
from kit.runtime import NotFoundError, NotOwnedError, is_transient, shortened

POOL_REJECTED = "PoolRejected"

_SHOWN = 8
_FIELD_LENGTH = 120


class _PoolWrite(NamedTuple):
    operation: str
    pool: str
    fields: str = ""
    rollout: str = ""


class PoolSync:
    """Writes the pools of one env.

    A failure of one pool does not stop the others. Errors that should be retried are collected in `errors`.

    A cached pool does not show who owns its fields, so the pool is fetched when it has a field that the plan lacks.
    `checked` records those fetches. The env's next sync gets that set as `checked_before`, and does not repeat them.
    """

    def __init__(
        self,
        client: Client,
        pools: Lister,
        env: Object,
        template: Object | None,
        has_pull_secret: bool,
        *,
        refresh_snapshots: bool,
        checked_before: set[int],
    ) -> None:
        self.errors: list[Exception] = []
        self.checked: set[int] = set()
        self._checked_before = checked_before
        self._refresh = refresh_snapshots
        self._client = client
        self._pools = pools
        self._env = env
        self._template = template
        self._has_pull_secret = has_pull_secret
        self._changes: list[_PoolWrite] = []

    def sync_member(self, member: Json) -> Outcome:
        outcome = Outcome(member, self._live(member))
        try:
            self._sync(outcome)
        except NotOwnedError:
            # The apply found a pool of this name, so the cache now has it.
            outcome.pool = self._live(member)
            outcome.problem = NOT_OWNED
        except Exception as error:
            if is_transient(error):
                self.errors.append(error)
            else:
                cause = explanation(error)
                outcome.problem = outcome.problem or Problem(POOL_REJECTED, f"its pool was refused: {cause}")
        owned = outcome.pool if outcome.pool is not None and is_owned_by(outcome.pool, self._env) else None
        outcome.outdated = outdated_problem(
            self._env, self._template, member, self._has_pull_secret, owned, refresh=self._refresh
        )
        outcome.pool = outcome.pool and reported_part(outcome.pool)
        return outcome

    def delete(self, pool: Object) -> None:
        try:
            # The precondition protects a pool that the env has stopped owning since the pool was cached.
            if not pool.deleting and self._client.delete(pool, resource_version=pool.resource_version):
                self._changes.append(_PoolWrite("deleted", pool.name))
        except Exception as error:
            # Even a refused delete is retried, because the member is gone and so its status cannot report the error.
            self.errors.append(error if is_transient(error) else TransientError(error))

    @property
    def event(self) -> Event | None:
        """The Event that describes this sync's writes, or `None` if nothing changed."""
        reason = "TemplateRollout" if any(each.rollout for each in self._changes) else SUCCESS_SYNCED
        return Event("Normal", reason, _message(self._changes)) if self._changes else None

    def _live(self, member: Json) -> Object | None:
        return self._pools.get(member["name"], namespace=self._env.namespace)

    def _plan(self, outcome: Outcome) -> Object | None:
        pool, outcome.problem = plan_member(
            self._env,
            self._template,
            outcome.member,
            self._has_pull_secret,
            outcome.pool,
            self._client.extract,
            refresh_snapshots=self._refresh,
        )
        return pool

    def _plan_with_takeover(self, outcome: Outcome) -> Object | None:
        """Take fields over before the apply, so that one write both changes the hash and removes the dropped fields."""
        pool, live = self._plan(outcome), outcome.pool
        if pool is None or live is None or not (dropped := dropped_fields(live, pool)):
            return pool
        check = hash((live.uid, dropped))
        if check not in self._checked_before and check not in self.checked:
            outcome.pool = self._taken_over(live)
            pool = self._plan(outcome)
        self.checked.add(check)
        return pool

    def _taken_over(self, cached: Object) -> Object | None:
        """Return the pool after the takeover, which changes no value, or `None` if the pool is gone."""
        try:
            live = self._client.get(POOL, cached.name, namespace=cached.namespace)
            is_ours = is_owned_by(live, self._env) and not live.deleting
            if not is_ours or (entries := managed_fields_after_takeover(live, self._env)) is None:
                return live
            metadata = {"resourceVersion": live.resource_version, "managedFields": entries}
            return self._client.patch(live, {"metadata": metadata})
        except NotFoundError:
            return None

    def _sync(self, outcome: Outcome) -> None:
        if (pool := self._plan_with_takeover(outcome)) is None:
            return
        live = outcome.pool
        result = self._client.apply(pool, owner=self._env, create_only=live is None)
        outcome.pool = result.object
        if not result.changed:
            if live is None:
                # The pool already existed. Plan again, because some of its live values may have to be kept.
                self._sync(outcome)
            return
        old, new = (each.labels.get(HASH_LABEL) for each in (live or result.object, result.object))
        rolled_out = live is not None and old != new and live["spec"] != result.object["spec"]
        rollout = f"revision {old or 'none'} to {new or 'none'}" if rolled_out else ""
        fields = _changed_fields(live, result.object) if live else ""
        self._changes.append(_PoolWrite(result.operation, pool.name, fields, rollout))


def _changed_fields(before: Object, after: Object) -> str:
    """List the names of the fields that changed. Values are left out, because a Pod template may hold a token.

    The hash labels are left out too, unless nothing else changed, because they only repeat the revision.
    """
    parts = ("labels", "annotations", "ownerReferences")
    fields = changed_fields(*({"spec": each.get("spec")} for each in (before, after)))
    fields += changed_fields(
        *({"metadata": {name: each.metadata.get(name) or {} for name in parts}} for each in (before, after))
    )
    if after.labels.get(HASH_LABEL) != before.labels.get(HASH_LABEL):
        fields = [each for each in fields if HASH_LABEL not in each] or fields
    return some([shortened(each, _FIELD_LENGTH) for each in fields], ", ", _SHOWN)


def _message(changes: list[_PoolWrite]) -> str:
    """Build the Event's message. Pools with the same operation and the same changed fields are listed together."""
    alike: dict[tuple[str, str], list[str]] = {}
    for operation, name, fields, rollout in changes:
        alike.setdefault((operation, fields), []).append(f"{name} ({rollout})" if rollout else name)
    clauses = [
        f"{operation} pool{'s' * (len(names) > 1)} {some(names, ', ', _SHOWN)}{': ' * bool(fields)}{fields}"
        for (operation, fields), names in alike.items()
    ]
    return some(clauses, "; ", _SHOWN)
