"""One sync, and what follows from its outcome."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Protocol

from events import Event, EventRecorder
from kit.client import Client
from kit.client.witness import current_witness
from kit.controller.active_syncs import ActiveSync, ActiveSyncs
from kit.controller.event_loop import EventLoop
from kit.controller.fights import Fights
from kit.controller.handler import MESSAGE_RESOURCE_SYNCED, SUCCESS_SYNCED, Result
from kit.controller.records.causes import triggers_on
from kit.controller.records.history import SyncHistory
from kit.controller.records.log_line import log_failure, log_sync
from kit.controller.records.sync_record import SyncRecord
from kit.controller.retries import Retries, by_urgency, event_of_failure
from kit.controller.sync_witness import SyncWitness
from kit.objects import Object
from kit.objects.object import identity_of
from kit.runtime import NotFoundError, PermanentError, Sync
from kit.runtime.containment import contained
from kit.runtime.errors import dry_run_stop, leaves
from kit.workqueue.queue import ASKED, InspectableQueue, Ticket

log = logging.getLogger(__name__)

# What a handler raises when it relies on a child that `apply` has not created.
_FOR_LACK_OF_A_CHILD = (LookupError, TypeError, AttributeError, NotFoundError, PermanentError)

# A dry run stores nothing, so a sync that writes and asks for the next step at once would repeat its writes forever.
DRY_RUN_PAUSE = 300.0

_CHANGED, _UNCHANGED = Result(changed=True), Result()


class SyncObserver(Protocol):
    def ended(self, outcome: Result | Exception, seconds: float) -> None: ...

    def fought(self, kind: str, field: str, manager: str) -> None: ...


class SyncTracer(Protocol):
    def span(self, sync: Sync, record: SyncRecord) -> AbstractContextManager[None]: ...


# It is given each key and the function that syncs that key, and decides whether to call the function.
KeyFilter = Callable[[str, Callable[[str], Exception | None]], Exception | None]


class Worker(ABC):
    """Any number of threads can share one. A subclass says what a key stands for, and how to sync that."""

    def __init__(self, name: str, queue: InspectableQueue, recorder: EventRecorder, client: Client) -> None:
        self.client = client
        self.active = ActiveSyncs(name, client)
        self.history = SyncHistory()
        self.tracer: SyncTracer | None = None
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
    def title(self, key: str) -> str:
        """The name of its kind, a space, and which object it is."""

    @abstractmethod
    def _subject(self, key: str, read: Object | None) -> Object | None:
        """What an Event is about. `read` is the identity of the object, if one was read."""

    def object_key(self, key: str) -> str:
        """As `current_sync` and the log's fields have it."""
        return key

    def process(self, key: str) -> Exception | None:
        """Sync a key that was taken from the queue, and hand it back. Returns the error, if the sync failed."""
        try:
            return self._observed(key) if self.key_filter is None else self.key_filter(key, self._observed)
        finally:
            self._queue.done(key)

    def _observed(self, key: str) -> Exception | None:
        running = self.active.track(self.object_key(key))
        running.key, running.record = key, (record := self._new_record(key, running))
        with running:
            if self.tracer is None:
                outcome = self._recorded(key, record, running.began)
            else:
                with self.tracer.span(running.sync, record):
                    running.trace_id = record.trace_id
                    outcome = self._recorded(key, record, running.began)
        if self.observer is not None:
            self.observer.ended(outcome, record.took)
        return outcome if isinstance(outcome, Exception) else None

    def _new_record(self, key: str, running: ActiveSync) -> SyncRecord:
        ticket = self._queue.ticket_of(key) or Ticket(running.began, (ASKED,))  # a test can bypass the queue
        return SyncRecord(
            running.sync.id,
            datetime.fromtimestamp(self._clock.time(), UTC),
            running.began - ticket.since,
            triggers_on(ticket, is_failing=self.retries.failing_since(key) is not None),
            "running",
            "change",
            more_triggers=ticket.more,
            dry_run=running.is_dry_run,
        )

    def _recorded(self, key: str, record: SyncRecord, began: float) -> Result | Exception:
        witness = SyncWitness(record, listener=self, key=key)
        outcome = self._handle(key, witness)
        now, due = self._clock.monotonic(), self._queue.due_at(key)
        record.took = now - began
        if record.outcome == "running":
            record.outcome = "succeeded"
        if due is not None:
            is_retry = witness.errors and self.retries.failing_since(key) is not None
            record.next = "queued" if due <= now else "retry" if is_retry else "timer"
            record.next_in = max(due - now, 0.0)
        try:
            self.history.add(key, record)
            if witness.errors:
                log_failure(self.title(key), record, witness.errors, witness.redacted)
            else:
                log_sync(lambda: self.title(key), record)
        except Exception:  # such as an error whose own `__str__` raises; it must not end the worker
            log.exception("the sync of %s has %s, but could not be reported", key, record.outcome)
        return outcome

    def _handle(self, key: str, witness: SyncWitness) -> Result | Exception:
        try:
            return self._attempt(key, witness)
        except BaseException as raised:
            errors = by_urgency([each for each in leaves(contained(raised)) if isinstance(each, Exception)])
            return self._failed(key, witness, errors)

    def _attempt(self, key: str, witness: SyncWitness) -> Result:
        obj = self._read(key)
        if wait := self.fights.wait_before_sync(key, obj):
            self._queue.add_after(key, wait)
            witness.ends("postponed", "another writer keeps reverting what it writes")
            return Result(requeue_after=wait)
        witness.read = None if obj is None else _identity(obj)  # taken now, since the handler may change its copy
        token = current_witness.set(witness)
        try:
            result = _as_result(self._sync(key, obj))
        finally:
            current_witness.reset(token)
        if witness.record.dry_run and witness.record.writes and result.requeue_after is not None:
            result = replace(result, requeue_after=max(result.requeue_after, DRY_RUN_PAUSE))
        self._succeeded(key, witness.read, result)
        return result

    def _failed(self, key: str, witness: SyncWitness, errors: list[Exception]) -> Result | Exception:
        if stop := dry_run_stop(errors):
            self.retries.forget(key)
            witness.stopped(stop)
            return Result()
        if witness.has_withheld_a_child and all(isinstance(each, _FOR_LACK_OF_A_CHILD) for each in errors):
            log.info("%s is being deleted, so apply created no child: %r", self.title(key), errors[0])
            witness.ends("waiting", "it is being deleted, so apply creates no child")
            return Result(requeue_after=self._queue.add_rate_limited(key))
        witness.errors = errors
        witness.fails(event_of_failure(errors[0]).message, errors[0])
        for event in self.retries.handle(key, errors, witness.redacted):
            self._record(key, witness.read, event)
        return errors[0]

    def warn(self, key: str, read: Object | None, event: Event) -> None:
        log.warning("%s: %s", self.title(key), event.message)
        self._record(key, read, event)
        if isinstance(witness := current_witness.get(), SyncWitness):
            witness.warned(event.message)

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
        self.retries.forget(key)
        self.fights.synced(key)
        if result.requeue_after is not None:
            self._queue.add_after(key, result.requeue_after)
        event = result.event
        if isinstance(event, Event) or (event and result.changed):
            synced = Event("Normal", SUCCESS_SYNCED, MESSAGE_RESOURCE_SYNCED % self.title(key).partition(" ")[0])
            self._record(key, read, event if isinstance(event, Event) else synced)


def _as_result(outcome: object) -> Result:
    if isinstance(outcome, Result):
        return outcome
    if outcome is None or isinstance(outcome, bool):
        return _CHANGED if outcome else _UNCHANGED
    raise PermanentError(f"sync must return True, False, None or a Result, not a {type(outcome).__name__}")


def _identity(obj: Object) -> Object:
    return Object(apiVersion=obj.get("apiVersion"), kind=obj.get("kind"), metadata=identity_of(obj))
