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
from kit.runtime.api_errors import UNTYPEABLE
from kit.testing.fake.kinds import Served, metadata_schema
from kit.testing.fake.memo import by_content
from kit.testing.fake.refusals import RefusedError


class UnreadableError(Exception):
    """A value that Go cannot put into its field. Each verb answers that with another status."""


def decoded(body: Json, served: Served, *, applied: bool = False) -> Object:
    """What an apply results in keeps its nulls, for validation to refuse."""
    if not served.custom:
        obj = Object(_typed(whole_numbers(body) if applied else body, served.schema, ""))
        for key, text in obj.pop("stringData", {}).items():
            obj.setdefault("data", {})[key] = base64.b64encode(text.encode()).decode()
        return obj
    rest = {name: value for name, value in body.items() if name != "metadata"}
    obj = Object(_structural_by_content[applied](rest, served.schema))
    obj["metadata"] = _typed(body.get("metadata") or {}, metadata_schema(), "metadata")
    return obj


_structural_by_content = {
    each: by_content(functools.partial(pruned_and_defaulted, keep_nulls=each)) for each in (False, True)
}


def _typed(value: Any, schema: Schema, path: str) -> Any:
    """As it comes back out of a Go struct: without unknown fields, nulls, or empty lists and maps."""
    if value is None:
        return {"string": "", "byte": "", "object": {}}.get(schema.type)
    if not schema.has_type_of(value):
        raise UnreadableError(f"{path.lstrip('.')}: cannot unmarshal into a Go value of type {schema.type}")
    if schema.type in _PARSERS:
        try:
            return _PARSERS[schema.type](value)
        except ValueError as error:
            raise UnreadableError(f"{path.lstrip('.')}: {error}") from None
    if schema.items is not None:
        items = [_typed(item, schema.items, f"{path}[{index}]") for index, item in enumerate(value)]
        # The only defaults of a built-in kind: without its key, an item could not be told from `managedFields`.
        keys = {name: default for name, default in schema.list_keys.items() if default}
        return [keys | item for item in items] if keys else items
    if schema.values is not None:
        return {name: _typed(inner, schema.values, f"{path}.{name}") for name, inner in value.items()}
    if not schema.fields:
        return value
    kept = {}
    for name, inner in value.items():
        if inner is not None and (field := schema.fields.get(name)):
            if field.type != "string" or type(inner) is not str:
                inner = _typed(inner, field, f"{path}.{name}")
            if inner or not (field.items or field.values or (inner == "" and path.endswith("metadata"))):
                kept[name] = inner
    return kept


def _bytes(text: str) -> str:
    try:
        return base64.b64encode(base64.b64decode(re.sub("[\r\n]", "", text), validate=True)).decode()
    except ValueError:
        raise ValueError("illegal base64 data") from None


def _integer(bits: int, number: float) -> float:
    if type(number) is not int or not -(2 ** (bits - 1)) <= number < 2 ** (bits - 1):
        raise ValueError(f"cannot unmarshal this number into a Go value of type int{bits}")
    return number


def _quantity(value: Any) -> Any:
    if isinstance(value, str) and not re.fullmatch(
        r"[+-]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?", value.strip()
    ):
        raise ValueError("quantities must match the regular expression of a number and a suffix, such as 500m or 1Gi")
    return value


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
