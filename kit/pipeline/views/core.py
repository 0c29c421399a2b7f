"""The machinery behind `ViewStore`: the objects of each view, their versions, and the watches that follow them."""

import itertools
import threading
from dataclasses import dataclass, field

from kit.client import ApiResource, ApplyOutcome
from kit.informers.query import Query
from kit.informers.record import Record
from kit.objects import Kind, Object
from kit.objects.codec import Json, packed, same
from kit.objects.object import content_of
from kit.pipeline.views.field_owners import FieldOwners, after_write, apply_as
from kit.pipeline.views.readiness import ViewParticipant
from kit.pipeline.views.watch import ViewFeed
from kit.runtime import ConflictError, KindNotServedError, NotFoundError

_ASSIGNED = ("uid", "resourceVersion", "generation")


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
            stored = self.put(view, record.decode(), new)
            view.owners[obj.key] = owners
        return ApplyOutcome("unchanged" if stored.resource_version == record.version else "updated", stored)

    def put(self, view: View, old: Object | None, new: Object) -> Object:
        """Call it with the lock held. `new` is a private copy, and is returned as it is stored."""
        key, metadata = new.key, new["metadata"]
        if old is None:
            metadata.update(uid=f"view-{next(self._uids)}", generation=1)
        else:
            before: Json = old["metadata"]
            if new.uid not in ("", old.uid) or new.resource_version not in ("", old.resource_version):
                raise ConflictError(409, "Conflict", f"{old} has changed since it was read")
            metadata.update((name, before[name]) for name in _ASSIGNED)
            if not same(content_of(old), content_of(new)):
                metadata["generation"] += 1
            elif same(before, metadata):
                return old
            if owners := view.owners.get(key):
                view.owners[key] = after_write(owners, old, new)
        self.version += 1
        metadata["resourceVersion"] = str(self.version)
        earlier = view.records.get(key)
        view.records[key] = record = Record(key, metadata["uid"], metadata["resourceVersion"], packed(new), ())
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
