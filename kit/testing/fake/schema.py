"""A structural schema, in the form in which the fake walks it."""

from collections.abc import Callable, Mapping
from typing import Any

from kit.objects.codec import Json

_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "byte": (str,),
    "time": (str,),
    "micro-time": (str,),
    "quantity": (str, int, float),
    "int-or-string": (int, str),
    "int32": (int,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
}


class Schema:
    """One node. `source` is its OpenAPI, and `child` makes the schema of a node within that."""

    def __init__(self, source: Mapping[str, Any], child: Callable[[Any], "Schema"] | None = None) -> None:
        child = child or Schema
        self.source = source
        self.type: str = source.get("type", "")
        self.fields = {name: child(each) for name, each in source.get("properties", {}).items()}
        others = source.get("additionalProperties")
        self.values = child(others) if others and others is not True else None
        self.keeps_unknown = others is True or bool(source.get("x-kubernetes-preserve-unknown-fields"))
        self.items = child(source["items"]) if "items" in source else None
        self.nullable = bool(source.get("nullable"))
        self.defaults = {name: each.source["default"] for name, each in self.fields.items() if "default" in each.source}
        self.atomic_map = source.get("x-kubernetes-map-type") == "atomic"
        self.list_type: str = source.get("x-kubernetes-list-type", "atomic")
        defaults = source.get("keyDefaults") or (self.items.defaults if self.items else {})
        self.list_keys: Json = {name: defaults.get(name) for name in source.get("x-kubernetes-list-map-keys", ())}
        self._types = (int, str) if source.get("x-kubernetes-int-or-string") else _TYPES.get(self.type)

    def field(self, name: str) -> "Schema | None":
        """`None` for a field that the schema does not allow."""
        return self.fields.get(name) or self.values or (ANYTHING if self.keeps_unknown else None)

    def has_type_of(self, value: Any) -> bool:
        if self._types is None or (dict if isinstance(value, dict) else type(value)) in self._types:
            return True
        return int in self._types and isinstance(value, float) and value.is_integer()


ANYTHING = Schema({"x-kubernetes-preserve-unknown-fields": True, "nullable": True})
