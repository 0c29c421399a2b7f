"""Computes the condition that says whether one of an env's sandboxes can be claimed. This module does no I/O."""

from controllers.sandbox.env.status import Outcome
from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import Json
from kit import Object
from kit.objects import is_owned_by, set_condition

SANDBOX_AVAILABLE = "SandboxAvailable"


def report_availability(status: Json, env: Object, outcomes: list[Outcome] | None, now: float) -> None:
    """`outcomes` is `None` if the members have not been synced."""
    verdict: tuple[bool | None, str, str]
    if outcomes is None:
        verdict = (None, "PoolsNotRead", "the Ready condition says why")
    elif any(_has_ready_idle_pod(each.pool) for each in outcomes if each.pool and is_owned_by(each.pool, env)):
        verdict = (True, "IdlePodsAvailable", "a sandbox can be claimed")
    else:
        verdict = (False, "NoIdlePodsAvailable", "no pool has an idle Pod that is ready")
    set_condition(status, SANDBOX_AVAILABLE, *verdict, generation=env.generation, now=now)


def withdraw_availability(status: Json) -> None:
    """Without --run-pools, a condition from an earlier run would never be updated again."""
    status["conditions"] = [each for each in status["conditions"] if each.get("type") != SANDBOX_AVAILABLE]


def _has_ready_idle_pod(pool: Object) -> bool:
    idle, unavailable = (dig(pool, "status", name) or 0 for name in ("idleReplicas", "unavailableIdleReplicas"))
    return idle > unavailable and not pool.deleting
