"""One sync's work on an env's pools."""

from typing import NamedTuple

from controllers.sandbox.env.planning import NOT_OWNED, plan_member
from controllers.sandbox.env.problems import Problem, some
from controllers.sandbox.env.status import Outcome
from controllers.sandbox.kinds import HASH_LABEL, Json
from events import Event
from kit import Client, Object, TransientError
from kit.controller import SUCCESS_SYNCED
from kit.informers import Lister
from kit.objects import changed_fields
from kit.runtime import ApiError, NotOwnedError, is_transient, shortened

_SHOWN = 8
_FIELD_LENGTH = 120


class _PoolWrite(NamedTuple):
    operation: str
    pool: str
    fields: str = ""
    rollout: str = ""


class PoolSync:
    """One pool's failure stops no other: what is worth a retry is gathered in `errors`."""

    def __init__(
        self, client: Client, pools: Lister, env: Object, template: Object | None, has_pull_secret: bool
    ) -> None:
        self.errors: list[Exception] = []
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
            outcome.pool = self._live(member)  # the cache has now heard of it
            outcome.problem = NOT_OWNED
        except Exception as error:
            if is_transient(error):
                self.errors.append(error)
            else:
                cause = _explanation(error)
                outcome.problem = outcome.problem or Problem("PoolRejected", f"its pool was refused: {cause}")
        return outcome

    def delete(self, pool: Object) -> None:
        try:
            # The version keeps us off a pool that has left the env since the cache saw it.
            if not pool.deleting and self._client.delete(pool, resource_version=pool.resource_version):
                self._changes.append(_PoolWrite("deleted", pool.name))
        except Exception as error:
            # Even a refusal is retried: no member is left whose status could tell of it.
            self.errors.append(error if is_transient(error) else TransientError(error))

    @property
    def event(self) -> Event | None:
        """What was changed, if anything."""
        reason = "TemplateRollout" if any(each.rollout for each in self._changes) else SUCCESS_SYNCED
        return Event("Normal", reason, _message(self._changes)) if self._changes else None

    def _live(self, member: Json) -> Object | None:
        return self._pools.get(member["name"], namespace=self._env.namespace)

    def _sync(self, outcome: Outcome) -> None:
        live = outcome.pool
        pool, outcome.problem = plan_member(
            self._env, self._template, outcome.member, self._has_pull_secret, live, self._client.extract
        )
        if pool is None:
            return
        result = self._client.apply(pool, owner=self._env, create_only=live is None)
        outcome.pool = result.object
        if not result.changed:
            if live is None:
                self._sync(outcome)  # it was there after all, and may have values that must stay
            return
        old, new = (each.labels.get(HASH_LABEL) for each in (live or result.object, result.object))
        rolled_out = live is not None and old != new and live["spec"] != result.object["spec"]
        rollout = f"revision {old or 'none'} to {new or 'none'}" if rolled_out else ""
        fields = _changed_fields(live, result.object) if live else ""
        self._changes.append(_PoolWrite(result.operation, pool.name, fields, rollout))


def _changed_fields(before: Object, after: Object) -> str:
    """Names, and no values: a Pod template may hold a token. The hash labels would only repeat the revision."""
    parts = ("labels", "annotations", "ownerReferences")
    fields = changed_fields(*({"spec": each.get("spec")} for each in (before, after)))
    fields += changed_fields(
        *({"metadata": {name: each.metadata.get(name) or {} for name in parts}} for each in (before, after))
    )
    if after.labels.get(HASH_LABEL) != before.labels.get(HASH_LABEL):
        fields = [each for each in fields if HASH_LABEL not in each] or fields
    return some([shortened(each, _FIELD_LENGTH) for each in fields], ", ", _SHOWN)


def _message(changes: list[_PoolWrite]) -> str:
    """Pools that changed in the same fields share a clause."""
    alike: dict[tuple[str, str], list[str]] = {}
    for operation, name, fields, rollout in changes:
        alike.setdefault((operation, fields), []).append(f"{name} ({rollout})" if rollout else name)
    clauses = [
        f"{operation} pool{'s' * (len(names) > 1)} {some(names, ', ', _SHOWN)}{': ' * bool(fields)}{fields}"
        for (operation, fields), names in alike.items()
    ]
    return some(clauses, "; ", _SHOWN)


def _explanation(error: Exception) -> str:
    if not isinstance(error, ApiError):
        return str(error)
    # The server lists causes in a random order, and a message that changes would be written and recorded each time.
    causes = sorted(
        f"{each['field']}: {each['message']}" for each in error.causes if each.get("field") and "message" in each
    )
    return "; ".join(causes) or error.message
