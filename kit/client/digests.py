"""Remembers an outcome for each object, such as "this was sent, and the server made that of it"."""

import hashlib
import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

from kit.objects.codec import encode
from kit.runtime import Clock
from kit.runtime.forks import call_after_fork

REMEMBERED = 100_000


class DigestMemory:
    """Keeps only digests, only the latest `most` of them, and each for `lifetime` seconds."""

    def __init__(self, clock: Clock, *, most: int = REMEMBERED, lifetime: float = math.inf) -> None:
        self._clock = clock
        self._lifetime = lifetime
        self._most = most
        self._digests: OrderedDict[Hashable, tuple[bytes, float]] = OrderedDict()  # each with the time of its expiry
        self._lock = threading.Lock()
        call_after_fork(self._after_fork)

    def _after_fork(self) -> None:
        self._lock = threading.Lock()

    def holds(self, key: Hashable, outcome: Callable[[], object]) -> bool:
        digest, expiry = self._digests.get(key, (None, 0.0))
        return digest is not None and self._clock.monotonic() < expiry and digest == _digest(outcome())

    def note(self, key: Hashable, outcome: object) -> None:
        """`None` forgets."""
        if outcome is None and key not in self._digests:
            return
        digest = None if outcome is None else _digest(outcome)
        with self._lock:
            self._digests.pop(key, None)
            if digest is not None:
                digests, now = self._digests, self._clock.monotonic()
                digests[key] = digest, now + self._lifetime
                while len(digests) > self._most or next(iter(digests.values()))[1] < now:
                    digests.popitem(last=False)


def _digest(outcome: object) -> bytes:
    return hashlib.blake2b(encode(outcome, sort=True), digest_size=16).digest()
