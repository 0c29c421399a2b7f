"""Names the fields that a change or a patch has touched, for the record of a sync.

It runs at every write and at many watch events, so it compares with `==`, which takes `true` for `1`. To build a
patch, which must be exact, use `patches.edits`.
"""

from typing import Any

from kit.objects.codec import Json
from kit.objects.paths import FieldPath

BY_SERVER = {("metadata", name) for name in ("resourceVersion", "generation", "managedFields")}
_IDENTITY = {("apiVersion",), ("kind",), ("metadata",), *(("metadata", name) for name in ("name", "namespace", "uid"))}
_ABSENT = object()


def changed_paths(old: Json, new: Json) -> list[FieldPath]:
    """Apart from what the server changes at every write. A map that is added counts as its fields."""
    found: list[FieldPath] = []
    try:
        _collect(old, new, (), found)
    except RecursionError:
        found.append(("...",))  # the rest is nested too deeply to compare
    return found


def patched_paths(patch: Json | list[Json]) -> list[FieldPath]:
    """The fields that a patch of any type sets or removes."""
    if isinstance(patch, dict):
        return [path for path in changed_paths({}, patch) if path not in _IDENTITY]
    pointers = [each["path"].split("/")[1:] for each in patch if each["op"] != "test"]
    paths = (tuple(step.replace("~1", "/").replace("~0", "~") for step in steps) for steps in pointers)
    return [path for path in paths if path not in BY_SERVER]


def _collect(old: Any, new: Any, path: FieldPath, found: list[FieldPath]) -> None:
    """For two values that differ."""
    if old is _ABSENT and isinstance(new, dict) and new:
        old = {}
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**new, **old}:
            before, after = old.get(name, _ABSENT), new.get(name, _ABSENT)
            if before != after and (inner := (*path, name)) not in BY_SERVER:
                _collect(before, after, inner, found)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            if before != after:
                _collect(before, after, (*path, index), found)
    else:
        found.append(path)
