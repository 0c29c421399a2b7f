"""Finds out which item of one list is which item of another."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import UNSET

from kit.objects.codec import encode, same
from kit.objects.crd.structural import Schema, whole_numbers


def digest(value: Any) -> str:
    """A short hash, which is empty for an absent value."""
    return "" if value is UNSET else hashlib.sha256(encode(whole_numbers(value), sort=True)).hexdigest()[:12]


def key_of(item: Any, schema: Schema) -> str | None:
    """The hash of the list's keys in this item, or else of its `name`."""
    names = list(schema.list_keys) or ["name"]
    has_key = isinstance(item, dict) and all(each in item for each in names)
    return digest([item[each] for each in names]) if has_key else None


def match_equal(ours: Mapping[int, str | None], theirs: Mapping[int, str | None]) -> dict[int, int]:
    """Pair the indexes that have the same hash, in their order. `None` matches nothing."""
    waiting: dict[str | None, deque[int]] = defaultdict(deque)
    for index, each in theirs.items():
        waiting[each].append(index)
    return {index: waiting[each].popleft() for index, each in ours.items() if each is not None and waiting[each]}


def matched_items(back: list[Any], original: list[Any], schema: Schema) -> dict[int, int]:
    """For the items that have come back from another version, the index that each had in the original list.

    Items match if they are equal, or else have one key, or else agree in their common fields, or else by their order.
    """
    ours, theirs, found = dict(enumerate(back)), dict(enumerate(original)), {}

    def pair(index: int, source: int) -> None:
        found[index] = source
        del ours[index], theirs[source]

    keys = [key_of(each, schema) for each in original]
    if None not in keys and keys == [key_of(each, schema) for each in back]:
        return {index: index for index in ours}
    identities: list[Callable[[Any], str | None]] = [digest, lambda item: key_of(item, schema)]
    for identify in identities:
        hashes = ({index: identify(item) for index, item in each.items()} for each in (ours, theirs))
        for index, source in match_equal(*hashes).items():
            pair(index, source)
    for index, item in list(ours.items()):
        if (alike := next((each for each in theirs if _agree(item, theirs[each])), None)) is not None:
            pair(index, alike)
    return found | dict(zip(ours, theirs, strict=False))


def _agree(one: Any, other: Any) -> bool:
    common = one.keys() & other.keys() if isinstance(one, dict) and isinstance(other, dict) else ()
    return bool(common) and all(same(one[name], other[name]) for name in common)
