"""How long a key waits before its next attempt."""

import threading
from typing import Protocol

from kit.runtime import Clock
from kit.runtime.backoff import doubling


class RateLimiter(Protocol):
    def next_delay(self, key: str) -> float:
        """Count one more failure of `key`, and return its wait in seconds."""

    def forget(self, key: str) -> None:
        """`key` has stopped failing."""


class ExponentialBackoff:
    """Each key's wait starts at `first` seconds and doubles with each failure, up to `longest`."""

    def __init__(self, first: float = 0.005, longest: float = 1000.0) -> None:
        if not 0 < first <= longest:
            raise ValueError(f"first ({first}s) must be above 0 and no longer than longest ({longest}s)")
        self._first = first
        self._longest = longest
        self._failures: dict[str, int] = {}

    def next_delay(self, key: str) -> float:
        failures = self._failures.get(key, 0)
        self._failures[key] = failures + 1
        return doubling(self._first, self._longest, failures)

    def forget(self, key: str) -> None:
        self._failures.pop(key, None)


class TokenBucket:
    """Lets `burst` retries through at once and then `rate` a second, whatever their keys. Queues may share one."""

    def __init__(self, rate: float = 10.0, burst: int = 100, *, clock: Clock | None = None) -> None:
        if not (rate > 0 and burst >= 1):
            raise ValueError(f"rate ({rate}) must be above 0, and burst ({burst}) at least 1")
        self._rate = rate
        self._burst = burst
        self._clock = clock or Clock()
        self._lock = threading.Lock()
        self._tokens = float(burst)  # below 0 when tokens are promised ahead
        self._counted_at = self._clock.monotonic()

    def next_delay(self, key: str) -> float:
        with self._lock:
            now = self._clock.monotonic()
            self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._rate) - 1
            self._counted_at = now
            return max(0.0, -self._tokens / self._rate)

    def forget(self, key: str) -> None:
        pass


class Slowest:
    """The longest of several limiters' waits. `Slowest(ExponentialBackoff(), TokenBucket())` is client-go's default."""

    def __init__(self, limiter: RateLimiter, *others: RateLimiter) -> None:
        self._limiters = (limiter, *others)

    def next_delay(self, key: str) -> float:
        return max(limiter.next_delay(key) for limiter in self._limiters)

    def forget(self, key: str) -> None:
        for limiter in self._limiters:
            limiter.forget(key)
