"""Which fields a change of an object has touched, and which field managers made that change."""

from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from kit.informers.record import Record
from kit.objects.codec import Json, decode, decode_as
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
    """`managers` is empty where the server keeps no trace: for a deletion, a removed field or item, or a relist."""

    kind: str
    paths: list[FieldPath]
    managers: list[str]


def difference(old: Record | None, new: Record | None, managed_fields: bytes) -> Difference:
    if old is None or new is None:
        known = old or new
        assert known is not None
        creators = {each.manager: None for each in decode_as(_MANAGERS, managed_fields) or ()}
        return Difference(decode_as(_KIND, known.data).kind, [], list(creators))
    before, live = decode(old.data), decode(new.data)
    paths = changed_paths(before, live)
    if managed_fields == b"null":  # as for a view or a relist
        return Difference(live["kind"], paths, [])
    live["metadata"]["managedFields"] = decode(managed_fields)
    return Difference(live["kind"], paths, _changers(before, live, paths[:_ATTRIBUTED_PATHS]))


def _changers(before: Json, live: Json, paths: list[FieldPath]) -> list[str]:
    """Whoever sets a value becomes its only owner. The owners of what is left in a list have not shortened it."""
    # After a transform, or for a manager of another API version, `managedFields` may not fit the object's shape.
    with suppress(AttributeError, TypeError):
        for path in paths:
            old, new = _value_at(before, path), _value_at(live, path)
            has_shrunk = isinstance(old, list) and isinstance(new, list) and len(new) < len(old)
            if new is not None and not has_shrunk and len(owners := managers_at(live, path)) == 1:
                return owners
    return []


def _value_at(value: Any, path: FieldPath) -> Any:
    for step in path:
        value = value[step] if isinstance(step, int) else (value or {}).get(step)
    return value
