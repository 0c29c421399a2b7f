"""The sockets of one settings. urllib3 connects, tunnels and verifies them, as the official client sets it up to."""

import contextlib
import http.client
import logging
import ssl
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import urllib3
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject
from urllib3.exceptions import HTTPError, ProtocolError, ProxyError

from kit.client.auth.login import ConnectionSettings
from kit.client.http.exchange import Headers
from kit.runtime import VERSION

log = logging.getLogger(__name__)

CONNECT_TIMEOUT = 10.0


class Pool:
    """Safe to share among threads. It keeps as many sockets as were once needed at the same time."""

    def __init__(self, settings: ConnectionSettings) -> None:
        self.settings = settings
        url = urlsplit(settings.server)
        self.host = url.netloc.rpartition("@")[2]
        self.server = f"{url.scheme}://{self.host}"
        pools: urllib3.PoolManager = RESTClientObject(_configuration(settings)).pool_manager
        if url.scheme == "https":
            pools.connection_pool_kw["ssl_context"] = settings.tls
        if settings.insecure:
            log.warning("the certificate of %s is not verified, as the kubeconfig asks", self.server)
        self._dialler: Any = pools.connection_from_url(self.server)
        self._idle: list[Any] = []
        host = urllib3.util.parse_url(self.server).netloc or ""  # in ASCII
        self.prefix = quote(url.path, safe="/%:@!$&'()*+,;=")
        self.headers: Headers = (("Host", host), ("User-Agent", f"controller-kit/{VERSION}"))
        if url.scheme == "http" and isinstance(pools, urllib3.ProxyManager):
            # With no TLS there is no tunnel: the proxy itself is asked for the whole URL.
            self.prefix = f"http://{host}{self.prefix}"
            self.headers += tuple(pools.proxy_headers.items())

    def take(self, timeout: float) -> Any:
        """A socket that is the caller's, to `give_back` or to close. Raises `OSError`, or one of urllib3's errors."""
        while (sock := self._take_idle()) is not None:
            if not urllib3.util.wait_for_read(sock, timeout=0):
                return sock
            sock.close()  # the server has closed its end
        return self._connect(timeout)

    def give_back(self, sock: Any) -> None:
        self._idle.append(sock)

    def close_idle(self) -> None:
        while (sock := self._take_idle()) is not None:
            sock.close()

    def __del__(self) -> None:
        with contextlib.suppress(AttributeError):  # it was never complete
            self.close_idle()

    def _take_idle(self) -> Any:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _connect(self, timeout: float) -> Any:
        # urllib3 has no public way to get a connection without a request. Its subclasses override these two methods.
        connection = self._dialler._new_conn()
        connection.timeout = min(CONNECT_TIMEOUT, timeout)
        try:
            if connection.proxy and self.server.startswith("https:"):
                self._dialler._prepare_proxy(connection)
            if connection.sock is None:
                connection.connect()
        except (OSError, HTTPError, http.client.HTTPException, ValueError) as error:
            at_proxy = connection.proxy and not connection.has_connected_to_proxy
            connection.close()
            if at_proxy:
                raise ProxyError("the proxy failed", error) from error
            if isinstance(error, OSError | HTTPError):
                raise
            # A ValueError is urllib3's own finding that the certificate is for another name.
            raise (ssl.SSLError(1, str(error)) if isinstance(error, ValueError) else ProtocolError(error)) from error
        return connection.sock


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
        tls.load_default_certs()
        if settings.insecure:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        elif settings.authority:
            tls.load_verify_locations(cadata=settings.authority.decode("ascii", errors="ignore"))
    return configuration
