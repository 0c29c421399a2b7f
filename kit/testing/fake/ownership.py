"""Server-side apply: which manager owns which field, and how an applied object merges into a live one."""

from typing import Any, NamedTuple

from kit.objects.codec import Json, encode, same
from kit.testing.fake.kinds import ANYTHING, field_schema

# The segments are those of `fieldsV1`: `f:name`, `k:{"name":"a"}` or `v:"a"`.
Path = tuple[str, ...]
_CONTAINER = "(container)"
_OWNABLE_METADATA = ("labels", "annotations", "finalizers", "ownerReferences")


class Manager(NamedTuple):
    name: str
    operation: str
    subresource: str


Owners = dict[Manager, frozenset[Path]]


def _parts(value: Any, schema: Json) -> dict[str, tuple[Any, Json]] | None:
    """The parts that can be owned one by one, or `None` if the value is owned whole."""
    if isinstance(value, dict) and schema.get("x-kubernetes-map-type") != "atomic":
        return {f"f:{name}": (inner, field_schema(schema, name) or ANYTHING) for name, inner in value.items()}
    if not isinstance(value, list) or schema.get("x-kubernetes-list-type", "atomic") == "atomic":
        return None
    items = schema["items"]
    if schema["x-kubernetes-list-type"] == "set":
        return {f"v:{encode(item).decode()}": (item, items) for item in value}
    keys = {name: (field_schema(items, name) or {}).get("default") for name in schema["x-kubernetes-list-map-keys"]}
    identities = ({name: item.get(name, default) for name, default in keys.items()} for item in value)
    return {
        f"k:{encode(each, sort=True).decode()}": (item, items) for each, item in zip(identities, value, strict=True)
    }


def _rebuilt(like: Any, parts: Json) -> Any:
    return {key[2:]: value for key, value in parts.items()} if isinstance(like, dict) else list(parts.values())


def fields_of(obj: Json, schema: Json) -> dict[Path, Any]:
    """Each path that setting `obj` claims, with its value."""
    found: dict[Path, Any] = {}

    def visit(value: Any, schema: Json, path: Path, *, declared: bool) -> None:
        parts = _parts(value, schema)
        if parts is None:
            found[path] = value
            return
        if path and (not declared or value == {}):
            found[path] = _CONTAINER
        for key, (inner, inner_schema) in parts.items():
            visit(inner, inner_schema, (*path, key), declared=key[2:] in schema.get("properties", ()))

    ownable = {name: value for name, value in obj.items() if name not in ("apiVersion", "kind", "metadata")}
    if metadata := {name: obj["metadata"][name] for name in _OWNABLE_METADATA if name in obj.get("metadata", {})}:
        ownable["metadata"] = metadata
    visit(ownable, schema, (), declared=True)
    return found


def merged(live: Any, applied: Any, schema: Json) -> Any:
    old, new = _parts(live, schema), _parts(applied, schema)
    if old is None or new is None or isinstance(live, dict) != isinstance(applied, dict):
        return applied
    values = {key: value for key, (value, _) in old.items()}
    values |= {key: merged(values.get(key), value, inner) for key, (value, inner) in new.items()}
    # The applied items take the places that they have between the others, in the applied order.
    in_turn = iter(new)
    return _rebuilt(applied, {key: values[key] for key in (next(in_turn) if key in new else key for key in values)})


def without(value: Any, schema: Json, dropped: frozenset[Path], kept: frozenset[Path]) -> Any:
    """Remove the dropped paths that lead to nothing kept, and the containers which that empties."""
    needed = {path[:length] for path in kept for length in range(len(path) + 1)}

    def visit(value: Any, schema: Json, path: Path) -> Any:
        parts = _parts(value, schema)
        if parts is None:
            return value
        left = {}
        for key, (inner, inner_schema) in parts.items():
            here = (*path, key)
            rest = visit(inner, inner_schema, here)
            is_item_key = bool(path) and path[-1].startswith("k:") and f'"{key[2:]}":' in path[-1]
            if here in needed or is_item_key or not (here in dropped or (inner and not rest)):
                left[key] = rest
        return _rebuilt(value, left)

    return visit(value, schema, ())


def after_write(
    owners: Owners, writer: Manager, old: Json, new: Json, schema: Json, claimed: frozenset[Path] | None = None
) -> Owners:
    """Whoever changes a field takes it from all others. An apply owns what it `claimed`; an update, what it changed."""
    before, after = fields_of(old, schema), fields_of(new, schema)
    changed = {path for path, value in after.items() if path not in before or not same(before[path], value)}
    present = {path[:length] for path in after for length in range(len(path) + 1)}
    lost = changed | (before.keys() - present)
    result = {manager: paths - lost for manager, paths in owners.items()}
    result[writer] = result.get(writer, frozenset()) | changed if claimed is None else claimed
    return {manager: paths for manager, paths in result.items() if paths}


def managed_fields(owners: Owners, api_version: str) -> list[Json]:
    entries = []
    for manager, paths in sorted(owners.items(), key=lambda item: (item[0].operation, item[0])):
        tree: Json = {}
        for path in sorted(paths, reverse=True):  # children first
            node = tree
            for segment in path:
                node = node.setdefault(segment, {})
            if node:
                node["."] = {}
        entry = {"manager": manager.name, "operation": manager.operation, "apiVersion": api_version}
        subresource = {"subresource": manager.subresource} if manager.subresource else {}
        entries.append(entry | subresource | {"fieldsType": "FieldsV1", "fieldsV1": tree})
    return entries
