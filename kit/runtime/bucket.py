"""The rate limit of a client's requests, and of a queue's retries."""

import threading

from kit.runtime.clock import Clock
from kit.runtime.forks import call_after_fork


class TokenBucket:
    """Lets `burst` through at once and then `rate` a second, whatever their keys. Queues may share one."""

    def __init__(self, *, rate: float = 10.0, burst: int = 100, clock: Clock | None = None) -> None:
        if not (rate > 0 and burst >= 1):
            raise ValueError(f"rate ({rate}) must be above 0, and burst ({burst}) at least 1")
        self._rate = rate
        self._burst = burst
        self._clock = clock or Clock()
        self._lock = threading.Lock()
        self._tokens = float(burst)  # below 0 when tokens are promised ahead
        self._counted_at = self._clock.monotonic()
        call_after_fork(self._after_fork)

    def next_delay(self, key: str) -> float:
        with self._lock:
            now = self._clock.monotonic()
            self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._rate) - 1
            self._counted_at = now
            return max(0.0, -self._tokens / self._rate)

    def forget(self, key: str) -> None:
        pass

    def _after_fork(self) -> None:
        self._lock = threading.Lock()
