"""The ways in which a handler may name primary objects."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from kit.objects import Object
from kit.objects.object import join_key

Key: TypeAlias = str | tuple[str | None, str] | Mapping[str, Any]
Keys: TypeAlias = Key | Iterable[Key] | None


def as_keys(given: Keys) -> list[str]:
    """From `"namespace/name"`, `(namespace, name)`, an object, several of those, or `None`."""
    match given:
        case None | "":
            return []
        case str():
            return [given]
        case Mapping():
            return [Object(given).key]
        case tuple((str() | None as namespace, str(name))) if "/" not in (namespace or ""):
            return [join_key(namespace, name)]
        case Iterable() if not isinstance(given, bytes):
            return [key for each in given for key in as_keys(each)]
    raise TypeError(f"expected a key, a (namespace, name) pair, an object or a list of those, not {given!r}")
