"""The objects that an object waits for: declaring them, reading them, and finding cycles among them."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kit.client import Client
from kit.client.core import fetch
from kit.client.witness import note_get
from kit.controller import ControllerHandler
from kit.informers import InformerFactory
from kit.informers.read_tracker import SyncReads
from kit.informers.shared_informer import SharedInformer
from kit.lifecycle.status import DEFAULT_DEFINITION, as_success_accessor
from kit.objects import Kind, Object
from kit.objects.object import join_key
from kit.runtime.containment import contained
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


class _Peers(dict[Kind, "Dependencies"]):
    """The lifecycle handlers that share one informer factory, by their kinds."""


class Dependencies:
    """One handler's. A kind is watched from when an object first depends on it."""

    def __init__(self, client: Client, handler: ControllerHandler, declare: Declare) -> None:
        self._client = client
        self._handler = handler
        self._declare = declare
        self._informers: dict[tuple[InformerFactory, Kind], SharedInformer] = {}

    def join(self) -> None:
        """Let the other handlers on the same informers follow this kind's dependencies."""
        self._peers[self._handler.kind] = self

    def find(self, obj: Object, declared: DependencyDefinitions) -> list[Found]:
        """The owner comes first. `obj` is synced again when one of them changes."""
        listed = [(each, self._identity(each, obj)) for each in in_order(declared)]
        self._track(obj, [identity for _, identity in listed])
        return [
            Found(each, identity, self._read(identity), is_owner=declared.owner is not None and index == 0)
            for index, (each, identity) in enumerate(listed)
        ]

    def look_up(self, obj: Object, dependency: Dependency) -> Found:
        """Unlike `find`, it does not sync `obj` again when the dependency changes."""
        identity = self._identity(dependency, obj)
        return Found(dependency, identity, self._read(identity), is_owner=False)

    def fetch(self, identity: Identity) -> Object | None:
        """From the server."""
        kind, namespace, name = identity
        return fetch(self._client, kind.new(name, namespace=namespace))

    def forget(self, obj: Object) -> None:
        """Stop syncing `obj` when its dependencies change."""
        self._track(obj, [])

    def cycle(self, obj: Object, found: list[Found]) -> list[Identity]:
        """The shortest way from `obj` back to itself, with both ends. Empty if there is none."""
        start: Identity = (self._handler.kind, obj.namespace, obj.name)
        reached_from = dict.fromkeys((each.identity for each in found), start)
        waiting = deque(reached_from)
        while waiting and start not in reached_from:
            identity = waiting.popleft()
            for further in peer.needs_of(identity) if (peer := self._peers.get(identity[0])) else ():
                if further not in reached_from:
                    reached_from[further] = identity
                    waiting.append(further)
        way = [start, reached_from[start]] if start in reached_from else []
        while way and way[-1] != start:
            way.append(reached_from[way[-1]])
        return way[::-1]

    @property
    def _peers(self) -> _Peers:
        return core_of(self._handler.informer.factory).singleton(_Peers)

    def needs_of(self, identity: Identity) -> list[Identity]:
        try:
            if obj := self._handler.informer.get(identity[2], namespace=identity[1]):
                return [self._identity(each, obj) for each in in_order(self._declare(obj))]
        except BaseException as raised:
            contained(raised)  # that object's own sync reports it
        return []

    def _identity(self, dependency: Dependency, obj: Object) -> Identity:
        namespaced = self._client.resource(dependency.kind).namespaced
        return dependency.kind, (dependency.namespace or obj.namespace) if namespaced else "", dependency.name

    def _read(self, identity: Identity) -> Object | None:
        """The cache may still be filling, or be of other namespaces."""
        kind, namespace, name = identity
        wanted = kind.new(name, namespace=namespace)
        store = self._informer(kind).store
        if store.answers_for(wanted):
            key = store.resource.key(namespace, name)
            return note_get(kind, key, store.read(key))
        return self.fetch(identity)

    def _track(self, obj: Object, identities: list[Identity]) -> None:
        if (triggers := core_of(self._handler).reads) is None:
            return  # a test is calling `sync` with no kit
        with SyncReads(triggers.tracker, obj.key) as reads:
            for kind, namespace, name in identities:
                reads.note_key(informer := self._informer(kind), join_key(namespace, name))
                triggers.watch(informer)

    def _informer(self, kind: Kind) -> SharedInformer:
        factory = self._handler.informer.factory
        if (factory, kind) not in self._informers:
            self._informers[factory, kind] = core_of(factory.informer(kind, label_selector=""))
        return self._informers[factory, kind]
