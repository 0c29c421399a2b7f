"""The connections of one route, in the official client's pool."""

import logging
import ssl
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject

from kit.client.access import Route

log = logging.getLogger(__name__)

# Only connections that were once needed at the same time are kept, so a high limit costs nothing.
KEPT_CONNECTIONS = 256

# That of the request which the calling thread is making. urllib3 has no way to pass it down.
before_sending: ContextVar[Callable[[], None] | None] = ContextVar("before_sending", default=None)


class Pool:
    def __init__(self, route: Route) -> None:
        self.route = route
        url = urlsplit(route.server)
        self.server = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        pools: urllib3.PoolManager = RESTClientObject(_configuration(route)).pool_manager
        if url.scheme == "https":
            pools.connection_pool_kw["ssl_context"] = route.tls
        if route.insecure:
            log.warning("the certificate of %s is not verified, as the kubeconfig asks", self.server)
        self._host_pool = pools.connection_from_url(self.server)
        self._host_pool.ConnectionCls = type("Connection", (_Connection, self._host_pool.ConnectionCls), {})
        # With no proxy, going straight to the host's pool saves parsing the whole URL for every request.
        direct = type(pools) is urllib3.PoolManager
        self.urlopen = self._host_pool.urlopen if direct else pools.urlopen
        self.prefix = url.path if direct else self.server + url.path

    def close_idle(self) -> None:
        if idle := self._host_pool.pool:
            with idle.mutex:
                for connection in filter(None, idle.queue):
                    connection.close()


class _Connection:
    """Mixed into whichever class of connection the pool uses."""

    sock: Any

    def connect(self) -> None:
        super().connect()  # type: ignore[misc]
        self.is_verified = True  # or urllib3 would warn at every request; it verifies all the same
        if not hasattr(self.sock, "shutdown"):
            # TLS inside a proxy's TLS. Without this, nothing could wake a thread that reads a watch.
            self.sock.shutdown = self.sock.socket.shutdown

    def request(self, *arguments: Any, **options: Any) -> None:
        if self.sock is None:
            self.connect()
        if check := before_sending.get():
            check()
        super().request(*arguments, **options)  # type: ignore[misc]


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
        if route.insecure:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        elif route.authority:
            tls.load_verify_locations(cadata=route.authority.decode("ascii", errors="ignore"))
    return configuration
