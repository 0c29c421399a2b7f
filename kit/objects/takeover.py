"""Rewrites `managedFields`, so that a manager's next apply removes fields that it did not write."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from kit.objects.codec import Json, deep_copy
from kit.objects.field_walk import Place


def with_sole_owner(live: Json, places: Iterable[Place], manager: str, subresource: str) -> list[Json]:
    """The `managedFields` of `live`, changed so that only the applies of `manager` own these places."""
    entries, ours = _entries_with_ours(live, manager, subresource)
    for place in places:
        for entry in entries:
            _remove(entry.setdefault("fieldsV1", {}), place.steps)
        _add(ours["fieldsV1"], place.steps)
    return [each for each in entries if each["fieldsV1"]]


def reassigned_managed_fields(
    live: Json, *, from_managers: Collection[str], to_manager: str, within: Collection[Sequence[str]] | None = None
) -> list[Json] | None:
    """The `managedFields` of `live`, changed so that the applies of `to_manager` own what `from_managers` own.

    Patch the result into the object's metadata, with its `resourceVersion`. The next apply of `to_manager` then
    removes those of the fields that it does not set. `live` must come from the client, because a cache has no
    `managedFields`.

    `within` limits the change to these paths, such as `("spec", "template")`. What `from_managers` have written
    to a subresource stays theirs. It returns `None` if there is nothing to take over.
    """
    entries, ours = _entries_with_ours(live, to_manager, "")
    theirs = [
        it for it in entries if it is not ours and it.get("manager") in from_managers and not it.get("subresource")
    ]
    taken = [part for entry in theirs for part in _cut_out(entry, within)]
    for part in taken:
        _merge(ours.setdefault("fieldsV1", {}), part)
    return [each for each in entries if each.get("fieldsV1")] if taken else None


def _cut_out(entry: Json, paths: Collection[Sequence[str]] | None) -> Iterator[Json]:
    """Remove the fields at these paths from the entry, or all of its fields, and yield them as `fieldsV1` trees."""
    if paths is None:
        yield entry.pop("fieldsV1", None) or {}
    for path in paths or ():
        steps, part = tuple(f"f:{name}" for name in path), entry.get("fieldsV1")
        for step in steps:
            part = (part or {}).get(step)
        if part is not None:
            _remove(entry["fieldsV1"], steps)
            for step in reversed(steps):
                part = {step: part}
            yield part


def _entries_with_ours(live: Json, manager: str, subresource: str) -> tuple[list[Json], Json]:
    """A copy of `managedFields`, and the entry in it for the applies of `manager`, which is added if needed."""
    entries: list[Json] = deep_copy(live["metadata"].get("managedFields") or [])
    identity = {"manager": manager, "operation": "Apply"} | ({"subresource": subresource} if subresource else {})
    names = ("manager", "operation", "subresource")
    ours = next((each for each in entries if all(each.get(name) == identity.get(name) for name in names)), None)
    if ours is None:
        entries.append(ours := identity | {"apiVersion": live["apiVersion"], "fieldsType": "FieldsV1"})
    return entries, ours


def _merge(node: Json, other: Json) -> None:
    for step, inner in other.items():
        if step not in node:
            node[step] = inner
        elif inner or node[step]:
            # A leaf is owned, and stays so when it gets children.
            node[step] = node[step] or {".": {}}
            _merge(node[step], inner or {".": {}})


def _remove(node: Json, steps: tuple[str, ...]) -> None:
    if steps[1:] and (inner := node.get(steps[0])):
        _remove(inner, steps[1:])
        if not inner:  # it was only the way to the place, and as a leaf it would count as owned
            del node[steps[0]]
    elif not steps[1:]:
        node.pop(steps[0], None)


def _add(node: Json, steps: tuple[str, ...]) -> None:
    for step in steps[:-1]:
        if node.get(step) == {}:
            node[step]["."] = {}  # a leaf is owned, and stays so when it gets children
        node = node.setdefault(step, {})
    node[steps[-1]] = {}
