"""Walks through a live object side by side with what is to be applied to it, and with its managers' fields."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from kit.objects.codec import Json, decode, encode
from kit.objects.paths import FieldPath

# The keys of list items that the server fills in if they are left out.
_DEFAULT_KEYS = {"protocol": "TCP"}


class Place(NamedTuple):
    """One value of the live object. `wanted` and `ours` are `None` where they have nothing in this place.

    `steps` is the place's path as `fieldsV1` spells it. `others` has the nodes of the managers that own something here.
    """

    path: FieldPath
    steps: tuple[str, ...]
    live: Any
    wanted: Any
    ours: Json | None
    others: list[Json]

    @property
    def field(self) -> str:
        """Its path as `field_of` spells it."""
        return "".join("[]" if isinstance(step, int) else f".{step}" for step in self.path).removeprefix(".")

    def inner(self) -> Iterator["Place"]:
        """The fields of a map, or the items of a list that merges item by item."""
        if isinstance(self.live, dict):
            wanted = self.wanted if isinstance(self.wanted, dict) else {}
            for name, value in self.live.items():
                yield self._child(name, f"f:{name}", value, wanted.get(name))
        elif isinstance(self.live, list):
            steps = {step for node in (self.ours or {}, *self.others) for step in node if step[:2] in ("k:", "v:")}
            identities = [(step, decode(step[2:].encode())) for step in sorted(steps)]
            wanted_items = self.wanted if isinstance(self.wanted, list) else []
            for index, item in enumerate(self.live if identities else ()):
                step, identity = next(
                    (each for each in identities if _has_identity(item, *each)), None
                ) or _identity_like(item, *identities[0])
                match = next((each for each in wanted_items if _has_identity(each, step, identity)), None)
                yield self._child(index, step, item, match)

    def walk(self) -> Iterator["Place"]:
        """This place and all places within it."""
        waiting = [self]
        while waiting:
            yield (place := waiting.pop())
            waiting += reversed(list(place.inner()))

    def _child(self, name: str | int, step: str, live: Any, wanted: Any) -> "Place":
        others = [node[step] for node in self.others if step in node]
        return Place((*self.path, name), (*self.steps, step), live, wanted, (self.ours or {}).get(step), others)


def root_place(wanted: Json, live: Json, ours: Json, others: list[Json]) -> Place:
    """The whole object. `ours` and `others` are `fieldsV1` trees."""
    metadata = {name: value for name, value in live.get("metadata", {}).items() if name != "managedFields"}
    return Place((), (), {**live, "metadata": metadata}, wanted, ours, others)


def field_of(cause: Mapping[str, Any]) -> str:
    """The field that one cause of a refusal is about, as in `spec.ports[].name`.

    Its indexes are left out, because they are those of the merged object, which the server does not show.
    """
    return re.sub(r"\[([^\]]+)\]", lambda found: "[]" if found[1].isdecimal() else f".{found[1]}", cause["field"])


def managers_at(live: Json, path: FieldPath) -> list[str]:
    """The names of the managers that own the value at `path`, or a part of it. `live` must have `managedFields`."""
    entries = live.get("metadata", {}).get("managedFields") or []
    trees = [each.get("fieldsV1") or {} for each in entries]
    found = []
    for entry, tree in zip(entries, trees, strict=True):
        place: Place | None = Place((), (), live, None, tree, trees)
        # A node with no children is owned whole, unless others own parts of it.
        while place and place.ours is not None and place.path != path and (place.ours or any(place.others)):
            place = next((each for each in place.inner() if each.path == path[: len(each.path)]), None)
        if place and place.ours is not None and tree:
            found.append(entry.get("manager", ""))
    return list(dict.fromkeys(found))


def _has_identity(item: Any, step: str, identity: Any) -> bool:
    if step[0] == "v" or not isinstance(item, dict):
        return bool(item == identity)
    return all(item.get(name, _DEFAULT_KEYS.get(name, value)) == value for name, value in identity.items())


def _identity_like(item: Any, step: str, sibling: Any) -> tuple[str, Any]:
    """For an item that no manager owns."""
    identity = item if step[0] == "v" else {name: item.get(name) for name in sibling}
    return step[:2] + encode(identity, sort=True).decode(), identity
