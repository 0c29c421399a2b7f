"""Socket wrappers that enforce a request's deadline. They move bytes, and leave HTTP to urllib3."""

import contextlib
import io
import os
import socket
import ssl
import threading
from typing import Any

from kit.client.http.attempt import Deadline, current_attempt
from kit.runtime.forks import call_after_fork


class ConnectedSocket:
    """Stands in for a connection's socket. It holds back what is sent until `flush`, and is not shared with a child."""

    def __init__(self, sock: Any) -> None:
        self.wrapped = sock
        self._unsent: list[bytes] = []
        call_after_fork(self._after_fork)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.wrapped, name)

    def fileno(self) -> int:
        descriptor: int = self.wrapped.fileno()
        return descriptor

    def settimeout(self, value: float | None) -> None:
        """Ignore urllib3's timeout, because the deadline sets one before each read and write."""

    def sendall(self, data: bytes) -> None:
        self._unsent.append(data)

    def flush(self, deadline: Deadline) -> None:
        """Send the headers and the body together, which takes one write instead of two for most requests."""
        data = memoryview(b"".join(self._unsent))
        self._unsent.clear()
        # A server that refuses a body may close the connection before all of it is sent. Its response says why.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
            while data:
                deadline.apply_to(self.wrapped)
                data = data[self.wrapped.send(data) :]

    def shut_down(self) -> None:
        """Wake a thread that is waiting to read."""
        # `SSLSocket.shutdown` would discard the TLS state that the reading thread is using, so this calls the plain
        # socket's method. Behind an HTTPS proxy there are two layers of TLS, and the socket is inside the outer one.
        with contextlib.suppress(OSError):
            socket.socket.shutdown(getattr(self.wrapped, "socket", self.wrapped), socket.SHUT_RDWR)

    def _after_fork(self) -> None:
        """Drop the child's copy of the socket. This sends nothing, so the parent's connection is not affected."""
        # The descriptor is redirected instead of closed, because the socket object and OpenSSL still hold its number.
        if (descriptor := self.fileno()) >= 0:
            null = os.open(os.devnull, os.O_RDWR)
            os.dup2(null, descriptor, inheritable=False)
            os.close(null)


class SocketReader(io.RawIOBase):
    """Reads one response. `http.client` closes this reader before the connection is closed or returned to the pool."""

    def __init__(self, sock: ConnectedSocket, deadline: Deadline) -> None:
        self._socket = sock
        self._deadline = deadline
        self._closing = threading.Lock()
        self._file = sock.wrapped.makefile("rb", 0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._deadline.apply_to(self._socket.wrapped)
        count: int | None = self._file.readinto(buffer)
        return count

    def interrupt(self) -> None:
        """Wake the reading thread. After `close` this does nothing, because another request may have the socket."""
        with self._closing:
            if not self.closed:
                self._socket.shut_down()

    def close(self) -> None:
        with self._closing:
            super().close()
        self._file.close()


class TlsSocket(ssl.SSLSocket):
    """Applies the deadline to the TLS handshake, which happens before there is a `ConnectedSocket`."""

    def do_handshake(self, block: bool = False) -> None:
        self.apply_deadline()
        super().do_handshake(block)

    def apply_deadline(self) -> None:
        # A stream is read outside any attempt. Its reader has already set the timeout.
        if attempt := current_attempt.get(None):
            attempt.deadline.apply_to(self)


class ProxyTlsSocket(TlsSocket):
    """The socket to an HTTPS proxy. One read or write of the tunnelled TLS connection may call it many times."""

    def recv(self, buflen: int = 1024, flags: int = 0) -> bytes:
        self.apply_deadline()
        return super().recv(buflen, flags)

    def send(self, data: Any, flags: int = 0) -> int:
        self.apply_deadline()
        return super().send(data, flags)
