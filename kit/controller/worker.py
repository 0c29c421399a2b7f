"""One sync, and what follows from its outcome."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Protocol

from events import Event, EventRecorder
from kit.client import Client
from kit.client.witness import current_witness
from kit.controller.active_syncs import ActiveSyncs
from kit.controller.event_loop import EventLoop
from kit.controller.fights import Fights
from kit.controller.handler import MESSAGE_RESOURCE_SYNCED, SUCCESS_SYNCED, Result
from kit.controller.retries import Retries, by_urgency
from kit.controller.sync_witness import SyncWitness
from kit.objects import Object
from kit.objects.object import identity_of
from kit.runtime import NotFoundError, PermanentError
from kit.runtime.containment import contained
from kit.runtime.errors import leaves
from kit.workqueue import WorkQueue

log = logging.getLogger(__name__)

# What a handler raises when it relies on a child that `apply` has not created.
_FOR_LACK_OF_A_CHILD = (LookupError, TypeError, AttributeError, NotFoundError, PermanentError)


class SyncObserver(Protocol):
    def ended(self, outcome: Result | Exception, seconds: float) -> None: ...

    def fought(self, kind: str, field: str, manager: str) -> None: ...


# It is given each key and the function that syncs that key, and decides whether to call the function.
KeyFilter = Callable[[str, Callable[[str], Exception | None]], Exception | None]


class Worker(ABC):
    """Any number of threads can share one. A subclass says what a key stands for, and how to sync that."""

    def __init__(self, name: str, queue: WorkQueue, recorder: EventRecorder, client: Client) -> None:
        self.client = client
        self.active = ActiveSyncs(name, client.clock)
        self.fights = Fights(client.clock)
        self.observer: SyncObserver | None = None
        self.key_filter: KeyFilter | None = None
        self.event_loop = EventLoop()  # replaced by a shared loop: its factory's while stepped, and the run's in a run
        self._clock = client.clock
        self._queue = queue
        self._recorder = recorder
        self.retries = Retries(queue, client.clock)

    @abstractmethod
    def _read(self, key: str) -> Object | None: ...

    @abstractmethod
    def _sync(self, key: str, obj: Object | None) -> object:
        """Returns what a handler's `sync` may."""

    @abstractmethod
    def _title(self, key: str) -> str:
        """The name of its kind, a space, and which object it is."""

    @abstractmethod
    def _subject(self, key: str, read: Object | None) -> Object | None:
        """What an Event is about. `read` is the identity of the object, if one was read."""

    def _object_key(self, key: str) -> str:
        """As `current_sync` and the log's fields have it."""
        return key

    def process(self, key: str) -> Exception | None:
        """Sync a key that was taken from the queue, and hand it back. Returns the error, if the sync failed."""
        try:
            return self._observed(key) if self.key_filter is None else self.key_filter(key, self._observed)
        finally:
            self._queue.done(key)

    def _observed(self, key: str) -> Exception | None:
        began = self._clock.monotonic()
        with self.active.track(self._object_key(key)):
            outcome = self._handle(key)
        if self.observer is not None:
            self.observer.ended(outcome, self._clock.monotonic() - began)
        return outcome if isinstance(outcome, Exception) else None

    def _handle(self, key: str) -> Result | Exception:
        witness = SyncWitness(self, key)
        token = current_witness.set(witness)
        try:
            obj = self._read(key)
            if wait := self.fights.wait_before_sync(key, obj):
                self._queue.add_after(key, wait)
                return Result(requeue_after=wait)
            witness.read = None if obj is None else _identity(obj)  # taken now, since the handler may change its copy
            result = _as_result(self._sync(key, obj))
            self._succeeded(key, witness.read, result)
        except BaseException as raised:
            errors = by_urgency([each for each in leaves(contained(raised)) if isinstance(each, Exception)])
            if witness.has_withheld_a_child and all(isinstance(each, _FOR_LACK_OF_A_CHILD) for each in errors):
                log.info("%s is being deleted, so apply created no child: %r", self._title(key), errors[0])
                return Result(requeue_after=self._queue.add_rate_limited(key))
            for event in self.retries.handle(key, self._title(key), errors, witness.redactor or str):
                self._record(key, witness.read, event)
            return errors[0]
        finally:
            current_witness.reset(token)
        return result

    def warn(self, key: str, read: Object | None, event: Event) -> None:
        log.warning("%s: %s", self._title(key), event.message)
        self._record(key, read, event)

    def fought(self, kind: str, field: str, manager: str) -> None:
        if self.observer is not None:
            self.observer.fought(kind, field, manager)

    def applied_child(self, child: Object, *, created: bool) -> None:
        return

    def _record(self, key: str, read: Object | None, event: Event) -> None:
        if subject := self._subject(key, read):
            self._recorder.record(subject, event)

    def awaited(self, outcome: object) -> object:
        """What a function of the user's has returned, or for an `async def`, what it comes to."""
        if outcome is None or not isinstance(outcome, Awaitable):
            return outcome
        self.active.note_coroutine(outcome)
        return self.event_loop.finish(outcome)

    def _succeeded(self, key: str, read: Object | None, result: Result) -> None:
        if log.isEnabledFor(logging.DEBUG):
            log.debug("%s: %s", self._title(key), "synced" if result.changed else "nothing to change")
        self.retries.forget(key)
        self.fights.synced(key)
        if result.requeue_after is not None:
            self._queue.add_after(key, result.requeue_after)
        event = result.event
        if isinstance(event, Event) or (event and result.changed):
            synced = Event("Normal", SUCCESS_SYNCED, MESSAGE_RESOURCE_SYNCED % self._title(key).partition(" ")[0])
            self._record(key, read, event if isinstance(event, Event) else synced)


def _as_result(outcome: object) -> Result:
    if outcome is None or isinstance(outcome, bool):
        return Result(bool(outcome))
    if not isinstance(outcome, Result):
        raise PermanentError(f"sync must return True, False, None or a Result, not a {type(outcome).__name__}")
    return outcome


def _identity(obj: Object) -> Object:
    return Object(apiVersion=obj.get("apiVersion"), kind=obj.get("kind"), metadata=identity_of(obj))
