"""JSON merge patches (RFC 7386)."""

from collections.abc import Mapping
from typing import Any

from kit.objects.codec import Json, same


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
