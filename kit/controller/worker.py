"""One sync, and what follows from its outcome."""

import logging
from typing import Protocol

from events import Event, EventRecorder, has_event
from kit.controller.handler import MESSAGE_RESOURCE_SYNCED, SUCCESS_SYNCED, ControllerHandler, Result
from kit.controller.running import RunningSyncs
from kit.objects import Object
from kit.objects.object import identity_of, split_key
from kit.runtime import Clock, ConflictError, PermanentError, is_transient
from kit.runtime.errors import is_expected
from kit.workqueue import WorkQueue

log = logging.getLogger(__name__)


class SyncObserver(Protocol):
    def ended(self, outcome: Result | Exception, seconds: float) -> None: ...


class Worker:
    """Any number of threads can share one."""

    def __init__(self, handler: ControllerHandler, queue: WorkQueue, recorder: EventRecorder, clock: Clock) -> None:
        self.running = RunningSyncs(handler.agent_name, clock)
        self.observer: SyncObserver | None = None
        self._clock = clock
        self._handler = handler
        self._cache = handler.informer._store
        self._queue = queue
        self._recorder = recorder
        self._synced = Event("Normal", SUCCESS_SYNCED, MESSAGE_RESOURCE_SYNCED % handler.kind.name)

    def process(self, key: str) -> Exception | None:
        """Sync a key that was taken from the queue, and hand it back. Returns the error, if the sync failed."""
        try:
            if "/" in key and not self._cache.resource.namespaced:
                # Two spellings of one key would let two workers have the same object.
                self._queue.add(split_key(key)[1])
                return None
            began = self._clock.monotonic()
            with self.running.track(key):
                outcome = self._handle(key)
            if self.observer is not None:
                self.observer.ended(outcome, self._clock.monotonic() - began)
            return outcome if isinstance(outcome, Exception) else None
        finally:
            self._queue.done(key)

    def _handle(self, key: str) -> Result | Exception:
        subject = None
        try:
            obj = self._handler.custom_resource_instance(*split_key(key))
            if obj is None:
                self._handler.on_gone(*split_key(key))
                self._queue.forget(key)
                return Result()
            subject = _identity(obj)  # taken now, since the handler may change its copy
            result = self._sync(obj)
            self._succeeded(key, subject, result)
        except Exception as error:
            self._failed(key, subject, error)
            return error
        return result

    def _sync(self, obj: Object) -> Result:
        outcome = self._handler.sync(obj)
        if outcome is None or isinstance(outcome, bool):
            return Result(bool(outcome))
        if not isinstance(outcome, Result):
            raise PermanentError(f"sync must return True, False, None or a Result, not a {type(outcome).__name__}")
        return outcome

    def _succeeded(self, key: str, subject: Object, result: Result) -> None:
        log.debug("%s %s: %s", self._handler.kind.name, key, "synced" if result.changed else "nothing to change")
        self._queue.forget(key)
        if result.requeue_after is not None:
            self._queue.add_after(key, result.requeue_after)
        if isinstance(result.event, Event):
            self._recorder.record(subject, result.event)
        elif result.event and result.changed:
            self._recorder.record(subject, self._synced)

    def _failed(self, key: str, subject: Object | None, error: Exception) -> None:
        if is_transient(error):
            next_step = f"Trying again in {self._queue.add_rate_limited(key):.3g}s"
        else:
            self._queue.forget(key)
            next_step = "Waiting for the next change"
        # A conflict only means that the cache was a moment behind.
        level = logging.INFO if isinstance(error, ConflictError) else logging.ERROR
        traceback = None if is_expected(error) else error
        text = error if traceback is None else repr(error)
        log.log(level, "%s %s: %s. %s", self._handler.kind.name, key, text, next_step, exc_info=traceback)
        if event := has_event(error):
            namespace, name = split_key(key)
            subject = subject or self._cache.read(key)
            self._recorder.record(subject or self._handler.kind.new(name, namespace=namespace), event)


def _identity(obj: Object) -> Object:
    return Object(apiVersion=obj.get("apiVersion"), kind=obj.get("kind"), metadata=identity_of(obj))
