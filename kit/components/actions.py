"""What a component does to the cluster, one object at a time, and which objects it may touch."""

import logging

from events import Event
from kit.client import ApplyResult
from kit.components.context import ReconcileContext
from kit.components.entry import Entry
from kit.components.part import Part
from kit.components.statuses import Operation
from kit.objects import Object, is_owned_by
from kit.objects.managed_fields import applied_fields
from kit.objects.owners import controller_of, set_controller
from kit.runtime import KindNotServedError, NotOwnedError, PermanentError

log = logging.getLogger(__name__)

_OPERATIONS = {"created": Operation.CREATED, "updated": Operation.UPDATED, "unchanged": None}


class Actions:
    def __init__(self, context: ReconcileContext, component: str) -> None:
        self.changed = False
        self._context = context
        self._client, self._owner = context.client, context.owner
        self._component = component
        self._manager = f"{self._owner['kind']}/{component}"

    def fetch(self, part: Part) -> Object | None:
        self._check_scope(part)
        return self._client._current(part._named)

    def apply(self, entry: Entry) -> Operation | None:
        """The resource then has its observation. Raises `NotOwnedError` for an object that is another's."""
        part, metrics = entry.resource, self._context.metrics
        try:
            self._check_scope(part)
            obj = part.object()
            part.mutate(obj)
            result = self._apply(entry, obj)
        except Exception:
            if metrics is not None:
                metrics._failed(self._owner, self._component, part)
            raise
        operation = _OPERATIONS[result.operation]
        if metrics is not None:
            metrics._applied(self._owner, self._component, part, operation)
        if operation is not None:
            self._did(f"{operation}{part.kind.name}", f"{operation} {result.object}")
        part.record_observation(result.object)
        return operation

    def delete(self, entry: Entry) -> None:
        """`delete=True` spares only what another controls. A gate or a suspension removes only what we have applied."""
        live = self._find(entry.resource)
        if live is None or live.deleting or self._is_anothers(live) or not (entry.delete or self._is_ours(live)):
            return
        # The version keeps us off an object that has found another owner since we looked.
        if self._client.delete(live, resource_version=live.resource_version):
            self._did("ResourceDeleted", f"Deleted {live}")

    def orphan(self, entry: Entry) -> None:
        live = self._find(entry.resource)
        if live is not None and is_owned_by(live, self._owner):
            others = [each for each in live.owner_references if each.get("uid") != self._owner.uid]
            patch = {"metadata": {"resourceVersion": live.resource_version, "ownerReferences": others or None}}
            self._client.patch(live, patch, field_manager=self._manager)
            self.changed = True

    def _apply(self, entry: Entry, obj: Object) -> ApplyResult:
        owner, client = self._owner, self._client
        can_own = owner.namespace in ("", obj.namespace)
        if not (can_own or entry.unowned or entry.resource.cluster_scoped):
            raise PermanentError(f"{obj} is not in the namespace of {owner}, so its Entry needs unowned=True")
        if entry.unowned or not can_own:
            if (live := client._current(obj)) is not None and self._is_anothers(live):
                raise NotOwnedError(f"{live} is controlled by another owner, so it is left alone")
            result = client.apply(obj, field_manager=self._manager)
            if result.operation == "created" and not entry.unowned:
                log.warning("%s is cluster-scoped, so %s cannot own it, and it will outlive that", obj, owner)
            return result
        try:
            return client.apply(obj, owner=owner, field_manager=self._manager)
        except NotOwnedError:
            live = client._current(obj, fresh=True)
            if live is None or self._is_anothers(live) or not self._is_ours(live):
                raise
        # It was orphaned or unowned, and is taken back.
        set_controller(obj, owner)
        obj["metadata"]["resourceVersion"] = live.resource_version
        return client.apply(obj, field_manager=self._manager)

    def _find(self, part: Part) -> Object | None:
        try:
            return self.fetch(part)
        except KindNotServedError:
            return None

    def _is_anothers(self, live: Object) -> bool:
        controller = controller_of(live)
        return controller is not None and controller.get("uid") != self._owner.uid

    def _is_ours(self, live: Object) -> bool:
        return is_owned_by(live, self._owner) or bool(applied_fields(live, self._manager, ""))

    def _check_scope(self, part: Part) -> None:
        if self._client.resource(part.kind).namespaced == part.cluster_scoped:
            scope = "namespaced" if part.cluster_scoped else "cluster-scoped"
            raise PermanentError(f"{part.identity} has cluster_scoped={part.cluster_scoped}, but its kind is {scope}")

    def _did(self, reason: str, message: str) -> None:
        self.changed = True
        if self._context.recorder is not None:
            self._context.recorder.record(self._owner, Event("Normal", reason, message))
