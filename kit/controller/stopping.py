"""A request to stop that a signal handler can make."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

SIGNALS = (signal.SIGTERM, signal.SIGINT)


class Stopping:
    def __init__(self) -> None:
        self.requested = False
        # Not an Event: a signal handler that sets one can deadlock with the wait that it interrupts.
        self._wake: SimpleQueue[None] = SimpleQueue()

    def request(self) -> None:
        self.requested = True
        self.wake()

    def wake(self) -> None:
        self._wake.put(None)

    def wait(self, timeout: float) -> None:
        """Until a request, a `wake` or the timeout. A signal that lands on another thread is handled only then."""
        with suppress(Empty):
            self._wake.get(timeout=timeout)

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """The first SIGTERM or SIGINT requests a stop, and a second ends the process. For the main thread only."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        signalled = False

        def handle(number: int, _: object) -> None:
            nonlocal signalled
            if signalled:
                os._exit(128 + number)  # the default action would do nothing to a container's first process
            signalled = True
            self.request()

        earlier = {number: signal.signal(number, handle) for number in SIGNALS}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
