"""Keeps track of the syncs that are running now, and logs the stack of a sync that hangs."""

import logging
import threading
import traceback

from kit.client import Client
from kit.controller.records.sync_record import SyncRecord
from kit.runtime import Sync
from kit.runtime.current import Syncing
from kit.runtime.facade import core_of
from kit.runtime.threads import stack_of, warn_with_stack

log = logging.getLogger(__name__)

HUNG_AFTER = 60.0


class ActiveSync(Syncing, kw_only=True):
    """`key` is the one in the queue. The worker sets it, and the `record` that the sync is filling in."""

    began: float
    by_thread: dict[int, "ActiveSync"]  # all running syncs of its kit
    report_at_age: float = HUNG_AFTER
    coroutine: object = None
    key: str = ""
    record: SyncRecord | None = None

    def __enter__(self) -> None:
        self.by_thread[threading.get_ident()] = self
        Syncing.__enter__(self)

    def __exit__(self, *_: object) -> None:
        Syncing.__exit__(self)
        self.by_thread.pop(threading.get_ident(), None)


class ActiveSyncs:
    def __init__(self, controller: str, client: Client) -> None:
        self._controller = controller
        self._clock = client.clock
        self._sender = core_of(client).sender
        self._by_thread: dict[int, ActiveSync] = {}

    def track(self, key: str) -> ActiveSync:
        """A context manager. Inside it, the calling thread counts as syncing `key`."""
        sync = Sync(self._controller, key, f"{int(self._clock.random() * 2**48):012x}")
        return ActiveSync(
            sync, self._sender.belongs_to_dry_run, began=self._clock.monotonic(), by_thread=self._by_thread
        )

    def note_coroutine(self, coroutine: object) -> None:
        """The calling thread's sync is now waiting for this coroutine."""
        self._by_thread[threading.get_ident()].coroutine = coroutine

    def ages(self) -> list[float]:
        return [self._clock.monotonic() - entry.began for entry in self.running()]

    def running(self) -> list[ActiveSync]:
        return list(self._by_thread.copy().values())

    def with_stack(self, key: str) -> tuple[ActiveSync, traceback.StackSummary] | None:
        """The running sync of this key in the queue, if there is one."""
        found = ((thread, entry) for thread, entry in self._by_thread.copy().items() if entry.key == key)
        return next(((entry, _stack(thread, entry.coroutine)) for thread, entry in found), None)

    def is_syncing(self, thread: threading.Thread) -> bool:
        return thread.ident in self._by_thread

    def report_hung(self, *, everything: bool = False) -> None:
        """Log each sync's stack once it has run for a minute, and again whenever its age has doubled."""
        for thread, entry in self._by_thread.copy().items():
            age = self._clock.monotonic() - entry.began
            if everything or age >= entry.report_at_age:
                entry.report_at_age = age * 2
                message = f"the sync of {entry.sync.key} has been running for {age:.0f}s"
                with Syncing(entry.sync, trace_id=entry.trace_id):
                    warn_with_stack(log, message, _stack(thread, entry.coroutine))


def _stack(thread: int, coroutine: object) -> traceback.StackSummary:
    """The coroutine's stack if the sync is async, because its thread only waits. Otherwise the thread's stack."""
    frames = []
    while frame := getattr(coroutine, "cr_frame", None):
        frames.append((frame, frame.f_lineno))
        coroutine = getattr(coroutine, "cr_await", None)
    return traceback.StackSummary.extract(frames) if frames else stack_of(thread)
