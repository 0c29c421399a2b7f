"""The HTTPS server for admission webhooks."""

import contextlib
import os
import socket
import threading
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from kit.manager.serving.certificates import Certificate
from kit.manager.serving.server import NOT_FOUND, HttpReply, RouteHandler, Server, parse_address
from kit.runtime.threads import Threads

# Room for two objects of 3 MiB each and the rest of the AdmissionReview. controller-runtime has the same limit.
LARGEST_BODY = 7 * 2**20
# Go clients close an idle connection after 90 s. The server waits longer, because closing first could lose a request.
IDLE_TIMEOUT = 120
# How long shutdown waits for requests in flight. By default, the API server times a webhook call out after 10 s.
DRAIN_TIMEOUT = 10

# Is called with the request's body.
PostHandler = Callable[[bytes], HttpReply]


@dataclass(frozen=True)
class WebhookServer:
    """Settings of a manager's webhook server. `cert_path` is the folder with the certificate and key, both PEM."""

    cert_path: str | os.PathLike[str]
    _: KW_ONLY
    address: str = ":9443"
    cert_name: str = "tls.crt"
    cert_key: str = "tls.key"

    def __post_init__(self) -> None:
        if parse_address(self.address) is None:
            raise ValueError(f"webhooks need an address such as :9443, not {self.address!r}")


class TlsServer(Server):
    """When its `with` block ends, the server finishes the requests in flight and closes idle connections."""

    def __init__(self, settings: WebhookServer, posts: Mapping[str, PostHandler], threads: Threads) -> None:
        folder = Path(settings.cert_path)
        self.certificate = Certificate(folder / settings.cert_name, folder / settings.cert_key)
        self.posts = posts
        self._changed = threading.Condition()
        self._connections: dict[socket.socket, bool] = {}  # true while the connection has a request in flight
        address = parse_address(settings.address)
        assert address is not None
        super().__init__(address, dict.fromkeys(posts, _only_post), threads, _TlsHandler)

    def finish_request(self, request: Any, client_address: Any) -> None:
        # The TLS handshake runs here, in the connection's own thread, so that a stalled client blocks no other client.
        request.settimeout(RouteHandler.timeout)
        with self.certificate.context().wrap_socket(request, server_side=True) as connection:
            try:
                self.mark(connection, busy=False)
                super().finish_request(connection, client_address)
            finally:
                with self._changed:
                    del self._connections[connection]
                    self._changed.notify()

    def mark(self, connection: socket.socket, *, busy: bool) -> None:
        with self._changed:
            self._connections[connection] = busy
            self._changed.notify()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        with self._changed:
            self._changed.wait_for(lambda: not any(self._connections.values()), DRAIN_TIMEOUT)
            for connection in self._connections:
                with contextlib.suppress(OSError):
                    # `SSLSocket.shutdown` would race with the thread that reads from the connection.
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)


def _only_post(rest: str, query: Mapping[str, list[str]]) -> HttpReply:
    return HttpReply(405, b"POST an AdmissionReview\n")


class _TlsHandler(RouteHandler):
    server: TlsServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = IDLE_TIMEOUT

    def do_POST(self) -> None:  # noqa: N802 (the base class looks for this name)
        self.server.mark(self.connection, busy=True)
        try:
            self.connection.settimeout(RouteHandler.timeout)
            self.wfile.write(self.begin(self._answer()))
            self.connection.settimeout(self.timeout)
        finally:
            self.server.mark(self.connection, busy=False)

    def _answer(self) -> HttpReply:
        post, length = self.server.posts.get(self.path.partition("?")[0]), self.headers.get("Content-Length", "")
        if not (length.isascii() and length.isdecimal()):
            self.close_connection = True
            return HttpReply(411, b"the request needs a Content-Length\n")
        if len(length) > 20 or int(length) > LARGEST_BODY:
            self.close_connection = True
            return HttpReply(413, f"the body is larger than the limit of {LARGEST_BODY >> 20} MiB\n".encode())
        body = self.rfile.read(int(length))
        return post(body) if post else NOT_FOUND
