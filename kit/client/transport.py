"""The one seam between the kit and a cluster, real or fake."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

JSON = "application/json"
READ_METHODS = ("GET", "HEAD")


@dataclass(frozen=True, slots=True)
class Request:
    """One request to the API server. `path` is already percent-encoded, and `query` is not.

    `timeout` is in seconds. It limits the whole request, including redirects. Once a stream has started, it limits each
    wait for more data instead.

    If a transport may have to wait before it sends, for example to connect, it calls `before_sending` after that wait.
    If the call raises, nothing is sent.

    A request with a `websocket_protocol` goes to `Transport.stream`, and asks for a WebSocket with that subprotocol.
    Its method is POST, because it counts as a write, although the handshake is sent as a GET. Its path has the query,
    which may hold Secret data and must not be logged.
    """

    method: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = field(default=None, repr=False)
    content_type: str = JSON
    accept: str = JSON
    timeout: float = 30.0
    before_sending: Callable[[], None] | None = field(default=None, repr=False, compare=False)
    websocket_protocol: str | None = None


class Stream(Protocol):
    """A response body that is still arriving."""

    def read(self) -> bytes | None:
        """The next bytes, cut anywhere, or `b""` at the end. One that cannot wait returns `None` for "nothing yet"."""

    def close(self) -> None:
        """Callable from any thread, and more than once. Wakes a waiting `read`."""


class BodyStream:
    """A stream whose bytes are all there already."""

    def __init__(self, body: bytes) -> None:
        self._body = body

    def read(self) -> bytes:
        body, self._body = self._body, b""
        return body

    def close(self) -> None:
        self._body = b""


class WebSocket(Protocol):
    """Carries binary messages. One thread may send while another receives.

    Both raise `TimeoutError` after `timeout` seconds, which may be infinite, and `TransportError` if the connection
    breaks.
    """

    def send(self, message: bytes, timeout: float) -> None: ...

    def receive(self, timeout: float) -> bytes | None:
        """The next whole message, or `None` once the server has closed the WebSocket."""

    def close(self) -> None:
        """Callable from any thread, and more than once. Wakes a waiting `send` or `receive`."""


@dataclass(frozen=True, slots=True)
class Response:
    """Header names are in lower case. A successful `Transport.stream` has `stream` in place of `body`.

    If the request asked for a WebSocket, success is the status 101 with `websocket`.

    `reauthenticated` comes with a 401: the transport now has other credentials, so one more attempt is worth it.
    """

    status: int
    body: bytes = field(default=b"", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict)
    stream: Stream | None = None
    reauthenticated: bool = False
    websocket: WebSocket | None = None


class Transport(Protocol):
    """Makes exactly one attempt for each call, and raises `TransportError` when no complete answer comes."""

    def request(self, request: Request) -> Response: ...

    def stream(self, request: Request) -> Response: ...

    def close(self) -> None: ...
