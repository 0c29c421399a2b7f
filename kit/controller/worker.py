"""One sync, and what follows from its outcome."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Protocol

from events import Event, EventRecorder, has_event
from kit.controller.active_syncs import ActiveSyncs
from kit.controller.event_loop import EventLoop
from kit.controller.handler import MESSAGE_RESOURCE_SYNCED, SUCCESS_SYNCED, ControllerHandler, Result
from kit.informers.read_tracker import ReadTracker
from kit.objects import Object
from kit.objects.object import identity_of, split_key
from kit.runtime import Clock, ConflictError, PermanentError, is_transient
from kit.runtime.api_errors import DeletedMeanwhileError
from kit.runtime.containment import contained
from kit.runtime.errors import is_expected, leaves
from kit.runtime.facade import core_of
from kit.workqueue import WorkQueue

log = logging.getLogger(__name__)


class SyncObserver(Protocol):
    def ended(self, outcome: Result | Exception, seconds: float) -> None: ...


# It is given each key and the function that syncs that key, and decides whether to call the function.
KeyFilter = Callable[[str, Callable[[str], Exception | None]], Exception | None]


class Worker(ABC):
    """Any number of threads can share one. A subclass says what a key stands for, and how to sync that."""

    def __init__(self, name: str, queue: WorkQueue, recorder: EventRecorder, clock: Clock) -> None:
        self.active = ActiveSyncs(name, clock)
        self.observer: SyncObserver | None = None
        self.key_filter: KeyFilter | None = None
        self.event_loop = EventLoop()  # replaced by a shared loop: its factory's while stepped, and the run's in a run
        self._clock = clock
        self._queue = queue
        self._recorder = recorder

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
        read = None
        try:
            obj = self._read(key)
            read = None if obj is None else _identity(obj)  # taken now, since the handler may change its copy
            result = _as_result(self._sync(key, obj))
            self._succeeded(key, read, result)
        except BaseException as raised:
            # Of a TaskGroup's errors, one that asks for a retry wins.
            errors = [each for each in leaves(contained(raised)) if isinstance(each, Exception)]
            self._failed(key, read, errors := sorted(errors, key=is_transient, reverse=True))
            return errors[0]
        return result

    def _awaited(self, outcome: object) -> object:
        """What a function of the user's has returned, or for an `async def`, what it comes to."""
        if outcome is None or not isinstance(outcome, Awaitable):
            return outcome
        self.active.note_coroutine(outcome)
        return self.event_loop.finish(outcome)

    def _succeeded(self, key: str, read: Object | None, result: Result) -> None:
        if log.isEnabledFor(logging.DEBUG):
            log.debug("%s: %s", self._title(key), "synced" if result.changed else "nothing to change")
        self._queue.forget(key)
        if result.requeue_after is not None:
            self._queue.add_after(key, result.requeue_after)
        event = result.event
        if (isinstance(event, Event) or (event and result.changed)) and (subject := self._subject(key, read)):
            synced = Event("Normal", SUCCESS_SYNCED, MESSAGE_RESOURCE_SYNCED % self._title(key).partition(" ")[0])
            self._recorder.record(subject, event if isinstance(event, Event) else synced)

    def _failed(self, key: str, read: Object | None, errors: list[Exception]) -> None:
        if is_transient(errors[0]):
            next_step = f"Trying again in {self._queue.add_rate_limited(key):.3g}s"
        else:
            self._queue.forget(key)
            next_step = "Waiting for the next change"
        for error in errors:
            # These two only mean that the cache was a moment behind.
            level = logging.INFO if isinstance(error, ConflictError | DeletedMeanwhileError) else logging.ERROR
            traceback = None if is_expected(error) else error
            text = error if traceback is None else repr(error)
            log.log(level, "%s: %s. %s", self._title(key), text, next_step, exc_info=traceback)
            if (event := has_event(error)) and (subject := self._subject(key, read)):
                self._recorder.record(subject, event)


class HandlerWorker(Worker):
    def __init__(
        self, handler: ControllerHandler, queue: WorkQueue, recorder: EventRecorder, clock: Clock, reads: ReadTracker
    ) -> None:
        super().__init__(handler.agent_name, queue, recorder, clock)
        self._handler = handler
        self._cache = core_of(handler.informer).store
        self._reads = reads

    def process(self, key: str) -> Exception | None:
        if "/" in key and not self._cache.resource.namespaced:
            # Two spellings of one key would let two workers have the same object.
            self._queue.add(split_key(key)[1])
            self._queue.done(key)
            return None
        return super().process(key)

    def is_gone(self, key: str) -> bool:
        return self._cache.uid_of(key) is None and self._read(key) is None

    def tell_gone(self, key: str) -> None:
        """Call the handler's `on_gone`, without the retries and metrics of a sync."""
        with self.active.track(key):
            self._sync(key, None)

    def _read(self, key: str) -> Object | None:
        return self._handler.custom_resource_instance(*split_key(key))

    def _sync(self, key: str, obj: Object | None) -> object:
        if obj is not None:
            return self._awaited(self._handler.sync(obj))
        self._reads.forget(key)
        self._awaited(self._handler.on_gone(*split_key(key)))
        return None

    def _title(self, key: str) -> str:
        return f"{self._handler.kind.name} {key}"

    def _subject(self, key: str, read: Object | None) -> Object:
        namespace, name = split_key(key)
        return read or self._cache.read(key) or self._handler.kind.new(name, namespace=namespace)


def _as_result(outcome: object) -> Result:
    if outcome is None or isinstance(outcome, bool):
        return Result(bool(outcome))
    if not isinstance(outcome, Result):
        raise PermanentError(f"sync must return True, False, None or a Result, not a {type(outcome).__name__}")
    return outcome


def _identity(obj: Object) -> Object:
    return Object(apiVersion=obj.get("apiVersion"), kind=obj.get("kind"), metadata=identity_of(obj))
