"""The deadline and the write fence of the request that the current thread is sending.

`urlopen` has no argument that reaches the connection, so the transport shares this state through a context variable.
"""

import math
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Protocol


class TimedSocket(Protocol):
    def gettimeout(self) -> float | None: ...

    def settimeout(self, value: float | None, /) -> None: ...


class Deadline:
    """Bounds the total time of a request. A socket's own timeout starts again with every byte that arrives."""

    def __init__(self, timeout: float) -> None:
        self.longest_wait = timeout
        self._ends_at = time.monotonic() + timeout

    def next_wait(self) -> float:
        """Return how many seconds the next socket operation may take. Raise `TimeoutError` if no time is left."""
        remaining = self._ends_at - time.monotonic()
        if remaining <= 0:
            raise TimeoutError("timed out")
        return min(remaining, self.longest_wait)

    def apply_to(self, sock: TimedSocket) -> None:
        # Changing a socket's timeout is a system call. Rounding up to 50 ms avoids that call for most requests.
        seconds = math.ceil(self.next_wait() * 20) / 20
        if sock.gettimeout() != seconds:
            sock.settimeout(seconds)

    def lift(self) -> None:
        """Stop limiting the total time, as a stream needs. Each wait is still limited to `longest_wait`."""
        self._ends_at = math.inf


class Attempt:
    """One HTTP request. Inside a `with` block, it is the thread's `current_attempt`."""

    def __init__(self, deadline: Deadline, before_sending: Callable[[], None] | None) -> None:
        self.deadline = deadline
        self.before_sending = before_sending
        self.wants_socket = False  # if set, the connection sends nothing, and hands its socket over
        # The connection sets the remaining attributes.
        self.connected = False  # true once any proxy tunnel and the TLS handshake are complete
        self.warnings: list[bytes] = []  # the values of the response's `Warning` headers
        self.interrupt: Callable[[], None] = lambda: None  # wakes the response's reader, from any thread

    def __enter__(self) -> None:
        self._token = current_attempt.set(self)

    def __exit__(self, *_: object) -> None:
        current_attempt.reset(self._token)


current_attempt: ContextVar[Attempt] = ContextVar("current_attempt")
