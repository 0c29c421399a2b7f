"""Threads whose death does not go unnoticed, and the stack of a thread that hangs."""

import logging
import sys
import threading
import traceback
from collections.abc import Callable

from kit.runtime.errors import RunError

log = logging.getLogger(__name__)


class Threads:
    """Starts daemon threads. The first that ends with an error is logged and kept as `failure`.

    `is_caused_by_stop` recognises an error that only follows from a stop that is under way. That is no failure.
    """

    def __init__(self, is_caused_by_stop: Callable[[BaseException], bool] = lambda error: False) -> None:
        self.failure: RunError | None = None
        self._is_caused_by_stop = is_caused_by_stop

    def start(self, name: str, target: Callable[[], object]) -> threading.Thread:
        def run() -> None:
            try:
                target()
            except BaseException as cause:
                if self._is_caused_by_stop(cause):
                    log.debug("the thread %s ended with the run: %s", name, cause)
                    return
                error = RunError(f"the thread {name} died of {cause!r}")
                error.__cause__ = cause
                log.error("%s", error, exc_info=cause)
                self.failure = self.failure or error

        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        return thread


def stack_of(thread: int | None) -> traceback.StackSummary:
    """The stack of the thread with this `ident`. It is empty if the thread has ended."""
    frame = sys._current_frames().get(thread or 0)  # noqa: SLF001 (a documented function)
    return traceback.extract_stack(frame) if frame else traceback.StackSummary()


def warn_with_stack(logger: logging.Logger, message: str, stack: traceback.StackSummary) -> None:
    """The record is made by hand, since `stack_info` would give the calling thread's stack."""
    if logger.isEnabledFor(logging.WARNING):
        text = f"Stack (most recent call last):\n{''.join(stack.format()).rstrip()}"
        logger.handle(logger.makeRecord(logger.name, logging.WARNING, __file__, 0, message, (), None, sinfo=text))
