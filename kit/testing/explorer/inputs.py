"""The objects that the user has put into the cluster, as one value that can be varied and compared."""

import functools
from dataclasses import dataclass
from typing import Any

from kit.objects import Object
from kit.objects.codec import decode, encode
from kit.objects.paths import FieldPath


@dataclass(frozen=True)
class Inputs:
    """The samples, perhaps with other values. An object keeps its index in each variant."""

    encoded: tuple[bytes, ...]

    @classmethod
    def of(cls, objects: list[Object]) -> "Inputs":
        return cls(tuple(encode(each, sort=True) for each in objects))

    @functools.cached_property
    def objects(self) -> list[Object]:
        """They are shared, so nobody may change them."""
        return [Object(decode(each)) for each in self.encoded]

    def value(self, index: int, path: FieldPath) -> Any:
        """`None` if the field is absent."""
        found: Any = self.objects[index]
        for step in path:
            try:
                found = found[step]
            except (LookupError, TypeError):
                return None
        return found

    def with_value(self, index: int, path: FieldPath, value: Any) -> "Inputs":
        """The field's parent must exist. `None` removes the field."""
        obj = parent = decode(self.encoded[index])
        for step in path[:-1]:
            parent = parent[step]
        if value is not None:
            parent[path[-1]] = value
        elif self.value(index, path) is not None:
            del parent[path[-1]]
        return Inputs((*self.encoded[:index], encode(obj, sort=True), *self.encoded[index + 1 :]))
