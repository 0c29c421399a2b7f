"""How long a key waits before its next attempt."""

from typing import Protocol

from kit.runtime.backoff import doubling


class RateLimiter(Protocol):
    """Decides how long a failed key waits before it is retried. The default is `ExponentialBackoff()`."""

    def next_delay(self, key: str) -> float:
        """Count one more failure of `key`, and return its wait in seconds."""

    def forget(self, key: str) -> None:
        """`key` has stopped failing."""


class ExponentialBackoff:
    """Each key's wait starts at `first` seconds and doubles with each failure, up to `longest`."""

    def __init__(self, *, first: float = 0.005, longest: float = 1000.0) -> None:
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


class Slowest:
    """The longest of several limiters' waits. `Slowest(ExponentialBackoff(), TokenBucket())` is client-go's default."""

    def __init__(self, limiter: RateLimiter, *others: RateLimiter) -> None:
        self._limiters = (limiter, *others)

    def next_delay(self, key: str) -> float:
        return max(limiter.next_delay(key) for limiter in self._limiters)

    def forget(self, key: str) -> None:
        for limiter in self._limiters:
            limiter.forget(key)
