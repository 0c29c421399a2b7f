"""The machinery behind `ViewStore`: the objects of each view, their versions, and the watches that follow them."""

import itertools
import threading
from dataclasses import dataclass, field

from kit.client import ApiResource, ApplyOutcome
from kit.informers.query import Query
from kit.informers.record import Record
from kit.objects import Kind, Object
from kit.objects.codec import Json, decode, packed, same
from kit.pipeline.views.field_owners import FieldOwners, after_write, apply_as
from kit.pipeline.views.readiness import ViewParticipant
from kit.pipeline.views.watch import ViewFeed
from kit.runtime import ConflictError, KindNotServedError, NotFoundError


class _ViewResource(ApiResource):
    def require_namespace(self, namespace: str | None, name: str) -> None:
        """An object of a view may have a namespace or not."""


@dataclass
class View:
    resource: ApiResource
    records: dict[str, Record] = field(default_factory=dict)
    owners: dict[str, FieldOwners] = field(default_factory=dict)
    feeds: list[ViewFeed] = field(default_factory=list)

    def require(self, key: str) -> Record:
        if (record := self.records.get(key)) is None:
            raise NotFoundError(404, "NotFound", f"{self.resource.kind.name} {key} not found")
        return record


class ViewStorage:
    """`version` counts the writes to all views. Hold `lock` from a read until the write that depends on it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.version = 0
        self.participants: list[ViewParticipant] = []
        self._views: dict[Kind, View] = {}
        self._uids = itertools.count(1)

    def declare(self, kind: Kind) -> None:
        self._views.setdefault(kind, View(_ViewResource(kind, kind.name.lower(), namespaced=True)))

    def declared(self, name: str) -> list[Kind]:
        return [kind for kind in self._views.copy() if kind.name == name]

    def view(self, kind: Kind) -> View:
        try:
            return self._views[kind]
        except KeyError:
            raise KindNotServedError(f"{kind} is not a view of this store; declare it with ViewStore.kind") from None

    def current(self, obj: Object, *, fresh: bool = False) -> Object | None:
        """The object of that name. A view has no cache, so `fresh` makes no difference."""
        record = self.view(obj.kind).records.get(obj.key)
        return record.decode() if record else None

    def follow(self, kind: Kind, query: Query) -> ViewFeed:
        """The feed begins with the objects that exist."""
        view = self.view(kind)

        def forget(feed: ViewFeed) -> None:
            with self.lock:
                view.feeds = [each for each in view.feeds if each is not feed]

        with self.lock:
            view.feeds.append(feed := ViewFeed(query, sorted(view.records.values()), forget))
        return feed

    def apply(self, obj: Object, manager: str) -> ApplyOutcome:
        """A Patcher's write. `obj` has been checked, and is not shared."""
        view = self.view(obj.kind)
        with self.lock:
            record = view.require(obj.key)
            new = record.decode()
            owners = apply_as(manager, obj, new, view.owners.get(obj.key, {}))
            stored = self.put(view, record, new)
            view.owners[obj.key] = owners
        return ApplyOutcome("unchanged" if stored.resource_version == record.version else "updated", stored)

    def replace(self, view: View, obj: Object) -> ApplyOutcome:
        """An Updater's write. `obj` has been checked, and is not shared.

        An object that exists keeps its metadata, and gets the labels and annotations of `obj` added to its own.
        """
        with self.lock:
            if (record := view.records.get(obj.key)) is None:
                return ApplyOutcome("created", self.put(view, None, obj))
            old, wanted = decode(record.data), obj["metadata"]
            obj["metadata"] = metadata = old["metadata"].copy()
            for name in ("labels", "annotations"):
                if name in wanted:
                    metadata[name] = (metadata.get(name) or {}) | wanted[name]
            stored = self._update(view, record, old, obj)
            return ApplyOutcome("updated" if stored is obj else "unchanged", stored)

    def put(self, view: View, earlier: Record | None, new: Object) -> Object:
        """Call it with the lock held. `new` is a private copy, and is returned as it is stored."""
        if earlier is None:
            new["metadata"].update(uid=f"view-{next(self._uids)}", generation=1)
            return self._store(view, new.key, None, new)
        metadata = new["metadata"]
        uid, version = metadata.get("uid"), metadata.get("resourceVersion")
        if (uid and uid != earlier.uid) or (version and version != earlier.version):
            raise ConflictError(409, "Conflict", f"{new} has changed since it was read")
        old = decode(earlier.data)
        metadata.update(uid=earlier.uid, resourceVersion=earlier.version, generation=old["metadata"]["generation"])
        return self._update(view, earlier, old, new)

    def _update(self, view: View, earlier: Record, old: Json, new: Object) -> Object:
        """`old` is the content of `earlier`, and `new` has its UID, version and generation."""
        metadata = new["metadata"]
        if not same({**old, "metadata": None}, {**new, "metadata": None}):
            metadata["generation"] += 1
        elif same(old["metadata"], metadata):
            return earlier.decode()
        if owners := view.owners.get(earlier.key):
            view.owners[earlier.key] = after_write(owners, old, new)
        return self._store(view, earlier.key, earlier, new)

    def _store(self, view: View, key: str, earlier: Record | None, new: Object) -> Object:
        self.version += 1
        metadata = new["metadata"]
        metadata["resourceVersion"] = version = str(self.version)
        view.records[key] = record = Record(key, metadata["uid"], version, packed(new), ())
        for feed in view.feeds:
            feed.offer((earlier, record))
        return new

    def remove(self, view: View, key: str) -> None:
        """Call it with the lock held."""
        record = view.records.pop(key)
        view.owners.pop(key, None)
        self.version += 1
        for feed in view.feeds:
            feed.offer((record, None))
