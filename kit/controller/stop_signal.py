"""A request to stop that a signal handler can make."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

from kit.runtime.forks import ParentSignalHandler

SIGNALS = (signal.SIGTERM, signal.SIGINT)


class StopSignal:
    def __init__(self) -> None:
        self.requested = False
        self._signalled = False
        # Not a `threading.Event`: a signal handler that sets an Event can deadlock with the wait that it interrupts.
        self._wake: SimpleQueue[None] = SimpleQueue()

    def request(self) -> None:
        self.requested = True
        self.wake()

    def wake(self) -> None:
        self._wake.put(None)

    def wait(self, timeout: float) -> None:
        """Wait for `request`, `wake` or the timeout. A signal that lands on another thread is handled only then."""
        with suppress(Empty):
            self._wake.get(timeout=timeout)

    def on_signal(self, number: int) -> None:
        """The first signal requests a stop, and a second signal ends the process."""
        if self._signalled:
            os._exit(128 + number)  # the default action would do nothing to a container's first process
        self._signalled = True
        self.request()


@contextmanager
def handling_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Call `handle` on SIGTERM and SIGINT. Outside the main thread, no handler can be set, so it does nothing."""
    numbers = SIGNALS if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, ParentSignalHandler(handle)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
