"""Which fields a change of an object has touched, and which field managers made that change."""

from itertools import islice
from typing import NamedTuple

import msgspec

from kit.informers.record import Record
from kit.objects.codec import Json, decode, decode_as
from kit.objects.field_walk import managers_at
from kit.objects.patches import changed_paths
from kit.objects.paths import FieldPath

MOST_PATHS = 50
_ATTRIBUTED_PATHS = 3  # one write has one manager, so a few paths are enough to find it


class _HasKind(msgspec.Struct):
    kind: str


_KIND = msgspec.json.Decoder(_HasKind)


class Difference(NamedTuple):
    """`managers` is empty where the server keeps no trace: for a deletion, a removed field, or a new list."""

    kind: str
    paths: list[FieldPath]
    managers: list[str]


def difference(old: Record | None, new: Record | None, managed_fields: bytes) -> Difference:
    entries: list[Json] = decode(managed_fields) or []
    if old is None or new is None:
        known = old or new
        assert known is not None
        return Difference(
            decode_as(_KIND, known.data).kind, [], list(dict.fromkeys(it.get("manager", "") for it in entries))
        )
    live = decode(new.data)
    paths = list(islice(changed_paths(decode(old.data), live), MOST_PATHS))
    live["metadata"]["managedFields"] = entries
    owners = (managers_at(live, path) for path in paths[:_ATTRIBUTED_PATHS])
    # Whoever changes a value becomes its only owner. A list with several owners does not tell who has changed it.
    return Difference(live["kind"], paths, next((each for each in owners if len(each) == 1), []))
