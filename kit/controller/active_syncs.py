"""Keeps track of the syncs that are running now, and logs the stack of a sync that hangs."""

import logging
import threading
import traceback

from kit.runtime import Clock, Sync
from kit.runtime.current import Syncing
from kit.runtime.threads import stack_of, warn_with_stack

log = logging.getLogger(__name__)

HUNG_AFTER = 60.0


class _ActiveSync(Syncing):
    coroutine: object = None

    def __init__(self, sync: Sync, began: float, by_thread: dict[int, "_ActiveSync"]) -> None:
        self.sync, self.began, self.report_at_age = sync, began, HUNG_AFTER
        self._by_thread = by_thread

    def __enter__(self) -> None:
        self._by_thread[threading.get_ident()] = self
        super().__enter__()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._by_thread.pop(threading.get_ident(), None)


class ActiveSyncs:
    def __init__(self, controller: str, clock: Clock) -> None:
        self._controller = controller
        self._clock = clock
        self._by_thread: dict[int, _ActiveSync] = {}

    def track(self, key: str) -> Syncing:
        """A context manager. Inside it, the calling thread counts as syncing `key`."""
        sync = Sync(self._controller, key, f"{int(self._clock.random() * 2**48):012x}")
        return _ActiveSync(sync, self._clock.monotonic(), self._by_thread)

    def note_coroutine(self, coroutine: object) -> None:
        """The calling thread's sync is now waiting for this coroutine."""
        self._by_thread[threading.get_ident()].coroutine = coroutine

    def ages(self) -> list[float]:
        return [self._clock.monotonic() - entry.began for entry in self._by_thread.copy().values()]

    def is_syncing(self, thread: threading.Thread) -> bool:
        return thread.ident in self._by_thread

    def report_hung(self, *, everything: bool = False) -> None:
        """Log each sync's stack once it has run for a minute, and again whenever its age has doubled."""
        for thread, entry in self._by_thread.copy().items():
            age = self._clock.monotonic() - entry.began
            if everything or age >= entry.report_at_age:
                entry.report_at_age = age * 2
                message = f"the sync of {entry.sync.key} has been running for {age:.0f}s"
                with Syncing(entry.sync):
                    warn_with_stack(log, message, _stack(thread, entry.coroutine))


def _stack(thread: int, coroutine: object) -> traceback.StackSummary:
    """The coroutine's stack if the sync is async, because its thread only waits. Otherwise the thread's stack."""
    frames = []
    while frame := getattr(coroutine, "cr_frame", None):
        frames.append((frame, frame.f_lineno))
        coroutine = getattr(coroutine, "cr_await", None)
    return traceback.StackSummary.extract(frames) if frames else stack_of(thread)
