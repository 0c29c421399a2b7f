"""Which fields a change of an object has touched, and which field managers made that change."""

from typing import NamedTuple

import msgspec

from kit.informers.record import Record
from kit.objects.codec import decode, decode_as
from kit.objects.field_walk import managers_at
from kit.objects.paths import FieldPath
from kit.objects.touched_paths import changed_paths

_ATTRIBUTED_PATHS = 3  # one write has one manager, so a few paths are enough to find it


class _HasKind(msgspec.Struct):
    kind: str


class _HasManager(msgspec.Struct):
    manager: str = ""


_KIND, _MANAGERS = msgspec.json.Decoder(_HasKind), msgspec.json.Decoder(list[_HasManager] | None)


class Difference(NamedTuple):
    """`managers` is empty where the server keeps no trace: for a deletion, a removed field, or a new list."""

    kind: str
    paths: list[FieldPath]
    managers: list[str]


def difference(old: Record | None, new: Record | None, managed_fields: bytes) -> Difference:
    if old is None or new is None:
        known = old or new
        assert known is not None
        creators = {each.manager: None for each in decode_as(_MANAGERS, managed_fields) or ()}
        return Difference(decode_as(_KIND, known.data).kind, [], list(creators))
    live = decode(new.data)
    paths = changed_paths(decode(old.data), live)
    live["metadata"]["managedFields"] = decode(managed_fields)
    owners = (managers_at(live, path) for path in paths[:_ATTRIBUTED_PATHS])
    # Whoever changes a value becomes its only owner. A list with several owners does not tell who has changed it.
    return Difference(live["kind"], paths, next((each for each in owners if len(each) == 1), []))
