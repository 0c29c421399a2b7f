"""What an object waits for: reading those objects, waking it when they change, and finding cycles."""

import contextlib
import functools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kit.client import Client
from kit.controller import ControllerHandler, Watch
from kit.informers import Informer
from kit.lifecycle.status import DEFAULT_DEFINITION, as_success_accessor
from kit.objects import Kind, Object
from kit.objects.object import join_key
from kit.runtime.facade import core_of


@dataclass(frozen=True)
class Dependency:
    """`namespace` is by default the dependent's own. By default, it has succeeded as a lifecycle object does."""

    kind: Kind
    name: str
    namespace: str | None = None
    succeeded: Callable[[Object], bool] = as_success_accessor(DEFAULT_DEFINITION.status_accessor)  # noqa: RUF009


@dataclass(frozen=True)
class DependencyDefinitions:
    """The `owner` is a dependency that also gets an owner reference, so that its deletion deletes the dependent."""

    owner: Dependency | None = None
    dependencies: Sequence[Dependency] = ()


NO_DEPENDENCIES = DependencyDefinitions()

# A kind, a namespace (empty if it has none) and a name.
Identity = tuple[Kind, str, str]
Declare = Callable[[Object], DependencyDefinitions]


class Found(NamedTuple):
    """`obj` is `None` if it does not exist."""

    declared: Dependency
    identity: Identity
    obj: Object | None
    is_owner: bool


def title(identity: Identity) -> str:
    kind, namespace, name = identity
    return f"{kind.name} {join_key(namespace, name)}"


def in_order(declared: DependencyDefinitions) -> list[Dependency]:
    return [*filter(None, [declared.owner]), *declared.dependencies]


class Dependencies:
    """One handler's. A kind is watched from when an object first depends on it."""

    def __init__(self, client: Client, handler: ControllerHandler, declare: Declare) -> None:
        self._client = client
        self._handler = handler
        self._declare = declare
        self._lock = threading.Lock()  # guards the next three
        self._informers: dict[Kind, Informer] = {}
        self._needs: dict[str, set[Identity]] = {}
        self._dependents: dict[Identity, set[str]] = {}

    def join(self) -> None:
        """Let the other handlers on the same informers follow this kind's dependencies."""
        self._peers[self._handler.kind] = self

    def find(self, obj: Object, declared: DependencyDefinitions) -> list[Found]:
        """The owner comes first."""
        listed = [(each, self._identity(each, obj)) for each in in_order(declared)]
        self.remember(obj.key, (identity for _, identity in listed))  # before reading, so that no change is missed
        return [
            Found(each, identity, self._read(identity), is_owner=declared.owner is not None and index == 0)
            for index, (each, identity) in enumerate(listed)
        ]

    def look_up(self, obj: Object, dependency: Dependency) -> Found:
        """Without waking `obj` when it changes."""
        identity = self._identity(dependency, obj)
        return Found(dependency, identity, self._read(identity), is_owner=False)

    def fetch(self, identity: Identity) -> Object | None:
        """From the server."""
        kind, namespace, name = identity
        return core_of(self._client).current(kind.new(name, namespace=namespace), fresh=True)

    def remember(self, key: str, needs: Iterable[Identity]) -> None:
        with self._lock:
            for identity in self._needs.pop(key, ()):
                self._dependents[identity].remove(key)
                if not self._dependents[identity]:
                    del self._dependents[identity]
            for identity in needs:
                self._needs.setdefault(key, set()).add(identity)
                self._dependents.setdefault(identity, set()).add(key)

    def cycle(self, obj: Object, found: list[Found]) -> list[Identity]:
        """The shortest way from `obj` back to itself, with both ends. Empty if there is none."""
        start: Identity = (self._handler.kind, obj.namespace, obj.name)
        reached_from = dict.fromkeys((each.identity for each in found), start)
        waiting = deque(reached_from)
        while waiting and start not in reached_from:
            identity = waiting.popleft()
            for further in peer._needs_of(identity) if (peer := self._peers.get(identity[0])) else ():
                if further not in reached_from:
                    reached_from[further] = identity
                    waiting.append(further)
        way = [start, reached_from[start]] if start in reached_from else []
        while way and way[-1] != start:
            way.append(reached_from[way[-1]])
        return way[::-1]

    @property
    def _peers(self) -> dict[Kind, "Dependencies"]:
        peers: dict[Kind, Dependencies] = self._handler.informer.factory._shared.setdefault(Dependencies, {})
        return peers

    def _needs_of(self, identity: Identity) -> list[Identity]:
        with contextlib.suppress(Exception):  # that object's own sync reports it
            if obj := self._handler.informer.get(identity[2], namespace=identity[1]):
                return [self._identity(each, obj) for each in in_order(self._declare(obj))]
        return []

    def _identity(self, dependency: Dependency, obj: Object) -> Identity:
        namespaced = self._client.resource(dependency.kind).namespaced
        return dependency.kind, (dependency.namespace or obj.namespace) if namespaced else "", dependency.name

    def _read(self, identity: Identity) -> Object | None:
        """The cache may still be filling, or be of other namespaces."""
        kind, namespace, name = identity
        wanted = kind.new(name, namespace=namespace)
        informer = self._informer(kind)
        if any(part.answers_for(wanted) for part in informer._store.parts):
            return informer.get(name, namespace=namespace)
        return self.fetch(identity)

    def _informer(self, kind: Kind) -> Informer:
        with self._lock:
            if kind in self._informers:
                return self._informers[kind]
            informer = self._informers[kind] = self._handler.informer.factory.informer(kind, label_selector="")
        self._handler._add_watch(Watch(informer, functools.partial(self._keys_of_dependents, kind)))
        return informer

    def _keys_of_dependents(self, kind: Kind, obj: Object) -> list[str]:
        with self._lock:
            return sorted(self._dependents.get((kind, obj.namespace, obj.name), ()))
