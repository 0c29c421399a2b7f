"""Whole values for a schema, put together at random from the values that the explorer gives to single fields."""

import functools
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

from kit.objects.crd.structural import ANYTHING, Schema, item_keys
from kit.objects.paths import path_text
from kit.testing.explorer import values

OwnValues = Callable[[str, Schema], Sequence[Any]]

_SHALLOW = 3  # each level below this one has fewer optional fields
_MOST_ITEMS = 3

_other_values = functools.lru_cache(4096, typed=True)(values.other_values)


def random_value(path: tuple[str, ...], schema: Schema, random: Random, fullness: float, given: OwnValues) -> Any:
    """`fullness` is the chance that an optional field is set. `given` returns the user's own values for a field.

    The result is `None` if no value can be made up.
    """
    name = path[-1]

    def inner(key: str, inner_schema: Schema) -> Any:
        # Without this, a type such as a Pod template would get thousands of fields.
        inner_fullness = fullness if len(path) < _SHALLOW else fullness / 2
        return random_value((*path, key), inner_schema, random, inner_fullness, given)

    def count(size: str) -> int:
        least = schema.source.get(f"min{size}", 0)
        wanted = sum(random.random() < fullness for _ in range(_MOST_ITEMS))
        return int(min(max(wanted, least), schema.source.get(f"max{size}", _MOST_ITEMS + least)))

    if own := given(path_text(path), schema):
        return random.choice(own)
    if schema.type == "array":
        items = [random_value(path, schema.items or ANYTHING, random, fullness, given) for _ in range(count("Items"))]
        items = [each for each in items if each is not None]
        keys = item_keys(items, schema) if schema.list_type != "atomic" else None
        return list(dict(zip(keys, items, strict=True)).values()) if keys else items
    made: dict[str, Any] = {}
    if schema.fields:
        for key, field in schema.fields.items():
            if key in schema.source.get("required", ()) or random.random() < fullness:
                made[key] = inner(key, field)
    elif schema.values:
        for _ in range(count("Properties")):
            key = values.new_key(name, made)
            made[key] = inner(key, schema.values)
    elif schema.type == "object" or schema.keeps_unknown:
        return {values.new_key(name, {}): {"example": 1}} if schema.keeps_unknown else {}
    else:
        return _scalar(name, schema, random)
    return {key: value for key, value in made.items() if value is not None}


def _scalar(name: str, schema: Schema, random: Random) -> Any:
    """A few steps from value to value, so that two fields of one type seldom get the same."""
    value = None
    for _ in range(random.randint(1, 4)):
        value = random.choice(schema.source.get("enum") or _other_values(name, schema, value) or [value])
    return value
