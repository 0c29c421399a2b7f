"""Rewrites an object's `managedFields` in the terms of its own version.

Each entry names the version in which its manager wrote. Once the CRD no longer has that version, the API server
answers every server-side apply of the object with an error, and any other write erases all the entries.
"""

from collections.abc import Collection
from typing import Any

from kit.objects.codec import Json, same
from kit.objects.crd.conversion import Conversion
from kit.objects.crd.structural import Schema, parts_of
from kit.objects.managed_fields import owned_part
from kit.objects.object import Object
from kit.objects.patches import merge_patched

_PARTS = ("spec", "status")


def moved_managers(obj: Object, schema: Schema, conversion: Conversion | None, stay: Collection[str]) -> list[Json]:
    """Return the entries, each in the object's version unless its API version is in `stay`."""
    moved: dict[tuple[Any, ...], Json] = {}
    for entry in obj.metadata.get("managedFields") or ():
        if entry.get("apiVersion") not in stay:
            fields = _moved_fields(obj, entry, schema, conversion)
            entry = entry | {"apiVersion": obj["apiVersion"], "fieldsV1": fields}
        key = tuple(entry.get(each) for each in ("manager", "operation", "subresource", "apiVersion"))
        moved[key] = merge_patched(moved.get(key), entry)  # an updater may have had an entry in each version
    return [each for each in moved.values() if each.get("fieldsV1")]


def _moved_fields(obj: Object, entry: Json, schema: Schema, conversion: Conversion | None) -> Json:
    """A manager owns the fields that its own fields convert to."""
    fields: Json = entry.get("fieldsV1") or {}
    if conversion is None or not conversion.has_version(entry.get("apiVersion")):
        return fields
    old = conversion.convert(obj, entry["apiVersion"])
    owned = {name: value for name, value in owned_part(old, fields).items() if name in _PARTS}
    converted = conversion.convert(old.kind.new(obj.name, **owned), obj["apiVersion"])
    others = {key: inner for key, inner in fields.items() if key.removeprefix("f:") not in _PARTS}
    return others | (_agreeing({name: converted[name] for name in owned}, obj, schema) or {})


def _agreeing(value: Any, live: Any, schema: Schema) -> Json | None:
    """The `fieldsV1` tree of the parts of `value` that `live` has too, or `None` if there are none."""
    parts, live_parts = parts_of(value, schema), parts_of(live, schema)
    if not parts or live_parts is None:
        return {} if same(value, live) else None
    tree = {}
    for key, (inner, inner_schema) in parts.items():
        if key in live_parts and (found := _agreeing(inner, live_parts[key][0], inner_schema)) is not None:
            tree[key] = {".": {}} | found if key.startswith("k:") and found else found
    return tree or None
