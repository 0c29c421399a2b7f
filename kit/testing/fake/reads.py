"""The fake's lists and watches."""

import functools
import threading
from collections import deque

import msgspec

from kit.client import Request
from kit.objects import FieldSelector, LabelSelector
from kit.objects.codec import encode
from kit.runtime import Clock
from kit.runtime.facade import core_of
from kit.testing.fake.refusals import NotModelledError, RefusedError, bad_request
from kit.testing.fake.storage import Revision, Storage, Stored
from kit.testing.fake.writes import RequestTarget


@functools.lru_cache(256)
def _selectors(labels: str | None, fields: str | None) -> tuple[LabelSelector, FieldSelector]:
    try:
        return LabelSelector(labels), FieldSelector(fields)
    except ValueError as error:
        raise bad_request(str(error)) from None


class Listing:
    """The objects that one request asks for, in the form that it asks for."""

    def __init__(self, target: RequestTarget, request: Request) -> None:
        self.served = served = target.served
        self._namespace = target.namespace
        self._labels, self._fields = _selectors(request.query.get("labelSelector"), request.query.get("fieldSelector"))
        self._metadata_only = "as=PartialObjectMetadata" in request.accept
        for path, _, _ in core_of(self._fields):
            if (served.kind.name, path) in (("Job", "status.successful"), ("Event", "source")):
                raise NotModelledError(f"the fake cluster cannot select by {path}")
            if path not in (*served.selectable, "metadata.name", "metadata.namespace" * served.namespaced):
                raise bad_request(f"field label not supported: {path}")

    def has(self, stored: Stored) -> bool:
        obj = stored.obj
        return self._namespace in ("", obj.namespace) and self._labels.matches(obj.labels) and self._fields.matches(obj)

    def show(self, stored: Stored) -> bytes:
        return stored.shown(metadata_only=self._metadata_only)


def too_old(version: int) -> RefusedError:
    return RefusedError(410, "Expired", f"too old resource version: {version}")


def list_page(storage: Storage, view: Listing, request: Request) -> bytes:
    version, start = map(int, request.query.get("continue", f"{storage.version}+0").split("+"))
    if version < storage.oldest:
        raise too_old(version)
    matching = list(filter(view.has, storage.snapshot(view.served, version)))
    end = start + (int(request.query.get("limit", 0)) or len(matching))
    metadata = {"resourceVersion": str(version)} | ({"continue": f"{version}+{end}"} if end < len(matching) else {})
    kind, items = view.served.kind, [msgspec.Raw(view.show(stored)) for stored in matching[start:end]]
    return encode({"apiVersion": kind.api_version, "kind": f"{kind.name}List", "metadata": metadata, "items": items})


def event_line(event_type: str, obj: bytes) -> bytes:
    return b'{"type":"%s","object":%s}\n' % (event_type.encode(), obj)


class FakeStream:
    """Never waits: `read` returns `None` until something has been written."""

    def __init__(self, storage: Storage, view: Listing, request: Request, clock: Clock, lock: threading.RLock) -> None:
        self._storage = storage
        self._view = view
        self._clock = clock
        self._lock = lock
        self._ends_at = clock.monotonic() + int(request.query.get("timeoutSeconds", 3600))
        self._ended = False
        self._lines: deque[bytes] = deque()
        if request.query.get("resourceVersion", "0") in ("", "0"):
            raise NotModelledError("the fake cluster watches only from the version of a list")
        self._version = int(request.query["resourceVersion"])

    def read(self) -> bytes | None:
        with self._lock:
            if not self._lines and not self._ended:
                self._catch_up()
            return self._lines.popleft() if self._lines else b"" if self._ended else None

    def close(self) -> None:
        with self._lock:
            self._ended = True
            self._lines.clear()

    def _catch_up(self) -> None:
        storage, place = self._storage, self._view.served.place
        if self._version < storage.oldest:
            self._lines.append(event_line("ERROR", encode(too_old(self._version).status)))
            self._ended = True
            return
        if storage.changed_at.get(place, 0) > self._version:
            for revision in storage.since(self._version):
                try:
                    if revision.place == place:
                        self._add(revision)
                except RefusedError as failed_conversion:
                    self._lines.append(event_line("ERROR", encode(failed_conversion.status)))
                    self._ended = True
                    return
        self._version = max(self._version, storage.version)
        if self._clock.monotonic() >= self._ends_at:
            self._lines.append(event_line("BOOKMARK", encode({"metadata": {"resourceVersion": str(self._version)}})))
            self._ended = True

    def _add(self, revision: Revision) -> None:
        converted = (each and each.in_version(self._view.served) for each in (revision.old, revision.new))
        old, new = (each if each and self._view.has(each) else None for each in converted)
        if new:
            self._lines.append(event_line("MODIFIED" if old else "ADDED", self._view.show(new)))
        elif old:
            last = old.at_resource_version(revision.version)
            self._lines.append(event_line("DELETED", self._view.show(last)))
