"""`Resource`: a kind as a user names it, in code or in a mapping."""

import copy
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from kit.informers import InformerFactory
from kit.objects import Kind
from kit.objects.paths import nearest
from kit.pipeline.binding import KindName, ResourceCore
from kit.pipeline.views.view_store import ViewStore
from kit.runtime.facade import core_of

_NAMING = ("kind", "apiVersion", "group", "version", "operator")


class Resource:
    """`kind` is a `Kind`, or a name. `group=""` is the core group.

    With no group, the name is a declared view's, or else the one native kind's. With `operator`, it must be a view's.
    With no version, it is the one that the server prefers.
    """

    # What a mapping may hold besides the names of the kind: each key with its argument and types.
    _KEYS: ClassVar[Mapping[str, tuple[str, tuple[type, ...]]]] = {}

    def __init__(
        self,
        kind: "Kind | Resource | str",
        group: str | None = None,
        version: str | None = None,
        *,
        operator: str | None = None,
    ) -> None:
        if isinstance(kind, Resource | Kind) and (group, version, operator) != (None, None, None):
            raise ValueError(f"{kind} names its own group and version; to give them apart, give the kind's name")
        if isinstance(kind, Resource):
            kind, group, version, operator = core_of(kind).named
        elif isinstance(kind, Kind):
            group, version, kind = kind.group, kind.version, kind.name
        if not (isinstance(kind, str) and kind.isascii() and kind.isalnum()):
            raise ValueError(f"kind: expected a Kind or the name of one, such as 'Pod', not {kind!r}")
        group = "" if group == "core" else group  # as it is printed
        self._kit_core = ResourceCore(KindName(kind, group, version or None, operator))

    @classmethod
    def from_mapping(cls, mapping: Mapping[str, Any]) -> Self:
        """From plain data, as read from YAML. A `ValueError` names the key at fault."""
        if not isinstance(mapping, Mapping):
            raise ValueError(f"a {cls.__name__} is a map with a kind, not a {type(mapping).__name__}")
        keys = {name: (name, (str,)) for name in _NAMING} | dict(cls._KEYS)
        given: dict[str, Any] = {}
        for key, value in mapping.items():
            if key not in keys:
                guess = nearest(str(key), keys)
                advice = f"did you mean {guess}?" if guess else f"the keys are {', '.join(keys)}"
                raise ValueError(f"a {cls.__name__} has no key {key!r}; {advice}")
            argument, types = keys[key]
            if value is not None and not isinstance(value, types):
                wanted = "a string" + " or a map" * (Mapping in types)
                raise ValueError(f"{key}: expected {wanted}, not a {type(value).__name__}")
            given |= {} if value is None else {argument: value}
        kind, api_version, group, version, operator = (given.pop(name, None) for name in _NAMING)
        if api_version is not None:
            if group is not None or version is not None:
                raise ValueError("apiVersion: it stands for group and version, so give either it or them")
            group, _, version = api_version.rpartition("/")
        return cls(Resource(kind or "", group, version, operator=operator), **given)

    def bind(self, informers: InformerFactory, *, views: ViewStore | None = None) -> Self:
        """A copy that works on these informers, their client and these views. A pipeline binds its own."""
        bound: Self = copy.copy(self)
        bound._kit_core = self._kit_core.bound(informers, views)
        return bound

    def gvk(self) -> Kind:
        """Raises `ConfigError` if it names no kind, or several. Without a group and a version, it must be bound."""
        return self._kit_core.kind()

    def __str__(self) -> str:
        return str(self._kit_core)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"
