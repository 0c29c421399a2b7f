"""Forwards a loopback port to a port of a Pod, with one WebSocket for each connection."""

import contextlib
import logging
import math
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable
from typing import Self, TypeVar

from kit.client.pods.endpoint import MESSAGE_SIZE, V4, PodEndpoint
from kit.client.transport import WebSocket
from kit.runtime import TransportError, one_line, shortened

log = logging.getLogger(__name__)

T = TypeVar("T")

DATA, ERROR = b"\x00", b"\x01"
LOOPBACK = "127.0.0.1"
# The protocol cannot tell the Pod that the local side has finished sending. Once it has, the Pod may be silent for this
# many seconds before the connection is ended.
LINGER = 5.0
_BACKLOG = 128
_POLL = 0.05  # how soon a waiting thread notices that the `with` block has ended
_RESET_ON_CLOSE = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)


class PortForward:
    """Inside its `with` block, each connection to `host` and `port` reaches the Pod.

    A connection that fails is reset, and its cause is logged. If the latest connection has failed, `error` has the
    cause, and the block raises it at its end. The exception is a block that succeeds after the Pod has answered.
    """

    host = LOOPBACK

    def __init__(self, endpoint: PodEndpoint, pod_port: int, local_port: int) -> None:
        for name, value, least in (("port", pod_port, 1), ("local_port", local_port, 0)):
            if endpoint.require_count(name, value, least) > 65535:
                raise ValueError(f"{endpoint.pod}: {name} must be at most 65535, not {value}")
        self._endpoint = endpoint
        self._pod_port = pod_port
        self._local_port = local_port
        self._title = f"port {pod_port} of {endpoint.pod}"
        self._ending = threading.Event()
        self._relays: list[_Relay] = []  # those that are running, and always the latest, which is last
        self._accepting: threading.Thread | None = None
        self._accept_error: OSError | None = None

    @property
    def port(self) -> int:
        """The local port."""
        if self._accepting is None:
            raise RuntimeError(f"{self._title} is forwarded only inside `with client.port_forward(...) as forward:`")
        return self._local_port

    @property
    def error(self) -> Exception | None:
        """Why the latest connection failed, if it did."""
        return self._accept_error or next((relay.error for relay in self._relays[-1:]), None)

    def __enter__(self) -> Self:
        if self._accepting is not None:
            raise RuntimeError(f"the forwarding of {self._title} can be used once; call port_forward again")
        self._open_websocket().close()  # so that a missing Pod or right is reported here
        listener = socket.create_server((LOOPBACK, self._local_port), backlog=_BACKLOG)
        self._local_port = listener.getsockname()[1]
        self._accepting = _start(lambda: self._accept(listener))
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._ending.set()
        if self._accepting is not None:
            self._accepting.join()
        # What the block has sent is still delivered, unless the block has failed.
        deadline = time.monotonic() + (0 if error_type else self._endpoint.timeout)
        for relay in self._relays:
            relay.finish(deadline, report=error_type is None)
        # Some servers reset a connection once its work is done. A block that missed data has seen that reset itself.
        is_harmless = error_type is None and not self._accept_error and all(each.answered for each in self._relays[-1:])
        if (error := self.error) and not is_harmless and issubclass(error_type or Exception, Exception):
            raise error

    def _open_websocket(self) -> WebSocket:
        return self._endpoint.open_websocket(V4, [("ports", str(self._pod_port))])

    def _accept(self, listener: socket.socket) -> None:
        late = 0
        with listener:
            listener.settimeout(_POLL)
            try:
                while accepted := _until(self._ending.is_set, listener.accept):
                    relay = _Relay(accepted[0], self._open_websocket, self._ending, self._title)
                    self._relays = [*(each for each in self._relays if each.thread.is_alive()), relay]
                    relay.thread.start()
                    late += self._ending.is_set()
                    if late > _BACKLOG:  # these were not waiting when the block ended
                        break
            except OSError as error:
                log.warning("%s is no longer forwarded: %s", self._title, error)
                self._accept_error = error


class _Relay:
    """One connection. `thread` copies from the Pod, and starts a second thread that copies to the Pod."""

    def __init__(
        self, local: socket.socket, open_websocket: Callable[[], WebSocket], ending: threading.Event, title: str
    ) -> None:
        self.error: Exception | None = None
        self.answered = False  # whether the Pod has sent data, and has not left ours waiting
        self.thread = threading.Thread(target=self._run, name="port-forward", daemon=True)
        self._local = local
        self._open_websocket = open_websocket
        self._websocket: WebSocket | None = None
        self._ending = ending
        self._title = title
        self._stopped = threading.Event()  # once it is set, a failure only follows from the stop
        self._active_at = 0.0  # when data from the Pod was last on its way

    def finish(self, deadline: float, *, report: bool) -> None:
        self.thread.join(max(deadline - time.monotonic(), 0))
        if report and self.thread.is_alive() and not self._stopped.is_set():
            self.answered = False
            self._fail(TransportError(f"{self._title} did not take all the data in time"))
        self._stop()

    def _run(self) -> None:
        sending, is_complete = None, False
        try:
            self._local.settimeout(_POLL)
            self._local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._websocket = websocket = self._open_websocket()
            sending = _start(lambda: self._copy_to_pod(websocket))
            is_complete = self._copy_from_pod(websocket)
        except Exception as error:
            self._fail(error)
        finally:
            self._stop()
            if sending is not None:
                sending.join()
            with self._local, contextlib.suppress(OSError):
                if not is_complete:  # an orderly end would pass for the end of the Pod's answer
                    self._local.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)

    def _copy_from_pod(self, websocket: WebSocket) -> bool:
        """Return whether the Pod's side has ended in good order, and all its data is delivered."""
        announced = set()
        while not self._stopped.is_set():
            if (message := websocket.receive(math.inf)) is None:
                return True
            channel, data = message[:1], message[1:]
            if channel not in announced:
                announced.add(channel)  # a channel's first message only repeats the port
            elif channel == ERROR:
                problem = one_line(shortened(data.decode(errors="replace"), 1000))
                raise TransportError(f"cannot forward to {self._title}: {problem}")
            elif not self._deliver(data):
                break
        return False

    def _deliver(self, data: bytes) -> bool:
        """Return whether the local side has taken it."""
        self.answered, rest = True, memoryview(data)
        while rest and not self._stopped.is_set():
            self._active_at = time.monotonic()
            try:
                rest = rest[self._local.send(rest) :]
            except TimeoutError:
                continue
            except OSError:
                break
        return not rest

    def _copy_to_pod(self, websocket: WebSocket) -> None:
        try:
            while data := _until(self._is_over, lambda: self._local.recv(MESSAGE_SIZE)):
                websocket.send(DATA + data, math.inf)
        except TransportError:
            return  # the other thread reads what the Pod has sent before it, and then reports the failure
        except OSError:
            pass  # the local side has reset the connection
        else:
            self._linger()
        self._stop()

    def _linger(self) -> None:
        self._active_at = time.monotonic()
        while not self._is_over() and time.monotonic() - self._active_at < LINGER:
            self._stopped.wait(_POLL)

    def _is_over(self) -> bool:
        return self._stopped.is_set() or self._ending.is_set()

    def _fail(self, error: Exception) -> None:
        if not self._stopped.is_set():
            log.warning("a connection to %s failed: %s", self._title, error)
            self.error = error

    def _stop(self) -> None:
        self._stopped.set()
        if self._websocket is not None:
            self._websocket.close()


def _start(target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, name="port-forward", daemon=True)
    thread.start()
    return thread


def _until(give_up: Callable[[], bool], read: Callable[[], T]) -> T | None:
    """Repeat a `read` that times out. Once `give_up()` is true, it gets one more try, for what has already arrived."""
    while True:
        is_last_try = give_up()
        with contextlib.suppress(TimeoutError, ConnectionAbortedError):
            return read()
        if is_last_try:
            return None
