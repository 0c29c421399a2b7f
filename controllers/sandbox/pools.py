"""One sync's work on an env's pools."""

from controllers.sandbox.fields import dig, is_snapshot, template_name
from controllers.sandbox.kinds import HASH_LABEL, Json
from controllers.sandbox.members import keeps_live_values, new_pool, with_live_values
from controllers.sandbox.problems import Problem
from controllers.sandbox.status import Outcome
from controllers.sandbox.validation import RenderError
from events import Event
from kit import Client, Object, TransientError, is_transient
from kit.controller import SUCCESS_SYNCED
from kit.informers import Lister
from kit.objects import is_owned_by
from kit.runtime import ApiError, NotOwnedError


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
        self._changes: list[str] = []
        self._rolled_out = False

    def sync_member(self, member: Json) -> Outcome:
        outcome = Outcome(member, self._live(member))
        try:
            self._sync(outcome)
        except NotOwnedError:
            outcome.pool = self._live(member)  # the cache has now heard of it
            outcome.problem = Problem("PoolNotOwned", "a SandboxPool of that name exists and is not this env's")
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
                self._changes.append(f"deleted pool {pool.name}")
        except Exception as error:
            # Even a refusal is retried: no member is left whose status could tell of it.
            self.errors.append(error if is_transient(error) else TransientError(error))

    @property
    def event(self) -> Event | None:
        """What was changed, if anything."""
        reason = "TemplateRollout" if self._rolled_out else SUCCESS_SYNCED
        return Event("Normal", reason, "; ".join(self._changes)) if self._changes else None

    def _live(self, member: Json) -> Object | None:
        return self._pools.get(member["name"], namespace=self._env.namespace)

    def _sync(self, outcome: Outcome) -> None:
        member, live = outcome.member, outcome.pool
        pool = self._build(outcome)
        if live is None:
            if pool is not None:
                self._apply(outcome, pool, create_only=True)
        elif not is_owned_by(live, self._env):
            if pool is not None:
                raise NotOwnedError(str(live))
        elif live.deleting:
            return
        elif pool is None:
            self._scale_only(outcome, live)
        elif keeps_live_values(self._env, member):
            ours = self._client.extract(live)
            self._apply(outcome, with_live_values(pool, self._env, member, live, ours, self._has_pull_secret))
        else:
            self._apply(outcome, pool)

    def _build(self, outcome: Outcome) -> Object | None:
        if self._template is None and not is_snapshot(outcome.member):
            cause = f'SandboxTemplate "{template_name(self._env)}" does not exist'
            outcome.problem = Problem("TemplateNotFound", cause)
            return None
        try:
            return new_pool(self._env, self._template, outcome.member, self._has_pull_secret)
        except RenderError as error:
            outcome.problem = Problem("RenderFailed", str(error))
            return None

    def _scale_only(self, outcome: Outcome, live: Object) -> None:
        replicas = dig(outcome.member, "spec", "replicas")
        if replicas is not None and replicas != dig(live, "spec", "replicas"):
            ours = self._client.extract(live)
            ours.setdefault("spec", {})["replicas"] = replicas
            self._apply(outcome, ours)

    def _apply(self, outcome: Outcome, pool: Object, *, create_only: bool = False) -> None:
        before = outcome.pool
        result = self._client.apply(pool, owner=self._env, create_only=create_only)
        outcome.pool = result.object
        if not result.changed:
            if create_only:
                self._sync(outcome)  # it was there after all, and may have values that must stay
            return
        change = f"{result.operation} pool {pool.name}"
        old, new = (each.labels.get(HASH_LABEL) for each in (before or result.object, result.object))
        if old and new and old != new:
            self._rolled_out = True
            change += f" from revision {old} to {new}"
        self._changes.append(change)


def _explanation(error: Exception) -> str:
    if not isinstance(error, ApiError):
        return str(error)
    # The server lists causes in a random order, and a message that changes would be written and recorded each time.
    causes = sorted(
        f"{each['field']}: {each['message']}" for each in error.causes if each.get("field") and "message" in each
    )
    return "; ".join(causes) or error.message
