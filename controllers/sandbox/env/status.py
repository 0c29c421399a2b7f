"""Computes an env's status from its members and their pools. This module does no I/O."""

from collections.abc import Iterable
from dataclasses import dataclass

from controllers.sandbox.env.problems import Problem, summarise
from controllers.sandbox.env.spec import template_name
from controllers.sandbox.fields import dig, main_container
from controllers.sandbox.kinds import TEMPLATE_VERSION_ANNOTATION, Json
from kit import Object
from kit.objects import deep_copy, find_condition, is_owned_by, set_condition, timestamp, without_nulls

READY = "Ready"
TEMPLATE_CONSISTENT = "TemplateConsistent"
_INT32_MAX = 2**31 - 1


@dataclass
class Outcome:
    """The state of a member after a sync.

    `pool` is the pool with the member's name, even if the env does not own it.
    """

    member: Json
    pool: Object | None = None
    problem: Problem | None = None

    @property
    def name(self) -> str:
        return str(self.member["name"])


def problems_of(outcomes: list[Outcome]) -> list[Problem]:
    return summarise((each.name, each.problem) for each in outcomes if each.problem)


def is_told(env: Object, problem: Problem) -> bool:
    """Return whether the env's Ready condition already reports the problem."""
    return problem.message in (dig(find_condition(env.get("status"), READY), "message") or "")


def guarded_status(env: Object, problem: Problem, now: float) -> Json:
    status: Json = deep_copy(env.get("status") or {})
    set_condition(status, READY, False, *problem, generation=env.generation, now=now)
    return status


def full_status(env: Object, cluster_id: str, outcomes: list[Outcome], now: float) -> Json:
    status: Json = deep_copy(env.get("status") or {})
    pools = {each.name: each.pool for each in outcomes if each.pool is not None and is_owned_by(each.pool, env)}
    observed = [_observe(env, each, pools.get(each.name)) for each in outcomes]

    status["memberCount"] = len(observed)
    status["desiredReplicas"], status["runningReplicas"], status["idleReplicas"] = _totals(observed)
    status.pop("scalingGroups", None)
    if groups := _scaling_groups([each for each in observed if each["name"] in pools]):
        status["scalingGroups"] = groups
    status["clusters"] = _clusters(status.get("clusters") or [], cluster_id, observed, now)

    for name, problem, otherwise in (
        (READY, _unready(cluster_id, outcomes, observed), ("AllMembersActive", "every member has its pool")),
        (TEMPLATE_CONSISTENT, _inconsistency(env, pools.values()), ("TemplatesMatch", "no pool is behind")),
    ):
        set_condition(status, name, problem is None, *(problem or otherwise), generation=env.generation, now=now)
    return status


def _observe(env: Object, outcome: Outcome, owned: Object | None) -> Json:
    if outcome.pool is None or outcome.pool.deleting:
        state = "Missing"
    else:
        state = "Active" if owned and dig(owned, "spec", "templateName") == template_name(env) else "Inconsistent"
    config = outcome.member.get("config") or {}
    observed: Json = {"name": outcome.name, "state": state}
    observed |= {name: config.get(name) for name in ("instanceType", "multiplier", "scalingGroup")}
    if owned is not None:
        replicas, status = dig(owned, "spec", "replicas") or 0, owned.get("status") or {}
        resources = config.get("inlineResources", dig(main_container(owned.get("spec")), "resources"))
        observed |= {
            "desiredReplicas": replicas,
            "currentReplicas": replicas,
            "idleCount": status.get("idleReplicas", 0),
            "runningCount": status.get("runningReplicas", 0),
            "pendingRequests": status.get("pendingRequests", 0),
            "updatedReplicas": status.get("updatedReplicas", 0),
            "updateRevision": status.get("updateRevision"),
            "templateVersion": owned.annotations.get(TEMPLATE_VERSION_ANNOTATION),
            "effectiveResources": without_nulls(resources) if isinstance(resources, dict) else None,
        }
    return {name: value for name, value in observed.items() if name == "name" or value not in (None, "")}


def _totals(observed: list[Json]) -> list[int]:
    names = ("desiredReplicas", "runningCount", "idleCount")
    return [min(sum(each.get(name, 0) for each in observed), _INT32_MAX) for name in names]


def _scaling_groups(observed: list[Json]) -> list[Json]:
    groups = []
    for name in sorted({each["scalingGroup"] for each in observed if "scalingGroup" in each}):
        desired, running, idle = _totals([each for each in observed if each.get("scalingGroup") == name])
        groups.append({"name": name, "totalDesired": desired, "totalRunning": running, "totalIdle": idle})
    return groups


def _clusters(entries: list[Json], cluster_id: str, observed: list[Json], now: float) -> list[Json]:
    local: Json = {"clusterID": cluster_id, "isLocal": True} | ({"observedMembers": observed} if observed else {})
    by_id = {each["clusterID"]: each for each in entries if each["clusterID"] == cluster_id or not each.get("isLocal")}
    before = dict(by_id.get(cluster_id, {}))
    taken_at = before.pop("lastSnapshotTime", None)
    by_id[cluster_id] = local | {"lastSnapshotTime": taken_at if taken_at and before == local else timestamp(now)}
    return list(by_id.values())


def _unready(cluster_id: str, outcomes: list[Outcome], observed: list[Json]) -> Problem | None:
    if not outcomes:
        return Problem("NoMembers", f'spec.clusters has no members for the local cluster "{cluster_id}"')
    if problems := problems_of(outcomes):
        return Problem(problems[0].reason, "; ".join(problem.message for problem in problems))
    for each in observed:
        if each["state"] != "Active":
            cause = "it has no pool yet" if each["state"] == "Missing" else "its pool does not name the env's template"
            return Problem(each["state"], f'member "{each["name"]}": {cause}')
    return None


def _inconsistency(env: Object, pools: Iterable[Object]) -> Problem | None:
    rollout = None
    for pool in pools:
        if (named := dig(pool, "spec", "templateName")) and named != template_name(env):
            return Problem("TemplateMismatch", f'pool "{pool.name}" names the template "{named}"')
        target, current = (dig(pool, "status", name) for name in ("updateRevision", "currentRevision"))
        if dig(pool, "spec", "replicas") and target and target != current:
            rollout = rollout or Problem("RolloutInProgress", f'pool "{pool.name}" is moving to revision {target}')
    return rollout
