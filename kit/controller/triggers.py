"""From an informer's changes to keys in the queue."""

import functools
import logging
import math
from collections.abc import Callable, Iterable

from kit.controller.echoes import Echoes
from kit.controller.fights import Fights
from kit.controller.handler import ControllerHandler
from kit.controller.keys import Keys, as_keys
from kit.controller.left_behind import LeftBehind
from kit.controller.predicates import Predicate
from kit.controller.records.causes import queue_for, queue_for_change
from kit.controller.subscriptions import Subscriptions
from kit.informers import Change, Informer
from kit.informers.factory import ShardedInformer
from kit.informers.sharded_reads import finding_keys_in
from kit.informers.shared_informer import SharedInformer
from kit.informers.split import Split, name_and_owners
from kit.objects import Kind, Object
from kit.objects.object import qualified_name
from kit.objects.owners import controller_of
from kit.runtime import ConfigError
from kit.runtime.containment import contained
from kit.runtime.facade import core_of
from kit.workqueue.queue import InspectableQueue

log = logging.getLogger(__name__)

# In the queue, this stands for all primary objects. No object has this key.
EVERY_KEY = "/"
EVERY_KEY_PERIOD = 30.0

_Mapper = Callable[[Object], Keys]


class Triggers(Subscriptions):
    def __init__(
        self,
        handler: ControllerHandler,
        queue: InspectableQueue,
        primary: Informer,
        controlled: Iterable[Informer | Kind],
    ) -> None:
        super().__init__(handler.agent_name)
        self._handler = handler
        self._queue = queue
        self.fights = Fights(primary.factory.client.clock)
        self.echoes: Echoes | None = None  # a released handler may rely on its echoes, so only an Operator sets this
        self._primary = primary
        self._cache = core_of(primary).store
        self.left_behind = LeftBehind(primary, handler.agent_name)
        self._clock = primary.factory.client.clock
        self._every_key_at = -math.inf
        self.factories = {primary.factory: None}  # of all that it follows, in order
        self._predicate = handler.predicate if _overrides(handler, "predicate") else None
        self.subscribe(primary, self._on_primary)
        if isinstance(primary, ShardedInformer):
            self._split_of(primary).is_primary = True
        for each in controlled:
            self._control(each)
        for watch in handler.watches():
            informer = primary.factory.informer(watch.source) if isinstance(watch.source, Kind) else watch.source
            # A Watch's `keys` function needs the old state of each changed object, which a split cache lacks.
            core_of(informer).split.is_read_whole = True
            self._follow(informer, [watch.keys], watch.predicate)

    def follows(self, obj: Object) -> bool:
        """Whether a change of this object, which is not a primary one, can trigger a sync."""
        selections = (part.selection for informer in self.informers()[1:] for part in informer.store.parts)
        name = qualified_name(obj.kind)  # every version of a kind shows the same objects
        return any(qualified_name(each.kind) == name and each.matches(obj) for each in selections)

    def wake(self, key: str, change: Change) -> None:
        """Queue a key because of a change, unless that change is the echo of the key's own write."""
        is_split = core_of(self._primary).is_split
        if is_split and self._cache.is_elsewhere(key):
            return  # another replica syncs it
        if is_split and change.initial:
            queue_for(self._queue, key, "shard", background=True)
        elif self.echoes is None or self.echoes.passes(key, change):
            queue_for_change(self._queue, key, change)

    def follow_crd(self, informer: SharedInformer) -> None:
        """Sync every object when an optional kind's CRD is installed or deleted."""
        self.subscribe_served(informer, functools.partial(self._queue.add, EVERY_KEY))

    def queue_every_key(self) -> None:
        self._every_key_at = self._clock.monotonic()
        for record in self._cache.watched():
            queue_for(self._queue, record.key, "everything", background=True)

    def _split_of(self, informer: Informer) -> Split:
        if core_of(informer).is_split:
            raise ConfigError(
                f"{self._name} cannot use the {informer.kind.name} informer, because a running manager has split that "
                "cache among shards. Give this kit an InformerFactory of its own"
            )
        core_of(informer).split.users.add(self)
        return core_of(informer).split

    def _control(self, source: Informer | Kind) -> None:
        hook = self._handler.on_controlled_object_update
        has_hook = _overrides(self._handler, "on_controlled_object_update")
        if isinstance(source, Kind):
            is_sharded = isinstance(self._primary, ShardedInformer) and not has_hook
            source = self._primary.factory.informer(source, sharded=is_sharded)
        mappers: list[_Mapper] = [self._owner]
        if isinstance(source, ShardedInformer):
            self._split_of(source).owners[self._primary.kind] = self._cache
            if has_hook:
                # A hook that read a label would miss that label's removal from another replica's object.
                mappers.append(lambda obj: hook(name_and_owners(obj)))
        elif has_hook:
            mappers.append(hook)
        # Every primary object is synced at the start anyway. Only a released handler's hook must still be told.
        self._follow(source, mappers, None, skip_initial=isinstance(source, ShardedInformer) or not has_hook)

    def _follow(
        self, informer: Informer, mappers: list[_Mapper], predicate: Predicate | None, *, skip_initial: bool = False
    ) -> None:
        def on_change(change: Change) -> None:
            if not (skip_initial and change.initial):
                self._on_other(kind, mappers, predicate, change)

        kind = informer.kind
        self.factories[informer.factory] = None
        self.follow_crd(core_of(informer))
        self.subscribe(informer, on_change)

    def _on_primary(self, change: Change) -> None:
        self.left_behind.note(change)
        if self._handler.need_periodic_sync if change.resync else self.passes(self._predicate, change):
            self.wake(change.key, change)

    def _on_other(self, kind: Kind, mappers: list[_Mapper], predicate: Predicate | None, change: Change) -> None:
        if change.resync or not self.passes(predicate, change):
            return
        # Each key is added once: a second add could find it already taken, and cause a needless sync.
        keys: dict[str, None] = {}
        states = [obj for obj in (change.old, change.new) if obj]
        has_failed, token = False, finding_keys_in.set(core_of(self._primary))
        for obj in states:
            for mapper in mappers:
                try:
                    keys.update(dict.fromkeys(as_keys(mapper(obj))))
                except BaseException as raised:
                    self.hook_error = contained(raised)
                    log.exception("%s: could not tell what to sync for %s, so every object is synced", self._name, obj)
                    has_failed = True
        finding_keys_in.reset(token)
        for key in keys:
            self.fights.triggered(key, kind, change.key)
            self.wake(key, change)
        if has_failed and not change.initial:  # at the start, every object is synced anyway
            self._queue.add_after(EVERY_KEY, self._every_key_at + EVERY_KEY_PERIOD - self._clock.monotonic())

    def _owner(self, obj: Object) -> str | None:
        reference, kind, cache = controller_of(obj), self._primary.kind, self._cache
        if reference is None:
            return None
        if (reference["apiVersion"].rpartition("/")[0], reference["kind"]) != (kind.group, kind.name):
            return None
        if cache.resource.namespaced and not obj.namespace:
            return None
        key = cache.resource.key(obj.namespace, reference["name"])
        return key if cache.uid_of(key) == reference["uid"] else None


def _overrides(handler: ControllerHandler, method: str) -> bool:
    """Objects are decoded for a hook only if there is one."""
    return getattr(getattr(handler, method), "__func__", None) is not getattr(ControllerHandler, method)
