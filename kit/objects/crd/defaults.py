"""Turns a field's default into a schema's default, and refuses one that the server or `spec_as` would refuse."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec import inspect as types

from kit.objects.codec import Json, convert, deep_copy, encode
from kit.objects.crd.constraints import INT64
from kit.objects.crd.structural import ANYTHING, Schema
from kit.objects.crd.value_rules import PatternError, problems_of
from kit.objects.default_factories import varies
from kit.objects.patches import without_nulls
from kit.objects.paths import path_text

# Marks the schema of a set while a CRD is being built. It is no part of the finished schema.
UNORDERED = "unordered"

_CONTAINERS = (list, tuple, dict, set, frozenset, bytes, bytearray)


def default_of(field: types.Field, path: str) -> Any:
    """Return the default as Python has it, or `NODEFAULT` if the field has none that a CRD could hold."""
    if field.default_factory is msgspec.NODEFAULT:
        return field.default
    try:
        if not varies(field.default_factory):
            return field.default_factory()
    except Exception as error:
        raise TypeError(f"{path}: its default_factory gives no value that can be stored: {error!r}") from error
    if path.startswith("status"):
        return msgspec.NODEFAULT  # the controller builds a status, so the factory runs once for each value it writes
    raise TypeError(
        f"{path}: its default_factory does not always give the same value. A CRD holds one default for all objects, "
        "and without one each sync would see another value. Make the field required, or let it default to None, make "
        "the value once and keep it in the status"
    )


def with_default(schema: Json, default: Any, annotation: Any, path: str) -> Json:
    """Add the default, unless it is `None`, is empty or has null fields. Those are left to `spec_as`."""
    if default is msgspec.NODEFAULT or default is msgspec.UNSET or (isinstance(default, _CONTAINERS) and not default):
        return schema
    parsed = Schema(schema)
    try:
        value = _as_stored(deep_copy(default), parsed)
        if value is None:  # JSON has no infinity and no NaN either
            return schema
        with suppress(PatternError):  # a pattern in `extra_json_schema` may be one that only Go can read
            for inner, problem in problems_of(value, parsed):
                raise ValueError(f"{path_text(inner)}: {problem}" if inner else problem)
        convert(value, annotation)
    except (TypeError, ValueError, msgspec.ValidationError) as error:
        raise TypeError(f"{path}: the default {default!r} does not fit the field: {error}") from None
    # An apply or a merge patch of the CRD would drop a null field, and so change the default.
    return schema | {"default": value} if without_nulls(value) == value else schema


def _as_stored(value: Any, schema: Schema) -> Any:
    """Drop the nulls that mean "not set", and sort sets, whose order differs from one process to the next."""
    if isinstance(value, dict) and schema.type == "object":
        stored = {}
        for name, inner in value.items():
            field = schema.field(name)
            if inner is not None or (field and field.nullable):
                if field is None:
                    raise ValueError(f"the type has no field {name}")
                stored[name] = _as_stored(inner, field)
        return stored
    if isinstance(value, list):
        items = [_as_stored(item, schema.items or ANYTHING) for item in value]
        return sorted(items, key=encode) if UNORDERED in schema.source else items
    if isinstance(value, int) and value not in INT64 and schema.type != "number":
        raise ValueError("the API server's integers have 64 bits")
    is_float = schema.type == "number" and isinstance(value, int | float)
    if is_float and "multipleOf" in schema.source and abs(value) > 2**53:
        raise ValueError("the API server cannot check multiple_of for so large a float")
    if value == "" and schema.source.get("format") == "byte":
        raise ValueError("the API server refuses empty bytes")
    return value
