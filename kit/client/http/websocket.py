"""A WebSocket on a connection from our own pool. websocket-client does the handshake and the frames."""

import contextlib
import selectors
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping

import websocket

from kit.client.http.attempt import Deadline
from kit.client.http.sockets import ConnectedSocket
from kit.client.transport import Response
from kit.runtime import TransportError

# A kubelet sends at most 32 KiB in one message.
LONGEST_MESSAGE = 1 << 24
_WRITE_SIZE = 1 << 13
_LONGEST_SELECT = 3600.0
# The host in this URL is never contacted or sent. websocket-client keeps one cookie jar for the whole process, and with
# the real host, one client could send the cookies that another was given.
_ANY_ORIGIN = "ws://api-server.invalid"


class _DuplexSocket:
    """Lets one thread read while another writes, which a TLS socket does not allow. Waiting holds no lock."""

    def __init__(self, sock: ConnectedSocket) -> None:
        self._socket = sock
        self._lock = threading.Lock()
        self._operation = threading.local()

    @contextlib.contextmanager
    def within(self, deadline: Deadline) -> Iterator[None]:
        """Bound what the current thread does next, and turn websocket-client's errors into those of a socket."""
        self._operation.deadline, self._operation.received = deadline, 0
        try:
            yield
        except websocket.WebSocketTimeoutException:
            raise TimeoutError("timed out") from None
        except websocket.WebSocketBadStatusException:
            raise
        except (websocket.WebSocketException, ValueError) as error:  # a closed socket's descriptor is a `ValueError`
            # The text may quote what the server sent.
            raise ConnectionError(type(error).__name__) from None

    def gettimeout(self) -> None:
        """websocket-client asks for it. The deadline takes its place."""

    def recv(self, size: int) -> bytes:
        while True:
            self._operation.deadline.next_wait()
            with self._lock, contextlib.suppress(BlockingIOError, ssl.SSLWantReadError):
                self._socket.wrapped.settimeout(0)
                data: bytes = self._socket.wrapped.recv(size)
                break
            self._wait(selectors.EVENT_READ)
        self._operation.received += len(data)
        if self._operation.received > LONGEST_MESSAGE:
            raise ConnectionError(f"a message is longer than {LONGEST_MESSAGE} bytes")
        return data

    def send(self, data: bytes) -> int:
        for start in range(0, len(data), _WRITE_SIZE):
            # A socket that is ready takes a piece this small at once, so the reader is not kept waiting.
            self._wait(selectors.EVENT_WRITE)
            with self._lock:
                self._socket.wrapped.settimeout(min(self._operation.deadline.next_wait(), _LONGEST_SELECT))
                self._socket.wrapped.sendall(data[start : start + _WRITE_SIZE])
        return len(data)

    def close(self) -> None:
        self._socket.shut_down()
        with self._lock:
            self._socket.wrapped.close()

    def _wait(self, event: int) -> None:
        # Unlike epoll, these two notice a socket that another thread closes. Windows has no `poll`.
        with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
            selector.register(self._socket.fileno(), event)
            while not selector.select(min(self._operation.deadline.next_wait(), _LONGEST_SELECT)):
                pass


class HttpWebSocket:
    def __init__(self, sock: ConnectedSocket, report_failure: Callable[[Exception], TransportError]) -> None:
        self._socket = _DuplexSocket(sock)
        self._websocket = websocket.WebSocket()
        self._report_failure = report_failure
        self._closed = False

    def shake_hands(self, target: str, headers: Mapping[str, str], protocol: str, deadline: Deadline) -> Response:
        """Return a response with this WebSocket, or the server's refusal. Raise `OSError` if neither arrives."""
        # Values are kept as `http.client` sends them, in Latin-1, and websocket-client sends UTF-8.
        lines = [f"{name}: {value.encode('latin-1').decode()}" for name, value in headers.items() if name != "Host"]
        try:
            with self._socket.within(deadline):
                self._websocket.connect(  # type: ignore[no-untyped-call]
                    _ANY_ORIGIN + target,
                    socket=self._socket,
                    host=headers["Host"],
                    header=lines,
                    subprotocols=[protocol],
                    suppress_origin=True,
                    redirect_limit=0,  # it would send the credentials to any server
                )
        except websocket.WebSocketBadStatusException as refusal:
            wanted = {name: value for name, value in (refusal.resp_headers or {}).items() if name == "retry-after"}
            return Response(refusal.status_code, refusal.resp_body or b"", wanted)
        except OSError:
            if (answer := self._websocket.handshake_response) is None:
                raise
            return Response(answer.status, b"a WebSocket does not follow a redirect")
        return Response(101, websocket=self)

    def send(self, message: bytes, timeout: float) -> None:
        with self._operation(timeout):
            self._websocket.send_binary(message)

    def receive(self, timeout: float) -> bytes | None:
        with self._operation(timeout):
            try:
                opcode, data = self._websocket.recv_data()
            except (OSError, websocket.WebSocketException):
                if self._websocket.connected or self._websocket.sock is None:
                    raise
                return None  # the server's close frame arrived, and the server hung up before it could be answered
        return None if opcode == websocket.ABNF.OPCODE_CLOSE else bytes(data)

    def close(self) -> None:
        self._closed = True
        self._socket.close()

    @contextlib.contextmanager
    def _operation(self, timeout: float) -> Iterator[None]:
        try:
            with self._socket.within(Deadline(timeout)):
                yield
        except TimeoutError:
            raise
        except OSError as error:
            if self._closed:
                raise TransportError("the WebSocket was closed") from error
            raise self._report_failure(error) from error
