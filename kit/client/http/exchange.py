"""One HTTP/1.1 request and its reply, on a connected socket.

urllib3's own way to send and to parse costs more than everything else in a sync. Here a request goes out in one write,
and llhttp parses the reply.
"""

import functools
import re
from typing import Any
from urllib.parse import quote, urlencode

import httptools

from kit.client.transport import Request

CHUNK = 1 << 16
_WANTED = (b"retry-after", b"warning")
_FRAMING = (b"content-length", b"transfer-encoding")
_LINE_BREAK = re.compile(r"[\r\n\0]")
_UNSAFE_IN_PATH = re.compile(r"[^!-~]|[#\[\]]|%(?![0-9A-Fa-f]{2})")

Headers = tuple[tuple[str, str], ...]


class BadReplyError(ConnectionError):
    pass


def message(request: Request, prefix: str, headers: Headers) -> bytes:
    """`prefix` goes before the path."""
    method, body = request.method, request.body
    path = _UNSAFE_IN_PATH.sub(lambda found: quote(found[0], errors="replace"), request.path)
    content_type = None if body is None else request.content_type
    rest = _after_path(method, tuple(request.query.items()), headers, request.accept, content_type)
    length = b"" if body is None and method == "GET" else b"Content-Length: %d\r\n" % len(body or b"")
    return b"%b %b%b%b\r\n%b" % (method.encode(), (prefix + path).encode(), rest, length, body or b"")


@functools.lru_cache(64)  # a controller's writes differ only in their paths and bodies
def _after_path(method: str, query: Headers, headers: Headers, accept: str, content_type: str | None) -> bytes:
    if not (method.isascii() and method.isalpha()):
        raise ValueError(f"{method!r} is not an HTTP method")
    lines = [f"{'?' * bool(query)}{urlencode(query)} HTTP/1.1"]
    for name, value in (*headers, ("Accept", accept), ("Accept-Encoding", "identity"), ("Content-Type", content_type)):
        if value is not None:
            if _LINE_BREAK.search(value):
                raise ValueError(f"a line break cannot be sent in {name}")
            lines.append(f"{name}: {value}")
    return "".join(f"{line}\r\n" for line in lines).encode("latin-1")


class Reply:
    """Its failures are all `OSError`. The methods named `on_` are the parser's to call."""

    def __init__(self, sock: Any) -> None:
        self.status = 0  # until the headers are complete
        self.headers: dict[str, str] = {}
        self.keeps_alive = False
        self._socket = sock
        self._parser: Any = httptools.HttpResponseParser(self)
        self._pieces: list[bytes] = []
        self._is_framed = self._is_complete = False

    def on_header(self, name: bytes, value: bytes) -> None:
        if (name := name.lower()) in _WANTED and not self._is_complete:
            key, text = name.decode(), value.decode(errors="replace")
            self.headers[key] = f"{self.headers[key]}, {text}" if key in self.headers else text
        elif name in _FRAMING:
            self._is_framed = True

    def on_headers_complete(self) -> None:
        if self._is_complete:
            raise BadReplyError("two replies came to one request")
        status = self._parser.get_status_code()
        self.status = status if status >= 200 else 0  # another reply follows an interim one

    def on_body(self, piece: bytes) -> None:
        self._pieces.append(piece)

    def on_message_complete(self) -> None:
        if self.status:
            self._is_complete, self.keeps_alive = True, self._parser.should_keep_alive()

    def read_headers(self) -> None:
        while not self.status:
            self._receive()

    def read(self) -> bytes:
        """The next bytes of the body, or none at its end."""
        while not (self._pieces or self._is_complete):
            self._receive()
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)

    def read_all(self) -> bytes:
        while not self._is_complete:
            self._receive()
        return self.read()

    def end(self) -> None:
        """It and its parser refer to each other, which would be work for the cyclic collector."""
        self._pieces, self._is_complete, self._parser = [], True, None

    def _receive(self) -> None:
        if data := self._socket.recv(CHUNK):
            try:
                self._parser.feed_data(data)
            except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
                if not self._is_complete:
                    raise BadReplyError(str(error)) from error
                self.keeps_alive = False  # the reply is whole, whatever came after it
        elif self.status and not self._is_framed:
            self._is_complete = True
        else:
            raise ConnectionError("the connection was closed before the end of the reply")
