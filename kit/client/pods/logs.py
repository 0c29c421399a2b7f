"""Reads a container's log, whole or line by line as it grows."""

from collections import deque
from typing import Self

from kit.client.failures import ANYTHING
from kit.client.pods.endpoint import PodEndpoint
from kit.client.transport import Request, Stream
from kit.runtime import OutputLimitError, TransportError


def log_query(
    endpoint: PodEndpoint, container: str | None, tail_lines: int | None, since_seconds: int | None, **flags: bool
) -> dict[str, str]:
    query = {name: "true" for name, is_set in flags.items() if is_set}
    if container:
        query["container"] = container
    if tail_lines is not None:
        query["tailLines"] = str(endpoint.require_count("tail_lines", tail_lines, 0))
    if since_seconds is not None:
        query["sinceSeconds"] = str(endpoint.require_count("since_seconds", since_seconds, 1))
    return query


def read_log(endpoint: PodEndpoint, query: dict[str, str], max_bytes: int) -> str:
    # The one further byte tells a log that was cut from one that just fits.
    query = query | {"limitBytes": str(endpoint.require_count("max_bytes", max_bytes, 0) + 1)}
    body = endpoint.sender.send(Request("GET", endpoint.path, query, accept=ANYTHING), endpoint.timeout).body
    if len(body) > max_bytes:
        raise OutputLimitError(
            f"the log of {endpoint.pod} is longer than {max_bytes} bytes; "
            "pass tail_lines or since_seconds, or raise max_bytes"
        )
    return body.decode(errors="replace")


def follow_log(endpoint: PodEndpoint, query: dict[str, str], max_line_bytes: int) -> "LogStream":
    endpoint.require_count("max_line_bytes", max_line_bytes, 1)
    request = Request("GET", endpoint.path, query, accept=ANYTHING, timeout=endpoint.timeout)
    return LogStream(endpoint.sender.open(request), str(endpoint.pod), max_line_bytes)


class LogStream:
    """The lines of a followed log, without their line breaks. It ends when the container does, or when it is closed."""

    def __init__(self, stream: Stream, pod: str, max_line_bytes: int) -> None:
        self._stream = stream
        self._pod = pod
        self._max_line_bytes = max_line_bytes
        self._lines: deque[bytes] = deque()
        self._partial = b""
        self._closed = False

    def close(self) -> None:
        """Stop following. Any thread may call this, and a loop that waits for a line then ends."""
        self._closed = True
        self._stream.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        while not self._lines and not self._closed:
            self._require_short(self._partial)
            if chunk := self._read():
                *complete, self._partial = (self._partial + chunk).split(b"\n")
                self._lines.extend(complete)
            elif self._partial:
                self._lines.append(self._partial)
                self._partial = b""
            else:
                self.close()
        if self._closed:
            raise StopIteration
        self._require_short(line := self._lines.popleft())
        return line.removesuffix(b"\r").decode(errors="replace")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self) -> bytes | None:
        try:
            return self._stream.read()
        except TransportError as error:
            if self._closed:
                return None
            self.close()
            message = f"the log of {self._pod} broke off, or was silent for longer than the timeout: {error}"
            raise TransportError(message, dropped=error.dropped) from error

    def _require_short(self, line: bytes) -> None:
        if len(line) > self._max_line_bytes:
            self.close()
            raise OutputLimitError(
                f"a line in the log of {self._pod} is longer than {self._max_line_bytes} bytes; raise max_line_bytes"
            )
