"""The transport to a real cluster: raw bytes through the official client's connection pool."""

import contextlib
import ssl
import threading
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit

import urllib3
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject
from urllib3.exceptions import HTTPError, NewConnectionError, ProtocolError, ProxyError, SSLError

from kit.client.access import Access, Route
from kit.client.credentials import Credentials
from kit.client.transport import Request, Response
from kit.runtime import VERSION, ConfigError, TransportError

CONNECT_TIMEOUT = 10.0
# Only connections that were once needed at the same time are kept, so a high limit costs nothing.
KEPT_CONNECTIONS = 256
CHUNK = 1 << 16


class HttpTransport:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._switching = threading.Lock()
        try:
            self._pool = _Pool(credentials.current().route)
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
        if request.before_sending is not None:
            request.before_sending()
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
            if isinstance(error, SSLError):
                self._credentials.replace(access)  # either side's certificate may have been rotated
            raise pool.failed(error) from error
        reauthenticated = reply.status == 401 and self._credentials.replace(access)
        return Response(reply.status, body, wanted, reauthenticated=reauthenticated)

    def _pool_for(self, route: Route) -> "_Pool":
        with self._switching:
            if self._pool.route is not route and self._pool.route != route:
                self._pool.close_idle()  # the busy ones end with the last reference to their pool
                self._pool = _Pool(route)
            return self._pool


def _headers(request: Request, access: Access) -> Any:
    headers = [("Accept", request.accept), ("User-Agent", f"controller-kit/{VERSION}"), *access.headers]
    if request.body is not None:
        headers.append(("Content-Type", request.content_type))
    plain = dict(headers)
    return plain if len(plain) == len(headers) else urllib3.HTTPHeaderDict(headers)  # slower, but a name may repeat


class _Pool:
    """The connections of one route."""

    def __init__(self, route: Route) -> None:
        self.route = route
        url = urlsplit(route.server)
        self.server = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        pools: urllib3.PoolManager = RESTClientObject(_configuration(route)).pool_manager
        if url.scheme == "https":
            pools.connection_pool_kw["ssl_context"] = route.tls
        self._host_pool = pools.connection_from_url(self.server)
        # With no proxy, going straight to the host's pool saves parsing the whole URL for every request.
        direct = type(pools) is urllib3.PoolManager
        self.urlopen = self._host_pool.urlopen if direct else pools.urlopen
        self.prefix = url.path if direct else self.server + url.path

    def close_idle(self) -> None:
        if idle := self._host_pool.pool:
            with idle.mutex:
                for connection in filter(None, idle.queue):
                    connection.close()

    def failed(self, error: HTTPError) -> TransportError:
        # Whatever silenced or broke this connection has likely done the same to the idle ones. Finding that out by
        # one timeout for each would cost a leader its Lease.
        self.close_idle()
        return _translate(error, self.server)


def _configuration(route: Route) -> Any:
    configuration = Configuration(host=route.server, proxy=route.proxy or "", no_proxy=route.no_proxy)
    configuration.keep_alive = True
    configuration.connection_pool_maxsize = KEPT_CONNECTIONS
    configuration.verify_ssl = not route.insecure
    configuration.tls_server_name = route.server_name
    proxy = urlsplit(route.proxy or "")
    if proxy.username and proxy.scheme in ("http", "https"):
        login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
        configuration.proxy_headers = urllib3.make_headers(proxy_basic_auth=login.encode().decode("latin-1"))
    if proxy.scheme == "https":
        configuration.proxy_ssl_context = tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_default_certs()
        if route.authority:
            tls.load_verify_locations(cadata=route.authority.decode("ascii", errors="ignore"))
    return configuration


class _HttpStream:
    def __init__(self, reply: urllib3.BaseHTTPResponse, pool: _Pool) -> None:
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
                raise (TransportError("the stream was closed") if self._closed else self._pool.failed(error)) from error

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
