"""One watch request, as a sequence of events."""

from collections import deque
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, Self

import msgspec

from kit.client.failures import error_from_status, failure_in
from kit.client.sender import parse_reply, parse_reply_as
from kit.client.transport import Stream
from kit.objects import Kind, Object
from kit.objects.codec import Json, encode
from kit.objects.object import with_provenance
from kit.runtime import TransportError
from kit.runtime.facade import CoreAttribute


class WatchEvent(NamedTuple):
    """A `BOOKMARK`'s object has only a `resourceVersion`."""

    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK"]
    object: Object


class EncodedEvent(msgspec.Struct):
    """The object is cut into its top-level fields in the same pass over the line."""

    type: Any
    object: dict[str, msgspec.Raw]

    def decoded(self) -> Json:
        return parse_reply(encode(self.object))


_EVENT = msgspec.json.Decoder(EncodedEvent)


def received(data: Json, kind: Kind | None = None, *, partial: bool = False) -> Object:
    """An object from the server. `kind` is filled in, since list items lack it and metadata-only replies hide it."""
    applied = None if "managedFields" in (data.get("metadata") or ()) else ()
    obj = with_provenance(data, applied, partial=partial)
    if kind is not None:
        obj["apiVersion"], obj["kind"] = kind.api_version, kind.name
    return obj


class EncodedEvents:
    """Cuts a stream into events, and leaves their objects undecoded."""

    def __init__(self, stream: Stream) -> None:
        self.ended = False
        self._stream = stream
        self._lines: deque[bytes] = deque()
        self._partial: list[bytes] = []

    def poll(self) -> EncodedEvent | None:
        while not self._lines:
            chunk = None if self.ended else self._stream.read()
            if chunk is None:
                return None
            self._take(chunk)
        line = self._lines.popleft()
        try:
            event = parse_reply_as(_EVENT, line)
        except TransportError:
            _raise_if_failure(line)
            raise
        if event.type == "ERROR":
            raise error_from_status(event.decoded())
        return event

    def _take(self, chunk: bytes) -> None:
        if not chunk:
            self.ended = True
            if self._partial:
                _raise_if_failure(b"".join(self._partial))
                raise TransportError("the watch ended in the middle of an event", dropped=True)
            return
        # Lines are split as bytes: a chunk may end inside a character, and text has other line breaks than this one.
        *complete, rest = chunk.split(b"\n")
        if complete:
            complete[0] = b"".join([*self._partial, complete[0]])
            self._partial = []
            self._lines.extend(filter(None, complete))
        if rest:
            self._partial.append(rest)

    def close(self) -> None:
        self._stream.close()


def _raise_if_failure(data: bytes) -> None:
    if status := failure_in(data):
        raise error_from_status(status) from None


class WatchStream:
    """Iterate over it, or `poll` it. An error that the server sends inside the stream is raised as an `ApiError`."""

    ended = CoreAttribute[bool]()

    def __init__(self, stream: Stream, kind: Kind, *, metadata_only: bool = False) -> None:
        self._kit_core = EncodedEvents(stream)
        self._kind = kind
        self._metadata_only = metadata_only

    def poll(self) -> WatchEvent | None:
        """The next event. `None` once it has `ended`, or if the transport cannot wait and has nothing yet."""
        if (event := self._kit_core.poll()) is None:
            return None
        return WatchEvent(event.type, received(event.decoded(), self._kind, partial=self._metadata_only))

    def close(self) -> None:
        """From any thread."""
        self._kit_core.close()

    def __iter__(self) -> Iterator[WatchEvent]:
        return iter(self.poll, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
