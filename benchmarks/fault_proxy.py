"""An HTTPS proxy on loopback, in front of a control plane, that breaks what it is told to."""

import contextlib
import http.client
import json
import socket
import socketserver
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

LONGEST_WAIT = 300


class Seen(NamedTuple):
    """A request. `path` includes the query, and `at` is monotonic time."""

    method: str
    path: str
    at: float

    @property
    def is_watch(self) -> bool:
        return "watch=true" in self.path

    @property
    def is_write(self) -> bool:
        return self.method != "GET"


Fault = Callable[["Exchange"], None]


@dataclass
class Rule:
    fault: Fault
    matches: Callable[[Seen], bool]
    times: float
    hits: int = 0


class FaultProxy(socketserver.ThreadingTCPServer):
    """Use it as a context manager. `kubeconfig` is a copy of the one given, with this proxy as its server.

    It shows the API server's own certificate, unless it is given a file with another and its key.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(
        self, kubeconfig: Path, *, host: str = "127.0.0.1", prefix: str = "", certificate: Path | None = None
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, 0), Exchange)
        config = json.loads(kubeconfig.read_bytes())
        cluster = config["clusters"][0]["cluster"]
        authority = Path(cluster["certificate-authority"])
        self.seen: list[Seen] = []
        self.prefix = prefix
        self.port = self.server_address[1]
        self.upstream = urlsplit(cluster["server"]).netloc
        self.upstream_tls = ssl.create_default_context(cafile=authority)
        self.upstream_tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate or authority, certificate or authority.with_suffix(".key"))
        self.open: set[Exchange] = set()
        self._rules: list[Rule] = []
        self._lock = threading.Lock()
        cluster["server"] = f"https://{f'[{host}]' if ':' in host else host}:{self.port}{prefix}"
        self.kubeconfig = kubeconfig.with_name(f"proxy-{self.port}.kubeconfig")
        self.kubeconfig.write_text(json.dumps(config))

    def inject(self, fault: Fault, matches: Callable[[Seen], bool] = lambda seen: True, times: float = 1) -> Rule:
        """Let `fault` answer the next matching requests. Set the rule's `times` to 0 to end it."""
        with self._lock:
            self._rules.append(rule := Rule(fault, matches, times))
        return rule

    def cut(self, matches: Callable[[Seen], bool] = lambda seen: True) -> None:
        """Close the connections whose last request matches."""
        for exchange in self._connections(matches):
            exchange.hang_up()

    def silence(self, matches: Callable[[Seen], bool] = lambda seen: True) -> list[Seen]:
        """Those connections stay open, and carry nothing more in either direction. Returns their last requests."""
        found = self._connections(matches)
        for exchange in found:
            exchange.silent = True
        return [exchange.seen for exchange in found if exchange.seen]

    def fault_for(self, seen: Seen) -> Fault:
        with self._lock:
            self.seen.append(seen)
            self._rules = [rule for rule in self._rules if rule.hits < rule.times]
            for rule in self._rules:
                if rule.matches(seen):
                    rule.hits += 1
                    return rule.fault
        return pass_on

    def _connections(self, matches: Callable[[Seen], bool]) -> list["Exchange"]:
        return [each for each in self.open.copy() if each.seen is not None and matches(each.seen)]

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.cut()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Broken connections are the point."""


class Exchange(BaseHTTPRequestHandler):
    """One connection, and its present request."""

    server: FaultProxy
    protocol_version = "HTTP/1.1"
    timeout = LONGEST_WAIT
    disable_nagle_algorithm = True

    def setup(self) -> None:
        self.seen: Seen | None = None
        self.silent = False
        self._upstream = http.client.HTTPSConnection(
            self.server.upstream, timeout=LONGEST_WAIT, context=self.server.upstream_tls
        )
        self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()
        self.server.open.add(self)

    def finish(self) -> None:
        self.server.open.discard(self)
        self._upstream.close()
        super().finish()
        self.request.close()

    def _serve(self) -> None:
        self._body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.silent:
            go_silent(self)
        elif not self.path.startswith(self.server.prefix):
            refuse(404)(self)
        else:
            self.seen = Seen(self.command, self.path.removeprefix(self.server.prefix), time.monotonic())
            self.server.fault_for(self.seen)(self)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve  # noqa: N815

    def forward(self) -> http.client.HTTPResponse:
        self._upstream.request(self.command, self.path.removeprefix(self.server.prefix), self._body, dict(self.headers))
        return self._upstream.getresponse()

    def begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response_only(status)
        for name, value in headers.items():
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def send(self, chunk: bytes) -> None:
        """An empty one ends the answer."""
        if not self.silent:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def hang_up(self) -> None:
        self.close_connection = True
        for each in (self.request, self._upstream.sock):
            with contextlib.suppress(OSError, TypeError):
                socket.socket.shutdown(each, socket.SHUT_RDWR)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def pass_on(exchange: Exchange) -> None:
    with exchange.forward() as reply:
        if not exchange.silent:
            exchange.begin(reply.status, dict(reply.headers))
        while chunk := reply.read1(1 << 16):
            exchange.send(chunk)
    exchange.send(b"")


def go_silent(exchange: Exchange) -> None:
    """Until the client gives up."""
    exchange.rfile.read()
    exchange.hang_up()


def lose_reply(exchange: Exchange) -> None:
    """The request takes effect."""
    exchange.forward().read()
    exchange.hang_up()


def cut_an_event_in_half(exchange: Exchange) -> None:
    """The answer ends in good order, so only its last line tells."""
    with exchange.forward() as reply:
        exchange.begin(reply.status, dict(reply.headers))
        line = reply.readline()
    exchange.send(line[: len(line) // 2])
    exchange.send(b"")
    exchange.hang_up()


def refuse(code: int, *, retry_after: int | None = None, in_stream: bool = False) -> Fault:
    status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": "injected"}
    body = json.dumps({"type": "ERROR", "object": status} if in_stream else status).encode() + b"\n"
    headers = {"Content-Type": "application/json"} | ({} if retry_after is None else {"Retry-After": str(retry_after)})

    def fault(exchange: Exchange) -> None:
        exchange.begin(200 if in_stream else code, headers)
        exchange.send(body)
        exchange.send(b"")

    return fault


def reply_after(wait: Callable[[], object]) -> Fault:
    """The request takes effect at once, and its answer is held until `wait` returns."""

    def fault(exchange: Exchange) -> None:
        with exchange.forward() as reply:
            body = reply.read()
        wait()
        exchange.begin(reply.status, dict(reply.headers))
        exchange.send(body)
        exchange.send(b"")

    return fault
