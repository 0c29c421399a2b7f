"""`ViewStore`: the verbs on views, which are kinds whose objects exist only in this process."""

import builtins
import re
from collections.abc import Callable, Mapping
from typing import Any

from kit.client import ApiResource
from kit.informers.query import Query
from kit.objects import Kind, Object, deep_copy, name_problem
from kit.objects.object import as_object, is_partial, join_key
from kit.objects.patches import merge_patched
from kit.objects.selectors import Selector
from kit.pipeline.validation import check_metadata
from kit.pipeline.views.core import View, ViewStorage
from kit.pipeline.views.readiness import ViewParticipant
from kit.pipeline.views.watch import ViewWatch
from kit.runtime import AlreadyExistsError, ConflictError, PermanentError

GROUP_SUFFIX = ".views.local"
VERSION = "v1alpha1"


def is_view(kind: Kind) -> bool:
    return kind.group.endswith(GROUP_SUFFIX)


def view_kind(operator: str, name: str) -> Kind:
    if problem := name_problem(operator):
        raise ValueError(f"the operator of the view {name}: {problem}")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", name):
        raise ValueError(f"a view's kind is a word of letters and digits, such as Placement, not {name!r}")
    return Kind(f"{operator}{GROUP_SUFFIX}/{VERSION}", name)


class ViewStore:
    """It has the client's verbs, and raises the client's errors. It copies objects, and is safe to share among threads.

    An object needs a name. It may have any content and a namespace or none, and `status` is an ordinary field.
    """

    def __init__(self) -> None:
        self._kit_core = ViewStorage()

    def kind(self, operator: str, name: str) -> Kind:
        """Declare the view `name` in the group `<operator>.views.local`. Declaring it again changes nothing."""
        kind = view_kind(operator, name)
        self._kit_core.declare(kind)
        return kind

    def begin_filling(self, kind: Kind) -> Callable[[], None]:
        """For a view that your own code fills: nothing that reads it starts until you call the returned function."""
        self._kit_core.view(kind)
        holder = ViewParticipant(f"the code that holds {kind.name}", self._kit_core.participants, writes=lambda: kind)
        return holder.finish

    def resource(self, kind: Kind) -> ApiResource:
        return self._kit_core.view(kind).resource

    def get(self, kind: Kind, name: str, *, namespace: str | None = None) -> Object:
        return self._kit_core.view(kind).require(join_key(namespace, name)).decode()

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
        with self._kit_core.lock:
            records = sorted(self._kit_core.view(kind).records.values())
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
        return ViewWatch(self._kit_core.follow(kind, Query(namespace, label_selector, field_selector)))

    def create(self, obj: Any) -> Object:
        view, new = self._take(obj)
        with self._kit_core.lock:
            if new.key in view.records:
                raise AlreadyExistsError(409, "AlreadyExists", f"{new} already exists")
            return self._kit_core.put(view, None, new)

    def update(self, obj: Any) -> Object:
        """A `uid` or `resourceVersion` in `obj` is a precondition."""
        if is_partial(obj):
            raise PermanentError(f"{obj} was read through a transform, so update would erase the rest; use patch")
        view, new = self._take(obj)
        with self._kit_core.lock:
            return self._kit_core.put(view, view.require(new.key), new)

    def patch(self, obj: Any, patch: Mapping[str, Any]) -> Object:
        """A JSON merge patch. `obj` only says which object."""
        view, target = self._take(obj)
        with self._kit_core.lock:
            record = view.require(target.key)
            old = record.decode()
            patched_view, new = self._take(merge_patched(old, deep_copy(patch)))
            if patched_view is not view or new.key != old.key:
                raise PermanentError(f"a patch cannot change the kind, name or namespace of {old}")
            return self._kit_core.put(view, record, new)

    def delete(self, obj: Any) -> bool:
        """`False` if there is no such object. The `uid` of `obj`, if it has one, is a precondition."""
        view, target = self._take(obj)
        with self._kit_core.lock:
            if (record := view.records.get(target.key)) is None:
                return False
            if target.uid not in ("", record.uid):
                raise ConflictError(409, "Conflict", f"{target} with uid {target.uid} has been replaced by another")
            self._kit_core.remove(view, target.key)
            return True

    def _take(self, obj: Any) -> tuple[View, Object]:
        copy = as_object(obj)
        check_metadata(copy, copy.get("kind", "view"))
        return self._kit_core.view(copy.kind), copy
