"""Adds the write fence and the deadline to urllib3's connections, by overriding their public methods."""

import http.client
import io
import ssl
from http import HTTPStatus
from typing import Any

from urllib3.connection import HTTPConnection
from urllib3.exceptions import HTTPError

from kit.client.http.attempt import current_attempt
from kit.client.http.sockets import ConnectedSocket, SocketReader

CONNECT_TIMEOUT = 10.0
READ_SIZE = 1 << 16
_WARNING = b"warning:"
# The API server sends these with every response, and nothing here reads them. Parsing them would be the largest single
# cost of a request.
_UNUSED_HEADERS = (b"Audit-Id:", b"Cache-Control:", b"Content-Type:", b"Date:", b"X-Kubernetes-Pf-")


class _ResponseFile(io.BufferedReader):
    """The file from which `http.client` reads a response. Only headers and chunk sizes are read as lines."""

    def __init__(self, reader: SocketReader, warnings: list[bytes]) -> None:
        super().__init__(reader, READ_SIZE)
        self._warnings = warnings

    def readline(self, size: int | None = -1, /) -> bytes:
        read = super().readline
        while (line := read(size)).endswith(b"\n"):
            if line.startswith(_UNUSED_HEADERS):
                continue
            if line[: len(_WARNING)].lower() != _WARNING:
                return line
            # `http.client` refuses a response with over 100 headers, and the API server sends a `Warning` for each of
            # up to 100 unknown fields. Setting them aside keeps such a write from being reported as a failure.
            self._warnings.append(line[len(_WARNING) :].strip())
        if len(line) == size:
            return line  # `http.client` reports that the line is too long
        # `http.client` would treat the end of the connection as the end of the headers.
        raise ConnectionError("the connection was closed before the end of the response")


class _ResponseSource:
    """Takes the place of the socket in `http.client.HTTPResponse`, which only calls `makefile` on it."""

    def __init__(self, sock: Any) -> None:
        # A proxy's response to CONNECT arrives before the connection has wrapped its socket.
        self._socket = sock if isinstance(sock, ConnectedSocket) else ConnectedSocket(sock)

    def makefile(self, mode: str) -> _ResponseFile:
        attempt = current_attempt.get()
        reader = SocketReader(self._socket, attempt.deadline)
        attempt.interrupt = reader.interrupt
        return _ResponseFile(reader, attempt.warnings)


class _FinalResponse(http.client.HTTPResponse):
    """A response that is read within the deadline, and is never an informational (1xx) one."""

    def __init__(self, sock: Any, *args: Any, **kwargs: Any) -> None:
        source: Any = _ResponseSource(sock)
        super().__init__(source, *args, **kwargs)

    def begin(self) -> None:
        super().begin()
        # `http.client` skips only 100 Continue. After any other 1xx, the next request would get this one's response.
        while self.status < HTTPStatus.OK:
            if self.status == HTTPStatus.SWITCHING_PROTOCOLS:
                raise http.client.UnknownProtocol("the server switched protocols")
            self.headers = None  # type: ignore[assignment]  # `begin` does nothing while there are headers
            super().begin()


class SocketHandover(Exception):  # noqa: N818 (it is not an error)
    """Carries a connected socket out of `urlopen`, which is urllib3's only public way to connect through a proxy."""

    def __init__(self, sock: ConnectedSocket) -> None:
        self.socket = sock


class FencedConnection(HTTPConnection):
    """A mixin for any of urllib3's connection classes: plain, TLS or SOCKS."""

    response_class = _FinalResponse
    sock: Any

    def connect(self) -> None:
        deadline = current_attempt.get().deadline
        longest_wait = deadline.longest_wait
        deadline.longest_wait = min(longest_wait, CONNECT_TIMEOUT)
        try:
            self.timeout = deadline.next_wait()
            super().connect()
        except (OSError, HTTPError):
            raise
        except ValueError as error:
            # Either the certificate is for another host, or `ssl` does not accept the host's name.
            raise ssl.SSLError(1, str(error)) from error
        finally:
            deadline.longest_wait = longest_wait
        self.sock = ConnectedSocket(self.sock)
        # urllib3 reads this flag only to warn on every request. The pool logs one warning if verification is off.
        self.is_verified = True

    def request(self, *args: Any, **kwargs: Any) -> None:
        attempt = current_attempt.get()
        if self.is_closed:
            self.connect()
        attempt.connected = True
        if attempt.wants_socket:
            sock, self.sock = self.sock, None
            raise SocketHandover(sock)
        super().request(*args, **kwargs)
        # Nothing has been sent yet, and connecting may have taken long enough for a leader to lose its Lease.
        if attempt.before_sending is not None:
            attempt.before_sending()
        self.sock.flush(attempt.deadline)
