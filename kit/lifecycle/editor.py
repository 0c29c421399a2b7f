"""Writes what the handler stores on an object: its finalizer, owner reference, status and last applied spec."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kit.client import Client
from kit.client.editing import Editor
from kit.lifecycle.status import DEFAULT_DEFINITION, ReconcileState, ResourceDefinition, Status, known_state
from kit.objects import Object, annotations_problem, find_condition, set_condition
from kit.objects.codec import Json, decode, encode, same

LAST_APPLIED_ANNOTATION = "/last-applied-spec"
"""Follows `annotation_base` in the name of the annotation that holds the spec of the last `create` or `update`."""
READY = "Ready"


class LifecycleEditor(Editor):
    """Each sync has one. After a conflict only the write is redone, so no call of the manager is repeated."""

    _client: Client

    def __init__(self, client: Client, obj: Object, definition: ResourceDefinition) -> None:
        super().__init__(client, obj)
        self._definition = definition

    @property
    def status(self) -> Status:
        return read_status(self._definition, self.obj)

    def add_owner(self, owner: Object) -> bool:
        reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name, "uid": owner.uid}
        return self.patch_metadata(
            lambda obj: None if refers_to(obj, owner) else {"ownerReferences": [*obj.owner_references, reference]}
        )

    def annotate(self, key: str, text: str) -> bool:
        return self.patch_metadata(
            lambda obj: None if obj.annotations.get(key) == text else {"annotations": {key: text}}
        )

    def has_room_for(self, key: str, text: str) -> bool:
        return annotations_problem({**self.obj.annotations, key: text}) is None

    def store(self, status: Status, generation: int) -> bool:
        """Write the status. `generation` is the generation that the sync has looked at."""
        has_subresource = "status" in self._client.resource(self.obj.kind).subresources
        uncounted = {"metadata", "status"} if has_subresource else {"metadata"}

        def write(obj: Object) -> Object | None:
            new = self._with_status(obj, status, generation)
            if self._says_the_same(obj, new):
                return None
            if generation == obj.generation and not same(_without(obj, uncounted), _without(new, uncounted)):
                # This very write will raise the generation, and that is no change of the spec.
                observed = status.observed_generation
                ahead = replace(status, observed_generation=generation + 1) if observed == generation else status
                new = self._with_status(obj, ahead, generation + 1)
            if not has_subresource:
                return self._client.update(new)
            if not same(_without(obj, {"status"}), _without(new, {"status"})):
                self.obj = obj = self._client.update(new)
                new["metadata"] = obj.metadata
            return self._client.update_status(new)

        return self.edit(write)

    def _with_status(self, obj: Object, status: Status, generation: int) -> Object:
        new = obj.copy()
        new["status"] = new.get("status") or {}
        ready = status.is_succeeded and not status.message
        reason = "Retrying" if status.is_succeeded and not ready else str(status.state)
        set_condition(
            new["status"], READY, ready, reason, status.message, generation=generation, now=self._client.clock.time()
        )
        self._definition.status_updater(new, status)
        return new

    def _says_the_same(self, old: Object, new: Object) -> bool:
        """A user's own definition may be for a CRD without conditions. The dropped condition is then no difference."""
        if self._definition != DEFAULT_DEFINITION and find_condition(old.get("status"), READY) is None:
            before, after = (vars(read_status(self._definition, each)) for each in (old, new))
            return same(before, after)
        return same(old, new)


def read_status(definition: ResourceDefinition, obj: Object) -> Status:
    status = definition.status_accessor(obj)
    return replace(status, state=known_state(status.state))


def refers_to(obj: Object, owner: Object) -> bool:
    return any(each.get("uid") == owner.uid for each in obj.owner_references)


def spec_text(obj: Object) -> str:
    return encode(obj.get("spec"), sort=True).decode()


def parse_spec(text: str) -> Any:
    try:
        return decode(text.encode())
    except ValueError:
        return None


def inputs_of(obj: Object, definition: ResourceDefinition, own_annotation: str) -> Json:
    """Everything that a manager may depend on, without anything that the handler itself writes."""
    obj = obj.copy()
    definition.status_updater(obj, Status(ReconcileState.PENDING))
    annotations = _without(obj.annotations, {own_annotation})
    return {"content": _without(obj, {"metadata", "status"}), "labels": dict(obj.labels), "annotations": annotations}


def _without(fields: Mapping[str, Any], names: set[str]) -> Json:
    return {name: value for name, value in fields.items() if name not in names}
