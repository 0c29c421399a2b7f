"""Finds what a new schema refuses, drops or treats differently, of the values that an old schema allowed."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from kit.objects.codec import encode, same
from kit.objects.crd.extra_keywords import LIST_KEYS, LIST_TYPE, MAP_TYPE, RULES
from kit.objects.crd.structural import ANYTHING, Schema, pruned_and_defaulted
from kit.objects.crd.value_rules import PatternError, problems_of
from kit.objects.paths import path_text

_INT_OR_STRING = "x-kubernetes-int-or-string"
_ROOT_FIELDS = ("apiVersion", "kind", "metadata")  # the API server keeps these, whether the schema has them or not
_WIDER_TYPES = {"integer": ("number", "int-or-string"), "string": ("int-or-string",)}
_FORMATS_WITHOUT_LIMITS = ("int64", "double", "password")


class Narrowing(NamedTuple):
    """`field` is as in `spec.ports[].name`. `keys` leads from the old schema's root to the node, to find its line."""

    field: str
    keys: tuple[str, ...]
    problem: str


def narrowings(old: Schema, new: Schema, field: str = "", keys: tuple[str, ...] = ()) -> Iterator[Narrowing]:
    if new is ANYTHING:
        return
    before, after = _type_of(old), _type_of(new)
    if after and before != after and after not in _WIDER_TYPES.get(before, ()):
        yield Narrowing(field, keys, f"the type changes from {before or 'any'} to {after}")
        return
    problems = [*_of_values(old, new), *_of_merging(old, new), *_of_rules(old, new)]
    yield from (Narrowing(field, keys, each) for each in problems)
    if old.items and new.items:
        yield from narrowings(old.items, new.items, f"{field}[]", (*keys, "items"))
    if before in ("object", ""):
        yield from _of_fields(old, new, field, keys)


def _of_fields(old: Schema, new: Schema, field: str, keys: tuple[str, ...]) -> Iterator[Narrowing]:
    required = [each for each in new.source.get("required", ()) if each not in old.source.get("required", ())]
    for name in dict.fromkeys([*old.fields, *new.fields, *required]):
        inner = path_text((name,))
        inner = f"{field}.{inner}" if field and inner[0] != "[" else field + inner
        where = (*keys, "properties", name)
        before, after = old.field(name), new.field(name)
        if not field and name in _ROOT_FIELDS:
            if name == "metadata" and after:
                # A schema can restrict the name, and every object has metadata, whatever the schema says.
                for key, rules in after.fields.items():
                    earlier = (before.fields.get(key) if before else None) or Schema({"type": "string"})
                    yield from narrowings(earlier, rules, f"metadata.{key}", where)
            continue
        if name in required and name not in new.defaults and name not in old.defaults:
            yield Narrowing(inner, where, "the field is now required, and has no default")
        if before and after:
            yield from narrowings(before, after, inner, where)
        elif before:
            yield Narrowing(inner, where, "the field is removed, so its stored values are dropped")
    before, after = (each.values or (ANYTHING if each.keeps_unknown else None) for each in (old, new))
    if before and after:
        yield from narrowings(before, after, f"{field}.*", (*keys, "additionalProperties"))
    elif before:
        yield Narrowing(f"{field}.*", keys, "fields with other names were kept, and are now dropped")


def _type_of(schema: Schema) -> str:
    return "int-or-string" if schema.source.get(_INT_OR_STRING) else schema.type


def _of_values(old: Schema, new: Schema) -> Iterator[str]:
    before, after = old.source, new.source
    if old.nullable and not new.nullable and old is not ANYTHING:
        yield "null is no longer allowed"
    if not same(_default_under(old, new), _default_under(new, new)):
        was, now = (_shown(each["default"]) if "default" in each else "none" for each in (before, after))
        yield f"the default changes from {was} to {now}"
    if choices := before.get("enum"):
        with suppress(PatternError):  # each old value can be tried, whatever the new limits are
            if refused := [each for each in choices if problems_of(each, new)]:
                yield f"these values are no longer allowed: {', '.join(map(_shown, refused))}"
            return
    if after.get("enum") and not same(after["enum"], choices):
        yield f"only these values are now allowed: {', '.join(map(_shown, after['enum']))}"
    yield from _of_limits(old, new)
    if after.get("pattern") not in (None, "", before.get("pattern")):
        yield _changed("pattern", before, after)
    if after.get("format") not in (None, "", before.get("format"), *_FORMATS_WITHOUT_LIMITS):
        low, high = (_limit(old, each)[0] for each in ("minimum", "maximum"))
        if not (after["format"] == "int32" and low <= 2**31 and high < 2**31):
            yield _changed("format", before, after)
    if (step := after.get("multipleOf")) and before.get("multipleOf", 1 if old.type == "integer" else math.nan) % step:
        yield _changed("multipleOf", before, after)


def _default_under(schema: Schema, new: Schema) -> Any:
    """The default of `schema`, as the API server reads it from a stored object once the schema is `new`."""
    default = schema.source.get("default")
    return None if default is None else pruned_and_defaulted(default, new)


def _of_limits(old: Schema, new: Schema) -> Iterator[str]:
    for name in ("minimum", "maximum"):
        if _limit(new, name, old.type) < _limit(old, name):
            exclusive = new.source.get(f"exclusive{name.title()}")
            yield _changed(name, old.source, new.source) + (", and that value is itself refused" if exclusive else "")
    for size in ("Length", "Items", "Properties"):
        if new.source.get(f"min{size}", 0) > old.source.get(f"min{size}", 0):
            yield _changed(f"min{size}", old.source, new.source)
        if new.source.get(f"max{size}", math.inf) < old.source.get(f"max{size}", math.inf):
            yield _changed(f"max{size}", old.source, new.source)


def _limit(schema: Schema, name: str, type: str | None = None) -> tuple[float, bool]:
    """How far the values reach in that direction, and whether the limit itself is allowed. Less is narrower."""
    reach = schema.source[name] * (1 if name == "maximum" else -1) if name in schema.source else math.inf
    is_allowed = not schema.source.get(f"exclusive{name.title()}")
    if (type or schema.type) == "integer" and math.isfinite(reach):
        return math.floor(reach) if is_allowed else math.ceil(reach) - 1, True
    return reach, is_allowed or math.isinf(reach)


def _of_merging(old: Schema, new: Schema) -> Iterator[str]:
    for name, before, after in (
        (LIST_TYPE, old.list_type, new.list_type),
        (LIST_KEYS, sorted(old.list_keys), sorted(new.list_keys)),
        (MAP_TYPE, *("atomic" if each.atomic_map else "granular" for each in (old, new))),
    ):
        if before != after:
            yield f"{name} changes from {_shown(before)} to {_shown(after)}, which changes what an apply keeps"
            break
    if old.is_embedded != new.is_embedded:
        yield "x-kubernetes-embedded-resource changes"


def _of_rules(old: Schema, new: Schema) -> Iterator[str]:
    """Whether one rule implies another cannot be decided here, so each new one counts."""

    def meaning(rule: Mapping[str, Any]) -> tuple[list[str], bool]:
        return rule["rule"].split(), bool(rule.get("optionalOldSelf"))

    known = [meaning(each) for each in old.source.get(RULES, ())]
    yield from (f"the rule {it['rule']!r} is new" for it in new.source.get(RULES, ()) if meaning(it) not in known)
    for name in ("allOf", "anyOf", "oneOf", "not"):
        before, after = old.source.get(name, []), new.source.get(name, [])
        if not after or same(before, after) or (name == "anyOf" and after == [{"type": "integer"}, {"type": "string"}]):
            continue
        fewer, more = (before, after) if name == "anyOf" else (after, before)
        if not (before and name in ("allOf", "anyOf") and all(each in more for each in fewer)):
            yield f"the conditions in {name} have changed"


def _changed(name: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    if name in before:
        return f"{name} changes from {_shown(before[name])} to {_shown(after[name])}"
    return f"{name} {_shown(after[name])} is new"


def _shown(value: Any) -> str:
    return encode(value, sort=True).decode()
