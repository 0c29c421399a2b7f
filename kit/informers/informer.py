"""A shared informer: a reflector and a store for each of its namespaces, and everyone who wants to hear of changes."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from kit.informers.change import Change
from kit.informers.indexes import IndexFunction
from kit.informers.lister import Lister
from kit.informers.multi_namespace import MultiNamespaceStore
from kit.informers.reflector import Reflector
from kit.informers.selection import Selection
from kit.runtime.facade import core_of
from kit.runtime.threads import Threads

if TYPE_CHECKING:
    from kit.informers.factory import InformerFactory

log = logging.getLogger(__name__)

Subscriber = Callable[[Change], None]


class Informer(Lister):
    """Get one from `InformerFactory.informer`, which also runs it."""

    def __init__(self, factory: "InformerFactory", selections: Sequence[Selection]) -> None:
        super().__init__(MultiNamespaceStore(selections))
        self.factory = factory
        self.resync_period: float | None = None
        self._clock = factory.client.clock
        # Held from a change of the store until all have been told, so that each subscriber hears all, in order.
        self._telling = threading.RLock()
        self._subscribing = threading.Lock()
        self._subscribers: list[Subscriber] = []
        self._resynced_at = 0.0
        self._reflectors = self._new_reflectors()
        for reflector in self._reflectors:
            core_of(factory.client).caches.add(self.kind, reflector.store)

    def subscribe(self, subscriber: Subscriber) -> Callable[[], None]:
        """Tell `subscriber` of each cached object, then of each change. Returns a function that unsubscribes.

        It is called in the informer's thread after the cache has changed, so it should only note keys and return.
        """
        with self._telling:
            with self._subscribing:
                self._subscribers = [*self._subscribers, subscriber]
            for record in self._store.watched():
                self._tell(subscriber, Change(None, record, initial=True))

        def unsubscribe() -> None:
            with self._subscribing:  # not `_telling`, which a subscriber that hangs would hold
                self._subscribers = [each for each in self._subscribers if each is not subscriber]

        return unsubscribe

    def add_index(self, name: str, function: IndexFunction) -> None:
        """`function` gives an object's values in this index: one, several or `None`. It may be added at any time."""
        self._store.add_index(name, function)

    def step(self) -> bool:
        """List, open a watch, take in one event or resync, whichever is due. `False` if none is."""
        return any(map(Reflector.step, self._reflectors)) or self._resync_if_due()

    def _new_reflectors(self) -> list[Reflector]:
        return [
            Reflector(self.factory.client, part, self._commit, namespaced_only=number > 0)
            for number, part in enumerate(self._store.parts)
        ]

    def _commit(self, change_store: Callable[[], list[Change]]) -> None:
        with self._telling:
            if not self.has_synced:
                self._resynced_at = self._clock.monotonic()
            for change in change_store():
                for subscriber in self._subscribers:
                    self._tell(subscriber, change)

    def _tell(self, subscriber: Subscriber, change: Change) -> None:
        try:
            subscriber(change)
        except Exception:
            log.exception("a subscriber failed on %s %s", self.kind.name, change.key)

    def _until_resync(self) -> float | None:
        if not self.resync_period or not self.has_synced:
            return None
        return self._resynced_at + self.resync_period - self._clock.monotonic()

    def _resync_if_due(self) -> bool:
        remaining = self._until_resync()
        if remaining is None or remaining > 0:
            return False
        self._commit(lambda: [Change(record, record) for record in self._store.watched()])
        self._resynced_at = self._clock.monotonic()
        return True

    def _start(self, threads: Threads, stopping: threading.Event) -> list[threading.Thread]:
        def resync() -> None:
            # At least once a second, since the period can be set or shortened while the informer runs.
            while not stopping.wait(min(self._until_resync() or 1.0, 1.0)):
                self._resync_if_due()

        followers = [self._follow(each, threads, stopping) for each in self._reflectors]
        return [*followers, threads.start(f"resync-{self.kind.name}", resync)]

    def _follow(self, reflector: Reflector, threads: Threads, stopping: threading.Event) -> threading.Thread:
        def follow() -> None:
            while not stopping.is_set() and not reflector.ended:
                if not reflector.step():
                    # The least wait is for a fake stream, which cannot block.
                    stopping.wait(max(reflector.retry_at - self._clock.monotonic(), 0.005))

        return threads.start(f"informer-{self.kind.name}", follow)

    def _replace(self, reflector: Reflector) -> Reflector:
        """Begin again from a list. The old one may be stuck in a request, and is left to end by itself."""
        reflector.interrupt()
        fresh = Reflector(self.factory.client, reflector.store, self._commit)
        self._reflectors = [fresh if each is reflector else each for each in self._reflectors]
        return fresh

    def _stop(self) -> None:
        for reflector in self._reflectors:
            reflector.interrupt()
        # A change that is being made is waited for; a subscriber that hangs is not.
        if self._telling.acquire(timeout=1):
            self._telling.release()
        for part in self._store.parts:
            part.close()
        self._reflectors = self._new_reflectors()

    @property
    def _is_current(self) -> bool:
        return self.has_synced and all(each.has_listed or each.ended for each in self._reflectors)

    @property
    def _object_count(self) -> int:
        return sum(part.count() for part in self._store.parts)

    @property
    def _contact_age(self) -> float:
        now = self._clock.monotonic()
        return max((now - each.contact_at for each in self._reflectors if not each.ended), default=0.0)

    @property
    def _problem(self) -> str:
        errors = (each.last_error for each in self._reflectors if each.last_error)
        return str(next(errors, "the API server has not answered yet"))
