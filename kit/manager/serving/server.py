"""The HTTP server for probes and metrics. The webhook server extends it."""

import io
import logging
import socket
import socketserver
import ssl
import sys
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler
from queue import SimpleQueue
from typing import Any, NamedTuple, Self, cast
from urllib.parse import parse_qs, unquote

from kit.manager.serving.connections import Connections, PortLimits
from kit.runtime import Clock, RunError
from kit.runtime.errors import is_expected
from kit.runtime.forks import call_after_fork
from kit.runtime.threads import Threads

log = logging.getLogger(__name__)

LARGEST_HEAD = 16 * 2**10  # the request line and the headers together


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class HttpReply(NamedTuple):
    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"


NOT_FOUND = HttpReply(404, b"not found\n")
FAILED = HttpReply(500, b"failed: see the log\n")

# Is called with the part of the URL path after the route's prefix, and with the query parameters.
GetHandler = Callable[[str, Mapping[str, list[str]]], HttpReply]


def parse_address(text: str | None) -> Address | None:
    """Parse `host:port`. Return `None` if the server is disabled: `text` is empty or, as in kubebuilder, `0`."""
    if text in (None, "", "0"):
        return None
    host, colon, port = str(text).rpartition(":")
    bracketed = host.startswith("[") and host.endswith("]")
    if not (colon and port.isascii() and port.isdecimal() and int(port) < 65536) or (":" in host and not bracketed):
        raise ValueError(f"{text!r} is not an address such as :8080, 127.0.0.1:8080 or [::1]:8080")
    return Address(host[1:-1] if bracketed else host, int(port))


class Server(socketserver.ThreadingTCPServer):
    """Starts listening when it is created, and serves requests inside a `with` block.

    When the block ends, it finishes the requests in flight and closes all connections. An empty host means all
    addresses, both IPv4 and IPv6.
    """

    # The times are short because a probe has 1 s, and may be queued behind a thousand slow clients.
    limits = PortLimits(connections=64, blocked_after=0.25, patience=0.01, drain_timeout=1)

    def __init__(
        self,
        address: Address,
        routes: Mapping[str, GetHandler],
        threads: Threads,
        clock: Clock,
        handler: "type[RouteHandler] | None" = None,
    ) -> None:
        self.routes = routes
        self._threads_of_run = threads
        self._admitted: SimpleQueue[tuple[Any, Any] | None] = SimpleQueue()  # `None` ends a thread
        self._thread_count = 0
        both = not address.host and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both or ":" in address.host else socket.AF_INET
        try:
            # A client that finds the kernel's queue full tries again only after a second, so the queue is long.
            listener = socket.create_server(address, family=family, backlog=socket.SOMAXCONN, dualstack_ipv6=both)
        except (OSError, ValueError, TypeError) as error:
            cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
            raise RunError(f"cannot listen on {address} for {' and '.join(routes)}: {cause}") from None
        super().__init__(address, handler or RouteHandler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        call_after_fork(self._close_in_child)
        bound = address._replace(port=listener.getsockname()[1])
        self.connections = Connections(f"the port {bound}", self.limits, clock)
        log.info("serving %s on %s", " and ".join(routes), bound)

    def __enter__(self) -> Self:
        self._threads_of_run.start("http", lambda: self.serve_forever(0.2))
        return self

    def __exit__(self, *_: object) -> None:
        self.connections.stop_admitting()
        self.shutdown()
        self.server_close()
        for _thread in range(self._thread_count):
            self._admitted.put(None)
        self.connections.drain()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self.connections.admit(request)

    def process_request(self, request: Any, client_address: Any) -> None:
        """Each connection has a thread. Threads are reused, since starting one for each would hold up the queue."""
        if self._thread_count < len(self.connections):
            self._threads_of_run.start("http-connection", self._serve_admitted)
            self._thread_count += 1
        self._admitted.put((request, client_address))

    def _serve_admitted(self) -> None:
        while admitted := self._admitted.get():
            self.process_request_thread(*admitted)

    def service_actions(self) -> None:
        self.connections.drop_overdue()

    def shutdown_request(self, request: Any) -> None:
        self.connections.forget(request)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        error = sys.exception()
        if not isinstance(error, OSError):
            log.error("cannot answer a request from %s", client_address[0], exc_info=error)
            return
        # A failed TLS handshake is a warning, because that is how a wrong caBundle appears to the webhook server.
        refused = isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError)
        log.log(
            logging.WARNING if refused else logging.DEBUG, "a connection from %s broke: %s", client_address[0], error
        )

    def _close_in_child(self) -> None:
        """A forked child that outlives this process must not keep the port taken."""
        self.socket.close()


class _HeadTooLargeError(Exception):
    """The request line and the headers together are larger than `LARGEST_HEAD`."""


class _RequestReader(io.BufferedReader):
    """`http.server` reads the request line and the headers with `readline`, and would itself accept 6 MB of them."""

    head_allowance = LARGEST_HEAD

    def readline(self, size: int | None = -1, /) -> bytes:
        line = super().readline(self.head_allowance + 1)
        self.head_allowance -= len(line)
        if self.head_allowance < 0:
            raise _HeadTooLargeError
        return line


class RouteHandler(BaseHTTPRequestHandler):
    server: Server
    rfile: _RequestReader
    rbufsize = 0  # `setup` adds the buffer

    def setup(self) -> None:
        super().setup()
        self.rfile = _RequestReader(cast(io.RawIOBase, self.rfile))

    def handle_one_request(self) -> None:
        self.rfile.peek(1)  # an idle connection waits here
        self.server.connections.begin_request(self.connection)
        self.rfile.head_allowance = LARGEST_HEAD
        try:
            super().handle_one_request()
        except _HeadTooLargeError:
            self.request_version, self.close_connection = self.protocol_version, True
            self.reply(HttpReply(431, f"the headers are larger than the limit of {LARGEST_HEAD >> 10} KiB\n".encode()))
        if not self.close_connection:
            self.server.connections.end_request(self.connection)

    def do_GET(self) -> None:
        self.reply(self._routed())

    def do_HEAD(self) -> None:
        self.reply(self._routed(), with_body=False)

    def _routed(self) -> HttpReply:
        self.server.connections.begin_work(self.connection)
        path, _, query = self.path.partition("?")
        first, _, rest = path.removeprefix("/").partition("/")
        route = self.server.routes.get(f"/{first}")
        try:
            return route(unquote(rest), parse_qs(query, keep_blank_values=True)) if route else NOT_FOUND
        except Exception as error:
            log.error("cannot answer /%s: %s", first, error, exc_info=not is_expected(error))
            return FAILED

    def reply(self, answer: HttpReply, *, with_body: bool = True) -> None:
        self.server.connections.begin_reply(self.connection)
        self.send_response_only(answer.status)
        self.send_header("Content-Type", answer.content_type)
        self.send_header("Content-Length", str(len(answer.body)))
        if self.close_connection or self.server.connections.is_crowded:
            self.send_header("Connection", "close")
        self.end_headers()
        if with_body:
            self.wfile.write(answer.body)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged, because probes arrive every few seconds."""
