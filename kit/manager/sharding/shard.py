"""One shard of the keys, and this replica's hold on that shard's Lease. A term is one spell of holding the Lease.

not held ──→ held ──→ open: its keys are synced ──→ no longer wanted ──→ its syncs have ended ──→ released
"""

import hashlib
import logging
import threading
from collections.abc import Callable

from kit.manager.election.elector import Elector
from kit.manager.election.handover import Marks
from kit.objects import Object

log = logging.getLogger(__name__)


def shard_of(key: str, count: int) -> int:
    """Replicas of different releases work side by side, so this formula must never change."""
    return int.from_bytes(hashlib.sha256(key.encode(errors="replace")).digest()[:8]) % count


class Shard:
    """One thread at a time may `step`. `lock` is shared by all shards, and is never held during a request."""

    def __init__(self, new_elector: Callable[[], Elector], marks: Callable[[], Marks], lock: threading.Lock) -> None:
        self.elector = new_elector()  # each term has a new elector
        self.wake = threading.Event()  # set when a step is due sooner than the last one said
        # These four change under the lock.
        self.is_cached = False  # whether split caches keep the shard's objects; they have them all once it is open
        self.wanted = False
        self.is_open = False
        self.running = 0
        self.is_coming = False  # it is wanted, and no attempt to acquire it has been made yet
        self.is_failing = False  # whether the last attempt to acquire it met an error
        self.caught_up = False  # whether, in this term, the caches have reached what earlier holders wrote
        self._new_elector = new_elector
        self._marks = marks
        self._lock = lock

    @property
    def is_available(self) -> bool:
        return self.elector.is_leading or self.elector.is_free

    @property
    def needs_opening(self) -> bool:
        return self.wanted and not self.is_open and self.elector.is_leading

    def want(self, wanted: bool) -> None:
        """Call it with the lock held."""
        self.wanted = self.is_coming = wanted
        self.is_open = self.is_open and wanted
        self.wake.set()

    def enter(self) -> bool:
        """Call it with the lock held. Returns whether a sync may start. If so, call `leave` after the sync."""
        admitted = self.is_open and self.elector.is_leading
        self.running += admitted
        return admitted

    def leave(self) -> None:
        with self._lock:
            self.running -= 1
            if not (self.running or self.wanted):
                self.wake.set()

    def step(self, watched: Object | None) -> float:
        """Acquire, renew or release, whichever is due. `watched` is the cached Lease. Returns the seconds to wait."""
        elector = self.elector
        was_held = elector.is_leading
        with self._lock:
            keep = self.wanted or self.running > 0
            self.is_cached &= keep
            if not keep and elector.may_hold:
                elector.finish()
        if not keep and elector.may_hold and elector.loss is None:
            self._release()
        if not was_held and watched is not None:
            self.elector.notice(watched)
        if not keep:
            return self.elector.until_next_look()
        delay = elector.step()
        if elector.is_leading and not was_held:
            log.info("acquired the Lease %s", elector.key)
            if elector.lease["spec"].get("leaseTransitions") == 0:
                self.caught_up = True  # the Lease has had no other holder
        self.is_coming, self.is_failing = False, bool(elector.problem) and not elector.is_leading
        return delay

    def _release(self) -> None:
        if self.elector.release(self._marks() if self.caught_up else self.elector.inherited):
            log.info("released the Lease %s", self.elector.key)
        following = self._new_elector()
        following.notice(self.elector.lease)
        self.elector, self.caught_up = following, False
