"""Limits one port's connections: their number, how long each waits for its client, and the memory for their bodies.

A connection is dropped by shutting its socket down. That wakes its thread from a TLS handshake, a read or a write.
"""

import logging
import math
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from kit.runtime import Clock

log = logging.getLogger(__name__)

# For the whole of a request, with the TLS handshake before it, and again for reading the reply.
CLIENT_TIMEOUT = 10.0
# Go clients close an idle connection after 90 s. The server waits longer, because closing first could lose a request.
IDLE_TIMEOUT = 120.0
# Bodies above the first size share the second.
SMALL_BODY = 64 * 2**10
BODY_MEMORY = 16 * 2**20
WARNING_PERIOD = 60.0


class PortLimits(NamedTuple):
    connections: int
    # A full port is blocked if no connection ends for this many seconds. A port that is only busy drops nobody.
    blocked_after: float
    # A blocked port drops the clients that have kept the server waiting for this many seconds.
    patience: float
    # How many seconds a stop waits for the requests in flight.
    drain_timeout: float


@dataclass
class _State:
    waiting_since: float | None  # `None` while the server works on a request, so that the client is not to blame
    is_idle: bool = False  # between two requests
    is_in_flight: bool = False  # from the end of a request's headers to the end of its reply
    is_dropped: bool = False
    body_size: int = 0  # its part of `BODY_MEMORY`


class Connections:
    """The thread that accepts calls `admit` and `drop_overdue`. A connection's own thread reports its progress."""

    def __init__(self, port: str, limits: PortLimits, clock: Clock) -> None:
        self._port = port
        self._limits = limits
        self._clock = clock
        self._changed = threading.Condition()  # guards all that follows
        self._states: dict[socket.socket, _State] = {}
        self._is_closing = False
        self._dropped_slow_at = self._warned_at = -math.inf

    def __len__(self) -> int:
        return len(self._states)

    @property
    def is_crowded(self) -> bool:
        """If so, no connection is kept open for another request. Idle connections thus never fill the port."""
        return self._is_closing or len(self._states) > self._limits.connections // 2

    def admit(self, connection: socket.socket) -> bool:
        """Wait until there is room. Meanwhile, later clients wait in the kernel's queue. `False` if the port closes."""
        with self._changed:
            blocked_at = self._clock.monotonic() + self._limits.blocked_after
            while len(self._states) >= self._limits.connections and not self._is_closing:
                now = self._clock.monotonic()
                # Once blocked, the port counts as blocked for as long as it keeps finding slow clients.
                if now >= blocked_at or now - self._dropped_slow_at < self._limits.blocked_after:
                    self._drop_slowest(now)
                self._changed.wait(self._limits.patience / 4)
            if self._is_closing:
                return False
            self._states[connection] = _State(self._clock.monotonic())
            return True

    def forget(self, connection: socket.socket) -> None:
        """Call it before closing the socket, so that a drop cannot hit a file descriptor that has been reused."""
        with self._changed:
            self._states.pop(connection, None)
            self._changed.notify_all()

    def drop_overdue(self) -> None:
        with self._changed:
            now = self._clock.monotonic()
            for connection, state in self._states.items():
                timeout = IDLE_TIMEOUT if state.is_idle else CLIENT_TIMEOUT
                if state.waiting_since is not None and now - state.waiting_since >= timeout:
                    self._drop(connection)

    def begin_request(self, connection: socket.socket) -> None:
        """The first byte of a request has come. The time for a connection's first request began at `admit`."""
        with self._changed:
            if self._states[connection].is_idle:
                self._states[connection] = _State(self._clock.monotonic())

    def begin_body(self, connection: socket.socket, size: int) -> None:
        """Wait until there is memory for a body of this size."""
        with self._changed:
            state = self._states[connection]
            state.is_in_flight = True
            if size > SMALL_BODY:
                self._changed.wait_for(lambda: state.is_dropped or self._body_memory() + size <= BODY_MEMORY)
                _require_open(state)
                state.body_size = size

    def begin_work(self, connection: socket.socket) -> None:
        """The request has been read. If the connection was dropped, the request may be cut short, so this raises."""
        with self._changed:
            _require_open(state := self._states[connection])
            state.waiting_since, state.is_in_flight = None, True

    def begin_reply(self, connection: socket.socket) -> None:
        with self._changed:
            self._states[connection].waiting_since = self._clock.monotonic()

    def end_request(self, connection: socket.socket) -> None:
        """The connection stays open for another request."""
        with self._changed:
            _require_open(self._states[connection])
            self._states[connection] = _State(self._clock.monotonic(), is_idle=True)
            self._changed.notify_all()

    def stop_admitting(self) -> None:
        with self._changed:
            self._is_closing = True
            self._changed.notify_all()

    def drain(self) -> None:
        """Wait for the requests in flight, and then drop every connection."""
        with self._changed:
            states = self._states.values()
            self._changed.wait_for(lambda: not any(each.is_in_flight for each in states), self._limits.drain_timeout)
            for connection in self._states:
                self._drop(connection)

    def _body_memory(self) -> int:
        return sum(each.body_size for each in self._states.values())

    def _drop_slowest(self, now: float) -> None:
        """It drops up to a quarter at once, since waiting for each thread to end would hold up the queued clients."""
        if any(each.is_dropped for each in self._states.values()):
            return  # their threads are about to make room
        slow = {
            connection: since
            for connection, state in self._states.items()
            if (since := state.waiting_since) is not None and now - since >= self._limits.patience and not state.is_idle
        }
        for connection in sorted(slow, key=slow.__getitem__)[: self._limits.connections // 4]:
            self._drop(connection)
            self._dropped_slow_at = now
        if slow and now - self._warned_at >= WARNING_PERIOD:
            self._warned_at = now
            log.warning("%s has reached its limit of %d connections; closing slow ones", self._port, len(self._states))

    def _drop(self, connection: socket.socket) -> None:
        self._states[connection].is_dropped = True
        self._changed.notify_all()
        with suppress(OSError):
            # `SSLSocket.shutdown` would race with the thread that reads from the connection.
            socket.socket.shutdown(connection, socket.SHUT_RDWR)


def _require_open(state: _State) -> None:
    if state.is_dropped:
        raise ConnectionAbortedError("the server has closed it")
