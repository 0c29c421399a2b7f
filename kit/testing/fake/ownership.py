"""Server-side apply: which manager owns which field, and how an applied object merges into a live one."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from kit.objects.codec import Json, decode, encode, same
from kit.objects.crd.structural import ANYTHING, Schema, parts_of
from kit.testing.fake.memo import by_content
from kit.testing.fake.refusals import NotModelledError

# The segments are those of `fieldsV1`: `f:name`, `k:{"name":"a"}` or `v:"a"`.
Path = tuple[str, ...]
Paths = frozenset[Path]
_OWNABLE_METADATA = (
    "annotations",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "labels",
    "ownerReferences",
)
_METADATA = ("f:metadata",)
_ABSENT = object()


class FieldManager(NamedTuple):
    name: str
    operation: str
    subresource: str = ""
    api_version: str = ""  # in which it wrote, unless that is the object's own


Owners = Mapping[FieldManager, Paths]


def seen_from(owners: Owners, source: str, target: str) -> Owners:
    """The owners of an object that is converted from the API version `source` to `target`."""
    versions = {manager: manager.api_version or source for manager in owners}
    return {each._replace(api_version="" if it == target else it): owners[each] for each, it in versions.items()}


def with_applier(owners: Owners, applier: FieldManager) -> Owners:
    """An applier is one manager in all API versions, whereas an updater has an entry for each."""
    return {applier if each._replace(api_version="") == applier else each: paths for each, paths in owners.items()}


def _rebuilt(like: Any, parts: Json) -> Any:
    return {key[2:]: value for key, value in parts.items()} if isinstance(like, dict) else list(parts.values())


def _ownable(obj: Json) -> Json:
    metadata = obj.get("metadata") or {}
    content = {name: value for name, value in obj.items() if name not in ("apiVersion", "kind")}
    return content | {"metadata": {name: metadata[name] for name in _OWNABLE_METADATA if name in metadata}}


def claims(applied: Json, schema: Schema) -> Paths:
    """The paths that applying it owns."""
    return _claims(_ownable(applied), schema)


@by_content
def _claims(applied: Json, schema: Schema) -> Paths:
    def visit(value: Any, schema: Schema, path: Path, *, declared: bool) -> Iterator[Path]:
        parts = parts_of(value, schema)
        if parts is None or not declared or value == {}:
            yield path
        for key, (inner, inner_schema) in (parts or {}).items():
            yield from visit(inner, inner_schema, (*path, key), declared=key[0] == "f" and key[2:] in schema.fields)

    return frozenset(visit(applied, schema, (), declared=True)) - {_METADATA}


def merged(live: Any, applied: Any, schema: Schema) -> Any:
    old, new = parts_of(live, schema), parts_of(applied, schema)
    if old is None or new is None or isinstance(live, dict) != isinstance(applied, dict):
        return applied
    if len(old) < len(live):
        raise NotModelledError("the fake cluster cannot apply to a list in which two items have the same key")
    values = {key: value for key, (value, _) in old.items()}
    for key, (value, inner) in new.items():
        values[key] = value if same(values.get(key), value) else merged(values.get(key), value, inner)
    return _rebuilt(applied, values if isinstance(live, dict) else {key: values[key] for key in _order([*old], [*new])})


def _order(live: list[str], applied: list[str]) -> list[str]:
    """Applied items keep their order. Each of the others comes out as early as the shared item before it allows."""
    order, waiting = [], list(applied)
    for key in live:
        if key not in applied:
            order.append(key)
        elif key == next((each for each in waiting if each in live), None):
            cut = waiting.index(key) + 1
            order, waiting = order + waiting[:cut], waiting[cut:]
    return order + waiting


class VersionView(NamedTuple):
    """One API version of a kind. `show` converts an object of any version to it."""

    schema: Schema
    show: Callable[[Json], Json] = lambda obj: obj


def without(obj: Json, schema: Schema, earlier: Paths, owned: Paths) -> Json:
    """`obj` without what a manager applied `earlier` and nobody has `owned` since."""
    view = VersionView(schema)
    return without_in_versions(obj, view, earlier, [(view, owned)])


def without_in_versions(obj: Json, view: VersionView, earlier: Paths, owned: list[tuple[VersionView, Paths]]) -> Json:
    """As `without`, where each set of paths belongs to one version. The result is in the version of `earlier`.

    These are the server's three passes, since no simpler rule gives their results: remove all of it; put back what is
    owned; put back what was never the manager's.
    """

    def fields(value: Json, seen_in: VersionView) -> set[Path]:
        return _with_declared_parents(claims(seen_in.show(value), seen_in.schema), seen_in.schema)

    was_ours = _with_declared_parents(earlier, view.schema)
    left = _removed(view.show(obj), view.schema, was_ours)
    for each, paths in owned:
        unowned = fields(obj, each) - fields(left, each) - _with_declared_parents(paths, each.schema)
        left = _removed(each.show(obj), each.schema, unowned)
    return _removed(view.show(obj), view.schema, (fields(obj, view) - fields(left, view)) & was_ours) or {}


def _with_declared_parents(paths: Paths, root: Schema) -> set[Path]:
    found = set(paths)
    for path in paths:
        schema = root
        for length, segment in enumerate(path, 1):
            if segment[0] == "f" and segment[2:] in schema.fields:
                found.add(path[:length])
            schema = (schema.field(segment[2:]) if segment[0] == "f" else schema.items) or ANYTHING
    return found - {(), _METADATA}


def _removed(obj: Json, schema: Schema, paths: set[Path]) -> Any:
    """What that empties becomes null."""
    on_the_way = {path[:length] for path in paths for length in range(len(path))}

    def visit(value: Any, schema: Schema, path: Path) -> Any:
        parts = parts_of(value, schema) if path in on_the_way else None
        if parts is None:
            return value
        kept = {key: visit(*part, (*path, key)) for key, part in parts.items() if (*path, key) not in paths}
        return _rebuilt(value, kept) or None

    return visit(obj, schema, ())


def after_write(
    owners: Owners,
    writer: FieldManager,
    old: Json,
    new: Json,
    schema: Schema,
    claimed: Paths | None,
    views: Mapping[str, VersionView] | None = None,
) -> Owners:
    """Whoever changes a field takes it from all others. An apply owns what it `claimed`; an update, what it changed.

    `views` has the other API versions, if their fields are not those of this one.
    """
    if claimed is not None and owners.keys() <= {writer}:
        result = {writer: claimed}
    else:
        changed, lost = _difference([_ownable(old), _ownable(new)], schema)
        result = {manager: paths if paths.isdisjoint(lost) else paths - lost for manager, paths in owners.items()}
        for manager in owners:
            if views and (view := views.get(manager.api_version)):
                pair = [_ownable(view.show(each)) for each in (old, new)]
                result[manager] = owners[manager] - _difference(pair, view.schema)[1]
        result[writer] = result.get(writer, frozenset()) | changed if claimed is None else claimed
    return {manager: paths for manager, paths in result.items() if paths}


@by_content
def _difference(pair: list[Json], schema: Schema) -> tuple[Paths, Paths]:
    """The paths that are new or have another value; and those together with the ones that are gone."""
    changed, gone = set(), set()

    def visit(old: Any, new: Any, schema: Schema, path: Path) -> None:
        if same(old, new):
            return
        before, after = parts_of(old, schema), parts_of(new, schema)
        if new is _ABSENT:
            gone.add(path)
        elif schema.type and ((old is None and after) or (new is None and before)):
            pass  # between null and a list or map with parts, only those parts count
        elif before is None or after is None or type(old) is not type(new):
            changed.add(path)
        before, after = before or {}, after or {}
        for key, (_, inner) in (before | after).items():
            visit(before.get(key, (_ABSENT,))[0], after.get(key, (_ABSENT,))[0], inner, (*path, key))

    visit(pair[0], pair[1], schema, ())
    return frozenset(changed), frozenset(changed | gone)


def managed_fields(owners: Owners, api_version: str) -> list[Json]:
    """Ready to be encoded, and for nothing else."""
    entries = []
    for manager in sorted(owners, key=lambda each: (each.operation, each)):
        version = manager.api_version or api_version
        entry: Json = {"manager": manager.name, "operation": manager.operation, "apiVersion": version}
        subresource = {"subresource": manager.subresource} if manager.subresource else {}
        entries.append(entry | subresource | {"fieldsType": "FieldsV1", "fieldsV1": _tree(owners[manager])})
    return entries


@functools.lru_cache(1024)
def _tree(paths: Paths) -> msgspec.Raw:
    tree: Json = {}
    for path in sorted(paths, reverse=True):  # children first
        node = tree
        for segment in path:
            node = node.setdefault(segment, {})
        if node:
            node["."] = {}
    return msgspec.Raw(encode(tree))


def owners_from(entries: list[Json], api_version: str) -> Owners:
    """The reverse of `managed_fields`."""

    def paths(node: Json, path: Path) -> Iterator[Path]:
        if path and (not node or "." in node):
            yield path
        for key, inner in node.items():
            if key != ".":
                segment = key if key[0] == "f" else key[:2] + encode(decode(key[2:].encode()), sort=True).decode()
                yield from paths(inner, (*path, segment))

    owners = {
        FieldManager(
            each.get("manager", ""), each["operation"], each.get("subresource", ""), each.get("apiVersion", "")
        ): found
        for each in entries
        if "operation" in each and (found := frozenset(paths(each.get("fieldsV1") or {}, ())))
    }
    return seen_from(owners, api_version, api_version)
