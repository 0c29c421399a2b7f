"""Completes a partial value, so that it can be read as its type.

During a server-side apply, the API server asks for the conversion of an object from which it has removed the fields
that the apply drops. Such an object can lack required fields, and it has not been given its defaults. An object that
was stored before a field became required looks the same, so whatever needs a placeholder is marked as unconverted.
"""

from collections.abc import Iterator
from typing import Any

from kit.objects.codec import same
from kit.objects.crd.structural import ANYTHING, Schema

_TEXTS = {
    "date-time": ("2000-01-01T00:00:00Z", "2000-01-02T00:00:00Z"),
    "date": ("2000-01-01", "2000-01-02"),
    "byte": ("MQ==", "Mg=="),
    "uuid": ("00000000-0000-4000-8000-000000000001", "00000000-0000-4000-8000-000000000002"),
}


def completed(value: Any, schema: Schema, *, vary: bool = False) -> Any:
    """Fill in each absent field that is required or has a default. With `vary`, they get other values."""
    if isinstance(value, list) and schema.items:
        return [completed(each, schema.items, vary=vary) for each in value]
    if not isinstance(value, dict):
        return value
    absent = [name for name in (*schema.source.get("required", ()), *schema.defaults) if name not in value]
    filled = value | {name: _placeholder(schema.field(name) or ANYTHING, vary) for name in absent}
    return {name: completed(inner, schema.field(name) or ANYTHING, vary=vary) for name, inner in filled.items()}


def missing_fields(value: Any, schema: Schema, path: str = "") -> Iterator[str]:
    """The required fields that are absent and have no default, as in `.ports.name`. They need a placeholder."""
    if isinstance(value, list) and schema.items:
        for each in value:
            yield from missing_fields(each, schema.items, path)
    elif isinstance(value, dict):
        fields = schema.defaults | value
        yield from (f"{path}.{name}" for name in schema.source.get("required", ()) if name not in fields)
        for name, inner in fields.items():
            step = name if name in schema.fields else "*"  # the key of a map is the user's data
            yield from missing_fields(inner, schema.field(name) or ANYTHING, f"{path}.{step}")


def common_part(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """The fields that are equal in both. In two conversions, those do not depend on the placeholders."""
    common = {}
    for name, value in one.items():
        if same(value, other.get(name)):
            common[name] = value
        elif isinstance(value, dict) and isinstance(other.get(name), dict):
            common |= {name: inner} if (inner := common_part(value, other[name])) else {}
        elif _are_lists_of_maps(value, other.get(name)):
            common[name] = list(map(common_part, value, other[name]))
    return common


def _are_lists_of_maps(one: Any, other: Any) -> bool:
    are_alike = isinstance(one, list) and isinstance(other, list) and len(one) == len(other)
    return are_alike and all(isinstance(each, dict) for each in (*one, *other))


def _placeholder(schema: Schema, vary: bool) -> Any:
    choices = [schema.source["default"]] if "default" in schema.source else []
    choices += [each for each in _simple_values(schema) if each not in choices]
    return choices[min(vary, len(choices) - 1)]


def _simple_values(schema: Schema) -> list[Any]:
    """The digits are there because a function may parse a string as a number or a quantity."""
    source = schema.source
    if source.get("enum"):
        return list(source["enum"])
    if schema.type in ("integer", "number"):
        low = int(source.get("minimum", min(1, source.get("maximum", 2) - 1))) + bool(source.get("exclusiveMinimum"))
        return [low, low + 1]
    if schema.type == "array":
        item, count = _placeholder(schema.items or ANYTHING, False), source.get("minItems", 0)
        return [[item] * count, [item] * (count + 1)]
    if schema.type == "object":
        return [{}, {"a": _placeholder(schema.values, False)}] if schema.values else [{}]
    if schema.type == "boolean":
        return [False, True]
    return list(_TEXTS.get(source.get("format", "")) or (each * (source.get("minLength") or 1) for each in "12"))
