"""A request to stop that a signal handler can make."""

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
        self._wake.put(None)

    def wait(self) -> None:
        while not self.requested:
            # A signal that lands on another thread does not interrupt the wait; its handler runs when this one wakes.
            with suppress(Empty):
                self._wake.get(timeout=0.5)

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """The first SIGTERM or SIGINT requests a stop, and a second ends the process. For the main thread only."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def handle(*_: object) -> None:
            for number in SIGNALS:
                signal.signal(number, signal.SIG_DFL)
            self.request()

        earlier = {number: signal.signal(number, handle) for number in SIGNALS}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
