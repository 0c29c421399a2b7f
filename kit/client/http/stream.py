"""The body of a watch, which one thread reads while any other thread may close it."""

import threading
from collections.abc import Callable

import urllib3

from kit.client.http import connection
from kit.client.http.errors import READ_ERRORS
from kit.runtime import TransportError
from kit.runtime.forks import call_after_fork


class HttpStream:
    def __init__(
        self,
        response: urllib3.BaseHTTPResponse,
        interrupt: Callable[[], None],
        report_failure: Callable[[Exception], TransportError],
    ) -> None:
        self._response = response
        self._is_compressed = "content-encoding" in response.headers  # if not, skipping the decoder saves time
        self._interrupt = interrupt
        self._report_failure = report_failure
        self._reading = threading.Lock()
        self._closed = self._ended = self._inherited = False
        call_after_fork(self._after_fork)

    def read(self) -> bytes:
        if self._inherited:
            raise TransportError("the stream belongs to the parent process", dropped=True)
        with self._reading:
            if self._ended:
                return b""
            try:
                # `read1` returns as soon as there is any data. At the end, urllib3 returns the connection to the pool.
                return self._response.read1(connection.READ_SIZE, decode_content=self._is_compressed)
            except READ_ERRORS as error:
                self._response.close()
                if self._closed:
                    raise TransportError("the stream was closed") from error
                raise self._report_failure(error) from error

    def close(self) -> None:
        if self._inherited:
            return
        self._closed = True
        self._interrupt()
        with self._reading:
            self._ended = True
            self._response.close()

    def _after_fork(self) -> None:
        """The child must not touch the response, because a thread of the parent may have held its locks."""
        self._inherited = True
