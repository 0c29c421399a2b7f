"""How two values differ: as a JSON merge patch (RFC 7386), as a JSON patch (RFC 6902), and as names of fields."""

from collections.abc import Iterator, Mapping
from typing import Any

from kit.objects.codec import Json, same
from kit.objects.paths import FieldPath, path_text


def merge_patch_between(old: Mapping[str, Any], new: Mapping[str, Any]) -> Json:
    """The merge patch that turns `old` into `new`. Empty if they are equal."""
    patch: Json = {key: None for key in old if key not in new}
    for key, value in new.items():
        if isinstance(value, Mapping) and isinstance(old.get(key), Mapping):
            if inner := merge_patch_between(old[key], value):
                patch[key] = inner
        elif not same(old.get(key), value):
            patch[key] = value
    return patch


def without_nulls(value: Any) -> Any:
    """What a merge patch can store of `value`: the server drops null fields at any depth, inside lists too."""
    if isinstance(value, dict):
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def merge_patched(target: Any, patch: Any) -> Any:
    """`target` with the patch applied. Neither is changed; the result may share parts of both."""
    if not isinstance(patch, dict):
        return without_nulls(patch)
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merge_patched(result.get(key), value)
    return result


def changed_fields(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """The paths at which they differ, such as `spec.containers[0].image`. A list whose length differs is one."""
    return [path_text(path) for _, path, _ in edits(dict(old), dict(new))]


def json_patch_between(old: Json, new: Json) -> list[Json]:
    return [
        {"op": operation, "path": json_pointer(path)} | ({} if operation == "remove" else {"value": value})
        for operation, path, value in edits(old, new)
    ]


def json_pointer(path: FieldPath) -> str:
    return "".join(f"/{str(step).replace('~', '~0').replace('/', '~1')}" for step in path)


def edits(old: Any, new: Any, path: FieldPath = ()) -> Iterator[tuple[str, FieldPath, Any]]:
    """What turns `old` into `new`: each edit's operation in a JSON patch, its path, and the new value."""
    if same(old, new):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for name in sorted(old.keys() | new.keys()):
            if name in old and name in new:
                yield from edits(old[name], new[name], (*path, name))
            else:
                yield "add" if name in new else "remove", (*path, name), new.get(name)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from edits(before, after, (*path, index))
    else:
        yield "replace", path, new
