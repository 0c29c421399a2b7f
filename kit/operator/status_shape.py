"""What one kind's status can hold, by its type and by its CRD."""

import logging
from typing import Any

import msgspec

from kit.objects import Object
from kit.objects.codec import Json, convert, deep_copy
from kit.objects.crd.wire_fields import fitting_fields, wire_fields
from kit.operator.custom_resource import CustomResource
from kit.operator.existing_crd import has_status, root_schema, schema_in

log = logging.getLogger(__name__)


class _NoFields(msgspec.Struct):
    """The status of a `CustomResource` that has no status type."""


class StatusShape:
    """All syncs of a controller share it."""

    def __init__(self, kind: CustomResource[Any, Any]) -> None:
        crd = kind.crd
        self._type: type = kind.status_type or _NoFields
        self._schema = schema_in(root_schema(crd, kind), "status")
        self._fields = [name for name in wire_fields(self._type) if schema_in(self._schema, name) is not None]
        conditions = schema_in(self._schema, "conditions")
        self.is_written = has_status(crd, kind)
        self.has_conditions = self.is_written and conditions is not None
        self.merges_conditions = (conditions or {}).get("x-kubernetes-list-type") == "map"
        self.condition_types: set[str] = set()  # those that the function has set on any object, if they do not merge

    def read(self, obj: Object) -> tuple[Any, Json]:
        """The typed status, and the stored fields from which it was made.

        A stored field that does not fit, such as one from an older release, is left out and so gets its default.
        """
        stored = {name: value for name, value in (obj.get("status") or {}).items() if name in self._fields}
        if (typed := self._typed(stored)) is not None:
            return typed, stored
        fitting = fitting_fields(stored, self._type)
        for name in (each for each in stored if each not in fitting):
            log.warning("%s: status.%s does not fit its type, so it reads as its default", obj, name)
        return self._typed(fitting), fitting

    def declared(self, status: Json) -> Json:
        """The part of the status that the CRD declares. The server would refuse an apply of any other field."""
        kept: Json = {} if self._schema is None else _pruned(status, self._schema)
        return kept

    def _typed(self, fields: Json) -> Any:
        try:
            return convert(deep_copy(fields), self._type)
        except Exception:  # the type's own validators may raise anything
            return None


def _pruned(value: Any, schema: Json) -> Any:
    if isinstance(value, list) and "items" in schema:
        return [_pruned(each, schema["items"]) for each in value]
    if not isinstance(value, dict):
        return value
    return {name: _pruned(it, inner) for name, it in value.items() if (inner := schema_in(schema, name)) is not None}
