"""The two ways to write a target: an Updater owns whole objects, and a Patcher owns some fields of them."""

import hashlib
from abc import ABC, abstractmethod
from typing import Any, Literal

from kit.client import ApiResource, ApplyOutcome, Client
from kit.client.comparison import REWRITE_LIFETIME
from kit.client.digests import DigestMemory
from kit.client.intent import SETTABLE
from kit.objects import Object, without_nulls
from kit.objects.codec import Json, decode, encode, same
from kit.objects.managed_fields import applied_entries, applied_fields, fields_of_others, sparing_others
from kit.objects.object import SECRET, content_of
from kit.pipeline.targets.upsert import Writable, reader_of, upsert
from kit.pipeline.validation import check_metadata
from kit.pipeline.views.view_store import ViewStore
from kit.runtime import Clock, NotFoundError, PermanentError
from kit.runtime.facade import core_of

LABEL_PREFIX = "pipeline.controller-kit/"


class Writer(ABC):
    """`put` and `withdraw` take what `prepare` has made, and `put` may change that."""

    selector = ""  # selects the objects that may be its outputs

    def __init__(self, store: Writable, resource: ApiResource) -> None:
        self.resource = resource
        self.is_of_view = isinstance(store, ViewStore)
        self._store = store
        self._reader = reader_of(store)
        self._kept_metadata = {"name", "namespace", *SETTABLE} if resource.namespaced else {"name", *SETTABLE}

    def prepare(self, given: Any) -> Object:
        """A copy of the target's kind, without nulls, and without the metadata that is the server's to set."""
        kind = self.resource.kind
        try:
            data = encode(given)
        except TypeError as error:
            raise PermanentError(f"a {kind.name} cannot be written: {error}") from None
        plain = without_nulls(decode(data)) if b"null" in data else decode(data)
        if not isinstance(plain, dict):
            raise PermanentError(f"expected an object to write as a {kind.name}, not a {type(given).__name__}")
        obj = Object(plain, apiVersion=kind.api_version, kind=kind.name)
        check_metadata(obj, kind.name)
        self.resource.require_namespace(obj.namespace, obj.name)
        metadata = obj["metadata"]
        for name, value in list(metadata.items()):
            if not (value and name in self._kept_metadata):
                del metadata[name]
        return obj

    def refresh(self, obj: Object) -> None:
        """Read the object from the server, which brings the caches up to date."""
        self._reader.current(obj, fresh=True)

    @abstractmethod
    def put(self, obj: Object) -> ApplyOutcome: ...

    @abstractmethod
    def withdraw(self, obj: Object) -> bool:
        """Returns whether anything changed."""

    @abstractmethod
    def has_marked(self, live: Object) -> bool: ...

    def still_holds(self, obj: Object, live: Object) -> bool:
        """Whether to leave `live` alone, although another has changed it since `obj` was put."""
        return False


class Updater(Writer):
    """It writes objects in the cluster. With a `mark`, it labels what it writes, and deletes only what has that label.

    The label's value has two digests. The digest of the key keeps a copy of an output from being taken for an output.
    The digest of the content shows that an output is unchanged, so that a rewrite does not erase what others have
    added, such as a Job's selector or an autoscaler's replicas.
    """

    def __init__(self, store: Client, resource: ApiResource, mark: str | None, clock: Clock) -> None:
        super().__init__(store, resource)
        self.selector = LABEL_PREFIX + mark if mark else ""
        self._normalised = DigestMemory(clock, lifetime=REWRITE_LIFETIME)

    def put(self, obj: Object) -> ApplyOutcome:
        content, main = content_of(obj), self._compared(obj, {})
        value = ""
        if self.selector:
            # A digest of a Secret would let whoever sees the label try guesses.
            value = short_digest(obj.key.encode()) + (
                "" if obj.kind == SECRET else f"-{short_digest(encode(main, sort=True))}"
            )
            obj = obj | {"metadata": obj.metadata | {"labels": {**obj.labels, self.selector: value}}}

        def replace(live: Object) -> None:
            present = self._compared(live, content)
            is_same = "-" in value and live.labels.get(self.selector) == value and _is_within(main, live)
            if not self._normalised.holds(obj.key, lambda: [content, present]):
                for name in () if is_same else present:
                    del live[name]
                live.update({name: each for name, each in content.items() if not (is_same and name in main)})
            for name in ("labels", "annotations"):
                if name in obj.metadata:
                    live["metadata"][name] = (live["metadata"].get(name) or {}) | obj.metadata[name]

        result = upsert(self._store, obj, replace)
        stored = self._compared(result.object, content)
        self._normalised.note(obj.key, None if same(stored, content) else [content, stored])
        return result

    def withdraw(self, obj: Object) -> bool:
        self._normalised.note(obj.key, None)
        if not self.selector:
            return self._store.delete(obj)
        # No cache is asked: it may not know of a write whose reply was lost.
        live = self._reader.current(obj, fresh=True)
        return live is not None and self.has_marked(live) and self._store.delete(live)

    def has_marked(self, live: Object) -> bool:
        return live.labels.get(self.selector, "").partition("-")[0] == short_digest(live.key.encode())

    def still_holds(self, obj: Object, live: Object) -> bool:
        return (not self.selector or self.has_marked(live)) and _has_only_additions(obj, live)

    def _compared(self, live: Object, content: Json) -> Json:
        """The part of `live` that `content` replaces."""
        found = content_of(live)
        if "status" not in content and "status" in self.resource.subresources:
            found.pop("status", None)
        return found


class ViewUpdater(Writer):
    """It writes a view's objects under the view's lock, so it needs no retry. Nothing there normalises an object."""

    def __init__(self, store: ViewStore, resource: ApiResource) -> None:
        super().__init__(store, resource)
        self._storage = core_of(store)
        self._view = self._storage.view(resource.kind)

    def put(self, obj: Object) -> ApplyOutcome:
        return self._storage.replace(self._view, obj)

    def withdraw(self, obj: Object) -> bool:
        return self._store.delete(obj)

    def has_marked(self, live: Object) -> bool:
        return False  # a view has no outputs of an earlier process, so it needs no marks

    def still_holds(self, obj: Object, live: Object) -> bool:
        return _has_only_additions(obj, live)


class Patcher(Writer):
    def __init__(self, store: Writable, resource: ApiResource, manager: str) -> None:
        super().__init__(store, resource)
        self._manager = manager

    def put(self, obj: Object) -> ApplyOutcome:
        return self._apply(obj, fresh=False)

    def withdraw(self, obj: Object) -> bool:
        try:
            # No cache is asked: it may not know of a write whose reply was lost.
            return self._apply(obj.kind.new(obj.name, namespace=obj.namespace), fresh=True).changed
        except NotFoundError:
            return False

    def has_marked(self, live: Object) -> bool:
        return any(entry.manager == self._manager for entry in applied_entries(live) or ())

    def _apply(self, obj: Object, *, fresh: bool) -> ApplyOutcome:
        store = self._store
        if isinstance(store, ViewStore):
            return core_of(store).apply(obj, self._manager)
        live = self._reader.current(obj, fresh=fresh) or (None if fresh else self._reader.current(obj, fresh=True))
        if live is None:
            raise NotFoundError(404, "NotFound", f"{obj} does not exist, and a Patcher creates nothing")
        if fresh and not self.has_marked(live):
            return ApplyOutcome("unchanged", live)
        result = self._apply_part(store, obj, live, None)
        had_status = applied_fields(live, self._manager, "status")
        if "status" in self.resource.subresources and ("status" in obj or had_status):
            of_status = self._apply_part(store, obj, live, "status")
            return of_status if of_status.changed else result
        return result

    def _apply_part(self, client: Client, obj: Object, live: Object, part: Literal["status"] | None) -> ApplyOutcome:
        fields = applied_fields(live, self._manager, part or "")
        wanted: Json = obj
        if sparing_others(obj, fields, None) != obj:
            if "managedFields" not in live.metadata:  # a cache does not keep the entries of others' updates
                live = client.get(obj.kind, obj.name, namespace=obj.namespace)
            wanted = sparing_others(obj, fields, fields_of_others(live, self._manager))
        # With the uid, an object that is deleted meanwhile is not made again.
        pinned = wanted | {"metadata": wanted["metadata"] | {"uid": live.uid}}
        return client.apply(pinned, subresource=part, field_manager=self._manager)


def short_digest(data: bytes) -> str:
    """It is stored in labels and field managers, so it must stay as it is."""
    return hashlib.sha256(data).hexdigest()[:12]


def _has_only_additions(obj: Object, live: Object) -> bool:
    """Fields that were only added to `obj` may stay. Otherwise an Updater and a Patcher of the object would fight."""
    return _is_within(obj | {"metadata": {"labels": dict(obj.labels), "annotations": dict(obj.annotations)}}, live)


def _is_within(part: Any, whole: Any) -> bool:
    if whole is None:
        return not part  # the server leaves out what is empty
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_is_within(value, whole.get(name)) for name, value in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        rest = iter(whole)
        return all(any(_is_within(item, candidate) for candidate in rest) for item in part)
    return same(part, whole)
