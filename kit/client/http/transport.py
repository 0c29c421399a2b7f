"""Sends requests to a real API server, with the current credentials."""

import dataclasses
import functools
import re
import threading
from collections.abc import Mapping

import urllib3

from kit.client.auth.credentials import Credentials
from kit.client.auth.login import ConnectionSettings, Login
from kit.client.http.attempt import Attempt, Deadline
from kit.client.http.errors import READ_ERRORS, SEND_ERRORS, is_about_certificates, root_cause, transport_error
from kit.client.http.pool import ServerPool
from kit.client.http.stream import HttpStream
from kit.client.http.targets import redirect_target, request_target
from kit.client.transport import READ_METHODS, Request, Response
from kit.runtime import VERSION, ConfigError, TransportError
from kit.runtime.forks import call_after_fork

MAX_REDIRECTS = 10
_LINE_BREAK = re.compile(r"[\r\n\0]")


class HttpTransport:
    """Threads may share a transport. A forked child may use it too, and opens its own connections."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._switching = threading.Lock()
        try:
            self._pool = ServerPool(credentials.current().settings)
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            raise ConfigError(f"the server's or the proxy's URL cannot be used ({type(error).__name__})") from None
        self.host = self._pool.host
        call_after_fork(self._after_fork)

    def request(self, request: Request) -> Response:
        return self._send(request, streaming=False)

    def stream(self, request: Request) -> Response:
        return self._send(request, streaming=True)

    def close(self) -> None:
        self._pool.close_idle()

    def _after_fork(self) -> None:
        self._switching = threading.Lock()
        self._pool.close_idle()  # this closes only the child's descriptors, and sends nothing

    def _send(self, request: Request, *, streaming: bool) -> Response:
        if not (request.method.isascii() and request.method.isalpha()):
            raise ValueError(f"{request.method!r} is not an HTTP method")
        login = self._credentials.current()
        pool = self._pool_for(login.settings)
        content_type = None if request.body is None else request.content_type
        # A stream is never compressed, so that no compressor on the way can hold an event back.
        encoding = "gzip" if login.settings.compression and not streaming else "identity"
        headers = _headers(pool.host_header, login.headers, request.accept, encoding, content_type)
        target = request_target(request, pool.server, pool.prefix)
        deadline = Deadline(request.timeout)
        if request.websocket_protocol:
            attempt = Attempt(deadline, request.before_sending)
            return self._open_websocket(login, pool, attempt, target, headers, request.websocket_protocol)
        for _ in range(1 + MAX_REDIRECTS):
            attempt = Attempt(deadline, request.before_sending)
            report_failure = functools.partial(self._report_failure, login, pool, attempt)
            try:
                with attempt:
                    reply = pool.open(request.method, target, request.body, headers)
            except SEND_ERRORS as error:
                raise report_failure(error) from error
            if streaming and reply.status == 200:
                deadline.lift()
                stream = HttpStream(reply, attempt.interrupt, report_failure)
                return Response(200, headers=_reply_headers(reply, attempt), stream=stream)
            try:
                with attempt:
                    body = reply.read()
            except READ_ERRORS as error:
                raise report_failure(error) from error
            if request.method not in READ_METHODS or not (location := reply.get_redirect_location()):
                reauthenticated = reply.status == 401 and self._credentials.replace(login)
                return Response(reply.status, body, _reply_headers(reply, attempt), reauthenticated=reauthenticated)
            target = redirect_target(pool.server, target, location)
        raise TransportError(f"the API server at {pool.server} redirected a request more than {MAX_REDIRECTS} times")

    def _open_websocket(
        self, login: Login, pool: ServerPool, attempt: Attempt, target: str, headers: Mapping[str, str], protocol: str
    ) -> Response:
        from kit.client.http.websocket import HttpWebSocket  # few programs need websocket-client

        report_failure = functools.partial(self._report_failure, login, pool, attempt)
        try:
            websocket = HttpWebSocket(pool.take_socket(attempt), report_failure)
        except TransportError:
            raise
        except SEND_ERRORS as error:
            raise report_failure(error) from error
        try:
            # Connecting may have taken long enough for a leader to lose its Lease.
            if attempt.before_sending is not None:
                attempt.before_sending()
            response = websocket.shake_hands(target, headers, protocol, attempt.deadline)
        except BaseException as error:
            websocket.close()
            if isinstance(error, OSError):
                raise report_failure(error) from error
            raise
        reauthenticated = response.status == 401 and self._credentials.replace(login)
        return dataclasses.replace(response, reauthenticated=reauthenticated)

    def _pool_for(self, settings: ConnectionSettings) -> ServerPool:
        with self._switching:
            if self._pool.settings is not settings and self._pool.settings != settings:
                # urllib3 closes the connections that are still in use when the old pool is garbage collected.
                self._pool.close_idle()
                self._pool = ServerPool(settings)
            return self._pool

    def _report_failure(self, login: Login, pool: ServerPool, attempt: Attempt, error: Exception) -> TransportError:
        """Prepare for the next request, and return the error to raise for this one."""
        # Whatever broke this connection has probably broken the idle ones too. Waiting for each of them to time out
        # would take long enough for a leader to lose its Lease.
        pool.close_idle()
        cause = root_cause(error, connected=attempt.connected)
        if is_about_certificates(cause):
            self._credentials.replace(login)  # the server's or the client's certificate may have been rotated
        return transport_error(cause, pool.server)


@functools.lru_cache(64)
def _headers(
    host: str, authentication: tuple[tuple[str, str], ...], accept: str, encoding: str, content_type: str | None
) -> Mapping[str, str]:
    """Build a request's headers. The result is cached, so the caller must not change it."""
    pairs = [("Host", host), ("User-Agent", f"controller-kit/{VERSION}"), *authentication]
    pairs += [("Accept", accept), ("Accept-Encoding", encoding)]
    if content_type is not None:
        pairs.append(("Content-Type", content_type))
    for name, value in pairs:
        if _LINE_BREAK.search(value):
            raise ValueError(f"a line break cannot be sent in {name}")
    # A dict is faster to send, but cannot repeat a header such as `Impersonate-Group`.
    return unique if len(unique := dict(pairs)) == len(pairs) else urllib3.HTTPHeaderDict(pairs)


def _reply_headers(reply: urllib3.BaseHTTPResponse, attempt: Attempt) -> dict[str, str]:
    """Return the two headers that the client uses."""
    headers = {"warning": b", ".join(attempt.warnings).decode(errors="replace")} if attempt.warnings else {}
    if reply.status >= 400 and (retry_after := reply.headers.get("retry-after")):
        headers["retry-after"] = retry_after
    return headers
