"""Calls a user's function for a request, so that the request is answered even if the function hangs or exits."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from kit.runtime import Clock, TransientError
from kit.runtime.containment import contained
from kit.runtime.threads import stack_of, warn_with_stack

log = logging.getLogger(__name__)

T = TypeVar("T")

CALL_TIMEOUT = 10.0
POLL_PERIOD = 0.2  # how often a waiting request reads the clock


class UnansweredError(TransientError):
    """The function did not return in time, or was not called because too many earlier calls are still running."""


class LimitedCalls:
    """The calls of one function. Each runs in its own thread, and `most` of them run at a time.

    Python cannot end a thread. A call that is overdue therefore keeps its place until the function returns.
    """

    def __init__(self, title: str, clock: Clock, most: int) -> None:
        self._title = title
        self._clock = clock
        self._most = most
        self._changed = threading.Condition()  # guards the next two
        self._running: set[threading.Thread] = set()
        self._overdue: set[threading.Thread] = set()  # the running calls that no request waits for any longer

    @property
    def is_stuck(self) -> bool:
        """Whether overdue calls have taken every place."""
        return len(self._overdue) >= self._most

    def call(self, function: Callable[[], T], timeout: float = CALL_TIMEOUT) -> T:
        """Return or raise what `function` does. `SystemExit` and the like are raised as an ordinary `Exception`."""
        deadline = self._clock.monotonic() + timeout
        outcome: Future[T] = Future()
        thread = threading.Thread(target=self._run, args=(function, outcome), name=self._title, daemon=True)
        with self._changed:
            while len(self._running) >= self._most:
                if self.is_stuck or self._clock.monotonic() >= deadline:
                    raise UnansweredError(f"not called, because {self._most} earlier calls have not returned")
                self._changed.wait(POLL_PERIOD)
            thread.start()
            self._running.add(thread)
        while not wait([outcome], POLL_PERIOD).done:
            if self._clock.monotonic() >= deadline:
                with self._changed:
                    self._overdue |= self._running & {thread}
                warn_with_stack(log, f"{self._title} has been running for {timeout:g}s", stack_of(thread.ident))
                raise UnansweredError(f"it did not return within {timeout:g}s")
        if (raised := outcome.exception()) is not None:
            raise contained(raised)
        return outcome.result()

    def _run(self, function: Callable[[], T], outcome: Future[T]) -> None:
        try:
            outcome.set_result(function())
        except BaseException as raised:
            outcome.set_exception(raised)
        with self._changed:
            self._running.discard(threading.current_thread())
            self._overdue.discard(threading.current_thread())
            self._changed.notify()
