"""A kind as a user names it, and what that name resolves to."""

import copy
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from kit.client import ApiResource, Client
from kit.informers import InformerFactory
from kit.objects import Kind, namespace_problem
from kit.objects.paths import nearest
from kit.pipeline.views.view_store import GROUP_SUFFIX, ViewStore, is_view, view_kind
from kit.runtime import ConfigError, KindNotServedError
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
            group, version, operator, kind = kind._group, kind._version, kind._operator, kind._name
        elif isinstance(kind, Kind):
            group, version, kind = kind.group, kind.version, kind.name
        if not (isinstance(kind, str) and kind.isascii() and kind.isalnum()):
            raise ValueError(f"kind: expected a Kind or the name of one, such as 'Pod', not {kind!r}")
        group = "" if group == "core" else group  # as it is printed
        self._name: str = kind
        self._group: str | None = group
        self._version: str | None = version or None
        self._operator: str | None = operator
        self._informers: InformerFactory | None = None
        self._views: ViewStore | None = None
        self._resolved: Kind | None = None
        if group is not None and group.endswith(GROUP_SUFFIX):
            self._resolved = view_kind(group.removesuffix(GROUP_SUFFIX), kind)
        elif group is not None:
            checked = self._at(version or "v1")
            self._resolved = checked if version else None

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
        bound = copy.copy(self)
        bound._informers, bound._views = required(informers), views
        if self._group is not None and self._group.endswith(GROUP_SUFFIX):
            if views is None:
                raise ValueError(f"{self} is a view, so its ViewStore must be given as views=")
            views.kind(self._group.removesuffix(GROUP_SUFFIX), self._name)
        elif self._group is None or self._version is None:
            bound._resolved = None
        return bound

    def gvk(self) -> Kind:
        """Raises `ConfigError` if it names no kind, or several. Without a group and a version, it must be bound."""
        if self._resolved is None:
            self._resolved = self._view() or self._native()
        return self._resolved

    def __str__(self) -> str:
        kind = self._resolved
        group, version = (kind.group, kind.version) if kind else (self._group, self._version)
        return f"{'?' if group is None else group or 'core'}/{version or '?'}:{self._name}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"

    @property
    def _factory(self) -> InformerFactory:
        if self._informers is None:
            raise ConfigError(f"{self} has no client: call bind, or give it to a pipeline")
        return self._informers

    @property
    def _store(self) -> Client | ViewStore:
        return self._views if self._views and self._view() else self._factory.client

    def _view(self) -> Kind | None:
        """The view that it names, if it does. It makes no request."""
        if self._resolved is not None:
            return self._resolved if is_view(self._resolved) else None
        declared = core_of(self._views).declared(self._name) if self._views and self._group is None else []
        found = [each for each in declared if self._operator in (None, each.group.removesuffix(GROUP_SUFFIX))]
        return self._only(found) if found else None

    def _native(self) -> Kind:
        if self._operator is not None and self._group is None:
            raise ConfigError(f"the operator {self._operator!r} has declared no view {self._name}")
        discovery = core_of(self._factory.client).discovery
        if found := discovery.find(self._name, self._group, self._version):
            return self._only(found)
        name = self._name + (f" at version {self._version}" if self._version else "")
        if self._group is not None:
            raise ConfigError(f"the API server serves no {name} in the group {self._group or 'core'}")
        raise ConfigError(f"{name} is neither a declared view nor a kind that the API server serves")

    def _only(self, found: list[Kind]) -> Kind:
        if len(found) > 1:
            raise ConfigError(f"{self._name} may mean {' or '.join(map(str, found))}; give its group")
        return found[0]

    def _at(self, version: str) -> Kind:
        try:
            return Kind(f"{self._group}/{version}".removeprefix("/"), self._name)
        except ValueError:
            raise ValueError(f"{self._name}: {self._group!r} and {version!r} are not a group and a version") from None

    def _served(self, namespace: str | None) -> ApiResource:
        kind = self.gvk()
        try:
            resource = self._store.resource(kind)
        except KindNotServedError as error:
            raise ConfigError(str(error)) from error
        if namespace and not resource.namespaced:
            raise ConfigError(f"{kind} is cluster-scoped, so it cannot have the namespace {namespace!r}")
        if namespace and not self._view() and (problem := namespace_problem(namespace)):
            raise ConfigError(f"{self}: {problem}")
        return resource


def required(informers: InformerFactory) -> InformerFactory:
    if not isinstance(informers, InformerFactory):
        raise TypeError(f"informers takes an InformerFactory, not a {type(informers).__name__}")
    return informers
