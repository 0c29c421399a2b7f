"""Matches the parts of an updated custom resource with their earlier values, as the API server does."""

from collections.abc import Iterator
from typing import Any

from kit.objects.codec import same
from kit.objects.crd.structural import ANYTHING, Schema, item_keys
from kit.objects.paths import FieldPath


def paired_parts(new: Any, old: Any, schema: Schema) -> Iterator[tuple[str | int, Any, Any, Schema]]:
    """Each field or item of `new`: its name or index, its value, its earlier value or `None`, and its schema.

    Of all lists, only a map list has items with earlier values.
    """
    if isinstance(new, dict):
        for name, inner in new.items():
            yield name, inner, old.get(name) if isinstance(old, dict) else None, schema.field(name) or ANYTHING
    elif isinstance(new, list):
        keys, earlier = None, {}
        if schema.list_type == "map" and isinstance(old, list):
            keys, earlier = item_keys(new, schema), dict(zip(item_keys(old, schema) or (), old, strict=False))
        for index, item in enumerate(new):
            yield index, item, earlier.get(keys[index]) if keys else None, schema.items or ANYTHING


def is_unchanged(path: FieldPath, new: Any, old: Any, schema: Schema) -> bool:
    """Whether the update leaves the value at `path` as it was. The server then excuses what is wrong with the value.

    Kubernetes calls this ratcheting. It never excuses a fault of the object as a whole, whose path is empty.
    """
    for step in path:
        part = next((each[1:] for each in paired_parts(new, old, schema) if each[0] == step), None)
        if part is None or part[1] is None:
            return False
        new, old, schema = part
        if _is_equal(new, old, schema):
            return True
    return False


def _is_equal(new: Any, old: Any, schema: Schema) -> bool:
    """The order of a map list's items does not count."""
    if same(new, old):
        return True
    if not isinstance(new, dict | list) or type(new) is not type(old) or len(new) != len(old):
        return False
    return all(_is_equal(*part[1:]) for part in paired_parts(new, old, schema))
