"""Finds the part of a value that a conversion function accepts, when it fails on the whole value.

That part is shown in the other version. A server-side apply that drops the failing field would also lose each of the
applier's other fields that is not shown.
"""

import itertools
from collections.abc import Callable
from typing import Any

from kit.objects.codec import Json
from kit.objects.crd.placeholders import missing_fields
from kit.objects.crd.structural import ANYTHING, Schema

MOST_CALLS = 200  # it runs at each read of the object


def accepted_part(value: Json, schema: Schema, accepts: Callable[[Json], bool]) -> Json:
    calls = itertools.count()
    part: Json = _accepted(value, schema, lambda each: next(calls) < MOST_CALLS and accepts(each))
    return part


def _accepted(value: Json | list[Any], schema: Schema, accepts: Callable[[Any], bool]) -> Any:
    """Add the fields or the items in batches, the required fields first. A batch that fails is split in two."""
    entries: dict[Any, Any] = value if isinstance(value, dict) else dict(enumerate(value))
    accepted: dict[Any, Any] = {}

    def together(more: dict[Any, Any]) -> Any:
        return accepted | more if isinstance(value, dict) else [*accepted.values(), *more.values()]

    def add(keys: list[Any]) -> None:
        if accepts(together(batch := {key: entries[key] for key in keys})):
            accepted.update(batch)
        elif len(keys) > 1:
            add(keys[: len(keys) // 2])
            add(keys[len(keys) // 2 :])
        elif keys and isinstance(inner := entries[key := keys[0]], dict | list):
            inner_schema = (schema.field(key) if isinstance(value, dict) else schema.items) or ANYTHING
            part = _accepted(inner, inner_schema, lambda each: accepts(together({key: each})))
            if part and not any(missing_fields(part, inner_schema)):
                accepted[key] = part

    required = schema.source.get("required", ())
    add(sorted(each for each in entries if each in required))
    add(sorted(each for each in entries if each not in required))
    return together({})
