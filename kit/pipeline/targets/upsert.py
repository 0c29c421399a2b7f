"""`create_or_update`: read an object, edit it and write it back, in the cluster or in a view."""

from collections.abc import Callable
from typing import Any

from kit.client import ApplyOutcome, Client
from kit.client.editing import ObjectReader, edit_by_name
from kit.objects import Object
from kit.objects.codec import same
from kit.objects.object import as_object, require_in_place
from kit.pipeline.views.view_store import ViewStore, is_view
from kit.runtime import ConflictError, NotFoundError, PermanentError
from kit.runtime.facade import Facade, core_of

Writable = Client | ViewStore
Mutate = Callable[[Object], object]


def create_or_update(client: Writable, obj: Any, mutate: Mutate) -> ApplyOutcome:
    """`mutate` edits the live object in place, or a copy of `obj` if there is none. What it changes is written.

    That includes `status`. After a conflict, the object is read again and `mutate` is called again, up to five times
    in all. For a view, `client` is its `ViewStore`.
    """
    template = as_object(obj)
    if isinstance(client, Client) and is_view(template.kind):
        raise PermanentError(f"{template} is in a view, so its ViewStore must be given in place of the client")
    if not client.resource(template.kind).namespaced:
        template.metadata.pop("namespace", None)
    return upsert(client, template, mutate)


def upsert(store: Writable, template: Object, mutate: Mutate) -> ApplyOutcome:
    """`create_or_update` without the checks of its arguments. `template` is not changed."""
    try:
        return edit_by_name(reader_of(store), template, _Upsert(store, template, mutate).attempt)
    except _MutateError as failure:
        error = failure.error
    raise error


def reader_of(store: Facade[ObjectReader]) -> ObjectReader:
    return core_of(store)


class _MutateError(Exception):
    """Carries an error of `mutate` past the retries, which would take it for a refusal of the write."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class _Upsert:
    def __init__(self, store: Writable, template: Object, mutate: Mutate) -> None:
        self._store = store
        self._template = template
        self._mutate = mutate
        self._operation: Any = "unchanged"  # an attempt may write the object and then fail on its status

    def attempt(self, live: Object | None) -> ApplyOutcome:
        template = self._template
        new = (template if live is None else live).copy()
        try:
            returned = self._mutate(new)
        except (ConflictError, NotFoundError) as error:
            raise _MutateError(error) from None
        require_in_place(returned, new, f"the mutate of {template}")
        if (new.key, new.get("apiVersion"), new.get("kind")) != (
            template.key,
            template["apiVersion"],
            template["kind"],
        ):
            raise PermanentError(f"mutate must not change the kind, name or namespace of {template}, but made it {new}")
        stored = self._write(live, new)
        return ApplyOutcome(self._operation, stored)

    def _write(self, live: Object | None, new: Object) -> Object:
        store = self._store
        apart = isinstance(store, Client) and "status" in store.resource(new.kind).subresources
        status, stored = new.get("status"), live
        if stored is None:
            for name in ("uid", "resourceVersion"):
                new.metadata.pop(name, None)
            stored, self._operation = store.create(new), "created"
        elif not same(*((each | {"status": None} for each in (stored, new)) if apart else (stored, new))):
            stored = self._noted(stored, store.update(new))
        wants_status = status if live is None else not same(status, live.get("status"))
        if apart and isinstance(store, Client) and wants_status and not same(status, stored.get("status")):
            stored = self._noted(stored, store.update_status(stored | {"status": status or {}}))
        return stored

    def _noted(self, before: Object, after: Object) -> Object:
        if self._operation == "unchanged" and before.resource_version != after.resource_version:
            self._operation = "updated"
        return after
