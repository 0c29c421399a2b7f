"""Carries a function's edits of a typed value over to the JSON from which that value was read.

Writing the typed value back would drop the fields that the type lacks, add its defaults and reformat quantities and
times. So the typed value is encoded before and after the function, and only the difference is applied to the JSON.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from kit.objects.codec import deep_copy, encode, same
from kit.objects.patches import without_nulls
from kit.objects.pydantic_fields import is_pydantic_class


class TypedEdits:
    """Make it before the function runs."""

    def __init__(self, typed: object) -> None:
        self._before = deep_copy(typed)
        # Each item of each list, with what it held. That tells which item is which after a list has been rearranged.
        self._items = [(item, _text(item)) for item in _list_items(typed)]

    def applied_to(self, raw: Any, edited: object, read: Callable[[Any], object]) -> Any:
        """Return `raw` with the edits that have led to `edited`. `read` makes the typed value from JSON."""
        after = deep_copy(edited)
        if same(self._before, after):
            return raw
        origins = {(before, _text(item)) for item, before in self._items}
        merged = _Merge(origins, is_minimal=True).value(raw, self._before, after)
        if read(merged) == read(without_nulls(after)):
            return merged
        # This is rare: a set has another order in `raw`, or a field's default differs from the defaults of its class.
        return _Merge(origins, is_minimal=False).value(raw, self._before, after)


@dataclasses.dataclass
class _Merge:
    """Unless `is_minimal`, a changed list of scalars, and a changed field that the JSON lacks, are written whole."""

    origins: set[tuple[bytes, bytes]]  # each list item's content before and after the function
    is_minimal: bool

    def value(self, raw: Any, before: Any, after: Any) -> Any:
        if same(before, after):
            return raw
        if raw is None and self.is_minimal and isinstance(before, dict):
            raw = {}
        if all(isinstance(each, dict) for each in (raw, before, after)):
            return self._fields(raw, before, after)
        are_lists = all(isinstance(each, list) for each in (raw, before, after)) and len(raw) == len(before)
        if are_lists and (self.is_minimal or any(isinstance(each, dict) for each in before)):
            return self._list(raw, before, after)
        return without_nulls(after)

    def _fields(self, raw: dict[str, Any], before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
        merged = dict(raw)
        for name in before | after:
            if same(before.get(name), after.get(name)):
                continue
            if after.get(name) is None:
                merged.pop(name, None)
            else:
                merged[name] = self.value(raw.get(name), before.get(name), after[name])
        return merged

    def _list(self, raw: list[Any], before: list[Any], after: list[Any]) -> list[Any]:
        sources = self._sources(before, after)
        return [
            self.value(raw[sources[index]], before[sources[index]], item) if index in sources else without_nulls(item)
            for index, item in enumerate(after)
        ]

    def _sources(self, before: list[Any], after: list[Any]) -> dict[int, int]:
        """For the index of each item in `after` that is not new, the index that it had in `before`."""
        old, new = [_text(each) for each in before], [_text(each) for each in after]
        sources: dict[int, int] = {}
        unclaimed = list(range(len(before)))

        def claim(is_source: Callable[[int, int], bool]) -> None:
            for index in range(len(after)):
                if index not in sources:
                    source = next((each for each in unclaimed if is_source(each, index)), None)
                    if source is not None:
                        sources[index] = source
                        unclaimed.remove(source)

        if len(before) == len(after):
            claim(lambda source, index: source == index and (old[source], new[index]) in self.origins)
        claim(lambda source, index: (old[source], new[index]) in self.origins)
        # The remaining items are copies, as a function makes them of frozen types, or they are new.
        claim(lambda source, index: old[source] == new[index])
        claim(lambda source, index: _name(before[source]) is not None and _name(before[source]) == _name(after[index]))
        if len(before) == len(after):
            claim(lambda source, index: source == index and _name(before[source]) == _name(after[index]))
        return sources


def _text(value: object) -> bytes:
    return encode(deep_copy(value), sort=True)


def _name(item: object) -> object:
    return item.get("name") if isinstance(item, dict) else None


def _list_items(value: object) -> Iterator[object]:
    for part in _parts(value):
        if isinstance(value, list | tuple):
            yield part
        yield from _list_items(part)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, msgspec.Struct):
        return list(msgspec.structs.astuple(value))
    if dataclasses.is_dataclass(type(value)):
        return [getattr(value, each.name, None) for each in dataclasses.fields(value)]
    return list(vars(value).values()) if is_pydantic_class(type(value)) else []
