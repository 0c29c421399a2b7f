"""The status of a custom resource: the typed fields that the function edits, and the conditions."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from kit.client import Client
from kit.client.editing import Editor, ObjectGoneError
from kit.objects import Object, deep_copy, merge_patch_between, set_condition, without_nulls
from kit.objects.codec import Json, convert, decode
from kit.objects.crd.wire_fields import wire_fields
from kit.objects.managed_fields import applied_fields, owned_part
from kit.objects.patches import merge_patched
from kit.operator.custom_resource import READY, CustomResource, version_in
from kit.runtime.errors import MisuseError
from kit.runtime.facade import core_of

log = logging.getLogger(__name__)

# The reasons that the kit gives its conditions.
SYNCED, WAITING, MET, NOT_MET, NOT_REACHED = "Synced", "Waiting", "Met", "NotMet", "NotReached"

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]{0,127}")
_TYPE = re.compile(r"([a-z0-9.-]{1,187}/)?" + _NAME.pattern)


class Verdict(NamedTuple):
    """One condition, without its type."""

    holds: bool | None
    reason: str
    message: str = ""


class _NoFields(msgspec.Struct):
    """The status of a `CustomResource` that has no status type."""


def check_condition(type: str, verdict: Verdict) -> None:
    if type == READY:
        raise MisuseError("the kit sets Ready itself; give the condition another type, such as ServerReady")
    for what, text, pattern in (("type", type, _TYPE), ("reason", verdict.reason, _NAME)):
        if not (isinstance(text, str) and pattern.fullmatch(text)):
            raise MisuseError(f"a condition's {what} is one word in UpperCamelCase, such as SettingsFound")
    if not isinstance(verdict.message, str) or not isinstance(verdict.holds, bool | None):
        raise MisuseError(f"the condition {type} takes True, False or None, and a message that is text")


class StatusShape:
    """What one kind's status can hold. All syncs of a controller share it."""

    def __init__(self, kind: CustomResource[Any, Any]) -> None:
        version = version_in(kind.crd, kind)
        self.type: type = kind.status_type or _NoFields
        self.is_written = "status" in (version.get("subresources") or ())
        root = (version.get("schema") or {}).get("openAPIV3Schema") or {}
        self._schema = _schema_in(root, "status")
        self.has_conditions = self.is_written and self._declares("conditions")
        conditions = _schema_in(self._schema or {}, "conditions") or {}
        self.merges_conditions = conditions.get("x-kubernetes-list-type") == "map"
        self.condition_types: set[str] = set()  # those that the function has set on any object, if they do not merge
        self.fields = [name for name in wire_fields(self.type) if self._declares(name)]
        if undeclared := sorted(wire_fields(self.type).keys() - self.fields):
            log.warning("the CRD of %s does not declare status.%s, so it is not written", kind, ", ".join(undeclared))

    def read(self, stored: Json) -> Any:
        """A stored field that does not fit, such as one from an older release, gets its default."""
        fields = {name: stored[name] for name in self.fields if name in stored}
        try:
            return convert(fields, self.type)
        except msgspec.ValidationError:
            return convert({name: value for name, value in fields.items() if self._fits(name, value)}, self.type)

    def declared(self, status: Json) -> Json:
        """The part of the status that the CRD declares. The server would refuse an apply of any other field."""
        kept: Json = {} if self._schema is None else _pruned(status, self._schema)
        return kept

    def _declares(self, name: str) -> bool:
        return self._schema is not None and _schema_in(self._schema, name) is not None

    def _fits(self, name: str, value: object) -> bool:
        with suppress(msgspec.ValidationError):
            convert({name: value}, self.type)
            return True
        return False


def _schema_in(schema: Json, name: str) -> Json | None:
    """The schema of one field of an object, or `None` if the object cannot have that field."""
    found = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
    if isinstance(found, dict):
        return found
    is_open = found or schema.get("x-kubernetes-preserve-unknown-fields")
    return {"x-kubernetes-preserve-unknown-fields": True} if is_open else None


def _pruned(value: Any, schema: Json) -> Any:
    if isinstance(value, list) and "items" in schema:
        return [_pruned(each, schema["items"]) for each in value]
    if not isinstance(value, dict):
        return value
    return {name: _pruned(it, inner) for name, it in value.items() if (inner := _schema_in(schema, name)) is not None}


def latest(client: Client, obj: Object) -> Object:
    """The cached state of this very object. A write that starts from it needs no read from the server first."""
    cached = core_of(client).caches.read(obj)
    return cached if cached is not None and cached.uid == obj.uid else obj


class StatusReport:
    """The status of one object during one sync. `typed` is what the function edits."""

    def __init__(self, client: Client, shape: StatusShape, obj: Object, manager: str) -> None:
        self._client = client
        self._shape = shape
        self._obj = obj
        self._manager = manager
        self._stored: Json = obj.get("status") or {}
        self._owned = applied_fields(obj, manager, "status").get("f:status", {})
        self.typed = shape.read(deep_copy(self._stored))

    def write(
        self, conditions: dict[str, Verdict], *, is_complete: bool, with_edits: bool, redact: Callable[[str], str]
    ) -> None:
        """`is_complete` says that the function has returned, so that any condition which it did not set is obsolete.

        Of the typed fields, only those that we already own or that the function has changed are applied.
        """
        before = {name: self._stored[name] for name in self._shape.fields if name in self._stored}
        edits = merge_patch_between(before, without_nulls(deep_copy(self.typed))) if with_edits else {}
        status = merge_patched(owned_part(before, self._owned), edits) | {"observedGeneration": self._obj.generation}
        if not self._shape.merges_conditions:
            self._shape.condition_types.update(conditions)
        unreached = dict.fromkeys(self._earlier_types(is_complete), Verdict(None, NOT_REACHED))
        now, generation = self._client.clock.time(), self._obj.generation
        for type, (holds, reason, message) in (unreached | conditions).items():
            set_condition(status, type, holds, reason, redact(message), generation=generation, now=now)
        live = latest(self._client, self._obj)
        reply = self._client.apply_status(live, self._shape.declared(status), field_manager=self._manager).object
        self._remove_others(reply, edits)

    def _earlier_types(self, is_complete: bool) -> list[str]:
        """The conditions of earlier syncs that stay, and become Unknown unless this sync has set them."""
        if self._shape.merges_conditions:
            keys = [key[2:] for key in self._owned.get("f:conditions", ()) if key.startswith("k:")]
            return [] if is_complete else [decode(key.encode()).get("type") for key in keys]
        # No condition can be withdrawn from this list, and the server does not record who wrote which.
        reasons, types = (MET, NOT_MET, NOT_REACHED), self._shape.condition_types
        stored = self._stored.get("conditions") or ()
        return [each["type"] for each in stored if each.get("reason") in reasons or each.get("type") in types]

    def _remove_others(self, live: Object, edits: Json) -> None:
        """An apply cannot remove a field that another manager wrote, but the function has cleared these."""

        def remove(latest: Object) -> Object | None:
            if not (nulls := _nulls_for(edits, latest.get("status"))):
                return None
            patch = {"metadata": {"resourceVersion": latest.resource_version}, "status": nulls}
            return self._client.patch(latest, patch, subresource="status", field_manager=self._manager)

        with suppress(ObjectGoneError):
            Editor(self._client, live, self._manager).edit(remove)


def _nulls_for(patch: Json, target: Any) -> Json:
    """The removals in a merge patch that would remove something from `target`."""
    present = {name: value for name, value in patch.items() if isinstance(target, dict) and name in target}
    inner = {name: _nulls_for(value, target[name]) for name, value in present.items() if isinstance(value, dict)}
    return {name: None for name, value in present.items() if value is None} | {k: it for k, it in inner.items() if it}
