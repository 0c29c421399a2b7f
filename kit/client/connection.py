"""The transport to a real cluster: raw bytes through the official client's connection pool."""

import contextlib
import threading
import time
from typing import Any
from urllib.parse import urlencode, urlsplit

import urllib3
from kubernetes.client.rest import RESTClientObject
from urllib3.exceptions import HTTPError, NewConnectionError, ProtocolError, SSLError

from kit.client.transport import Request, Response
from kit.runtime import VERSION, ConfigError, TransportError

CONNECT_TIMEOUT = 10.0
# Only connections that were once needed at the same time are kept, so a high limit costs nothing.
KEPT_CONNECTIONS = 256
CHUNK = 1 << 16
# Asking the official client for the token is what refreshes it. That is slow, and may run an exec plugin each time.
CREDENTIALS_REUSE = 5.0


class HttpTransport:
    def __init__(self, configuration: Any) -> None:
        configuration.keep_alive = True
        configuration.connection_pool_maxsize = KEPT_CONNECTIONS
        self._configuration = configuration
        self._credentials_lock = threading.Lock()
        self._credentials: dict[str, str] = {}
        self._credentials_until = 0.0
        try:
            self._pools: urllib3.PoolManager = RESTClientObject(configuration).pool_manager
        except (HTTPError, ImportError) as error:
            raise ConfigError(f"the proxy cannot be used ({type(error).__name__}); SOCKS needs PySocks") from None
        url = urlsplit(configuration.host)
        self._server = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        # With no proxy, going straight to the host's pool saves parsing the whole URL for every request.
        direct = type(self._pools) is urllib3.PoolManager
        self._host_pool = self._pools.connection_from_url(self._server)
        self._urlopen = self._host_pool.urlopen if direct else self._pools.urlopen
        self._prefix = url.path if direct else self._server + url.path

    def request(self, request: Request) -> Response:
        return self._send(request, streaming=False)

    def stream(self, request: Request) -> Response:
        return self._send(request, streaming=True)

    def close(self) -> None:
        self._host_pool.close()
        self._pools.clear()

    def _send(self, request: Request, *, streaming: bool) -> Response:
        headers = {"Accept": request.accept, "User-Agent": f"controller-kit/{VERSION}", **self._authorization()}
        if request.body is not None:
            headers["Content-Type"] = request.content_type
        try:
            reply = self._urlopen(
                request.method,
                self._prefix + request.path + (f"?{urlencode(request.query)}" if request.query else ""),
                body=request.body,
                headers=headers,
                retries=False,  # urllib3 would repeat a PUT or DELETE whose first attempt may have landed
                redirect=False,
                timeout=urllib3.Timeout(connect=min(CONNECT_TIMEOUT, request.timeout), read=request.timeout),
                preload_content=not streaming,
            )
            wanted = {name: reply.headers[name] for name in ("retry-after", "warning") if name in reply.headers}
            if streaming and reply.status == 200:
                return Response(reply.status, headers=wanted, stream=_HttpStream(reply, self._server))
            return Response(reply.status, reply.data, wanted)
        except HTTPError as error:
            raise _translate(error, self._server) from error

    def _authorization(self) -> dict[str, str]:
        with self._credentials_lock:
            if time.monotonic() >= self._credentials_until:
                self._credentials = self._refreshed_credentials()
                self._credentials_until = time.monotonic() + CREDENTIALS_REUSE
            return self._credentials

    def _refreshed_credentials(self) -> dict[str, str]:
        try:
            setting = self._configuration.auth_settings().get("BearerToken")
        except Exception as error:
            raise TransportError(f"the credentials could not be refreshed ({type(error).__name__})") from None
        value = setting["value"].strip() if setting else ""
        if not (value.isascii() and value.isprintable()):
            # http.client's own complaint would quote the token.
            raise TransportError("the refreshed token has a character that a header cannot carry")
        return {"Authorization": value} if value else {}


class _HttpStream:
    def __init__(self, reply: urllib3.BaseHTTPResponse, server: str) -> None:
        self._reply = reply
        self._server = server
        self._chunks = reply.stream(CHUNK)
        self._reading = threading.Lock()

    def read(self) -> bytes:
        with self._reading:
            try:
                return next(self._chunks, b"")
            except HTTPError as error:
                raise _translate(error, self._server) from error

    def close(self) -> None:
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
    else:
        problem, remedy = type(error).__name__, "the proxy settings and the kubeconfig's server"
    return TransportError(f"cannot reach the API server at {server}: {problem}; check {remedy}")
