"""Chooses which Pods a scale-down or a rollout deletes. It never chooses a claimed one. This module does no I/O."""

from controllers.sandbox.kinds import HASH_LABEL
from controllers.sandbox.pool.marks import FAILED, IDLE, STOPPING
from controllers.sandbox.pool.pods import is_claimable, phase_of
from kit import Object

_ORDER = (IDLE, STOPPING, FAILED)


def surplus(pods: list[Object], replicas: int) -> list[Object]:
    # Terminating Pods are left out, or each sync would delete more.
    live = _oldest_first([pod for pod in pods if not pod.deleting])
    if len(live) <= replicas:
        return []
    return [pod for phase in _ORDER for pod in live if phase_of(pod) == phase][: len(live) - replicas]


def outdated(pods: list[Object], revision: str) -> list[Object]:
    """Return the idle Pods that a rollout has yet to replace."""
    others = (pod for pod in pods if pod.labels.get(HASH_LABEL) != revision)
    return _oldest_first([pod for pod in others if phase_of(pod) == IDLE and not pod.deleting])


def next_to_replace(pods: list[Object], outdated: list[Object], max_unavailable: int) -> list[Object]:
    """Return those of the outdated Pods that may go now. `pods` must be as many as the pool's replicas."""
    spare = sum(map(is_claimable, pods)) - (len(pods) - max_unavailable)
    unavailable = [pod for pod in outdated if not is_claimable(pod)]
    return unavailable[:max_unavailable] + [pod for pod in outdated if is_claimable(pod)][: max(spare, 0)]


def _oldest_first(pods: list[Object]) -> list[Object]:
    return sorted(pods, key=lambda pod: pod.metadata["creationTimestamp"])
