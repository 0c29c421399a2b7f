"""What the controller would do to the pools of some envs. No I/O."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from controllers.sandbox.fields import segments, template_name
from controllers.sandbox.guard import cluster_problem
from controllers.sandbox.kinds import POOL, Json, schemas
from controllers.sandbox.members import plan_member
from controllers.sandbox.problems import Problem
from controllers.sandbox.pull_secret import pull_secret_name
from kit import Object
from kit.objects import changed_fields, is_owned_by


@dataclass
class State:
    """What a sync reads. Secrets and pools go by `namespace/name`; `extract` gives our part of a pool."""

    templates: dict[str, Object]
    secrets: set[str]
    pools: dict[str, Object] = field(default_factory=dict)
    extract: Callable[[Object], Object] = Object.copy


class Change(NamedTuple):
    """A pool that is created has no `before`, and is as the controller sends it. One that is deleted has no `after`."""

    before: Object | None
    after: Object | None


class Failure(NamedTuple):
    env: Object
    member: str | None
    problem: Problem


def preview(envs: list[Object], state: State, cluster_id: str) -> tuple[list[Change], list[Failure]]:
    """The deletions come first: a name that one env gives up is free for another."""
    pools, changes, failures, active = dict(state.pools), [], [], []
    by_owner: dict[str, list[Object]] = {}
    for pool in pools.values():
        for uid in {reference.get("uid", "") for reference in pool.owner_references}:
            by_owner.setdefault(uid, []).append(pool)

    for env in (env for env in envs if not env.deleting):
        owned = [pool for pool in by_owner.get(env.uid, ()) if is_owned_by(pool, env)]
        if problem := cluster_problem(env, cluster_id, owns_pools=bool(owned)):
            failures.append(Failure(env, None, problem))
            continue
        active.append((env, members := segments(env).get(cluster_id, [])))
        names = {member["name"] for member in members}
        for pool in owned:
            if pool.name not in names and not pool.deleting:
                del pools[pool.key]
                changes.append(Change(pool, None))

    for env, members in active:
        template = state.templates.get(template_name(env))
        has_secret = f"{env.namespace}/{pull_secret_name(env.name)}" in state.secrets
        for member in members:
            live = pools.get(key := f"{env.namespace}/{member['name']}")
            sent, problem = plan_member(env, template, member, has_secret, live, state.extract)
            if problem is not None:
                failures.append(Failure(env, member["name"], problem))
            if sent is not None:
                pools[key] = sent if live is None else _applied(live, state.extract(live), sent)
                if live is None or changed_fields(live, pools[key]):
                    changes.append(Change(live, pools[key]))
    return changes, failures


def overlaid(live: Mapping[str, Any], earlier: Any, now: Mapping[str, Any]) -> Json:
    """`live`, with what was set `earlier` and not `now` removed, and what is set `now` set. Lists are set whole."""
    earlier = earlier if isinstance(earlier, dict) else {}
    result = {name: value for name, value in live.items() if name not in earlier}
    for name, value in now.items():
        both_maps = isinstance(value, dict) and isinstance(live.get(name), dict)
        result[name] = overlaid(live[name], earlier.get(name), value) if both_maps else value
    return result


def _applied(live: Object, ours: Object, sent: Object) -> Object:
    """In a pool's spec, each field is replaced whole, apart from the runtimes."""
    spec = {name: value for name, value in live["spec"].items() if name not in ours.get("spec", {})} | sent["spec"]
    if runtimes := _runtimes(*(each.get("spec", {}).get("runtimes") or [] for each in (live, ours, sent))):
        spec["runtimes"] = runtimes
    metadata = dict(live.metadata)
    for name in ("labels", "annotations"):
        metadata[name] = overlaid(getattr(live, name), ours.metadata.get(name), getattr(sent, name))
    metadata = {name: value for name, value in metadata.items() if value != {}}
    return live | {"metadata": metadata, "spec": schemas()[POOL.name].with_defaults({"spec": spec})["spec"]}


def _runtimes(live: list[Json], ours: list[Json], sent: list[Json]) -> list[Json]:
    """They merge by name, and others' stay."""
    if sent == ours:
        return live
    stored, earlier, now = ({each["name"]: each for each in listed} for listed in (live, ours, sent))
    theirs = {name: {k: v for k, v in each.items() if k not in earlier.get(name, ())} for name, each in stored.items()}
    merged = [theirs.get(name, {}) | each for name, each in now.items()]
    return merged + [each for name, each in stored.items() if name not in now and name not in earlier]
