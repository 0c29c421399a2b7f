"""The transport to a real cluster: raw bytes through the official client's connection pool."""

import contextlib
import re
import threading
from typing import Any
from urllib.parse import urlencode

import urllib3
from urllib3.exceptions import HTTPError, NewConnectionError, ProtocolError, ProxyError, SSLError

from kit.client.access import Access, Route
from kit.client.credentials import Credentials
from kit.client.pool import Pool, before_sending
from kit.client.transport import Request, Response
from kit.runtime import VERSION, ConfigError, TransportError

CONNECT_TIMEOUT = 10.0
CHUNK = 1 << 16


class HttpTransport:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._switching = threading.Lock()
        try:
            self._pool = Pool(credentials.current().route)
        except (HTTPError, ValueError) as error:
            raise ConfigError(f"the server's or the proxy's URL cannot be used ({type(error).__name__})") from None
        self.host = self._pool.server.partition("://")[2]

    def request(self, request: Request) -> Response:
        return self._send(request, streaming=False)

    def stream(self, request: Request) -> Response:
        return self._send(request, streaming=True)

    def close(self) -> None:
        self._pool.close_idle()

    def _send(self, request: Request, *, streaming: bool) -> Response:
        access = self._credentials.current()
        pool = self._pool_for(access.route)
        before_sending.set(request.before_sending)
        try:
            reply = pool.urlopen(
                request.method,
                pool.prefix + request.path + (f"?{urlencode(request.query)}" if request.query else ""),
                body=request.body,
                headers=_headers(request, access),
                retries=False,  # urllib3 would repeat a PUT or DELETE whose first attempt may have landed
                redirect=False,
                timeout=urllib3.Timeout(connect=min(CONNECT_TIMEOUT, request.timeout), read=request.timeout),
                preload_content=not streaming,
            )
            wanted = {name: reply.headers[name] for name in ("retry-after", "warning") if name in reply.headers}
            if streaming and reply.status == 200:
                return Response(reply.status, headers=wanted, stream=_HttpStream(reply, pool))
            body = reply.data
        except HTTPError as error:
            if isinstance(error, SSLError) and re.search("CERTIFICATE|UNKNOWN_CA", str(error)):
                self._credentials.replace(access)  # either side's certificate may have been rotated
            raise _failed(error, pool) from error
        reauthenticated = reply.status == 401 and self._credentials.replace(access)
        return Response(reply.status, body, wanted, reauthenticated=reauthenticated)

    def _pool_for(self, route: Route) -> Pool:
        with self._switching:
            if self._pool.route is not route and self._pool.route != route:
                self._pool.close_idle()  # the busy ones end with the last reference to their pool
                self._pool = Pool(route)
            return self._pool


def _headers(request: Request, access: Access) -> Any:
    headers = [("Accept", request.accept), ("User-Agent", f"controller-kit/{VERSION}"), *access.headers]
    if request.body is not None:
        headers.append(("Content-Type", request.content_type))
    plain = dict(headers)
    return plain if len(plain) == len(headers) else urllib3.HTTPHeaderDict(headers)  # slower, but a name may repeat


def _failed(error: HTTPError, pool: Pool) -> TransportError:
    # Whatever silenced or broke this connection has likely done the same to the idle ones. Finding that out by one
    # timeout for each would cost a leader its Lease.
    pool.close_idle()
    return _translate(error, pool.server)


class _HttpStream:
    def __init__(self, reply: urllib3.BaseHTTPResponse, pool: Pool) -> None:
        self._reply = reply
        self._pool = pool
        self._closed = False
        self._chunks = reply.stream(CHUNK)
        self._reading = threading.Lock()

    def read(self) -> bytes:
        with self._reading:
            try:
                return next(self._chunks, b"")
            except HTTPError as error:
                raise (
                    TransportError("the stream was closed") if self._closed else _failed(error, self._pool)
                ) from error

    def close(self) -> None:
        self._closed = True
        # Only `shutdown` wakes a reader in another thread. It raises if the response has ended.
        with contextlib.suppress(ValueError, RuntimeError, OSError):
            self._reply.shutdown()
        with self._reading:
            self._chunks = iter(())
            self._reply.close()
            self._reply.release_conn()


def _translate(error: HTTPError, server: str) -> TransportError:
    if isinstance(error, ProtocolError):
        hint = "; should the kubeconfig's server start with https?" if server.startswith("http:") else ""
        return TransportError(f"lost the connection to the API server at {server}{hint}", dropped=True)
    if isinstance(error, SSLError):
        problem, remedy = str(error), "the kubeconfig's server and certificates"
    elif isinstance(error, NewConnectionError):
        problem = getattr(error.__cause__, "strerror", None) or "no connection"
        remedy = "that it is running and that the kubeconfig's server is right"
    elif isinstance(error, urllib3.exceptions.TimeoutError):
        problem, remedy = "no answer in time", "the network and the kubeconfig's server"
    elif isinstance(error, ProxyError):
        problem, remedy = f"the proxy failed: {error.original_error}", "the proxy settings"
    else:
        problem, remedy = type(error).__name__, "the proxy settings and the kubeconfig's server"
    return TransportError(f"cannot reach the API server at {server}: {problem}; check {remedy}")
