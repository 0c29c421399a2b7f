"""Keeps what one version of a kind cannot hold in the object's annotations, and puts it back later.

Each field has its own annotation. A server-side apply decides what to remove by comparing which fields two converted
objects have, so one annotation for all fields would bring back a field that the apply has dropped.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import UNSET

from kit.objects.codec import encode, same
from kit.objects.crd.structural import ANYTHING, Schema

_DOMAIN = "kept.controller-kit"
_PLAIN_NAME = re.compile(r"(?=.{1,63}$)[A-Za-z0-9]+(\.[A-Za-z0-9]+)*")


class KeptField(msgspec.Struct, omit_defaults=True):
    """A field that had `value`, and that comes back from the other version as `becomes`. `UNSET` means absent.

    `new_parents` counts the maps around the field that do not come back either.
    """

    path: tuple[str, ...]
    value: Any = UNSET
    becomes: Any = UNSET
    new_parents: int = msgspec.field(default=0, name="newParents")


def lost_fields(original: Any, back: Any, path: tuple[str, ...] = (), new_parents: int = 0) -> Iterator[KeptField]:
    """Yield each field in which `back` differs from `original`. A list counts as one field."""
    if isinstance(original, dict) and (isinstance(back, dict) or (original and back is UNSET)):
        returned, depth = ({}, new_parents + 1) if back is UNSET else (back, 0)
        for name in original | returned:
            yield from lost_fields(original.get(name, UNSET), returned.get(name, UNSET), (*path, name), depth)
    elif not same(original, back):
        yield KeptField(path, original, back, new_parents)


def as_annotations(version: str, fields: Iterable[KeptField]) -> dict[str, str]:
    return {f"{version}.{_DOMAIN}/{_name(each.path)}": encode(each, sort=True).decode() for each in fields}


def take_kept(annotations: dict[str, str], version: str, part: str) -> list[KeptField]:
    """Remove this version's annotations for the spec or the status, and return their fields."""
    found = []
    for key in [each for each in annotations if each.startswith(f"{version}.{_DOMAIN}/{part}.")]:
        with suppress(msgspec.DecodeError, RecursionError):  # anyone may have edited the annotation
            found.append(msgspec.json.decode(annotations.pop(key), type=KeptField))
    return [each for each in found if each.path[:1] == (part,) and len(each.path) > 1]


def restored(value: Any, fields: Iterable[KeptField], schema: Schema) -> Any:
    """Return `value` with the fields put back, apart from those that were edited in the other version."""
    for field in fields:
        value = _with_field(value, field.path, field, schema)
    return value


def _name(path: tuple[str, ...]) -> str:
    if _PLAIN_NAME.fullmatch(text := ".".join(path)) and text.count(".") == len(path) - 1:
        return text
    return f"{re.sub('[^A-Za-z0-9.]', '-', text)[:50]}_{hashlib.sha256(encode(path)).hexdigest()[:12]}"


def _with_field(value: Any, rest: tuple[str, ...], field: KeptField, schema: Schema) -> Any:
    if not rest:
        if same(value, field.becomes):
            return field.value
        if all(isinstance(each, list) for each in (value, field.value, field.becomes)):
            return _with_items(value, field.value, field.becomes, schema)
        return value
    parent = {} if value is UNSET and len(rest) <= field.new_parents else value
    if not isinstance(parent, dict):
        return value
    name = rest[0]
    inner = _with_field(parent.get(name, UNSET), rest[1:], field, schema.field(name) or ANYTHING)
    return {key: each for key, each in (parent | {name: inner}).items() if each is not UNSET}


def _with_items(edited: list[Any], original: list[Any], back: list[Any], schema: Schema) -> list[Any]:
    """Put the lost fields back into each item that is still in a list, wherever it is now."""
    if len(original) != len(back):
        return edited
    keys = list(schema.list_keys) or ["name"]
    earlier: dict[int, int] = {}  # an item's index in `back`, by its index in `edited`
    tests: tuple[Callable[[int, int], bool], ...] = (
        lambda now, then: same(edited[now], back[then]),
        lambda now, then: _key(edited[now], keys) is not None and _key(edited[now], keys) == _key(back[then], keys),
        lambda now, then: now == then and len(edited) == len(back) and _key(back[then], keys) is None,
    )
    unmatched = list(range(len(back)))
    for is_same_item in tests:
        for now in (each for each in range(len(edited)) if each not in earlier):
            if (then := next((each for each in unmatched if is_same_item(now, each)), None)) is not None:
                earlier[now] = then
                unmatched.remove(then)
    items = schema.items or ANYTHING
    return [
        restored(item, lost_fields(original[earlier[now]], back[earlier[now]]), items) if now in earlier else item
        for now, item in enumerate(edited)
    ]


def _key(item: Any, keys: list[str]) -> list[Any] | None:
    return [item[each] for each in keys] if isinstance(item, Mapping) and all(each in item for each in keys) else None
