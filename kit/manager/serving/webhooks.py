"""The HTTPS server for webhooks."""

import os
import re
import socket
import ssl
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from kit.manager.serving.calls import CALL_TIMEOUT
from kit.manager.serving.certificates import Certificate
from kit.manager.serving.connections import PortLimits
from kit.manager.serving.server import HttpReply, RouteHandler, Server, parse_address
from kit.objects import name_problem
from kit.objects.codec import encode
from kit.runtime import Clock
from kit.runtime.threads import Threads

# Room for two objects of 3 MiB each and the rest of the AdmissionReview. controller-runtime has the same limit.
LARGEST_BODY = 7 * 2**20
LONGEST_TIMEOUT = 30  # the highest `timeoutSeconds` that Kubernetes allows for a webhook

# Is called with the request's body, and with the seconds for which the client will wait.
PostHandler = Callable[[bytes, float], HttpReply]


@dataclass(frozen=True)
class WebhookServer:
    """Settings of a manager's webhook server. Give it either `cert_path` or `cert_secret`.

    `cert_path` is a folder with a certificate and key that somebody else provides, both PEM.

    `cert_secret` names a Secret in the client's namespace. The replicas keep a certificate of their own in it, and
    renew it. They also write the `caBundle` of the webhook configurations that are named `configuration_name`, and of
    the CRDs whose conversion they serve. This needs the extra `webhooks`.
    """

    cert_path: str | os.PathLike[str] | None = None
    _: KW_ONLY
    address: str = ":9443"
    cert_name: str = "tls.crt"
    cert_key: str = "tls.key"
    cert_secret: str | None = None
    configuration_name: str | None = None

    def __post_init__(self) -> None:
        if parse_address(self.address) is None:
            raise ValueError(f"webhooks need an address such as :9443, not {self.address!r}")
        if (self.cert_path is None) == (self.cert_secret is None):
            raise ValueError("a WebhookServer takes its certificate from either cert_path or cert_secret; give one")
        if (self.cert_secret is None) != (self.configuration_name is None):
            raise ValueError(
                "cert_secret and configuration_name go together; the latter is usually the controller's name"
            )
        for setting, name in (("cert_secret", self.cert_secret), ("configuration_name", self.configuration_name)):
            if name is not None and (problem := name_problem(name)):
                raise ValueError(f"{setting} {problem}")


class TlsServer(Server):
    # The patience allows for a TLS handshake. By default, the API server times a webhook call out after 10 s.
    limits = PortLimits(connections=128, blocked_after=2, patience=0.25, drain_timeout=10)

    def __init__(
        self,
        settings: WebhookServer,
        posts: Mapping[str, PostHandler],
        threads: Threads,
        clock: Clock,
        context: Callable[[], ssl.SSLContext] | None = None,
    ) -> None:
        """`context` is called for each new connection. Without it, the certificate comes from `settings.cert_path`."""
        folder = Path(settings.cert_path or "")
        self._context = context or Certificate(folder / settings.cert_name, folder / settings.cert_key).context
        self.posts = posts
        address = parse_address(settings.address)
        assert address is not None
        super().__init__(address, dict.fromkeys(posts, _only_post), threads, clock, _TlsHandler)

    def get_request(self) -> tuple[socket.socket, Any]:
        plain, client_address = super().get_request()
        return self._context().wrap_socket(plain, server_side=True, do_handshake_on_connect=False), client_address

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.do_handshake()  # in the connection's own thread, so that a stalled client blocks no other client
        super().finish_request(request, client_address)


def _only_post(rest: str, query: Mapping[str, list[str]]) -> HttpReply:
    return HttpReply(405, b"POST an AdmissionReview\n")


def _no_such_webhook(path: str) -> HttpReply:
    """The API server passes the message on to its client only if the body is a Status."""
    message = f"this replica has no webhook at {path}; during a rollout, it may run another release than the manifests"
    status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 404, "message": message}
    return HttpReply(404, encode(status), "application/json")


def _timeout(query: str) -> float:
    """The API server says how long it will wait, rounded up to whole seconds, as in `?timeout=10s`."""
    given = re.fullmatch(r"([0-9]{1,9})s", parse_qs(query).get("timeout", [""])[0])
    return min(max(int(given[1]), 1), LONGEST_TIMEOUT) if given else CALL_TIMEOUT


class _TlsHandler(RouteHandler):
    server: TlsServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:  # noqa: N802 (the base class looks for this name)
        self.reply(self._answer())

    def _answer(self) -> HttpReply:
        path, _, query = self.path.partition("?")
        post, length = self.server.posts.get(path), self.headers.get("Content-Length", "")
        if not (length.isascii() and length.isdecimal()):
            self.close_connection = True
            return HttpReply(411, b"the request needs a Content-Length\n")
        if len(length) > 20 or int(length) > LARGEST_BODY:
            self.close_connection = True
            return HttpReply(413, f"the body is larger than the limit of {LARGEST_BODY >> 20} MiB\n".encode())
        self.server.connections.begin_body(self.connection, int(length))
        body = self.rfile.read(int(length))
        self.server.connections.begin_work(self.connection)
        return post(body, _timeout(query)) if post else _no_such_webhook(path)
