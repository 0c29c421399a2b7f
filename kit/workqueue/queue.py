"""The work queue."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Protocol

import msgspec

from kit.runtime import Clock
from kit.workqueue.limiters import ExponentialBackoff, RateLimiter
from kit.workqueue.timers import Timers

# While both lanes have keys, every tenth comes from the background lane, so that it never starves.
BACKGROUND_TURN = 10


# The causes that the queue knows by itself.
ASKED, DUE = "asked", "due"
CHEAP_TO_COPY = 100
MOST_CAUSES = 3
NEVER = 100 * 365 * 86400  # a longer delay, such as `math.inf`, is no time that a date could show


class Ticket(msgspec.Struct, gc=False):
    """Since when a key has been ready, and why. `more` counts the causes that came after the first few."""

    since: float
    causes: tuple[object, ...] = ()
    more: int = 0
    background: bool = False

    def add(self, cause: object) -> None:
        if cause in self.causes:
            return
        if len(self.causes) < MOST_CAUSES:
            self.causes += (cause,)
        else:
            self.more += 1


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
        self._waiting_workers = 0  # a `notify` is slow even if it finds no thread to wake
        # A key is in a lane exactly when it is dirty and not processing, and its ticket in `_dirty` says in which.
        self._dirty: dict[str, Ticket] = {}
        self._processing: dict[str, Ticket] = {}
        self._fresh: OrderedDict[str, None] = OrderedDict()
        self._background: OrderedDict[str, None] = OrderedDict()
        self._observer: QueueObserver | None = None
        self._timers = Timers()
        self._overtaken = 0
        self._shut_down = False

    def add(self, key: str, *, background: bool = False) -> None:
        """A key that is being processed comes out once more, after `done`."""
        with self._lock:
            self._add(key, background, ASKED)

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
                if self._fresh or self._background:
                    return self._take()
                if not block:
                    break
                self._wait()
            return None

    def done(self, key: str) -> None:
        with self._lock:
            if self._processing.pop(key, None) is not None and key in self._dirty:
                self._line_up(key, self._dirty[key])
            if self._shut_down and not self._processing:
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
            return {False: len(self._fresh), True: len(self._background)}

    def _add(self, key: str, background: bool, cause: object, since: float | None = None) -> None:
        if self._shut_down:
            return
        ticket = self._dirty.get(key)
        if ticket is None:
            ticket = Ticket(self._clock.monotonic() if since is None else since, (cause,), 0, background)
            self._dirty[key] = ticket
            if self._observer is not None:
                self._observer.added()
        else:
            ticket.add(cause)
            if background or not ticket.background:
                return
            ticket.background = False
            self._background.pop(key, None)
        if key not in self._processing:
            self._line_up(key, ticket)

    def _line_up(self, key: str, ticket: Ticket) -> None:
        (self._background if ticket.background else self._fresh)[key] = None
        if self._waiting_workers:
            self._available.notify()

    def _wait(self) -> None:
        due = self._timers.next_due()
        self._waiting_workers += 1
        try:
            self._available.wait(None if due is None else min(due - self._clock.monotonic(), 3600))
        finally:
            self._waiting_workers -= 1

    def _add_after(self, key: str, delay: float) -> None:
        background = key in self._processing and self._processing[key].background  # a retry keeps its priority
        if self._observer is not None:
            self._observer.delayed()
        if delay <= 0:
            self._add(key, background, DUE)
        elif not self._shut_down:
            soonest = self._timers.next_due()
            self._timers.set(key, self._clock.monotonic() + delay, background)
            if self._timers.next_due() != soonest:
                # Every waiter must know, since any one of them may be busy with another key when the time comes.
                self._available.notify_all()

    def _add_due(self) -> None:
        if self._timers.next_due() is not None:
            for timer in self._timers.take_due(self._clock.monotonic()):
                self._add(timer.key, timer.background, DUE, timer.due)

    def _take(self) -> str:
        fresh, waiting = self._fresh, self._background
        if fresh and (not waiting or self._overtaken < BACKGROUND_TURN - 1):
            lane, self._overtaken = fresh, self._overtaken + 1 if waiting else 0
        else:
            lane, self._overtaken = waiting, 0
        key, _ = lane.popitem(last=False)
        self._processing[key] = ticket = self._dirty.pop(key)
        if lane is waiting and not waiting and len(self._dirty) < CHEAP_TO_COPY:
            # A dict never shrinks by itself, and after a start these have held every key.
            self._background, self._dirty = OrderedDict(), dict(self._dirty)
        if self._observer is not None:
            self._observer.taken(self._clock.monotonic() - ticket.since)
        # The sync that starts now says for itself whether, and when, another is due.
        self._timers.cancel(key)
        return key


class InspectableQueue(WorkQueue):
    """A kit's own queue, with the questions that only the kit's packages may ask of it."""

    def observe(self, observer: QueueObserver) -> None:
        self._observer = observer

    def add_because(self, key: str, cause: Callable[[], object], *, background: bool = False) -> None:
        """Like `add`. `cause` is not called for a key that has enough causes, so a flood of changes stays cheap."""
        if key in self._dirty:
            with self._lock:
                if (ticket := self._dirty.get(key)) and len(ticket.causes) >= MOST_CAUSES:
                    self._add(key, background, None)
                    return
        described = cause()  # not under the lock, because it may decode objects
        with self._lock:
            self._add(key, background, described)

    def ticket_of(self, key: str) -> Ticket | None:
        """The ticket with which a key that is being processed was handed out."""
        return self._processing.get(key)

    def due_at(self, key: str) -> float | None:
        """When the key will be ready, or since when it has been. `None` if only a change would add it."""
        with self._lock:
            due = ticket.since if (ticket := self._dirty.get(key)) else self._timers.due_at(key)
        return None if due is None or due > self._clock.monotonic() + NEVER else due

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
