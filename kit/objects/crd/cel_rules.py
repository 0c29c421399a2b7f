"""Lets a type carry CEL rules, and writes the rules that keep a field immutable."""

import functools
import re
from typing import NamedTuple

from msgspec import Meta

from kit.objects.codec import Json
from kit.objects.crd.extra_keywords import LIST_TYPE, RULES

# Marks the schema of an immutable value while a CRD is being built. It is no part of the finished schema.
IS_IMMUTABLE = "kit.immutable"

IMMUTABLE = Meta(extra={IS_IMMUTABLE: True})

_NAME_IN_CEL = re.compile(r"[a-zA-Z_./-][a-zA-Z0-9_./-]*")
_ESCAPES = {"__": "__underscores__", ".": "__dot__", "-": "__dash__", "/": "__slash__"}
_RESERVED = (
    "as break const continue else false for function if import in let loop namespace null package return true var "
    "void while"
)


def Rule(expression: str, message: str) -> Meta:  # noqa: N802 - it reads as a class does, beside `Meta`
    """Annotate a type with a CEL rule, in which `self` is the value.

    The API server refuses a value for which the expression is false, and gives the message as the reason.
    """
    if not all(isinstance(each, str) and each.strip() for each in (expression, message)) or re.search(
        "[\r\n]", message
    ):
        raise ValueError(
            f"a Rule takes a CEL expression and a message of one line, as in Rule('self > 0', 'must be positive'), "
            f"not {expression!r} and {message!r}"
        )
    return Meta(extra_json_schema={RULES: [{"rule": expression, "message": message}]})


class _Place(NamedTuple):
    """Where a value is within a spec or a status."""

    path: str
    # The schema of the nearest list item or dict value, or else of the whole type, and the fields that lead from there.
    holder: Json
    names: tuple[str, ...] = ()
    may_be_absent: bool = False
    # The paths of a list without `list_by`, and of a list or dict without a size limit, if the value is in one.
    atomic_list: str | None = None
    unlimited: str | None = None


def add_immutability_rules(schema: Json, path: str) -> None:
    """Edit the schema of a spec or a status in place, replacing each `IS_IMMUTABLE` mark with rules."""
    _visit(schema, _Place(path, schema))


def _visit(schema: Json, place: _Place) -> None:
    if schema.pop(IS_IMMUTABLE, False):
        if problem := _problem(schema, place):
            raise TypeError(f"{place.path}: IMMUTABLE {problem}")
        schema.setdefault(RULES, []).append({"rule": "self == oldSelf", "message": "is immutable"})
        if place.may_be_absent:  # the server skips that rule unless both the old and the new value exist
            place.holder.setdefault(RULES, []).append(_presence_rule(place.names, place.path))
    for name, field in schema.get("properties", {}).items():
        is_optional = field.get("nullable") or not (name in schema.get("required", ()) or "default" in field)
        inner = place._replace(path=f"{place.path}.{name}", names=(*place.names, name))
        _visit(field, inner._replace(may_be_absent=True) if is_optional else inner)
    for keyword, step, limit in (("additionalProperties", ".*", "maxProperties"), ("items", "[]", "maxItems")):
        if isinstance(member := schema.get(keyword), dict):
            is_atomic = keyword == "items" and schema.get(LIST_TYPE) != "map"
            atomic_list = place.atomic_list or (place.path if is_atomic else None)
            unlimited = place.unlimited or (None if limit in schema else place.path)
            _visit(member, _Place(place.path + step, member, atomic_list=atomic_list, unlimited=unlimited))


def _problem(schema: Json, place: _Place) -> str | None:
    if place.atomic_list:
        return (
            f"cannot work here, because the API server cannot match the old and new items of {place.atomic_list}; "
            "give that list list_by, or make the whole list IMMUTABLE"
        )
    if not _has_type(schema):
        return "cannot work on Any, which CEL cannot read; give the value a type"
    # The server refuses a CRD whose rules could be slow. This common case is always over its limit.
    if place.unlimited and schema.get("type") == "string" and not schema.keys() & {"maxLength", "enum", "format"}:
        return (
            f"on a string in a list or dict needs size limits; give Meta(max_length=...) to the string and to "
            f"{place.unlimited}"
        )
    return None


def _has_type(schema: Json) -> bool:
    inner = schema.get("items") or schema.get("additionalProperties")
    return _has_type(inner) if isinstance(inner, dict) else "type" in schema or "x-kubernetes-int-or-string" in schema


def _presence_rule(names: tuple[str, ...], path: str) -> Json:
    steps = [_escaped(name, path) for name in names]
    new, old = (
        " && ".join(f"has({'.'.join([root, *steps[: end + 1]])})" for end in range(len(steps)))
        for root in ("self", "oldSelf")
    )
    field_path = "".join(f".{name}" if name.isidentifier() else f"['{name}']" for name in names)
    if path.startswith("status"):  # a status is filled in over time, so its fields must be able to appear
        return {
            "rule": f"({new}) || !({old})",
            "message": "is immutable, so it cannot be unset",
            "fieldPath": field_path,
        }
    message = "is immutable, so it cannot be set or unset later"
    return {"rule": f"({new}) == ({old})", "message": message, "fieldPath": field_path}


def _escaped(name: str, path: str) -> str:
    if not _NAME_IN_CEL.fullmatch(name):
        raise TypeError(
            f"{path}: IMMUTABLE on an optional field needs a rule that names {name!r}, which CEL cannot spell; "
            "use ASCII letters, digits and _ . - / with no digit first"
        )
    return names_in_cel(name)[0]


@functools.lru_cache(4096)
def names_in_cel(name: str) -> tuple[str, ...]:
    """How a rule can spell a field's name. Every version of Kubernetes knows the first spelling."""
    if name in _RESERVED.split():
        return f"__{name}__", name
    return (re.sub(r"__|[./-]", lambda found: _ESCAPES[found[0]], name),)
