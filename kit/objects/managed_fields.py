"""Reads `managedFields`: what a manager has applied, and whether applying something would change that.

A `fieldsV1` tree mirrors the object. `f:name` is a field; `k:{...}` is the list item with those keys; `v:...` is that
member of a set; `.` marks the parent itself. A node with no children is owned whole. The tree thus tells how each list
merges, and no schema is needed.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from kit.objects.codec import Json, decode, encode, packed, same
from kit.objects.object import Applied, Object, applied_beside
from kit.objects.paths import FieldPath
from kit.objects.rewrites import as_stored, has_rewrites, merging_structs

_FINALIZERS = ("metadata", "finalizers")  # a set in every kind


def applied_entries(obj: Object) -> tuple[Applied, ...] | None:
    """`None` for an object that does not say who manages what."""
    entries = obj.metadata.get("managedFields")
    return applied_beside(obj) if entries is None else applied_in(entries)


def applied_in(entries: list[Json]) -> tuple[Applied, ...]:
    return tuple(
        Applied(it.get("manager", ""), it.get("subresource", ""), packed(_tree(it, entries)), it.get("apiVersion", ""))
        for it in entries
        if _is_apply(it)
    )


def _is_apply(entry: Json) -> bool:
    return entry.get("operation") == "Apply" and "fieldsV1" in entry


def _tree(entry: Json, entries: list[Json]) -> Json:
    others = [each.get("fieldsV1") or {} for each in entries if each is not entry]
    return _with_shared_maps_marked(entry["fieldsV1"], others)


def _with_shared_maps_marked(fields: Json, others: list[Json]) -> Json:
    """A map that we own with nothing in it looks like one that we own whole, unless others own parts of it."""
    marked = dict(fields)
    for key, inner in fields.items():
        if theirs := [each[key] for each in others if each.get(key)]:
            marked[key] = _with_shared_maps_marked(inner, theirs) if inner else {".": {}}
    return marked


def applied_fields(obj: Object, manager: str, subresource: str) -> Json:
    """The `fieldsV1` tree of this manager's applies. It may share parts with the object's own `managedFields`."""
    if (entries := obj.metadata.get("managedFields")) is not None:
        for each in entries:
            if each.get("manager", "") == manager and each.get("subresource", "") == subresource and _is_apply(each):
                return _tree(each, entries)
        return {}
    for entry in applied_beside(obj) or ():
        if entry.manager == manager and entry.subresource == subresource:
            fields: Json = decode(entry.fields)
            return fields
    return {}


def has_applied_in_other_version(obj: Object, manager: str, subresource: str) -> bool:
    """If so, the paths in `applied_fields` are those of that version, and may mean nothing in the object's own."""
    ours = (each for each in applied_entries(obj) or () if (each.manager, each.subresource) == (manager, subresource))
    return any(each.api_version not in ("", obj.get("apiVersion")) for each in ours)


def owned_finalizers(fields: Json) -> list[str]:
    """The finalizers that a `fieldsV1` tree names."""
    listed = fields.get("f:metadata", {}).get("f:finalizers", ())
    return [decode(key[2:].encode()) for key in listed if key.startswith("v:")]


def fields_of_others(obj: Object, manager: str) -> list[Json]:
    """The `fieldsV1` trees of all entries but this manager's applies. A cached object has none: read it with a GET."""
    entries = obj.metadata.get("managedFields") or ()
    others = (each for each in entries if (each.get("manager"), each.get("operation")) != (manager, "Apply"))
    return [each.get("fieldsV1") or {} for each in others]


def sparing_others(wanted: Json, fields: Json, others: list[Json] | None) -> Json:
    """`wanted`, with an empty map for each one that it gives up and in which `others`, their trees, own a field.

    Whoever adds a map that the schema does not declare owns the map itself, and the server removes it whole, with
    what others have put into it since. With `None` for `others`, every such map is taken to be shared.
    """
    spared = dict(wanted)
    for name, inner in _named(fields).items():
        if inner and isinstance(given := wanted.get(name, {}), dict):
            theirs = None if others is None else [each[f"f:{name}"] for each in others if f"f:{name}" in each]
            is_shared = theirs is None or (any(map(_named, theirs)) and not any("." in each for each in theirs))
            if (kept := sparing_others(given, inner, theirs)) or ("." in inner and is_shared):
                spared[name] = kept
    return spared


def owned_part(live: Json, fields: Json) -> Json:
    """The values of `live` that `fields` covers. They are shared, not copied."""
    part = {}
    for key, inner in fields.items():
        if key[:2] == "f:" and (name := key[2:]) in live:
            part[name] = _owned(live[name], inner) if inner else live[name]
    return part


def _owned(live: Any, fields: Json) -> Any:
    if isinstance(live, list):
        return [_owned(item, inner) if inner else item for item, inner in _owned_items(live, fields)]
    return owned_part(live, fields) if isinstance(live, dict) else live


def is_applied(wanted: Json, live: Json, fields: Json) -> bool:
    """Whether `fields` covers just what `wanted` sets, and `live` has those values as the server would store them."""
    if _covers(wanted, live, fields, as_given=True):
        return True
    return (
        has_rewrites(live) and _covers(wanted, live, fields, as_given=False) and not differences(wanted, live, fields)
    )


def _covers(wanted: Json, live: Json, fields: Json, *, as_given: bool) -> bool:
    """Whether `fields` covers just what `wanted` sets. With `as_given`, `live` must also have those very values."""
    unmatched = len(fields) - ("." in fields)
    for name, value in wanted.items():
        if (inner := fields.get(f"f:{name}")) is None:
            if not _claims_nothing(value, live.get(name), as_given=as_given):
                return False
            continue
        unmatched -= 1
        if name not in live:
            # It is ours, so nobody removed it: the server leaves out zero values.
            holds = not value and not inner
        elif inner:
            holds = _agrees(value, live[name], inner, as_given=as_given)
        else:
            holds = not as_given or same(value, live[name])
        if not holds:
            return False
    return not unmatched


def _agrees(wanted: Any, live: Any, fields: Json, *, as_given: bool) -> bool:
    if not fields:
        return not as_given or same(wanted, live)
    if isinstance(wanted, dict) and isinstance(live, dict):
        return _covers(wanted, live, fields, as_given=as_given)
    if not (isinstance(wanted, list) and isinstance(live, list)):
        return False
    items = _owned_items(live, fields)
    if not len(wanted) == len(items) == len(fields) - ("." in fields):
        return False
    keys = None if as_given else _key_names(fields)
    for each, (item, inner) in zip(wanted, items, strict=True):
        if not ((keys is None or _is_item(each, item, keys)) and _agrees(each, item, inner, as_given=as_given)):
            return False
    return True


def _claims_nothing(wanted: Any, live: Any, *, as_given: bool) -> bool:
    """An empty list that merges by key leaves no trace in `fieldsV1`, and nor does a map of only such lists."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        return bool(wanted) and all(
            _claims_nothing(value, live.get(name), as_given=as_given) for name, value in wanted.items()
        )
    return bool(wanted == [] and (live == [] or (live is None and not as_given)))


class _Values(NamedTuple):
    """One field as it was given, as the server would store that, and as it is. `None` stands for "absent"."""

    given: Any
    stored: Any
    live: Any


def differences(wanted: Json, live: Json, fields: Json | None = None) -> list[FieldPath]:
    """The paths in `wanted` of the values that `live` lacks or has otherwise, whoever owns them.

    Values are compared as the server stores them for the `apiVersion` and `kind` of `live`.

    `fields` is a `fieldsV1` tree of any manager. A value that it owns whole is compared whole, and list items are
    matched by the keys that it shows. Elsewhere items are matched by `name`, or else by position, and a list of scalars
    is one value. A list whose items are in another order is reported itself.
    """
    # `live` is rewritten too, since servers differ in the nulls and empty values that they write out.
    values = _Values(wanted, as_stored(wanted, live), as_stored({name: live.get(name) for name in wanted}, live))
    return list(_differences(values, fields or None, (), merging_structs(live)))


def _differences(values: _Values, fields: Json | None, path: FieldPath, merging: frozenset[str]) -> Iterator[FieldPath]:
    """`fields` is `None` where the tree does not reach."""
    given, stored, live = values
    if same(stored, live):
        return
    if given == {} and isinstance(live, dict) and (fields != {} or path[-1] in merging):
        return
    if fields == {}:
        # The tree has it, so nobody removed it: the server leaves out zero values.
        if live is not None or given:
            yield path
    elif isinstance(given, dict) and given:
        present = live if isinstance(live, dict) else {}
        for name, value in given.items():
            inner = _Values(value, stored.get(name), present.get(name))
            yield from _differences(inner, (fields or {}).get(f"f:{name}"), (*path, name), merging)
    elif isinstance(given, list) and (fields or path == _FINALIZERS or any(isinstance(each, dict) for each in given)):
        items = live if isinstance(live, list) else []
        nodes = _item_nodes(items, fields or {})
        places = _places(stored or [], items, nodes, _key_names(fields or {}))
        if (found := [place for place in places if place is not None]) != sorted(found):
            yield path
        for index, place in enumerate(places):
            item, node = (None, None) if place is None else (items[place], nodes[place])
            yield from _differences(_Values(given[index], stored[index], item), node, (*path, index), merging)
    else:
        yield path


def _places(wanted: list[Any], live: list[Any], nodes: list[Json | None], keys: set[str]) -> list[int | None]:
    """For each wanted item, the position of the live one that it stands for."""
    if not keys and all(isinstance(each, dict) for each in wanted):
        if not all("name" in each for each in wanted):
            return [index if index < len(live) else None for index in range(len(wanted))]
        keys = {"name"}
    # An item that leaves a key to its default can match several. The ones in the tree are tried first.
    free = sorted(range(len(live)), key=lambda place: nodes[place] is None)
    places = []
    for each in wanted:
        places.append(place := next((place for place in free if _is_item(each, live[place], keys)), None))
        if place is not None:
            free.remove(place)
    return places


def _is_item(wanted: Any, live: Any, keys: set[str]) -> bool:
    if keys and isinstance(wanted, dict) and isinstance(live, dict):
        return all(same(wanted[key], live.get(key)) for key in keys if key in wanted)
    return same(wanted, live)


def _key_names(fields: Json) -> set[str]:
    return {name for names in _item_keys(tuple(fields)).key_names for name in names}


class _ItemKeys:
    """The `k:` and `v:` keys of one list's node. It finds the key that names an item."""

    def __init__(self, keys: tuple[str, ...]) -> None:
        identities = {key: decode(key[2:].encode()) for key in keys if key.startswith(("k:", "v:"))}
        self.key_names = sorted({tuple(identity) for key, identity in identities.items() if key[0] == "k"})
        self._keys = {(key[0], encode(identity, sort=True)): key for key, identity in identities.items()}

    def key_of(self, item: Any) -> str | None:
        if not self.key_names or not isinstance(item, dict):
            return self._keys.get(("v", encode(item, sort=True)))
        for names in self.key_names:
            if key := self._keys.get(("k", encode({name: item.get(name) for name in names}, sort=True))):
                return key
        return None


_item_keys = functools.lru_cache(256)(_ItemKeys)  # objects from one template have the same lists


def _named(fields: Json) -> dict[str, Json]:
    return {key[2:]: inner for key, inner in fields.items() if key[:2] == "f:"}


def _owned_items(live: list[Any], fields: Json) -> list[tuple[Any, Json]]:
    """The items that `fields` names, each with its own node, in the list's order."""
    key_of = _item_keys(tuple(fields)).key_of
    return [(item, fields[key]) for item in live if (key := key_of(item))]


def _item_nodes(live: list[Any], fields: Json) -> list[Json | None]:
    """Each item's node, or `None` for an item that `fields` does not name."""
    return [fields[key] if key else None for key in map(_item_keys(tuple(fields)).key_of, live)]
