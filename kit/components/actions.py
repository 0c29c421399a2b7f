"""What a component does to the cluster, one object at a time, and which objects it may touch."""

import logging
from collections.abc import Callable
from contextlib import suppress

from events import Event
from kit.client import ApplyOutcome
from kit.client.core import fetch
from kit.client.editing import edit_by_name, patch_metadata
from kit.components.context import ReconcileContext
from kit.components.entry import Entry
from kit.components.part import Part
from kit.components.statuses import Operation
from kit.objects import Object, is_owned_by
from kit.objects.object import qualified_name
from kit.objects.owners import has_other_controller, set_controller
from kit.runtime import KindNotServedError, NotFoundError, NotOwnedError, PermanentError
from kit.runtime.facade import core_of

log = logging.getLogger(__name__)

# On an object that has no reference to its owner: `<kind>.<group>/<namespace>/<name>` of the owner that made it.
MADE_FOR = "controller-kit/made-for"

_OPERATIONS = {"created": Operation.CREATED, "updated": Operation.UPDATED, "unchanged": None}


class Actions:
    def __init__(self, context: ReconcileContext, component: str) -> None:
        self.changed = False
        self._context = context
        self._client, self._owner = context.client, context.owner
        self._component = component
        self._manager = f"{self._owner['kind']}/{component}"
        self._stamp = f"{qualified_name(self._owner.kind)}/{self._owner.key}"

    def fetch(self, part: Part) -> Object | None:
        self._check_scope(part)
        return core_of(self._client).current(core_of(part).reference)

    def as_applied(self, part: Part) -> Object | None:
        """What this component has set of the object, if it is the owner's."""
        if (live := self.fetch(part)) is None or not self._is_ours(live):
            return None
        obj = self._client.extract(live, field_manager=self._manager)
        del obj["metadata"]["resourceVersion"]
        return obj

    def apply(self, entry: Entry, obj: Object | None = None) -> Operation | None:
        """The mutated base, or `obj`. The resource then has its observation. Another's raises `NotOwnedError`."""
        part, metrics = entry.resource, self._context.metrics
        try:
            self._check_scope(part)
            if obj is None:
                part.mutate(obj := part.object())
            result = self._apply(entry, obj)
        except Exception:
            if metrics is not None:
                core_of(metrics).count_error(self._owner, self._component, part)
            raise
        operation = _OPERATIONS[result.operation]
        if metrics is not None:
            core_of(metrics).count_apply(self._owner, self._component, part, operation)
        if operation is not None:
            self._did(f"{operation}{part.kind.name}", f"{operation} {result.object}")
        part.record_observation(result.object)
        return operation

    def delete(self, entry: Entry) -> None:
        """`delete=True` spares only what another controls. A gate or a suspension removes only what is the owner's."""

        def attempt(live: Object) -> None:
            may = not (live.deleting or has_other_controller(live, self._owner)) and (
                entry.delete or self._is_ours(live)
            )
            if may and self._client.delete(live, resource_version=live.resource_version):
                self._did("ResourceDeleted", f"Deleted {live}")

        self._on_latest(entry.resource, attempt)

    def orphan(self, entry: Entry) -> None:
        def attempt(live: Object) -> None:
            if is_owned_by(live, self._owner):
                others = [each for each in live.owner_references if each.get("uid") != self._owner.uid]
                metadata = {"ownerReferences": others or None, "annotations": {MADE_FOR: self._stamp}}
                patch_metadata(self._client, live, metadata, self._manager)
                self.changed = True

        self._on_latest(entry.resource, attempt)

    def _on_latest(self, part: Part, attempt: Callable[[Object], None]) -> None:
        """`attempt` writes with the version as a precondition, since the object may find another owner meanwhile."""
        with suppress(KindNotServedError, NotFoundError):
            self._check_scope(part)
            reference = core_of(part).reference
            edit_by_name(core_of(self._client), reference, lambda live: None if live is None else attempt(live))

    def _apply(self, entry: Entry, obj: Object) -> ApplyOutcome:
        owner, client = self._owner, self._client
        can_own = owner.namespace in ("", obj.namespace)
        if not (can_own or entry.unowned or entry.resource.cluster_scoped):
            raise PermanentError(f"{obj} is not in the namespace of {owner}, so its Entry needs unowned=True")
        if entry.unowned or not can_own:
            result = self._apply_unowned(obj)
            if result.operation == "created" and not entry.unowned:
                log.warning("%s is cluster-scoped, so %s cannot own it, and it will outlive that", obj, owner)
            return result
        try:
            return client.apply(obj, owner=owner, field_manager=self._manager)
        except NotOwnedError:
            live = fetch(client, obj)
            if live is None or has_other_controller(live, owner) or not self._is_ours(live):
                raise
        # It was orphaned or unowned, and is taken back.
        set_controller(obj, owner)
        obj["metadata"]["resourceVersion"] = live.resource_version
        return client.apply(obj, field_manager=self._manager)

    def _apply_unowned(self, obj: Object) -> ApplyOutcome:
        """Several owners may apply one such object. It stays that of whoever made it, be that a stranger."""
        live = core_of(self._client).current(obj)
        if live is not None and has_other_controller(live, self._owner):
            raise NotOwnedError(f"{live} is controlled by another owner, so it is left alone")
        if stamp := self._stamp if live is None or self._is_ours(live) else live.annotations.get(MADE_FOR):
            obj["metadata"]["annotations"] = {**obj.annotations, MADE_FOR: stamp}
        return self._client.apply(obj, field_manager=self._manager)

    def _is_ours(self, live: Object) -> bool:
        return is_owned_by(live, self._owner) or live.annotations.get(MADE_FOR) == self._stamp

    def _check_scope(self, part: Part) -> None:
        if self._client.resource(part.kind).namespaced == part.cluster_scoped:
            scope = "namespaced" if part.cluster_scoped else "cluster-scoped"
            raise PermanentError(f"{part.identity} has cluster_scoped={part.cluster_scoped}, but its kind is {scope}")

    def _did(self, reason: str, message: str) -> None:
        self.changed = True
        if self._context.recorder is not None:
            self._context.recorder.record(self._owner, Event("Normal", reason, message))
