"""Validates values against the rules of a CRD's schema. The messages never quote text from the object."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from kit.objects.codec import same
from kit.objects.crd.formats import has_format
from kit.objects.crd.go_patterns import with_scoped_flags
from kit.objects.crd.structural import ANYTHING, Schema, item_keys
from kit.objects.paths import FieldPath

# The path of a field, and a message that says what is wrong with the field.
RuleViolation = tuple[FieldPath, str]

_SIZES: dict[type, str] = {str: "Length", list: "Items", dict: "Properties"}
_WANTED = {
    "object": "a map",
    "array": "a list",
    "string": "a string",
    "integer": "an integer",
    "number": "a number",
    "boolean": "true or false",
}
_FOUND: dict[type, str] = {list: "a list", str: "a string", int: "a number", float: "a fraction", bool: "a boolean"}


class PatternError(ValueError):
    pass


class ShapeProblem(str):
    """The message for a value that CEL rules cannot rely on. The API server then evaluates no rule."""

    __slots__ = ()


_REQUIRED = ShapeProblem("a value is required")


def problems_of(value: Any, schema: Schema) -> tuple[RuleViolation, ...]:
    if schema is ANYTHING or (value is None and (schema.nullable or not schema.type)):
        return ()
    if not schema.has_type_of(value):
        return (((), ShapeProblem(_wrong_type(value, schema))),)
    problems: list[RuleViolation] = [((), problem) for problem in _by_rules(value, schema.source)]
    if isinstance(value, dict):
        problems += problems_of_fields(value, schema, problems_of)
    elif isinstance(value, list) and schema.items:
        for index, item in enumerate(value):
            problems += [((index, *path), problem) for path, problem in problems_of(item, schema.items)]
        first: dict[str, int] = {}
        for index, key in enumerate((schema.list_type != "atomic" and item_keys(value, schema)) or ()):
            if first.setdefault(key, index) != index:
                what = " and ".join(schema.list_keys) or "value"
                problems.append(((index,), f"duplicate: it has the same {what} as item [{first[key]}]"))
    return tuple(problems)


def problems_of_fields(
    value: Mapping[str, Any], schema: Schema, check: Callable[[Any, Schema], tuple[RuleViolation, ...]]
) -> Iterator[RuleViolation]:
    yield from (((name,), _REQUIRED) for name in schema.source.get("required", ()) if name not in value)
    for name, inner in value.items():
        if field := schema.field(name):
            yield from (((name, *path), problem) for path, problem in check(inner, field))


def _wrong_type(value: Any, schema: Schema) -> str:
    found = "empty" if value is None else _FOUND.get(type(value), "a map")
    hint = ""
    if isinstance(value, int | float) and schema.has_type_of(""):
        hint = "; put it in quotes"
    elif (
        isinstance(value, str)
        and re.fullmatch(r"-?[0-9]+|true|false", value)
        and schema.type not in ("object", "array")
    ):
        hint = "; take its quotes away"
    return f"must be {_WANTED.get(schema.type, 'an integer or a string')}, but is {found}{hint}"


def _by_rules(value: Any, rules: Mapping[str, Any]) -> Iterator[str]:
    if "enum" in rules and not any(same(value, each) for each in rules["enum"]):
        yield ShapeProblem(f"must be one of {', '.join(map(str, rules['enum']))}")
    if type(value) in (int, float):
        for bound, sign, word in (("minimum", 1, "greater"), ("maximum", -1, "less")):
            exclusive = rules.get(f"exclusive{bound.title()}")
            if bound in rules and (sign * value < sign * rules[bound] or (exclusive and value == rules[bound])):
                yield f"should be {word} than {'' if exclusive else 'or equal to '}{rules[bound]}"
        if "multipleOf" in rules and abs((times := value / rules["multipleOf"]) - round(times)) > 1e-9:
            yield f"should be a multiple of {rules['multipleOf']}"
    elif unit := _SIZES.get(type(value)):
        least, most = rules.get(f"min{unit}", 0), rules.get(f"max{unit}", len(value))
        if len(value) < least:
            yield f"its size should be at least {least}"
        elif len(value) > most:
            yield ShapeProblem(f"its size may be at most {most}")
    if isinstance(value, str):
        if "pattern" in rules and not _compiled(rules["pattern"]).search(value):
            pattern = rules["pattern"]
            yield "must be a quantity, such as 2, 500m or 1Gi" if "[KMGTPE]i" in pattern else f"should match {pattern}"
        if "format" in rules and not has_format(value, rules["format"]):
            yield ShapeProblem(f"must be of type {rules['format']}")
    for name in ("allOf", "anyOf", "oneOf", "not"):
        if name in rules:
            options = rules[name] if name != "not" else [rules[name]]
            met = sum(not problems_of(value, Schema(each)) for each in options)
            if not {"allOf": met == len(options), "anyOf": met > 0, "oneOf": met == 1, "not": met == 0}[name]:
                yield f"must validate the schema's {name}"


@functools.lru_cache(1024)
def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        if "[[:" not in pattern:
            # In Go, unlike in Python, `$` does not match before a trailing newline.
            return re.compile(re.sub(r"\\z|(?<!\\)\$(?=$|[|)])", r"\\Z", with_scoped_flags(pattern)), re.ASCII)
    except re.error:
        pass
    raise PatternError(f"cannot read the pattern {pattern!r}, which is Go's and not Python's")
