"""The machinery behind `Informer`: a reflector and a store for each namespace, and the subscribers to their changes."""

import functools
import logging
import threading
from collections.abc import Callable, Sequence

from kit.client import Client
from kit.informers.change import Change
from kit.informers.multi_namespace import MultiNamespaceStore
from kit.informers.need import Need
from kit.informers.reflector import Reflector
from kit.informers.selection import Selection
from kit.informers.split import Split
from kit.runtime import KindNotServedError
from kit.runtime.containment import contained
from kit.runtime.facade import core_of
from kit.runtime.threads import Threads

log = logging.getLogger(__name__)

Subscriber = Callable[[Change], None]


class SharedInformer:
    def __init__(self, client: Client, selections: Sequence[Selection]) -> None:
        self.client = client
        self.store = MultiNamespaceStore(selections)
        self.kind = self.store.kind
        self.resync_period: float | None = None
        self.need = Need()
        self.split = Split()
        self.is_split = False  # whether it holds only the objects of this replica's shards
        self._clock = client.clock
        # Held from a change of the store until all have been told, so that each subscriber hears all, in order.
        self._telling = threading.RLock()
        self._subscribing = threading.Lock()
        self._subscribers: list[Subscriber] = []
        self._served_callbacks: list[Callable[[], None]] = []
        self._told_served: bool | None = None  # `None` until the store is filled
        self._resynced_at = 0.0
        self.reflectors = self._new_reflectors()
        for reflector in self.reflectors:
            core_of(client).caches.add(self.kind, reflector.store)

    @property
    def has_synced(self) -> bool:
        # A required caller may come after the store was filled with the absence of an optional kind.
        return self.store.filled and (self.store.served or not self.need.awaits_kind)

    @property
    def is_served(self) -> bool:
        return self.store.served

    @property
    def is_current(self) -> bool:
        """Whether it has synced, and is not waiting for a list after `relist`."""
        return self.has_synced and all(each.has_listed or each.ended for each in self.reflectors)

    @property
    def contact_age(self) -> float:
        """The seconds since its quietest watch last heard from the server."""
        now = self._clock.monotonic()
        return max((now - each.contact_at for each in self.reflectors if not each.ended), default=0.0)

    @property
    def problem(self) -> str:
        """Why it has not synced."""
        return str(self._last_error or "the API server has not answered yet")

    @property
    def start_up_problem(self) -> str:
        """The `problem`, with advice for the controller's author."""
        if not isinstance(self._last_error, KindNotServedError):
            return self.problem
        return (
            f"{self.problem}. If the controller can work without this kind, pass optional=True wherever it is watched"
        )

    @property
    def _last_error(self) -> Exception | None:
        error = next((each.last_error for each in self.reflectors if each.last_error), None)
        if error is None and self.store.filled and not self.is_served:
            return KindNotServedError(f"the API server does not serve {self.kind}")
        return error

    def subscribe(self, subscriber: Subscriber) -> Callable[[], None]:
        with self._telling:
            with self._subscribing:
                self._subscribers = [*self._subscribers, subscriber]
            for record in self.store.watched():
                self._tell(subscriber, Change(None, record, initial=True))

        def unsubscribe() -> None:
            with self._subscribing:  # not `_telling`, which a subscriber that hangs would hold
                self._subscribers = [each for each in self._subscribers if each is not subscriber]

        return unsubscribe

    def subscribe_served(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Call `callback` each time that `is_served` has flipped, after the subscribers have heard of the changes.

        Returns a function that unsubscribes. Stopping the informer does not count as a flip.
        """
        with self._subscribing:
            self._served_callbacks = [*self._served_callbacks, callback]

        def unsubscribe() -> None:
            with self._subscribing:
                self._served_callbacks = [each for each in self._served_callbacks if each is not callback]

        return unsubscribe

    def step(self) -> bool:
        return any(map(Reflector.step, self.reflectors)) or self._resync_if_due()

    def until_resync(self) -> float | None:
        """The seconds until the next resync, or `None` if no resync is planned."""
        if not self.resync_period or not self.has_synced:
            return None
        return self._resynced_at + self.resync_period - self._clock.monotonic()

    def start(self, threads: Threads, stopping: threading.Event) -> list[threading.Thread]:
        def resync() -> None:
            # At least once a second, since the period can be set or shortened while the informer runs.
            while not stopping.wait(min(self.until_resync() or 1.0, 1.0)):
                self._resync_if_due()

        followers = [self.follow(each, threads, stopping) for each in self.reflectors]
        return [*followers, threads.start(f"resync-{self.kind.name}", resync)]

    def follow(self, reflector: Reflector, threads: Threads, stopping: threading.Event) -> threading.Thread:
        """Step one of its reflectors in a new thread."""

        def follow() -> None:
            while not stopping.is_set() and not reflector.ended:
                if not reflector.step():
                    # The least wait is for a fake stream, which cannot block.
                    stopping.wait(max(reflector.retry_at - self._clock.monotonic(), 0.005))

        return threads.start(f"informer-{self.kind.name}", follow)

    def relist(self, reflector: Reflector) -> Reflector:
        """Replace a reflector with one that begins with a list. Until that list is stored, the old watch goes on."""
        namespaced_only = reflector.store is not self.store.parts[0]
        fresh = Reflector(self.client, reflector.store, self._commit, self.need, namespaced_only=namespaced_only)
        fresh.take_over_from(reflector)
        self.reflectors = [fresh if each is reflector else each for each in self.reflectors]
        return fresh

    def hold_only(self, is_cached: Callable[[str], bool]) -> None:
        """Split the cache. `is_cached` tells whether a key's shard is this replica's at the moment.

        After it has gained a shard, the cache needs a `relist`. After it has lost one, `shed` frees the memory.
        """
        self.is_split = True
        for part in self.store.parts:
            part.split(functools.partial(self.split.holds, is_cached))
        self.shed()  # its factory may have been started already

    def shed(self) -> None:
        for part in self.store.parts:
            part.shed()

    def stop(self) -> None:
        for reflector in self.reflectors:
            reflector.interrupt()
        # A change that is being made is waited for; a subscriber that hangs is not.
        if self._telling.acquire(timeout=1):
            self._telling.release()
        for part in self.store.parts:
            part.close()
        self._told_served, self.need.was_served = None, False
        self.reflectors = self._new_reflectors()

    def _new_reflectors(self) -> list[Reflector]:
        return [
            Reflector(self.client, part, self._commit, self.need, namespaced_only=number > 0)
            for number, part in enumerate(self.store.parts)
        ]

    def _commit(self, change_store: Callable[[], list[Change]]) -> None:
        with self._telling:
            if not self.has_synced:
                self._resynced_at = self._clock.monotonic()
            for change in change_store():
                for subscriber in self._subscribers:
                    self._tell(subscriber, change)
            if self.store.filled and self._told_served is not self.is_served:
                self._tell_served()

    def _tell_served(self) -> None:
        before, now = self._told_served, self.is_served
        self._told_served = now
        self.need.was_served |= now
        if not now:
            log.info("the API server does not serve the optional kind %s, so it reads as empty for now", self.kind)
        elif before is not None:
            log.info("the API server now serves the optional kind %s", self.kind)
        for callback in self._served_callbacks if now != bool(before) else ():
            try:
                callback()
            except BaseException as raised:
                log.error("a subscriber failed on the arrival or removal of %s", self.kind, exc_info=contained(raised))

    def _tell(self, subscriber: Subscriber, change: Change) -> None:
        try:
            subscriber(change)
        except BaseException as raised:
            log.error("a subscriber failed on %s %s", self.kind.name, change.key, exc_info=contained(raised))

    def _resync_if_due(self) -> bool:
        remaining = self.until_resync()
        if remaining is None or remaining > 0:
            return False
        self._commit(lambda: [Change(record, record) for record in self.store.watched()])
        self._resynced_at = self._clock.monotonic()
        return True
