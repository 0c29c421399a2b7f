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
    """

    method: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = field(default=None, repr=False)
    content_type: str = JSON
    accept: str = JSON
    timeout: float = 30.0
    before_sending: Callable[[], None] | None = field(default=None, repr=False, compare=False)


class Stream(Protocol):
    """A response body that is still arriving."""

    def read(self) -> bytes | None:
        """The next bytes, cut anywhere, or `b""` at the end. One that cannot wait returns `None` for "nothing yet"."""

    def close(self) -> None:
        """Callable from any thread, and more than once. Wakes a waiting `read`."""


@dataclass(frozen=True, slots=True)
class Response:
    """Header names are in lower case. A successful `Transport.stream` has `stream` in place of `body`.

    `reauthenticated` comes with a 401: the transport now has other credentials, so one more attempt is worth it.
    """

    status: int
    body: bytes = field(default=b"", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict)
    stream: Stream | None = None
    reauthenticated: bool = False


class Transport(Protocol):
    """Makes exactly one attempt for each call, and raises `TransportError` when no complete answer comes."""

    def request(self, request: Request) -> Response: ...

    def stream(self, request: Request) -> Response: ...

    def close(self) -> None: ...
