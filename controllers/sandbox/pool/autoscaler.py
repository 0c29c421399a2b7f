"""Scales the pools of one env by their use. One sync scales them all, so two pools cannot race past a group's bound."""

import math
from typing import Any, NamedTuple

from controllers.sandbox.env.cluster_id_check import cluster_problem
from controllers.sandbox.env.limits import MOST_MEMBERS
from controllers.sandbox.env.spec import segments
from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import POOL, Json
from controllers.sandbox.pool.cache import pods_of
from controllers.sandbox.pool.marks import IDLE, LAST_CLAIM_TRIED, RUNNING
from controllers.sandbox.pool.pod_sync import MOST_REPLICAS
from controllers.sandbox.pool.pods import phase_of
from controllers.sandbox.pool.status import IDLE_ZERO_SINCE
from controllers.sandbox.pool.times import latest_time, time_in
from kit import Context, Object
from kit.objects import is_owned_by, timestamp
from kit.runtime import ApiError, ConflictError, TransportError

_LAST_UP, _LAST_DOWN = "lastScaleUpTime", "lastScaleDownTime"
_DEFAULTS = {
    ("scaleUpPolicy", "idleThresholdSeconds"): 30,
    ("scaleUpPolicy", "cooldownSeconds"): 30,
    ("scaleUpPolicy", "idleZeroQuietWindowSeconds"): 300,
    ("scaleDownPolicy", "idleTimeoutSeconds"): 300,
    ("scaleDownPolicy", "stabilizationSeconds"): 60,
}


class _Step(NamedTuple):
    """The replicas that a pool is to have, and the time from which that holds."""

    replicas: int
    due: float = 0.0


def autoscale(ctx: Context[Any], cluster_id: str) -> None:
    groups = [each for each in dig(ctx.spec, "autoscaling", "groups") or () if each.get("enabled")]
    members, errors = segments(ctx.obj).get(cluster_id, []), []
    if not groups or len(members) > MOST_MEMBERS or cluster_problem(ctx.obj, cluster_id, owns_pools=lambda: True):
        return
    by_group: dict[str, list[Json]] = {}
    for member in members:
        by_group.setdefault(dig(member, "config", "scalingGroup"), []).append(member)
    for group in groups:
        found = ((member, ctx.get(POOL, member["name"])) for member in by_group.get(group["name"], ()))
        pools = [(member, pool) for member, pool in found if pool and is_owned_by(pool, ctx.obj) and not pool.deleting]
        total = sum(pool["spec"]["replicas"] for _, pool in pools)
        for member, pool in pools:
            if dig(member, "spec", "replicas") is None:
                replicas = pool["spec"]["replicas"]
                wanted = _wanted(ctx, group, member, pool, others=total - replicas)
                # A failed write may still have taken effect, so it uses up room and frees none.
                total += max(wanted - replicas, 0)
                try:
                    if wanted != replicas:
                        _scale(ctx, pool, wanted)
                        total += min(wanted - replicas, 0)
                except ConflictError:
                    pass  # the pool has changed, and that change triggers another sync
                except (ApiError, TransportError) as error:
                    errors.append(error)
    if errors:
        raise errors[0]


def _wanted(ctx: Context[Any], group: Json, member: Json, pool: Object, others: int) -> int:
    """`others` is the sum of the replicas of the group's other pools."""
    now, pods, replicas = ctx.client.clock.time(), pods_of(ctx, pool), pool["spec"]["replicas"]
    running = sum(phase_of(pod) == RUNNING and not pod.deleting for pod in pods)
    if running > replicas:
        return running
    group_room = MOST_REPLICAS if group.get("maxReplicas") is None else group["maxReplicas"] - others
    most = min(dig(member, "config", "maxReplicas") or MOST_REPLICAS, group_room, MOST_REPLICAS)
    least = max(dig(member, "config", "minReplicas") or 0, (group.get("minReplicas") or 0) - others, running)
    step = _growth(group, pool, pods, running, most, now) or _shrinkage(group, pool, pods, least, now)
    if step and step.due > now:
        ctx.requeue_after(step.due - now)
    return step.replicas if step and step.due <= now else int(replicas)


def _growth(group: Json, pool: Object, pods: list[Object], running: int, most: int, now: float) -> _Step | None:
    replicas, idle_zero_since = pool["spec"]["replicas"], _status_time(pool, IDLE_ZERO_SINCE)
    # A pool that cannot create the Pods that it already wants, as under a quota, gains nothing from more replicas.
    if replicas >= most or not idle_zero_since or len(pods) < replicas or IDLE in map(phase_of, pods):
        return None
    due = max(
        idle_zero_since + _seconds(group, "scaleUpPolicy", "idleThresholdSeconds"),
        _status_time(pool, _LAST_UP) + _seconds(group, "scaleUpPolicy", "cooldownSeconds"),
    )
    window = _seconds(group, "scaleUpPolicy", "idleZeroQuietWindowSeconds")  # 0 means that no claim is needed
    if window and max(due, now) > (time_in(pool.annotations.get(LAST_CLAIM_TRIED)) or 0) + window:
        return None
    return _Step(min(replicas + max(1, math.ceil(running / 4)), most), due)


def _shrinkage(group: Json, pool: Object, pods: list[Object], least: int, now: float) -> _Step | None:
    replicas, live = pool["spec"]["replicas"], [pod for pod in pods if not pod.deleting]
    timeout = _seconds(group, "scaleDownPolicy", "idleTimeoutSeconds")
    # A Pod is never idle a second time, so it has been idle since its creation.
    expiries = sorted(latest_time(pod) + timeout for pod in live if phase_of(pod) == IDLE)
    del expiries[: max(len(live) - replicas, 0)]  # an earlier step has already given up these Pods
    if replicas <= least or not expiries:
        return None
    due = max(expiries[0], _status_time(pool, _LAST_DOWN) + _seconds(group, "scaleDownPolicy", "stabilizationSeconds"))
    expired = sum(each <= now for each in expiries)
    return _Step(max(replicas - min(math.ceil(replicas / 4), expired), least), due)


def _scale(ctx: Context[Any], pool: Object, replicas: int) -> None:
    before, now = pool["spec"]["replicas"], timestamp(ctx.client.clock.time())
    ctx.client.patch(pool, {"metadata": {"resourceVersion": pool.resource_version}, "spec": {"replicas": replicas}})
    reason, time = ("ScaledUp", _LAST_UP) if replicas > before else ("ScaledDown", _LAST_DOWN)
    ctx.event(reason, f"scaled pool {pool.name} from {before} to {replicas} replicas")
    ctx.client.patch(pool, {"status": {"autoscaling": {time: now}}}, subresource="status")


def _status_time(pool: Object, name: str) -> float:
    return time_in(dig(pool, "status", "autoscaling", name)) or 0.0


def _seconds(group: Json, policy: str, name: str) -> int:
    """Earlier CRDs had no schema for the policies, so a stored value may be of any type."""
    value = dig(group, policy, name)
    return value if type(value) is int and value >= 0 else _DEFAULTS[policy, name]
