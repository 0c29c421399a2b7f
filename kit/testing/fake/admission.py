"""Pruning, defaulting and validation by a structural schema."""

import re
from typing import Any

from kit.objects import Object, deep_copy, label_problem, name_problem
from kit.objects.codec import Json
from kit.runtime.api_errors import UNTYPEABLE
from kit.testing.fake.kinds import ANYTHING, field_schema
from kit.testing.fake.refusals import RefusedError, invalid

_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
}


def admit(obj: Json, schema: Json) -> Object:
    admitted = Object(_admit(obj, schema, ""))
    if problem := name_problem(admitted.name):
        raise invalid("metadata.name", problem)
    for key, value in admitted.labels.items():
        if problem := label_problem(key, value):
            raise invalid("metadata.labels", problem)
    for reference in admitted.owner_references:
        if missing := [name for name in ("apiVersion", "kind", "name", "uid") if not reference.get(name)]:
            raise invalid(f"metadata.ownerReferences.{missing[0]}", "must not be empty")
    if sum(bool(reference.get("controller")) for reference in admitted.owner_references) > 1:
        raise invalid("metadata.ownerReferences", "Only one reference can have Controller set to true")
    admitted["metadata"] = {name: value for name, value in admitted.metadata.items() if value not in ({}, [], "")}
    return admitted


def check_applicable(value: Any, schema: Json, path: str = "") -> None:
    """An apply is not pruned: what does not fit the schema is refused."""
    if value is not None and not _has_type(value, schema):
        raise RefusedError(500, "", f"{UNTYPEABLE}: {path}: expected {schema['type']}")
    if isinstance(value, dict):
        for name, inner in value.items():
            if (inner_schema := field_schema(schema, name)) is None:
                raise RefusedError(500, "", f"{UNTYPEABLE}: {path}.{name}: field not declared in schema")
            check_applicable(inner, inner_schema, f"{path}.{name}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            check_applicable(item, schema.get("items", ANYTHING), f"{path}[{index}]")


def _has_type(value: Any, schema: Json) -> bool:
    return "type" not in schema or (dict if isinstance(value, dict) else type(value)) in _TYPES[schema["type"]]


def _admit(value: Any, schema: Json, path: str) -> Any:
    if schema is ANYTHING:
        return value
    if problem := _problem(value, schema):
        raise invalid(path.lstrip("."), problem)
    if isinstance(value, list):
        return [_admit(item, schema.get("items", ANYTHING), f"{path}[{index}]") for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    fields = {
        name: deep_copy(each["default"]) for name, each in schema.get("properties", {}).items() if "default" in each
    }
    fields |= {
        name: inner for name, inner in value.items() if inner is not None or field_schema(schema, name) is ANYTHING
    }
    for name in schema.get("required", ()):
        if name not in fields:
            raise invalid(f"{path}.{name}".lstrip("."), "Required value")
    schemas = {name: field_schema(schema, name) for name in fields}
    return {name: _admit(fields[name], inner, f"{path}.{name}") for name, inner in schemas.items() if inner is not None}


def _problem(value: Any, schema: Json) -> str | None:
    if not _has_type(value, schema):
        return f"must be of type {schema['type']}"
    if schema.get("x-kubernetes-int-or-string") and type(value) not in (int, str):
        return "must be an integer or a string"
    if value not in schema.get("enum", [value]):
        return f"Unsupported value: supported values: {schema['enum']}"
    if type(value) in (int, float) and not schema.get("minimum", value) <= value <= schema.get("maximum", value):
        return "is out of range"
    if any(schema.get(f"exclusive{bound.title()}") and value == schema[bound] for bound in ("minimum", "maximum")):
        return "is out of range"
    if isinstance(value, str) and not re.search(schema.get("pattern", ""), value):
        return f"should match {schema['pattern']}"
    if isinstance(value, list) and not schema.get("minItems", 0) <= len(value) <= schema.get("maxItems", len(value)):
        return "has too many or too few items"
    return None
