"""Finds the maps and lists that a server-side apply empties.

When an apply removes the last entry of a map, the server makes the map null, and an emptied list is dropped. A custom
resource is then refused, or is stored with something other than the empty value that was applied.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kit.objects.codec import encode
from kit.objects.field_walk import Place, field_of
from kit.objects.paths import FieldPath


def emptied(causes: Sequence[Mapping[str, Any]], root: Place) -> list[Place]:
    """The emptied maps and lists that the causes of a refusal name."""
    fields = set(map(field_of, causes))
    return [place for place in root.walk() if place.field in fields and _is_emptied(place)]


def _is_emptied(place: Place) -> bool:
    is_to_stay = place.wanted in ({}, []) or (place.wanted is None and any("." in each for each in place.others))
    entries = list(place.inner())
    return is_to_stay and bool(entries) and all(each.ours is not None and not each.others for each in entries)


def may_have_empties(value: Any) -> bool:
    """A quick check before `lost_empties`. Brackets inside a string can make it true, too."""
    data = encode(value)
    return b"{}" in data or b"[]" in data


def lost_empties(wanted: Any, stored: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    """The empty maps and lists of `wanted` for which `stored` has a null or nothing."""
    if isinstance(wanted, list) and isinstance(stored, list):
        for index, pair in enumerate(zip(wanted, stored, strict=False)):
            yield from lost_empties(*pair, (*path, index))
    elif isinstance(wanted, dict):
        present = stored if isinstance(stored, dict) else {}
        for name, value in wanted.items():
            if value in ({}, []) and present.get(name) is None:
                yield (*path, name)
            else:
                yield from lost_empties(value, present.get(name), (*path, name))
