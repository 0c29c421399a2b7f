"""Kinds whose objects exist only in this process."""

import builtins
import itertools
import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from kit.client import ApiResource, ApplyOutcome
from kit.informers.record import Record
from kit.objects import Kind, Object, deep_copy, name_problem
from kit.objects.codec import Json, packed, same
from kit.objects.object import as_object, content_of, join_key
from kit.objects.patches import merge_patched
from kit.objects.selectors import Selector
from kit.pipeline.claims import Claims, after_write, apply_as
from kit.pipeline.content import check_metadata
from kit.pipeline.filling import Filling
from kit.pipeline.query import Query
from kit.pipeline.view_watch import ViewWatch
from kit.runtime import AlreadyExistsError, ConflictError, KindNotServedError, NotFoundError, PermanentError

GROUP_SUFFIX = ".views.local"
VERSION = "v1alpha1"

_ASSIGNED = ("uid", "resourceVersion", "generation")


def is_view(kind: Kind) -> bool:
    return kind.group.endswith(GROUP_SUFFIX)


def view_kind(operator: str, name: str) -> Kind:
    if problem := name_problem(operator):
        raise ValueError(f"the operator of the view {name}: {problem}")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", name):
        raise ValueError(f"a view's kind is a word of letters and digits, such as Placement, not {name!r}")
    return Kind(f"{operator}{GROUP_SUFFIX}/{VERSION}", name)


class _ViewResource(ApiResource):
    def require_namespace(self, namespace: str | None, name: str) -> None:
        """Each object may have one or not."""


@dataclass
class _View:
    resource: ApiResource
    records: dict[str, Record] = field(default_factory=dict)
    claims: dict[str, Claims] = field(default_factory=dict)
    watches: list[ViewWatch] = field(default_factory=list)


class ViewStore:
    """Its verbs are the client's, with the client's errors. It copies in and out, and is safe to share among threads.

    An object needs a name. Its namespace and content are free, and `status` is an ordinary field.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._views: dict[Kind, _View] = {}
        self._version = 0
        self._uids = itertools.count(1)
        self._fillings: list[Filling] = []

    def kind(self, operator: str, name: str) -> Kind:
        """Declare the view `name` in the group `<operator>.views.local`. Declaring it again changes nothing."""
        kind = view_kind(operator, name)
        self._views.setdefault(kind, _View(_ViewResource(kind, name.lower(), namespaced=True)))
        return kind

    def begin_filling(self, kind: Kind) -> Callable[[], None]:
        """For a view that your own code fills: nothing that reads it starts until you call the returned function."""
        self._view(kind)
        filling = Filling(f"the code that holds {kind.name}", self._fillings, writes=lambda: kind)
        return filling.finish

    def resource(self, kind: Kind) -> ApiResource:
        return self._view(kind).resource

    def get(self, kind: Kind, name: str, *, namespace: str | None = None) -> Object:
        return self._require(self._view(kind), join_key(namespace, name)).decode()

    def list(
        self,
        kind: Kind,
        *,
        namespace: str | None = None,
        label_selector: Selector = None,
        field_selector: Selector = None,
    ) -> builtins.list[Object]:
        """In key order. A field selector may name any dotted path."""
        query = Query(namespace, label_selector, field_selector)
        with self._lock:
            records = sorted(self._view(kind).records.values())
        return [obj for record in records if query.matches(obj := record.decode())]

    def watch(
        self,
        kind: Kind,
        *,
        namespace: str | None = None,
        label_selector: Selector = None,
        field_selector: Selector = None,
    ) -> ViewWatch:
        """It begins with an `ADDED` for each object that exists."""
        view, query = self._view(kind), Query(namespace, label_selector, field_selector)

        def forget(watch: ViewWatch) -> None:
            with self._lock:
                view.watches = [each for each in view.watches if each is not watch]

        with self._lock:
            view.watches.append(watch := ViewWatch(query, sorted(view.records.values()), forget))
        return watch

    def create(self, obj: Any) -> Object:
        view, new = self._take(obj)
        with self._lock:
            if new.key in view.records:
                raise AlreadyExistsError(409, "AlreadyExists", f"{new} already exists")
            return self._store(view, None, new)

    def update(self, obj: Any) -> Object:
        """A `uid` or `resourceVersion` in `obj` is a precondition."""
        if isinstance(obj, Object) and obj._partial:
            raise PermanentError(f"{obj} was read through a transform, so update would erase the rest; use patch")
        view, new = self._take(obj)
        with self._lock:
            return self._store(view, self._require(view, new.key).decode(), new)

    def patch(self, obj: Any, patch: Mapping[str, Any]) -> Object:
        """A JSON merge patch. `obj` only says which object."""
        view, target = self._take(obj)
        with self._lock:
            old = self._require(view, target.key).decode()
            patched_view, new = self._take(merge_patched(old, deep_copy(patch)))
            if patched_view is not view or new.key != old.key:
                raise PermanentError(f"a patch cannot change the kind, name or namespace of {old}")
            return self._store(view, old, new)

    def delete(self, obj: Any) -> bool:
        """`False` if there is no such object. The `uid` of `obj`, if it has one, is a precondition."""
        view, target = self._take(obj)
        with self._lock:
            if (record := view.records.get(target.key)) is None:
                return False
            if target.uid not in ("", record.uid):
                raise ConflictError(409, "Conflict", f"{target} with uid {target.uid} has been replaced by another")
            del view.records[target.key]
            view.claims.pop(target.key, None)
            self._version += 1
            for watch in view.watches:
                watch._offer((record, None))
            return True

    def _apply(self, obj: Object, manager: str) -> ApplyOutcome:
        """A Patcher's write. `obj` has been checked, and is not shared."""
        view = self._view(obj.kind)
        with self._lock:
            record = self._require(view, obj.key)
            new = record.decode()
            claims = apply_as(manager, obj, new, view.claims.get(obj.key, {}))
            stored = self._store(view, record.decode(), new)
            view.claims[obj.key] = claims
        return ApplyOutcome("unchanged" if stored.resource_version == record.version else "updated", stored)

    def _current(self, obj: Object, *, fresh: bool = False) -> Object | None:
        """As the client's. What it holds is always fresh."""
        record = self._view(obj.kind).records.get(obj.key)
        return record.decode() if record else None

    def _declared(self, name: str) -> builtins.list[Kind]:
        return [kind for kind in self._views.copy() if kind.name == name]

    def _view(self, kind: Kind) -> _View:
        try:
            return self._views[kind]
        except KeyError:
            raise KindNotServedError(f"{kind} is not a view of this store; declare it with ViewStore.kind") from None

    def _take(self, obj: Any) -> tuple[_View, Object]:
        copy = as_object(obj)
        check_metadata(copy, copy.get("kind", "view"))
        return self._view(copy.kind), copy

    def _require(self, view: _View, key: str) -> Record:
        if (record := view.records.get(key)) is None:
            raise NotFoundError(404, "NotFound", f"{view.resource.kind.name} {key} not found")
        return record

    def _store(self, view: _View, old: Object | None, new: Object) -> Object:
        """With the lock held. `new` is private, and is returned as it is stored."""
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
            if claims := view.claims.get(key):
                view.claims[key] = after_write(claims, old, new)
        self._version += 1
        metadata["resourceVersion"] = str(self._version)
        earlier = view.records.get(key)
        view.records[key] = record = Record(key, metadata["uid"], metadata["resourceVersion"], packed(new), ())
        for watch in view.watches:
            watch._offer((earlier, record))
        return new
