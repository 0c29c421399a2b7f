"""The fake's lists and watches."""

import threading
from collections import deque

from kit.client import Request
from kit.objects import FieldSelector, LabelSelector
from kit.objects.codec import Json, encode
from kit.runtime import Clock
from kit.testing.fake.refusals import RefusedError
from kit.testing.fake.storage import Revision, Storage, Stored
from kit.testing.fake.writes import Target


class View:
    """The objects that one request asks for, in the form that it asks for."""

    def __init__(self, target: Target, request: Request) -> None:
        self.kind = target.served.kind
        self._namespace = target.namespace
        self._labels = LabelSelector(request.query.get("labelSelector"))
        self._fields = FieldSelector(request.query.get("fieldSelector"))
        self._metadata_only = "as=PartialObjectMetadata" in request.accept

    def has(self, stored: Stored) -> bool:
        obj = stored.obj
        return self._namespace in ("", obj.namespace) and self._labels.matches(obj.labels) and self._fields.matches(obj)

    def show(self, stored: Stored) -> Json:
        obj = stored.shown()
        partial = {"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": obj.metadata}
        return partial if self._metadata_only else obj


def _too_old(version: int) -> RefusedError:
    return RefusedError(410, "Expired", f"too old resource version: {version}")


def list_page(storage: Storage, view: View, request: Request) -> Json:
    version, start = map(int, request.query.get("continue", f"{storage.version}+0").split("+"))
    if version < storage.oldest:
        raise _too_old(version)
    matching = list(filter(view.has, storage.snapshot(view.kind, version)))
    end = start + (int(request.query.get("limit", 0)) or len(matching))
    metadata = {"resourceVersion": str(version)} | ({"continue": f"{version}+{end}"} if end < len(matching) else {})
    items = [view.show(stored) for stored in matching[start:end]]
    return {"apiVersion": view.kind.api_version, "kind": f"{view.kind.name}List", "metadata": metadata, "items": items}


class FakeStream:
    """Never waits: `read` returns `None` until something has been written."""

    def __init__(self, storage: Storage, view: View, request: Request, clock: Clock, lock: threading.RLock) -> None:
        self._storage = storage
        self._view = view
        self._clock = clock
        self._lock = lock
        self._ends_at = clock.monotonic() + int(request.query.get("timeoutSeconds", 3600))
        self._ended = False
        self._events: deque[tuple[str, Json]] = deque()
        self._version = int(request.query["resourceVersion"])

    def read(self) -> bytes | None:
        with self._lock:
            if not self._events and not self._ended:
                self._catch_up()
            if not self._events:
                return b"" if self._ended else None
            event_type, obj = self._events.popleft()
            return encode({"type": event_type, "object": obj}) + b"\n"

    def close(self) -> None:
        with self._lock:
            self._ended = True
            self._events.clear()

    def _catch_up(self) -> None:
        if self._version < self._storage.oldest:
            self._events.append(("ERROR", _too_old(self._version).status))
            self._ended = True
            return
        for revision in self._storage.since(self._version):
            if revision.kind == self._view.kind:
                self._add(revision)
        self._version = max(self._version, self._storage.version)
        if self._clock.monotonic() >= self._ends_at:
            self._events.append(("BOOKMARK", {"metadata": {"resourceVersion": str(self._version)}}))
            self._ended = True

    def _add(self, revision: Revision) -> None:
        old, new = (each if each and self._view.has(each) else None for each in (revision.old, revision.new))
        if new:
            self._events.append(("MODIFIED" if old else "ADDED", self._view.show(new)))
        elif old:
            self._events.append(("DELETED", self._view.show(old.at(revision.version))))
