"""The HTTP server for probes and metrics. The webhook server extends it."""

import logging
import socket
import socketserver
import ssl
import sys
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qs, unquote

from kit.runtime import RunError
from kit.runtime.threads import Threads

log = logging.getLogger(__name__)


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

    An empty host means all addresses, both IPv4 and IPv6.
    """

    daemon_threads = True

    def __init__(
        self,
        address: Address,
        routes: Mapping[str, GetHandler],
        threads: Threads,
        handler: "type[RouteHandler] | None" = None,
    ) -> None:
        self.routes = routes
        self._threads_of_run = threads
        both = not address.host and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both or ":" in address.host else socket.AF_INET
        try:
            listener = socket.create_server(address, family=family, dualstack_ipv6=both)
        except (OSError, ValueError, TypeError) as error:
            cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
            raise RunError(f"cannot listen on {address} for {' and '.join(routes)}: {cause}") from None
        super().__init__(address, handler or RouteHandler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        log.info("serving %s on %s", " and ".join(routes), address._replace(port=listener.getsockname()[1]))

    def __enter__(self) -> Self:
        self._threads_of_run.start("http", lambda: self.serve_forever(0.2))
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A failed TLS handshake is a warning, because that is how a wrong caBundle appears to the webhook server.
        error = sys.exception()
        refused = isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError)
        log.log(
            logging.WARNING if refused else logging.DEBUG, "a connection from %s broke: %s", client_address[0], error
        )


class RouteHandler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10  # so that a client that sends nothing cannot hold a thread forever

    def do_GET(self) -> None:
        self.wfile.write(self.begin(self._routed()))

    def do_HEAD(self) -> None:
        self.begin(self._routed())

    def _routed(self) -> HttpReply:
        path, _, query = self.path.partition("?")
        first, _, rest = path.removeprefix("/").partition("/")
        route = self.server.routes.get(f"/{first}")
        try:
            return route(unquote(rest), parse_qs(query, keep_blank_values=True)) if route else NOT_FOUND
        except Exception:
            log.exception("cannot answer /%s", first)
            return FAILED

    def begin(self, answer: HttpReply) -> bytes:
        """Send the headers, and return the body."""
        self.send_response_only(answer.status)
        self.send_header("Content-Type", answer.content_type)
        self.send_header("Content-Length", str(len(answer.body)))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        return answer.body

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged, because probes arrive every few seconds."""
