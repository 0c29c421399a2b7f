"""The machinery behind `Resource`: it resolves a kind's name, and knows the informers and views that it is bound to."""

import copy
from typing import NamedTuple, Self

from kit.client import ApiResource, Client
from kit.informers import InformerFactory
from kit.objects import Kind, namespace_problem
from kit.pipeline.views.view_store import GROUP_SUFFIX, ViewStore, is_view, view_kind
from kit.runtime import ConfigError, KindNotServedError
from kit.runtime.facade import core_of


class KindName(NamedTuple):
    """A kind as the user has named it. A part that was left out is `None`."""

    name: str
    group: str | None
    version: str | None
    operator: str | None


class ResourceCore:
    def __init__(self, named: KindName) -> None:
        self.named = named
        self._informers: InformerFactory | None = None
        self._views: ViewStore | None = None
        self._resolved: Kind | None = None
        if named.group is not None and named.group.endswith(GROUP_SUFFIX):
            self._resolved = view_kind(named.group.removesuffix(GROUP_SUFFIX), named.name)
        elif named.group is not None:
            checked = self._at(named.version or "v1")
            self._resolved = checked if named.version else None

    def bound(self, informers: InformerFactory, views: ViewStore | None) -> Self:
        """A copy that works on these informers and views."""
        bound: Self = copy.copy(self)
        bound._informers, bound._views = required(informers), views
        name, group, version, _ = self.named
        if group is not None and group.endswith(GROUP_SUFFIX):
            if views is None:
                raise ValueError(f"{self} is a view, so its ViewStore must be given as views=")
            views.kind(group.removesuffix(GROUP_SUFFIX), name)
        elif group is None or version is None:
            bound._resolved = None
        return bound

    @property
    def factory(self) -> InformerFactory:
        if self._informers is None:
            raise ConfigError(f"{self} has no client: call bind, or give it to a pipeline")
        return self._informers

    @property
    def store(self) -> Client | ViewStore:
        """Where the objects of its kind are read and written."""
        return self._views if self._views and self.view() else self.factory.client

    def kind(self) -> Kind:
        if self._resolved is None:
            self._resolved = self.view() or self._native()
        return self._resolved

    def view(self) -> Kind | None:
        """The view that it names, or `None` if it names no view. It makes no request."""
        if self._resolved is not None:
            return self._resolved if is_view(self._resolved) else None
        name, group, _, operator = self.named
        declared = core_of(self._views).declared(name) if self._views and group is None else []
        found = [each for each in declared if operator in (None, each.group.removesuffix(GROUP_SUFFIX))]
        return self._only(found) if found else None

    def served(self, namespace: str | None, title: str) -> ApiResource:
        """Raises `ConfigError` unless the kind is served and can have this namespace. `title` names it there."""
        kind = self.kind()
        try:
            resource = self.store.resource(kind)
        except KindNotServedError as error:
            raise ConfigError(str(error)) from error
        if namespace and not resource.namespaced:
            raise ConfigError(f"{kind} is cluster-scoped, so it cannot have the namespace {namespace!r}")
        if namespace and not self.view() and (problem := namespace_problem(namespace)):
            raise ConfigError(f"{title}: {problem}")
        return resource

    def __str__(self) -> str:
        kind = self._resolved
        group, version = (kind.group, kind.version) if kind else (self.named.group, self.named.version)
        return f"{'?' if group is None else group or 'core'}/{version or '?'}:{self.named.name}"

    def _native(self) -> Kind:
        name, group, version, operator = self.named
        if operator is not None and group is None:
            raise ConfigError(f"the operator {operator!r} has declared no view {name}")
        if found := core_of(self.factory.client).discovery.find(name, group, version):
            return self._only(found)
        title = name + (f" at version {version}" if version else "")
        if group is not None:
            raise ConfigError(f"the API server serves no {title} in the group {group or 'core'}")
        raise ConfigError(f"{title} is neither a declared view nor a kind that the API server serves")

    def _only(self, found: list[Kind]) -> Kind:
        if len(found) > 1:
            raise ConfigError(f"{self.named.name} may mean {' or '.join(map(str, found))}; give its group")
        return found[0]

    def _at(self, version: str) -> Kind:
        name, group = self.named.name, self.named.group
        try:
            return Kind(f"{group}/{version}".removeprefix("/"), name)
        except ValueError:
            raise ValueError(f"{name}: {group!r} and {version!r} are not a group and a version") from None


def required(informers: InformerFactory) -> InformerFactory:
    if not isinstance(informers, InformerFactory):
        raise TypeError(f"informers takes an InformerFactory, not a {type(informers).__name__}")
    return informers
