"""Predicts how the controller would change the pools of some envs. This module does no I/O."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from controllers.sandbox.env.cluster_id_check import cluster_problem
from controllers.sandbox.env.limits import limit_problem
from controllers.sandbox.env.planning import Plan, plan_member
from controllers.sandbox.env.problems import Problem
from controllers.sandbox.env.pull_secret import pull_secret_name
from controllers.sandbox.env.render import owner_reference_for_env
from controllers.sandbox.env.snapshots import outdated_problem
from controllers.sandbox.env.spec import segments, template_name
from controllers.sandbox.env.takeover import dropped_fields, managed_fields_after_takeover
from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import POOL, Json, schemas
from controllers.sandbox.settings import Settings
from kit import Object
from kit.objects import changed_fields, is_owned_by


@dataclass
class State:
    """The objects that a sync reads.

    Secrets and pools are keyed by `namespace/name`. `extract` returns the fields of a pool that the controller owns.
    """

    templates: dict[str, Object]
    secrets: set[str]
    pools: dict[str, Object] = field(default_factory=dict)
    extract: Callable[[Object], Object] = Object.copy


class PoolChange(NamedTuple):
    """One pool before and after a sync.

    For a created pool, `before` is `None` and `after` is what the controller would send. For a deleted pool, `after` is
    `None`.
    """

    before: Object | None
    after: Object | None


class PreviewFailure(NamedTuple):
    """A problem of an env or of one of its members.

    For a member's problem, `name` is the member's name and `place` is the path to the member from `spec.clusters`.
    An outdated snapshot is listed too, although it fails nothing.
    """

    env: Object
    problem: Problem
    name: str = ""
    place: tuple[int | str, ...] = ()


def preview(
    envs: list[Object], state: State, settings: Settings, failures: list[PreviewFailure]
) -> Iterator[PoolChange]:
    """Yield the changes that syncing `envs` would make, and append the failures to `failures`.

    No changed pool is kept, because all the pools together can be far larger than the envs and templates.
    Deletions come first, so that one env can use a pool name that another env gives up.
    """
    cluster_id = settings.cluster_id
    pools, active = dict(state.pools), []
    by_owner: dict[str, list[Object]] = {}
    for pool in pools.values():
        for uid in {reference.get("uid", "") for reference in pool.owner_references}:
            by_owner.setdefault(uid, []).append(pool)

    for env in (env for env in envs if not env.deleting):
        owned = [pool for pool in by_owner.get(env.uid, ()) if is_owned_by(pool, env)]
        template, members = state.templates.get(template_name(env)), segments(env).get(cluster_id, [])
        problem = cluster_problem(env, cluster_id, owns_pools=functools.partial(any, owned))
        if problem := problem or limit_problem(env, template, members):
            failures.append(PreviewFailure(env, problem))
            continue
        active.append((env, template, members))
        names = {member["name"] for member in members}
        for pool in owned:
            if pool.name not in names and not pool.deleting:
                del pools[pool.key]
                yield PoolChange(pool, None)

    for env, template, members in active:
        # Another env that names one of these pools needs to know only that the pool is not its own.
        taken = Object(metadata={"ownerReferences": [owner_reference_for_env(env)]})
        for index, member in enumerate(members):
            live = pools.get(key := f"{env.namespace}/{member['name']}")
            after, problems = _synced(env, template, member, live, state, refresh=settings.refresh_snapshots)
            for problem in problems:
                place = (list(segments(env)).index(cluster_id), "members", index)
                failures.append(PreviewFailure(env, problem, member["name"], place))
            if after is not None and (live is None or changed_fields(live, after)):
                pools[key] = taken
                yield PoolChange(live, after)


def _synced(
    env: Object, template: Object | None, member: Json, live: Object | None, state: State, *, refresh: bool
) -> tuple[Object | None, list[Problem]]:
    """Return the pool with the member's name as a sync would leave it, and the member's problems."""
    has_secret = secret_key(env) in state.secrets

    def plan(pool: Object | None) -> Plan:
        return plan_member(env, template, member, has_secret, pool, state.extract, refresh_snapshots=refresh)

    sent, problem = plan(live)
    after = sent or live
    if live is not None and sent is not None:
        taken_over = live
        if dropped_fields(live, sent) and (entries := managed_fields_after_takeover(live, env)):
            taken_over = live | {"metadata": live.metadata | {"managedFields": entries}}
            sent = plan(taken_over).pool or sent
        after = _applied(live, state.extract(taken_over), sent)
    owned = after if live is None or is_owned_by(live, env) else None
    outdated = outdated_problem(env, template, member, has_secret, owned, refresh=refresh)
    return after, [each for each in (problem, outdated) if each]


def secret_key(env: Object) -> str:
    """Return the `namespace/name` of the env's image pull Secret."""
    return f"{env.namespace}/{pull_secret_name(env.name)}"


def settable(obj: Mapping[str, Any]) -> Json:
    """Return the labels, annotations and spec, which are the parts of an object that rendering reads or writes."""
    metadata = {name: value for name in ("labels", "annotations") if (value := dig(obj, "metadata", name)) is not None}
    return {"metadata": metadata, "spec": obj.get("spec") or {}}


def with_settable(obj: Object, content: Json) -> Object:
    kept = {name: value for name, value in obj.metadata.items() if name not in ("labels", "annotations")}
    maps = {name: value for name, value in content["metadata"].items() if value}
    return obj | {"metadata": kept | maps, "spec": content["spec"]}


def _applied(live: Object, ours: Object, sent: Object) -> Object:
    return with_settable(live, schemas()[POOL.name].after_apply(settable(live), settable(ours), settable(sent)))
