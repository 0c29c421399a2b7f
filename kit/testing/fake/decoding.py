"""What the server makes of a body as it reads it: pruning, defaults, and for Go's own types, their checks."""

import base64
import functools
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from kit.objects import Object
from kit.objects.codec import Json
from kit.objects.crd.structural import ANYTHING, Schema, item_keys, pruned_and_defaulted, whole_numbers
from kit.objects.quantities import canonical_quantity, canonical_resource_amount
from kit.runtime.api_errors import UNTYPEABLE
from kit.testing.fake.built_ins.defaults import BY_TYPE
from kit.testing.fake.kinds import Served, metadata_schema
from kit.testing.fake.memo import by_content
from kit.testing.fake.refusals import RefusedError


class UnreadableError(Exception):
    """A value that Go cannot put into its field. Each verb answers that with another status."""


def decoded(body: Json, served: Served, *, applied: bool = False) -> Object:
    """What an apply results in keeps its nulls, for validation to refuse."""
    if not served.custom:
        return Object(_struct(body, served.schema, "", functools.partial(_typed_part, applied=applied)))
    rest = {name: value for name, value in body.items() if name != "metadata"}
    obj = Object(_structural_by_content[applied](rest, served.schema))
    obj["metadata"] = _typed(body.get("metadata") or {}, metadata_schema(), "metadata")
    return obj


_structural_by_content = {
    each: by_content(functools.partial(pruned_and_defaulted, keep_nulls=each)) for each in (False, True)
}


@functools.cache
def zero_of(schema: Schema) -> Json:
    """How Go writes a struct in which nothing is set, without defaults."""
    always = schema.source.get("always", {})
    return {name: zero_of(schema.fields[name]) if zero == {} else zero for name, zero in always.items()}


@functools.cache
def _unset(schema: Schema) -> Json:
    """The fields that a struct has although they are not set: Go's zeros, and the constant defaults."""
    given = schema.source.get("always", {}) | schema.source.get("filled", {})
    return {name: _typed(value, schema.fields[name], name) if value == {} else value for name, value in given.items()}


def _typed(value: Any, schema: Schema, path: str) -> Any:
    """As it comes back out of a Go struct: with its defaults, and without unknown fields or the zeros that Go omits."""
    if value is None:
        if schema.type != "object":
            return _ZEROS.get(schema.type)
        value = {}
    if not schema.has_type_of(value):
        raise UnreadableError(f"{path.lstrip('.')}: cannot unmarshal into a Go value of type {schema.type}")
    if schema.type in _PARSERS:
        try:
            return _PARSERS[schema.type](value)
        except ValueError as error:
            raise UnreadableError(f"{path.lstrip('.')}: {error}") from None
    if schema.items is not None:
        return [_typed(item, schema.items, f"{path}[{index}]") for index, item in enumerate(value)]
    if schema.values is not None:
        values = {name: _typed(inner, schema.values, f"{path}.{name}") for name, inner in value.items()}
        if schema.values.type == "quantity":  # in a list of resources, the server rounds up to thousandths
            return {name: canonical_resource_amount(amount) for name, amount in values.items()}
        return values
    return _struct(value, schema, path, _typed) if schema.fields else value


def _struct(value: Json, schema: Schema, path: str, typed: Callable[[Any, Schema, str], Any]) -> Json:
    omitted, kept = schema.source.get("omitted", ()), {}
    for name, inner in value.items():
        if inner is not None and (field := schema.fields.get(name)):
            if field.type != "string" or type(inner) is not str:
                inner = typed(inner, field, f"{path}.{name}")
            if inner or not (field.items or field.values or name in omitted) or _is_kept_empty(schema, path, name):
                kept[name] = inner
    kept |= {name: inner for name, inner in _unset(schema).items() if name not in kept}
    if complete := BY_TYPE.get(schema.source.get("title", "")):
        for name, inner in complete(kept).items():
            if inner is None:
                kept.pop(name, None)
            else:
                kept[name] = inner
    return kept


def _is_kept_empty(schema: Schema, path: str, name: str) -> bool:
    """A role's empty list of rules has an owner, and a claim's validation tells empty requests from absent ones."""
    if (path, name) == ("spec.resources", "requests"):
        return bool(schema.source["title"] == "core.v1.VolumeResourceRequirements")
    return (path, name) == ("", "rules")


def _typed_part(value: Any, schema: Schema, path: str, *, applied: bool) -> Any:
    """A spec is large and comes again and again, so the result is remembered."""
    if path == ".spec":
        return (_applied_spec if applied else _typed_spec)(value, schema)
    return _typed(whole_numbers(value) if applied else value, schema, path)


_typed_spec = by_content(lambda value, schema: _typed(value, schema, "spec"))
_applied_spec = by_content(lambda value, schema: _typed(whole_numbers(value), schema, "spec"))
_ZEROS = {"string": "", "byte": "", "quantity": "0", "int32": 0, "integer": 0}


def _bytes(text: str) -> str:
    try:
        return base64.b64encode(base64.b64decode(re.sub("[\r\n]", "", text), validate=True)).decode()
    except ValueError:
        raise ValueError("illegal base64 data") from None


def _integer(bits: int, number: float) -> float:
    if type(number) is not int or not -(2 ** (bits - 1)) <= number < 2 ** (bits - 1):
        raise ValueError(f"cannot unmarshal this number into a Go value of type int{bits}")
    return number


def _quantity(value: Any) -> str:
    if isinstance(value, str) and not re.fullmatch(
        r"[+-]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?", value.strip()
    ):
        raise ValueError("quantities must match the regular expression of a number and a suffix, such as 500m or 1Gi")
    return str(canonical_quantity(value.strip() if isinstance(value, str) else value))


@functools.lru_cache(1024)
def _time(fraction: str, form: str, text: str) -> str:
    if not re.fullmatch(rf"\d{{4}}-\d\d-\d\dT\d\d:\d\d:\d\d{fraction}(Z|[+-]\d\d:\d\d)", text):
        raise ValueError("cannot be parsed as a time of this field's form")
    return datetime.fromisoformat(text).astimezone(UTC).strftime(form)


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "byte": _bytes,
    "int32": functools.partial(_integer, 32),
    "integer": functools.partial(_integer, 64),
    "quantity": _quantity,
    "time": functools.partial(_time, r"(\.\d+)?", "%Y-%m-%dT%H:%M:%SZ"),
    "micro-time": functools.partial(_time, r"\.\d{6}", "%Y-%m-%dT%H:%M:%S.%fZ"),
}


def check_applicable(body: Json, schema: Schema) -> None:
    """An apply is not pruned: what does not fit the schema is refused."""
    for name, value in body.items():
        field = schema.field(name)
        if problem := ": field not declared in schema" if field is None else _misfit_of_part(value, field):
            raise RefusedError(500, "", f"{UNTYPEABLE}: .{name}{problem}")


def _misfit(value: Any, schema: Schema) -> str | None:
    """The path to it, and what is wrong there."""
    if value is None or schema is ANYTHING:
        return None
    if not (schema.has_type_of(value) or (schema.type == "integer" and isinstance(value, float))):
        return f": expected {schema.type}" if schema.type else None
    if isinstance(value, dict):
        is_open = not schema.fields or schema.is_embedded
        for name, inner in value.items():
            field = schema.field(name) or (ANYTHING if is_open else None)
            if problem := ": field not declared in schema" if field is None else _misfit(inner, field):
                return f".{name}{problem}"
    elif isinstance(value, list) and schema.items:
        for index, item in enumerate(value):
            if problem := _misfit(item, schema.items):
                return f"[{index}]{problem}"
        if schema.list_type != "atomic":
            keys = item_keys(value, schema)
            if keys is None or len(set(keys)) < len(keys):
                return ": an item of an associative list has no key, or that of another"
    return None


_misfit_of_part = by_content(_misfit)
