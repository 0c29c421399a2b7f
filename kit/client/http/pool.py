"""The connection pool for one API server. The official client configures it, including proxies and TCP keep-alive."""

import functools
import logging
import queue
import ssl
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import urllib3
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject

from kit.client.auth.login import ConnectionSettings
from kit.client.http.attempt import Attempt
from kit.client.http.connection import FencedConnection, SocketHandover
from kit.client.http.sockets import ConnectedSocket, ProxyTlsSocket, TlsSocket
from kit.runtime import TransportError

log = logging.getLogger(__name__)

_NO_RETRIES = urllib3.Retry(total=False)
# The attempt's deadline takes the place of urllib3's timeouts, which limit each wait but not their sum.
_NO_TIMEOUT = urllib3.Timeout(connect=None, read=None)


class ServerPool:
    """Threads may share a pool. It keeps as many connections as were once needed at the same time."""

    def __init__(self, settings: ConnectionSettings) -> None:
        self.settings = settings
        url = urlsplit(settings.server)
        self.host = url.netloc.rpartition("@")[2]
        self.server = f"{url.scheme}://{self.host}"
        self.host_header = urllib3.util.parse_url(self.server).netloc or ""  # an international name becomes ASCII
        self.prefix = quote(url.path, safe="/%:@!$&'()*+,;=")
        manager: urllib3.PoolManager = RESTClientObject(_configuration(settings)).pool_manager
        manager.pool_classes_by_scheme = {
            scheme: _customized(base) for scheme, base in manager.pool_classes_by_scheme.items()
        }
        if url.scheme == "https":
            settings.tls.sslsocket_class = TlsSocket
            manager.connection_pool_kw["ssl_context"] = settings.tls
        if settings.insecure:
            log.warning("the certificate of %s is not verified, as the kubeconfig asks", self.server)
        # Keeping the pool avoids parsing the URL and looking up the pool for every request.
        self.connections = manager.connection_from_url(self.server)
        # Without TLS there is no tunnel, so an HTTP proxy is asked for the whole URL.
        is_forwarded = url.scheme == "http" and isinstance(manager, urllib3.ProxyManager)
        self._origin = f"http://{self.host_header}" if is_forwarded else ""

    def open(
        self, method: str, target: str, body: bytes | None, headers: Mapping[str, str]
    ) -> urllib3.BaseHTTPResponse:
        """Send the request once, and return when the response's headers have arrived."""
        return self.connections.urlopen(
            method,
            self._origin + target,
            body,
            headers,
            retries=_NO_RETRIES,
            redirect=False,
            assert_same_host=False,
            timeout=_NO_TIMEOUT,
            preload_content=False,
        )

    def take_socket(self, attempt: Attempt) -> ConnectedSocket:
        """A connection to the server, with any proxy tunnel and TLS in place. It no longer belongs to the pool."""
        if self._origin:
            raise TransportError(f"a WebSocket cannot reach {self.server} through an HTTP proxy; use an https server")
        attempt.wants_socket = True
        try:
            with attempt:
                self.open("GET", "/", None, {})
        except SocketHandover as handover:
            return handover.socket
        raise AssertionError("the connection did not hand its socket over")

    def close_idle(self) -> None:
        """Close the connections that no request is using. The pool stays usable."""
        idle = self.connections.pool
        while idle is not None:
            try:
                idle.get(block=False).close()
            except queue.Empty:
                return


class _IdleConnections(queue.LifoQueue[Any]):
    """Has no size limit, so urllib3 never discards a connection, and takes no lock, so a fork cannot leave one held."""

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        # urllib3 puts `None` to mark a free slot. It also opens a new connection when the queue is empty.
        if item is not None:
            self.queue.append(item)

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        try:
            return self.queue.pop()
        except IndexError:
            raise queue.Empty from None


@functools.cache
def _customized(base: type[urllib3.HTTPConnectionPool]) -> type[urllib3.HTTPConnectionPool]:
    """Subclass one of urllib3's pool classes. The base class depends on the scheme and on the kind of proxy."""
    connection_class = type(base.ConnectionCls.__name__, (FencedConnection, base.ConnectionCls), {})
    return type(base.__name__, (base,), {"ConnectionCls": connection_class, "QueueCls": _IdleConnections})


def _configuration(settings: ConnectionSettings) -> Any:
    configuration = Configuration(host=settings.server, proxy=settings.proxy or "", no_proxy=settings.no_proxy)
    configuration.keep_alive = True
    configuration.verify_ssl = not settings.insecure
    configuration.tls_server_name = settings.server_name
    proxy = urlsplit(settings.proxy or "")
    if proxy.username and proxy.scheme in ("http", "https"):
        login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
        configuration.proxy_headers = urllib3.make_headers(proxy_basic_auth=login.encode().decode("latin-1"))
    if proxy.scheme == "https":
        configuration.proxy_ssl_context = tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.sslsocket_class = ProxyTlsSocket
        tls.load_default_certs()
        if settings.insecure:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        elif settings.authority:
            tls.load_verify_locations(cadata=settings.authority.decode("ascii", errors="ignore"))
    return configuration
