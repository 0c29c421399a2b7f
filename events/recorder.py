"""Queues Events and sends them one at a time, so that recording never blocks or fails its caller."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from events.correlator import Correlator, Occurrence, Subject
from events.event import Event

log = logging.getLogger(__name__)

QUEUE_LENGTH = 1000
ATTEMPTS = 12
RETRY_PERIOD = 10.0


class EventSink(Protocol):
    """Where Events go. A `ConnectionError` is retried; any other error drops the Event."""

    def create(self, event: dict[str, Any]) -> None:
        """Store a new Event object."""

    def patch(self, event: dict[str, Any]) -> bool:
        """Update `count`, `lastTimestamp` and `message` of the stored Event. `False` if there is none."""


class _RecorderClock(Protocol):
    def time(self) -> float: ...
    def monotonic(self) -> float: ...
    def random(self) -> float: ...


class EventRecorder:
    """Writes Events on behalf of `component`: in a thread between `start` and `stop`, or at each `step`."""

    def __init__(self, component: str, sink: EventSink, clock: _RecorderClock) -> None:
        self._sink = sink
        self._clock = clock
        self._changed = threading.Condition()  # guards the next three
        self._queue: deque[Occurrence] = deque()
        self._overflowing = False
        self._stopping = False
        self._thread: threading.Thread | None = None
        # The sender's own state. Later Events wait behind the one being retried, so counts arrive in order.
        self._correlator = Correlator(component, clock.random)
        self._unsent: dict[str, Any] | None = None
        self._attempts = 0
        self._retry_at = 0.0

    def record(self, obj: Mapping[str, Any], event: Event) -> None:
        """Queue an Event about `obj`, from any thread."""
        if not (isinstance(obj, Mapping) and isinstance(event, Event)):
            log.error("record takes an object and an Event, not %s and %s", type(obj).__name__, type(event).__name__)
            return
        metadata = obj.get("metadata") or {}
        identity = (obj.get("apiVersion"), obj.get("kind"), *map(metadata.get, ("namespace", "name", "uid")))
        occurrence = Occurrence(Subject(*(str(part or "") for part in identity)), event, self._clock.time())
        with self._changed:
            full = len(self._queue) >= QUEUE_LENGTH
            if not full:
                self._queue.append(occurrence)
                self._changed.notify()
            elif not self._overflowing:
                self._overflowing = True
                log.warning("%d Events are waiting to be sent; dropping new ones until there is room", QUEUE_LENGTH)

    def step(self) -> bool:
        """Make one attempt to send one Event. `False` if none is due."""
        if self._unsent is None:
            with self._changed:
                if not self._queue:
                    self._overflowing = False
                    return False
                occurrence = self._queue.popleft()
            self._unsent, self._attempts = self._correlator.correlate(occurrence), 0
        elif self._clock.monotonic() < self._retry_at and not self._stopping:
            return False
        if self._unsent is not None and self._attempt(self._unsent):
            self._unsent = None
        return True

    def start(self, spawn: Callable[[Callable[[], None]], threading.Thread] | None = None) -> None:
        """Send in the background. `spawn`, if given, starts the thread."""
        self._stopping = False
        if self._thread is None or not self._thread.is_alive():
            self._thread = (spawn or _spawn)(self._run)

    def stop(self, timeout: float = 5.0) -> None:
        """Give each waiting Event one attempt. Those whose turn has not come in `timeout` seconds are dropped."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        if self._thread is not None:
            self._thread.join(timeout)
            with self._changed:
                if self._queue:
                    log.warning("dropped %d Events that were not sent in time", len(self._queue))
                    self._queue.clear()

    def _run(self) -> None:
        while True:
            if self.step():
                continue
            with self._changed:
                if self._stopping:
                    if self._unsent is None and not self._queue:
                        return
                elif self._unsent is not None:
                    self._changed.wait(self._retry_at - self._clock.monotonic())
                elif not self._queue:
                    self._changed.wait()

    def _attempt(self, event: dict[str, Any]) -> bool:
        """Whether the Event is done with, be it sent or dropped."""
        self._attempts += 1
        try:
            if event["count"] == 1 or not self._sink.patch(event):
                self._sink.create(event)
        except Exception as error:
            if isinstance(error, ConnectionError) and self._attempts < ATTEMPTS and not self._stopping:
                # The first wait is random, so that all the clients of a server that went down do not return at once.
                share = self._clock.random() if self._attempts == 1 else 1
                self._retry_at = self._clock.monotonic() + RETRY_PERIOD * share
                return False
            about = event["involvedObject"]
            log.warning("dropped Event %s on %s %r: %s", event["reason"], about.get("kind"), about.get("name"), error)
        return True


def next_retry_at(recorder: EventRecorder) -> float:
    """For a test that moves a fake clock. As a method, it would be public."""
    return recorder._retry_at  # noqa: SLF001


def _spawn(target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, name="events", daemon=True)
    thread.start()
    return thread
