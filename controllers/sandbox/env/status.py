"""Computes an env's status from its members and their pools. This module does no I/O."""

from collections.abc import Container, Iterable
from dataclasses import dataclass

from controllers.sandbox.env.problems import Problem, summarise
from controllers.sandbox.env.resources import reported_resources
from controllers.sandbox.env.spec import template_name
from controllers.sandbox.fields import dig, main_container
from controllers.sandbox.kinds import TEMPLATE_VERSION_ANNOTATION, Json
from kit import Object
from kit.objects import deep_copy, find_condition, is_owned_by, set_condition, timestamp, without_nulls

READY = "Ready"
TEMPLATE_CONSISTENT = "TemplateConsistent"
_INT32_MAX = 2**31 - 1

# The fields of an `observedMembers` entry that are computed here. Other controllers write the rest.
_FROM_CONFIG = ("instanceType", "multiplier", "scalingGroup")
_FROM_POOL = (
    *("desiredReplicas", "currentReplicas", "idleCount", "runningCount", "pendingRequests"),
    *("updatedReplicas", "updateRevision", "templateVersion", "effectiveResources"),
)


@dataclass
class Outcome:
    """The state of a member after a sync.

    `pool` is the `reported_part` of the pool with the member's name, even if the env does not own that pool. `outdated`
    is set for a snapshot that is behind its template.
    """

    member: Json
    pool: Object | None = None
    problem: Problem | None = None
    outdated: Problem | None = None

    @property
    def name(self) -> str:
        return str(self.member["name"])


def reported_part(pool: Object) -> Object:
    """Return the parts of the pool that the env's status depends on, so that a sync need not keep each pool whole."""
    whole, spec = pool.metadata, pool.get("spec") or {}
    metadata = {name: whole.get(name) for name in ("name", "namespace", "ownerReferences", "deletionTimestamp")}
    metadata["annotations"] = {TEMPLATE_VERSION_ANNOTATION: pool.annotations.get(TEMPLATE_VERSION_ANNOTATION)}
    container = {"resources": reported_resources(dig(main_container(spec), "resources"))}
    spec = {name: spec.get(name) for name in ("replicas", "templateName")}
    spec["template"] = {"spec": {"containers": [container]}}
    return Object(metadata=metadata, spec=spec, status=without_nulls(pool.get("status")))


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
    # Only the conditions are edited in place. The other fields are replaced, so they need no deep copy.
    status: Json = dict(env.get("status") or {})
    status["conditions"] = [dict(each) for each in status.get("conditions") or ()]
    pools = {each.name: each.pool for each in outcomes if each.pool is not None and is_owned_by(each.pool, env)}
    observed = [_observe(env, each, pools.get(each.name)) for each in outcomes]

    status["memberCount"] = len(observed)
    status["desiredReplicas"], status["runningReplicas"], status["idleReplicas"] = _totals(observed)
    earlier_groups = status.pop("scalingGroups", None)
    if groups := _scaling_groups([each for each in observed if each["name"] in pools]):
        status["scalingGroups"] = _with_others_fields(groups, earlier_groups)
    status["clusters"] = _clusters(status.get("clusters") or [], cluster_id, observed, now)

    for name, problem, otherwise in (
        (READY, _unready(cluster_id, outcomes, observed), ("AllMembersActive", "every member has its pool")),
        (TEMPLATE_CONSISTENT, _inconsistency(env, outcomes, pools.values()), ("TemplatesMatch", "no pool is behind")),
    ):
        set_condition(status, name, problem is None, *(problem or otherwise), generation=env.generation, now=now)
    return status


def _observe(env: Object, outcome: Outcome, owned: Object | None) -> Json:
    if outcome.pool is None or outcome.pool.deleting:
        state = "Missing"
    else:
        state = "Active" if owned and dig(owned, "spec", "templateName") == template_name(env) else "Inconsistent"
    config = outcome.member.get("config") or {}
    observed: Json = {name: config.get(name) for name in _FROM_CONFIG}
    if owned is not None:
        replicas, status = dig(owned, "spec", "replicas") or 0, owned.get("status") or {}
        if "inlineResources" in config:
            resources = reported_resources(config["inlineResources"])
        else:
            resources = dig(main_container(owned.get("spec")), "resources")
        observed |= {
            "desiredReplicas": replicas,
            "currentReplicas": replicas,
            "idleCount": status.get("idleReplicas", 0),
            "runningCount": status.get("runningReplicas", 0),
            "pendingRequests": status.get("pendingRequests", 0),
            "updatedReplicas": status.get("updatedReplicas", 0),
            "updateRevision": status.get("updateRevision"),
            "templateVersion": owned.annotations.get(TEMPLATE_VERSION_ANNOTATION),
            "effectiveResources": resources,
        }
    observed = {name: value for name, value in observed.items() if value is not None and value != ""}
    return {"name": outcome.name, "state": state, **observed}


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
    by_id = {each["clusterID"]: each for each in entries if each["clusterID"] == cluster_id or not each.get("isLocal")}
    before = dict(by_id.get(cluster_id, {}))
    taken_at = before.pop("lastSnapshotTime", None)
    local: Json = before | {"clusterID": cluster_id, "isLocal": True}
    earlier_members = local.pop("observedMembers", None)
    if observed:
        local["observedMembers"] = _with_others_fields(observed, earlier_members, computed=_FROM_CONFIG + _FROM_POOL)
    by_id[cluster_id] = local | {"lastSnapshotTime": taken_at if taken_at and before == local else timestamp(now)}
    return list(by_id.values())


def _with_others_fields(entries: list[Json], earlier: list[Json] | None, computed: Container[str] = ()) -> list[Json]:
    """Add to each entry the other fields of the earlier entry with its name.

    `computed` names the fields that are not kept even if the new entry lacks them.
    """
    kept = {each["name"]: {name: each[name] for name in each if name not in computed} for each in earlier or ()}
    return [kept.get(each["name"], {}) | each for each in entries]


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


def _inconsistency(env: Object, outcomes: list[Outcome], pools: Iterable[Object]) -> Problem | None:
    rollout = None
    for pool in pools:
        if (named := dig(pool, "spec", "templateName")) and named != template_name(env):
            return Problem("TemplateMismatch", f'pool "{pool.name}" names the template "{named}"')
        target, current = (dig(pool, "status", name) for name in ("updateRevision", "currentRevision"))
        if dig(pool, "spec", "replicas") and target and target != current:
            message = f'pool "{pool.name}" is moving to revision {target}'
            if claimed := sum(dig(pool, "status", name) or 0 for name in ("startingReplicas", "runningReplicas")):
                message += f"; that pauses while at least maxUnavailable Pods are claimed (claimed: {claimed})"
            rollout = rollout or Problem("RolloutInProgress", message)
    outdated = summarise((each.name, each.outdated) for each in outcomes if each.outdated)
    return outdated[0] if outdated else rollout
