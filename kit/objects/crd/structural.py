"""Parses a structural schema into a tree, and prunes and defaults values as the API server does."""

from collections.abc import Callable, Mapping
from typing import Any

from kit.objects.codec import Json, encode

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
    """One node of a structural schema.

    `source` is the node's OpenAPI definition. `child` builds the `Schema` of each node nested in `source`.
    """

    def __init__(self, source: Mapping[str, Any], child: Callable[[Any], "Schema"] | None = None) -> None:
        child = child or Schema
        self.source = source
        self.type: str = source.get("type", "")
        self.fields = {name: child(each) for name, each in source.get("properties", {}).items()}
        others = source.get("additionalProperties")
        self.values = child(others) if others and others is not True else None
        self.keeps_unknown = others is True or bool(source.get("x-kubernetes-preserve-unknown-fields"))
        self.items = child(source["items"]) if "items" in source else None
        self.is_embedded = bool(source.get("x-kubernetes-embedded-resource"))
        self.nullable = bool(source.get("nullable"))
        self.defaults = {name: each.source["default"] for name, each in self.fields.items() if "default" in each.source}
        self.atomic_map = source.get("x-kubernetes-map-type") == "atomic"
        self.list_type: str = source.get("x-kubernetes-list-type", "atomic")
        defaults = source.get("keyDefaults") or (self.items.defaults if self.items else {})
        self.list_keys: Json = {name: defaults.get(name) for name in source.get("x-kubernetes-list-map-keys", ())}
        self._types = (int, str) if source.get("x-kubernetes-int-or-string") else _TYPES.get(self.type)

    def field(self, name: str) -> "Schema | None":
        """Return the field's schema, or `None` if this schema does not allow the field."""
        return self.fields.get(name) or self.values or (ANYTHING if self.keeps_unknown else None)

    def has_type_of(self, value: Any) -> bool:
        if self._types is None or (dict if isinstance(value, dict) else type(value)) in self._types:
            return True
        return int in self._types and isinstance(value, float) and value.is_integer()


ANYTHING = Schema({"x-kubernetes-preserve-unknown-fields": True, "nullable": True})


def item_keys(items: list[Any], schema: Schema) -> list[str] | None:
    """Return the key of each item of a set or map list, written as in `managedFields` (`v:...` or `k:...`).

    Return `None` if any item has no key.
    """
    if schema.list_type == "set":
        return [f"v:{encode(item, sort=True).decode()}" for item in items]
    if not all(isinstance(item, dict) for item in items):
        return None
    keys = schema.list_keys.items()
    identities = [
        {name: key for name, default in keys if (key := item.get(name, default)) is not None} for item in items
    ]
    if not all(identities):
        return None
    return [f"k:{encode(each, sort=True).decode()}" for each in identities]


def parts_of(value: Any, schema: Schema) -> dict[str, tuple[Any, Schema]] | None:
    """The parts that can be owned one by one, or `None` if the value is owned whole."""
    if isinstance(value, dict) and not schema.atomic_map:
        return {f"f:{name}": (inner, schema.field(name) or ANYTHING) for name, inner in value.items()}
    if isinstance(value, list) and schema.list_type != "atomic" and (keys := item_keys(value, schema)) is not None:
        return {key: (item, schema.items or ANYTHING) for key, item in zip(keys, value, strict=True)}
    return None


def pruned_and_defaulted(value: Any, schema: Schema, *, keep_nulls: bool = False, defaults: bool = True) -> Any:
    """Drop unknown fields and fill in defaults, as the API server does before it stores a custom resource.

    A value of the wrong type is kept, so that validation can report it. Without `defaults`, it only prunes.
    """
    if schema is ANYTHING:
        return value
    if value is None and defaults and not schema.nullable:
        value = schema.source.get("default")
    if isinstance(value, list) and (items := schema.items):
        return [pruned_and_defaulted(item, items, keep_nulls=keep_nulls, defaults=defaults) for item in value]
    if not isinstance(value, dict):
        return whole_numbers(value)
    embedded, kept = schema.is_embedded, {}
    for name, inner in (schema.defaults | value if defaults else value).items():
        if field := ANYTHING if embedded and name in ("apiVersion", "kind", "metadata") else schema.field(name):
            inner = pruned_and_defaulted(inner, field, keep_nulls=keep_nulls, defaults=defaults)
            if inner is not None or field.nullable or keep_nulls:
                kept[name] = inner
    return kept


def whole_numbers(value: Any) -> Any:
    """Turn floats such as `2.0` into integers. The API server reads an apply as YAML, where `2.0` is an integer."""
    if isinstance(value, dict):
        return {name: whole_numbers(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**63 else value
