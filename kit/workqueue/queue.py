"""The work queue."""

import math
import threading
from collections import OrderedDict
from typing import Protocol

from kit.runtime import Clock
from kit.workqueue.limiters import ExponentialBackoff, RateLimiter
from kit.workqueue.timers import Timers

# While both lanes have keys, every tenth comes from the background lane, so that it never starves.
BACKGROUND_TURN = 10


class QueueObserver(Protocol):
    """Called under the queue's lock."""

    def added(self) -> None:
        """A key that was not waiting now is."""

    def delayed(self) -> None:
        """A retry or a requeue was asked for."""

    def taken(self, waited: float) -> None: ...


class WorkQueue:
    """Hands out keys. A key waits at most once, and is never with two workers.

    Fresh keys go ahead of `background` ones, which are those of an initial list or a resync.
    """

    def __init__(self, *, rate_limiter: RateLimiter | None = None, clock: Clock | None = None) -> None:
        self._limiter = rate_limiter or ExponentialBackoff()
        self._clock = clock or Clock()
        self._lock = threading.Lock()
        self._available = threading.Condition(self._lock)
        self._idle = threading.Condition(self._lock)
        # Both map a key to whether it is background work. A key is in a lane exactly when it is dirty and not
        # processing, and `_dirty` says in which.
        self._dirty: dict[str, bool] = {}
        self._processing: dict[str, bool] = {}
        self._lanes: dict[bool, OrderedDict[str, None]] = {False: OrderedDict(), True: OrderedDict()}
        self._dirty_since: dict[str, float] = {}
        self._observer: QueueObserver | None = None
        self._timers = Timers()
        self._overtaken = 0
        self._shut_down = False

    def add(self, key: str, *, background: bool = False) -> None:
        """A key that is being processed comes out once more, after `done`."""
        with self._lock:
            self._add(key, background)

    def add_after(self, key: str, delay: float) -> None:
        """Add it in `delay` seconds, unless it is handed out sooner. Of two delays, the shorter wins."""
        if math.isnan(delay):
            raise ValueError(f"the delay of {key} is not a number")
        with self._lock:
            self._add_after(key, delay)

    def add_rate_limited(self, key: str) -> float:
        """Count a failure, and add the key after the limiter's delay, which is returned."""
        with self._lock:
            delay = self._limiter.next_delay(key)
            self._add_after(key, delay)
            return delay

    def forget(self, key: str) -> None:
        """Reset the key's backoff."""
        with self._lock:
            self._limiter.forget(key)

    def get(self, *, block: bool = True) -> str | None:
        """The next key, which the caller must pass to `done`. `None` after `shut_down`, or if it would block."""
        with self._lock:
            while not self._shut_down:
                self._add_due()
                if self._lanes[False] or self._lanes[True]:
                    return self._take()
                if not block:
                    break
                due = self._timers.next_due()
                self._available.wait(None if due is None else min(due - self._clock.monotonic(), 3600))
            return None

    def done(self, key: str) -> None:
        with self._lock:
            if self._processing.pop(key, None) is not None and key in self._dirty:
                self._lanes[self._dirty[key]][key] = None
                self._available.notify()
            if not self._processing:
                self._idle.notify_all()

    def shut_down(self) -> None:
        """Take and hand out no more keys, and wake every waiting `get`."""
        with self._lock:
            self._shut_down = True
            self._available.notify_all()

    def drain(self, timeout: float | None = None) -> bool:
        """Shut down, and wait until each key that was handed out is done. `False` if the time ran out."""
        self.shut_down()
        with self._lock:
            return self._idle.wait_for(lambda: not self._processing, timeout)

    def __len__(self) -> int:
        """How many keys are ready to be handed out."""
        return sum(self._depths().values())

    def _depths(self) -> dict[bool, int]:
        """The ready keys, by whether they are background work."""
        with self._lock:
            self._add_due()
            return {background: len(lane) for background, lane in self._lanes.items()}

    def _add(self, key: str, background: bool) -> None:
        earlier = self._dirty.get(key)
        if self._shut_down or earlier is False or earlier == background:
            return
        self._dirty[key] = background
        if earlier is None and self._observer is not None:
            self._dirty_since[key] = self._clock.monotonic()
            self._observer.added()
        if key not in self._processing:
            self._lanes[True].pop(key, None)
            self._lanes[background][key] = None
            self._available.notify()

    def _add_after(self, key: str, delay: float) -> None:
        background = self._processing.get(key, False)  # a retry keeps its priority
        if self._observer is not None:
            self._observer.delayed()
        if delay <= 0:
            self._add(key, background)
        elif not self._shut_down:
            soonest = self._timers.next_due()
            self._timers.set(key, self._clock.monotonic() + delay, background)
            if self._timers.next_due() != soonest:
                # Every waiter must know, since any one of them may be busy with another key when the time comes.
                self._available.notify_all()

    def _add_due(self) -> None:
        for timer in self._timers.take_due(self._clock.monotonic()):
            self._add(timer.key, timer.background)

    def _take(self) -> str:
        fresh, waiting = self._lanes[False], self._lanes[True]
        if fresh and (not waiting or self._overtaken < BACKGROUND_TURN - 1):
            lane, self._overtaken = fresh, self._overtaken + 1 if waiting else 0
        else:
            lane, self._overtaken = waiting, 0
        key, _ = lane.popitem(last=False)
        self._processing[key] = self._dirty.pop(key)
        if self._observer is not None and key in self._dirty_since:
            self._observer.taken(self._clock.monotonic() - self._dirty_since.pop(key))
        # The sync that starts now says for itself whether, and when, another is due.
        self._timers.cancel(key)
        return key


class InspectableQueue(WorkQueue):
    """A kit's own queue, with the questions that only the kit's packages may ask of it."""

    def observe(self, observer: QueueObserver) -> None:
        self._observer = observer

    def has(self, key: str) -> bool:
        """Whether the key is ready or being processed."""
        with self._lock:
            return key in self._dirty or key in self._processing

    def load(self) -> int:
        """How many syncs are ready or running."""
        with self._lock:
            return len(self._dirty) + len(self._processing)

    def depths(self) -> dict[bool, int]:
        """How many keys are ready, by whether they are background work."""
        return self._depths()

    def due_times(self) -> list[float]:
        """When each delayed key will be added."""
        with self._lock:
            return self._timers.due_times()
