"""A shared informer: one reflector and store, and everyone who wants to hear of changes."""

import logging
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from kit.informers.change import Change
from kit.informers.indexes import IndexFunction
from kit.informers.lister import Lister
from kit.informers.reflector import Reflector
from kit.informers.selection import Selection
from kit.informers.store import Store

if TYPE_CHECKING:
    from kit.informers.factory import InformerFactory

log = logging.getLogger(__name__)

Subscriber = Callable[[Change], None]


class Informer(Lister):
    """Get one from `InformerFactory.informer`, which also runs it."""

    def __init__(self, factory: "InformerFactory", selection: Selection) -> None:
        super().__init__(Store(selection))
        self.factory = factory
        self.resync_period: float | None = None
        self._clock = factory.client.clock
        # Held from a change of the store until all have been told, so that each subscriber hears all, in order.
        self._telling = threading.RLock()
        self._subscribers: list[Subscriber] = []
        self._resynced_at = 0.0
        self._reflector = Reflector(factory.client, self._store, self._commit)
        factory.client._caches.add(selection.kind, self._store)

    def subscribe(self, subscriber: Subscriber) -> Callable[[], None]:
        """Tell `subscriber` of each cached object, then of each change. Returns a function that unsubscribes.

        It is called in the informer's thread after the cache has changed, so it should only note keys and return.
        """
        with self._telling:
            self._subscribers = [*self._subscribers, subscriber]
            for record in self._store.watched():
                self._tell(subscriber, Change(None, record, initial=True))

        def unsubscribe() -> None:
            with self._telling:
                self._subscribers = [each for each in self._subscribers if each is not subscriber]

        return unsubscribe

    def add_index(self, name: str, function: IndexFunction) -> None:
        """`function` gives an object's values in this index: one, several or `None`. It may be added at any time."""
        self._store.add_index(name, function)

    def step(self) -> bool:
        """List, open a watch, take in one event or resync, whichever is due. `False` if none is."""
        return self._reflector.step() or self._resync_if_due()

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

    def _start(self, stopping: threading.Event) -> threading.Thread:
        reflector = self._reflector

        def follow() -> None:
            while not stopping.is_set():
                if not reflector.step():
                    # The least wait is for a fake stream, which cannot block.
                    stopping.wait(max(reflector.retry_at - self._clock.monotonic(), 0.005))

        def resync() -> None:
            # At least once a second, since the period can be set or shortened while the informer runs.
            while not stopping.wait(min(self._until_resync() or 1.0, 1.0)):
                self._resync_if_due()

        threading.Thread(target=resync, name=f"resync-{self.kind.name}", daemon=True).start()
        thread = threading.Thread(target=follow, name=f"informer-{self.kind.name}", daemon=True)
        thread.start()
        return thread

    def _stop(self) -> None:
        self._reflector.interrupt()
        with self._telling:
            self._store.close()
            self._reflector = Reflector(self.factory.client, self._store, self._commit)

    @property
    def _problem(self) -> str:
        return str(self._reflector.last_error or "the API server has not answered yet")
