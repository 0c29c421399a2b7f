"""Reports a pool's Pods in its status."""

from collections import Counter

from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import HASH_LABEL
from controllers.sandbox.pool.marks import FAILED, IDLE, PHASE_LABEL, PHASES, POOL_LABEL, RUNNING, STARTING, STOPPING
from controllers.sandbox.pool.pods import is_claimable, phase_of, waiting_reason
from controllers.sandbox.pool.spec import PodRecipe, revision_of
from controllers.sandbox.types import PodReport
from kit import Context, Object
from kit.objects import timestamp

IDLE_ZERO_SINCE = "idleZeroSince"

PoolContext = Context[PodRecipe, PodReport]


def report(ctx: PoolContext, pods: list[Object]) -> None:
    # The typed spec is not used, so that a pool whose spec is invalid can still be deleted.
    status, replicas = ctx.status, dig(ctx.obj, "spec", "replicas") or 0
    counts = Counter(map(phase_of, pods))
    unavailable = [pod for pod in pods if phase_of(pod) == IDLE and not is_claimable(pod)]
    status.idle_replicas, status.unavailable_idle_replicas = counts[IDLE], len(unavailable)
    status.starting_replicas, status.running_replicas = counts[STARTING], counts[RUNNING]
    status.stopping_replicas, status.failed_replicas = counts[STOPPING], counts[FAILED]
    _report_revisions(status, pods, revision_of(dig(ctx.obj, "spec", "template")))
    _report_selectors(status, ctx.obj.name)
    _report_idle_zero(status, ctx.client.clock.time())

    count = f"{len(pods)} of {replicas} Pods exist"
    if ctx.obj.deleting:
        status.phase = "Terminating"
    elif len(pods) != replicas:
        status.phase = "ScalingUp" if len(pods) < replicas else "ScalingDown"
    else:
        status.phase = "Pending" if not pods else "Degraded" if unavailable or counts[FAILED] else "Ready"

    if len(pods) < replicas:
        ctx.condition("Available", False, count, reason="ScalingUp")
    elif counts[IDLE] > len(unavailable):
        ctx.condition("Available", True, "an idle Pod is ready", reason="IdlePodsAvailable")
    else:
        ctx.condition("Available", False, "no idle Pod is ready", reason="NoIdlePodsAvailable")
    scaling = "ScalingUp" if len(pods) < replicas else "ScalingDown" if len(pods) > replicas else None
    ctx.condition("Scaling", bool(scaling), count, reason=scaling or "ReplicasReady")
    _report_health(ctx, unavailable, counts[FAILED])


def _report_revisions(status: PodReport, pods: list[Object], revision: str | None) -> None:
    revisions = Counter(pod.labels.get(HASH_LABEL) for pod in pods)
    status.update_revision, status.updated_replicas = revision, revisions[revision] if revision else 0
    status.current_revision = next(iter(revisions)) if len(revisions) == 1 else None


def _report_selectors(status: PodReport, pool: str) -> None:
    status.selector = selector = f"{POOL_LABEL}={pool}"
    status.label_selector = {"matchLabels": {POOL_LABEL: pool}}
    status.phase_selectors = {"all": selector} | {phase: f"{selector},{PHASE_LABEL}={phase}" for phase in PHASES}


def _report_idle_zero(status: PodReport, now: float) -> None:
    """The other keys of this map are the autoscaler's."""
    times = dict(status.autoscaling or {})
    since = times.pop(IDLE_ZERO_SINCE, None) or timestamp(now)
    status.autoscaling = (times or None) if status.idle_replicas else times | {IDLE_ZERO_SINCE: since}


def _report_health(ctx: PoolContext, unavailable: list[Object], failed: int) -> None:
    reasons = ", ".join(sorted(set(filter(None, map(waiting_reason, unavailable)))))
    unready = f"idle Pods that are not ready: {len(unavailable)}" + (f" ({reasons})" if reasons else "")
    if unavailable and failed:
        ctx.condition("Degraded", True, f"{unready}; failed Pods: {failed}", reason="UnhealthyAndFailedPods")
    elif unavailable:
        ctx.condition("Degraded", True, unready, reason="UnhealthyIdlePods")
    elif failed:
        ctx.condition("Degraded", True, f"failed Pods: {failed}", reason="FailedPodsPresent")
    else:
        ctx.condition("Degraded", False, "no Pod is unhealthy", reason="AllPodsHealthy")
