"""Keeps what one version of a kind cannot hold in the object's annotations, and puts it back later.

Each field has its own annotation. A server-side apply decides what to remove by comparing which fields two converted
objects have, so one annotation for all fields would bring back a field that the apply has dropped.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import UNSET

from kit.objects.codec import encode, same
from kit.objects.crd.item_matching import digest, key_of, match_equal, matched_items
from kit.objects.crd.structural import ANYTHING, Schema

_DOMAIN = "kept.controller-kit"
_PLAIN_NAME = re.compile(r"(?=.{1,63}$)[A-Za-z0-9]+(\.[A-Za-z0-9]+)*")


class ChangedItem(msgspec.Struct, array_like=True):
    """An item that comes back from the other version at this index and with this key, but without these fields."""

    index: int
    key: str | None
    fields: "list[KeptField]"


class HiddenItem(msgspec.Struct, array_like=True):
    """An item that does not come back. It `is_repeated` if an item that is equal or has its key does come back."""

    index: int
    value: Any
    is_repeated: bool = False


class KeptField(msgspec.Struct, omit_defaults=True, rename="camel"):
    """A field that had `value`, and that comes back from the other version with the hash `becomes`.

    `UNSET` and an empty hash mean absent. `new_parents` counts the maps around the field that do not come back either.

    Of a list, only the items that differ are kept, unless those are not enough to rebuild it. `hashes` has the hash of
    each item that comes back, unless their keys identify them.
    """

    path: tuple[str, ...]
    value: Any = UNSET
    becomes: str = ""
    new_parents: int = 0
    changed: list[ChangedItem] = []
    hidden: list[HiddenItem] = []
    hashes: list[str] = []

    @property
    def was_absent(self) -> bool:
        return self.value is UNSET and not (self.changed or self.hidden)


def lost_fields(
    original: Any, back: Any, schema: Schema, path: tuple[str, ...] = (), new_parents: int = 0
) -> Iterator[KeptField]:
    """Yield each field in which `back` differs from `original`. A list counts as one field."""
    if isinstance(original, dict) and (isinstance(back, dict) or (original and back is UNSET)):
        returned, depth = ({}, new_parents + 1) if back is UNSET else (back, 0)
        for name in original | returned:
            inner = schema.field(name) or ANYTHING
            yield from lost_fields(original.get(name, UNSET), returned.get(name, UNSET), inner, (*path, name), depth)
    elif not same(original, back):
        if isinstance(original, list) and isinstance(back, list) and original and back:
            yield _lost_items(original, back, schema, path)
        else:
            yield KeptField(path, original, digest(back), new_parents)


def as_annotations(version: str, part: str, fields: Iterable[KeptField]) -> dict[str, str]:
    return {f"{version}.{_DOMAIN}/{_name((part, *each.path))}": encode(each, sort=True).decode() for each in fields}


def take_kept(annotations: dict[str, str], version: str, part: str) -> list[KeptField]:
    """Remove this version's annotations for the spec or the status, and return their fields."""
    found = []
    for key in [each for each in annotations if each.startswith(f"{version}.{_DOMAIN}/{part}.")]:
        with suppress(msgspec.DecodeError, RecursionError):  # anyone may have edited the annotation
            found.append(msgspec.json.decode(annotations.pop(key), type=KeptField))
    return [each for each in found if each.path]


def restored(value: Any, fields: Iterable[KeptField], schema: Schema) -> Any:
    """Return `value` with the fields put back, apart from those that were edited in the other version."""
    for field in fields:
        value = _with_field(value, field.path, field, schema)
    return value


def _name(path: tuple[str, ...]) -> str:
    if _PLAIN_NAME.fullmatch(text := ".".join(path)) and text.count(".") == len(path) - 1:
        return text
    return f"{re.sub('[^A-Za-z0-9.]', '-', text)[:50]}_{hashlib.sha256(encode(path)).hexdigest()[:12]}"


def _lost_items(original: list[Any], back: list[Any], schema: Schema, path: tuple[str, ...]) -> KeptField:
    sources, keys = matched_items(back, original, schema), [key_of(each, schema) for each in back]
    field = KeptField(path, becomes=digest(back))
    for index, source in sorted(sources.items()):
        if fields := list(lost_fields(original[source], back[index], schema.items or ANYTHING)):
            field.changed.append(ChangedItem(index, keys[index], fields))
    returned = {_identity(each, schema) for each in back}
    for index in sorted(set(range(len(original))) - set(sources.values())):
        field.hidden.append(HiddenItem(index, original[index], _identity(original[index], schema) in returned))
    if field.changed and (None in keys or len(set(keys)) < len(keys)):
        field.hashes = [digest(each) for each in back]
    if not same(_with_items(back, field, schema), original):
        field.value = original  # the functions have changed the order, or have added items
    return field


def _with_field(value: Any, rest: tuple[str, ...], field: KeptField, schema: Schema) -> Any:
    if not rest:
        if digest(value) == field.becomes and (field.value is not UNSET or field.was_absent):
            return field.value
        if isinstance(value, list):
            return _with_items(value, field, schema)
        return (_with_items([], field, schema) or UNSET) if value is UNSET else value
    parent = {} if value is UNSET and len(rest) <= field.new_parents else value
    if not isinstance(parent, dict):
        return value
    name = rest[0]
    inner = _with_field(parent.get(name, UNSET), rest[1:], field, schema.field(name) or ANYTHING)
    return {key: each for key, each in (parent | {name: inner}).items() if each is not UNSET}


def _with_items(edited: list[Any], field: KeptField, schema: Schema) -> list[Any]:
    """Put the lost fields back into each item that is still in a list, and add the items that were hidden."""
    items, places = list(edited), _places(edited, field, schema)
    for changed in (each for each in field.changed if each.index in places):
        items[places[changed.index]] = restored(edited[places[changed.index]], changed.fields, schema.items or ANYTHING)
    hidden = field.hidden
    if isinstance(field.value, list) and field.becomes in ("", digest([])):
        hidden = [HiddenItem(*each) for each in enumerate(field.value, len(items))]
    present = {_identity(each, schema) for each in edited}
    for each in hidden:
        if each.is_repeated or _identity(each.value, schema) not in present:  # otherwise the edit has replaced it
            items.insert(max(0, min(each.index, len(items))), each.value)
    return [each for each in items if each is not UNSET]


def _places(edited: list[Any], field: KeptField, schema: Schema) -> dict[int, int]:
    """Where each changed item is now. It is found by its hash, or else by its key, or else by its position."""
    places = match_equal(dict(enumerate(field.hashes)), dict(enumerate(map(digest, edited))))
    taken = set(places.values())
    keys = {index: key_of(item, schema) for index, item in enumerate(edited) if index not in taken}
    places |= match_equal({each.index: each.key for each in field.changed if each.index not in places}, keys)
    free = set(range(len(field.hashes))) - places.keys() - set(places.values())
    if len(edited) >= len(field.hashes):  # in a shorter list, another item may have moved up
        places |= {each.index: each.index for each in field.changed if each.key is None and each.index in free}
    return places


def _identity(item: Any, schema: Schema) -> str:
    return key_of(item, schema) or digest(item)
