"""Remembers an outcome for each object, such as "this was sent, and the server made that of it"."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

from kit.objects.codec import encode
from kit.runtime.forks import call_after_fork

REMEMBERED = 100_000


class DigestMemory:
    """Keeps only digests, and only the latest."""

    def __init__(self, most: int = REMEMBERED) -> None:
        self._most = most
        self._digests: OrderedDict[Hashable, bytes] = OrderedDict()
        self._lock = threading.Lock()
        call_after_fork(self._after_fork)

    def _after_fork(self) -> None:
        self._lock = threading.Lock()

    def holds(self, key: Hashable, outcome: Callable[[], object]) -> bool:
        known = self._digests.get(key)
        return known is not None and known == _digest(outcome())

    def note(self, key: Hashable, outcome: object) -> None:
        """`None` forgets."""
        digest = None if outcome is None else _digest(outcome)
        with self._lock:
            self._digests.pop(key, None)
            if digest is not None:
                self._digests[key] = digest
                if len(self._digests) > self._most:
                    self._digests.popitem(last=False)


def _digest(outcome: object) -> bytes:
    return hashlib.blake2b(encode(outcome, sort=True), digest_size=16).digest()
