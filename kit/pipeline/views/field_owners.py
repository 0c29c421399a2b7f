"""Records which Patcher has set each field of a view's object. It is server-side apply, without a schema."""

from collections.abc import Iterator
from typing import Any

from kit.objects.codec import Json, same

KeyPath = tuple[str, ...]
# A field that an ordinary write has set has no entry, so no Patcher ever removes it.
FieldOwners = dict[KeyPath, frozenset[str]]

_ABSENT = object()


def apply_as(manager: str, fields: Json, obj: Json, owners: FieldOwners) -> FieldOwners:
    """Apply `fields` to `obj` in place, and return the new owners.

    Maps are merged, and any other value is replaced. A field is removed when its last owner stops setting it.
    """
    others = {path: managers - {manager} for path, managers in owners.items()}
    for path, value in _walk(fields, ()):
        parent, name = _at(obj, path[:-1]), path[-1]
        if not _has_value(value, found := parent.get(name, _ABSENT)):
            parent[name] = {} if isinstance(value, dict) else value
            if isinstance(found, dict):
                others = {each: managers for each, managers in others.items() if each[: len(path)] != path}
            others[path] = frozenset({manager})
        elif path in others:
            others[path] |= {manager}
    for path in sorted((path for path, managers in others.items() if not managers), reverse=True):  # children first
        value = _at(obj, path)
        if value == {} or not isinstance(value, dict):
            del _at(obj, path[:-1])[path[-1]]
    return {path: managers for path, managers in others.items() if managers}


def after_write(owners: FieldOwners, old: Json, new: Json) -> FieldOwners:
    """An ordinary write takes each field that it changes away from the Patchers that owned it."""
    return {path: managers for path, managers in owners.items() if _has_value(_at(old, path), _at(new, path))}


def _has_value(wanted: Any, found: Any) -> bool:
    return isinstance(found, dict) if isinstance(wanted, dict) else same(wanted, found)


def _walk(fields: Json, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    for name, value in fields.items():
        yield (*path, name), value
        if isinstance(value, dict):
            yield from _walk(value, (*path, name))


def _at(value: Any, path: KeyPath) -> Any:
    for name in path:
        value = value.get(name, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value
