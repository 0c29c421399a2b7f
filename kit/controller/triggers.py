"""From an informer's changes to keys in the queue."""

import functools
import logging
from collections.abc import Callable, Iterable

from kit.controller.handler import ControllerHandler, Watch
from kit.controller.keys import Keys, as_keys
from kit.controller.predicates import Predicate
from kit.informers import Change, Informer
from kit.objects import Kind, Object
from kit.objects.owners import controller_of
from kit.workqueue import WorkQueue

log = logging.getLogger(__name__)

_Mapper = Callable[[Object], Keys]


class Triggers:
    def __init__(
        self, handler: ControllerHandler, queue: WorkQueue, primary: Informer, controlled: Iterable[Informer | Kind]
    ) -> None:
        self.hook_error: Exception | None = None  # the last, for a test to raise
        self._handler = handler
        self._queue = queue
        self._primary = primary
        mappers: list[_Mapper] = [self._owner]
        if _overrides(handler, "on_controlled_object_update"):
            mappers.append(handler.on_controlled_object_update)
        self._predicate = handler.predicate if _overrides(handler, "predicate") else None
        self._subscribers: list[tuple[Informer, Callable[[Change], None]]] = [(primary, self._on_primary)]
        self._subscribers += [self._subscriber(each, mappers, None) for each in controlled]
        self._unsubscribe: list[Callable[[], None]] = []
        for watch in handler.watches():
            self.add(watch)

    @property
    def informers(self) -> list[Informer]:
        return [informer for informer, _ in self._subscribers]

    @property
    def connected(self) -> bool:
        return bool(self._unsubscribe)

    def add(self, watch: Watch) -> None:
        informer, subscriber = self._subscriber(watch.source, [watch.keys], watch.predicate)
        self._subscribers.append((informer, subscriber))
        if self.connected:
            self._unsubscribe.append(informer.subscribe(subscriber))

    def connect(self) -> None:
        """Call it once every cache is filled, so that a function that maps objects to keys can read any of them."""
        self._unsubscribe = [informer.subscribe(subscriber) for informer, subscriber in self._subscribers]

    def disconnect(self) -> None:
        while self._unsubscribe:
            self._unsubscribe.pop()()

    def _subscriber(
        self, source: Informer | Kind, mappers: list[_Mapper], predicate: Predicate | None
    ) -> tuple[Informer, Callable[[Change], None]]:
        informer = self._primary.factory.informer(source) if isinstance(source, Kind) else source
        return informer, functools.partial(self._on_other, mappers, predicate)

    def _on_primary(self, change: Change) -> None:
        if self._handler.need_periodic_sync if change.resync else self._passes(self._predicate, change):
            self._queue.add(change.key, background=change.initial or change.resync)

    def _on_other(self, mappers: list[_Mapper], predicate: Predicate | None, change: Change) -> None:
        if change.resync or not self._passes(predicate, change):
            return
        # Each key is added once: a second add could find it already taken, and cause a needless sync.
        keys: dict[str, None] = {}
        for obj in filter(None, (change.old, change.new)):
            for mapper in mappers:
                try:
                    keys.update(dict.fromkeys(as_keys(mapper(obj))))
                except Exception as error:
                    self.hook_error = error
                    log.exception("%s: could not tell what to sync for %s", self._handler.agent_name, obj)
        for key in keys:
            self._queue.add(key, background=change.initial)

    def _passes(self, predicate: Predicate | None, change: Change) -> bool:
        if predicate is None or (old := change.old) is None or (new := change.new) is None:
            return True
        try:
            return predicate(old, new)
        except Exception as error:
            self.hook_error = error
            log.exception("%s: a predicate failed on %s, so the update counts", self._handler.agent_name, new)
            return True

    def _owner(self, obj: Object) -> str | None:
        reference, kind, cache = controller_of(obj), self._primary.kind, self._primary._store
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
