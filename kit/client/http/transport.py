"""The transport to a real cluster: the credentials, a socket from the pool, and one exchange on it."""

import contextlib
import math
import re
import socket
import ssl
import threading
from typing import Any

import urllib3
from urllib3.exceptions import HTTPError, NewConnectionError, ProxyError

from kit.client.auth.credentials import Credentials
from kit.client.auth.login import ConnectionSettings
from kit.client.http.exchange import BadReplyError, Reply, message
from kit.client.http.pool import Pool
from kit.client.transport import Request, Response
from kit.runtime import ConfigError, TransportError


class HttpTransport:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._switching = threading.Lock()
        try:
            self._pool = Pool(credentials.current().settings)
        except (HTTPError, ValueError) as error:
            raise ConfigError(f"the server's or the proxy's URL cannot be used ({type(error).__name__})") from None
        self.host = self._pool.host

    def request(self, request: Request) -> Response:
        return self._send(request, streaming=False)

    def stream(self, request: Request) -> Response:
        return self._send(request, streaming=True)

    def close(self) -> None:
        self._pool.close_idle()

    def _send(self, request: Request, *, streaming: bool) -> Response:
        login = self._credentials.current()
        pool = self._pool_for(login.settings)
        data = message(request, pool.prefix, pool.headers + login.headers)
        try:
            response = _exchange(pool, request, data, streaming)
        except (OSError, HTTPError) as error:
            if isinstance(error, ssl.SSLError) and re.search("CERTIFICATE|UNKNOWN_CA", str(error)):
                self._credentials.replace(login)  # either side's certificate may have been rotated
            raise _failed(error, pool) from error
        if response.status == 401 and self._credentials.replace(login):
            return Response(401, response.body, response.headers, reauthenticated=True)
        return response

    def _pool_for(self, settings: ConnectionSettings) -> Pool:
        with self._switching:
            if self._pool.settings is not settings and self._pool.settings != settings:
                self._pool.close_idle()  # the busy ones end with the last reference to their pool
                self._pool = Pool(settings)
            return self._pool


def _exchange(pool: Pool, request: Request, data: bytes, streaming: bool) -> Response:
    reply = Reply(sock := pool.take(request.timeout))
    try:
        timeout = math.ceil(request.timeout * 20) / 20  # so that it seldom changes, which is a system call
        if sock.gettimeout() != timeout:
            sock.settimeout(timeout)
        if request.before_sending is not None:
            request.before_sending()
        # A server that refuses a body may close before all of it is sent, and its reply or its alert says why.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
            sock.sendall(data)
        reply.read_headers()
        if streaming and reply.status == 200:
            return Response(200, headers=reply.headers, stream=_HttpStream(reply, sock, pool))
        body = b"" if request.method == "HEAD" else reply.read_all()
    except BaseException:
        sock.close()
        raise
    _finish(reply, sock, pool, reusable=True)
    return Response(reply.status, body, reply.headers)


def _finish(reply: Reply, sock: Any, pool: Pool, *, reusable: bool) -> None:
    reply.end()
    if reusable and reply.keeps_alive:
        pool.give_back(sock)
    else:
        sock.close()


def _failed(error: Exception, pool: Pool) -> TransportError:
    # Whatever silenced or broke this connection has likely done the same to the idle ones. Finding that out by one
    # timeout for each would cost a leader its Lease.
    pool.close_idle()
    return _translate(error, pool.server)


class _HttpStream:
    def __init__(self, reply: Reply, sock: Any, pool: Pool) -> None:
        self._reply = reply
        self._socket = sock
        self._pool = pool
        self._closed = False
        self._reading = threading.Lock()
        self._owning = threading.Lock()  # a late `close` must not shut down a socket that has gone back to the pool

    def read(self) -> bytes:
        with self._reading:
            try:
                if not (data := self._reply.read()):
                    self._let_go()
            except OSError as error:
                raise (
                    TransportError("the stream was closed") if self._closed else _failed(error, self._pool)
                ) from error
            return data

    def close(self) -> None:
        # Only `shutdown` wakes a reader in another thread. TLS's own would pull its state from under that reader, so
        # this is the plain socket's, which is one layer further down behind a proxy with TLS.
        with self._owning, contextlib.suppress(OSError):
            self._closed = True
            if self._socket is not None:
                socket.socket.shutdown(getattr(self._socket, "socket", self._socket), socket.SHUT_RDWR)
        with self._reading:
            self._let_go()

    def _let_go(self) -> None:
        with self._owning:
            if self._socket is not None:
                _finish(self._reply, self._socket, self._pool, reusable=not self._closed)
            self._socket = None


def _translate(error: Exception, server: str) -> TransportError:
    if isinstance(error, ssl.SSLError):
        problem, remedy = str(error), "the kubeconfig's server and certificates"
    elif isinstance(error, NewConnectionError):
        problem = getattr(error.__cause__, "strerror", None) or "no connection"
        remedy = "that it is running and that the kubeconfig's server is right"
    elif isinstance(error, TimeoutError | urllib3.exceptions.TimeoutError):
        problem, remedy = "no answer in time", "the network and the kubeconfig's server"
    elif isinstance(error, ProxyError):
        problem, remedy = f"the proxy failed: {error.original_error}", "the proxy settings"
    elif isinstance(error, OSError | urllib3.exceptions.ProtocolError):
        hint = "; should the kubeconfig's server start with https?" if server.startswith("http:") else ""
        cause = f" (its reply is not valid HTTP: {error})" if isinstance(error, BadReplyError) else ""
        return TransportError(f"lost the connection to the API server at {server}{cause}{hint}", dropped=True)
    else:
        problem, remedy = type(error).__name__, "the proxy settings and the kubeconfig's server"
    return TransportError(f"cannot reach the API server at {server}: {problem}; check {remedy}")
