"""The machinery behind `InformerFactory`: it shares informers, starts and stops them, and waits for their caches."""

import functools
import logging
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Set
from typing import TypeVar, cast

from kit.client import Client
from kit.informers.reflector import Reflector
from kit.informers.selection import Selection, Transform
from kit.informers.shared_informer import SharedInformer
from kit.objects import Kind
from kit.objects.selectors import Selector
from kit.runtime import CacheSyncError
from kit.runtime.threads import Threads

log = logging.getLogger(__name__)

T = TypeVar("T")

SYNC_TIMEOUT = 120.0
REPORT_PERIOD = 10.0

Namespaces = str | Iterable[str] | None


class InformerSet:
    def __init__(self, client: Client, namespace: Namespaces) -> None:
        self.client = client
        self.namespaces = _distinct(namespace)
        self.threads = Threads()
        self.local_writes = 0  # counts the writes to views, which no cluster knows of
        self._switching = threading.Lock()  # a start waits until a stop is complete
        self._lock = threading.Lock()
        self._informers: dict[Hashable, SharedInformer] = {}
        self._singletons: dict[type, object] = {}
        self._users = 0
        self._stopping = threading.Event()
        self._running: list[threading.Thread] = []

    def select(
        self,
        kind: Kind,
        namespace: Namespaces,
        label_selector: Selector,
        field_selector: Selector = None,
        metadata_only: bool = False,
        transform: Transform | None = None,
        period: float | None = None,
        *,
        optional: bool = False,
        sharded: bool = False,
    ) -> SharedInformer:
        """Like `InformerFactory.informer`, but the factory's selectors and resync period do not apply."""
        namespaces = self.namespaces if namespace is None else _distinct(namespace)
        selections = [
            Selection(kind, each, label_selector, field_selector, metadata_only, transform) for each in namespaces
        ]
        identity = tuple(selection.identity for selection in selections)
        make = functools.partial(SharedInformer, self.client, selections)
        return self.share(identity, make, period, optional=optional, sharded=sharded)

    def share(
        self,
        identity: Hashable,
        make: Callable[[], SharedInformer],
        period: float | None,
        *,
        optional: bool = False,
        sharded: bool = False,
    ) -> SharedInformer:
        """The informer with this identity. `make` is called if there is none yet."""
        with self._lock:
            if not sharded and identity in self._informers and self._informers[identity].is_split:
                identity = (identity, "whole")  # this caller comes after the start, and needs every object
            if is_new := identity not in self._informers:
                self._informers[identity] = make()
            informer = self._informers[identity]
            informer.need.optional |= optional
            informer.need.required |= not optional
            informer.split.is_read_whole |= not sharded
            if is_new and self._users:
                self._running += informer.start(self.threads, self._stopping)
            informer.resync_period = min(filter(None, (informer.resync_period, period)), default=None)
            return informer

    def split(self, is_cached: Callable[[str], bool], users: Set[object]) -> list[SharedInformer]:
        """Split each cache that only these kits' subscriptions use, and that nobody needs whole. Returns those."""
        with self._lock:
            used = (it for it in self._informers.values() if it.split.users and it.split.users <= users)
            chosen = [informer for informer in used if not informer.split.is_read_whole]
            for informer in chosen:
                informer.hold_only(is_cached)
            return chosen

    def singleton(self, cls: type[T]) -> T:
        """The one instance of `cls` that all kits on these informers share."""
        with self._lock:
            if cls not in self._singletons:
                self._singletons[cls] = cls()
            return cast(T, self._singletons[cls])

    def informers(self) -> list[SharedInformer]:
        with self._lock:
            return list(self._informers.values())

    def start(self) -> None:
        with self._switching, self._lock:
            self._users += 1
            if self._users == 1:
                self._stopping, self.threads = threading.Event(), Threads()
                for informer in self._informers.values():
                    self._running += informer.start(self.threads, self._stopping)

    def stop(self) -> None:
        with self._switching:
            with self._lock:
                self._users = max(self._users - 1, 0)
                if self._users:
                    return
                self._stopping.set()
                threads, self._running = self._running, []
            for informer in self.informers():
                informer.stop()
        # A thread that is in the middle of a request cannot be woken. It changes nothing more, and ends by itself.
        deadline = time.monotonic() + 1
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))

    @property
    def has_synced(self) -> bool:
        return all(informer.has_synced for informer in self.informers())

    def unsynced(self) -> list[SharedInformer]:
        return [informer for informer in self.informers() if not informer.is_current]

    def wait_for_sync(self, timeout: float, give_up: Callable[[], bool]) -> bool:
        """Returns `False` if `give_up()` comes true first."""
        return self._wait_for(self.unsynced, timeout, give_up)

    def relist(self, needs_it: Callable[[Reflector], bool]) -> None:
        """Call it while the informers run. After `wait_for_relists`, those caches are no older than this call."""
        with self._lock:
            self._running = [each for each in self._running if each.is_alive()]
        for informer in self.informers():
            for old in [each for each in informer.reflectors if not each.ended and needs_it(each)]:
                self._running.append(informer.follow(informer.relist(old), self.threads, self._stopping))

    def wait_for_relists(self, timeout: float, give_up: Callable[[], bool]) -> bool:
        """It does not wait for a cache that has never filled, which shows nothing stale and may never fill."""
        return self._wait_for(lambda: [each for each in self.unsynced() if each.has_synced], timeout, give_up)

    def _wait_for(
        self, unsynced: Callable[[], list[SharedInformer]], timeout: float, give_up: Callable[[], bool]
    ) -> bool:
        clock = self.client.clock
        began = reported = clock.monotonic()
        while waiting := unsynced():
            if give_up():
                return False
            now = clock.monotonic()
            if now - began >= timeout:
                causes = "; ".join(f"{informer.kind.name}: {informer.start_up_problem}" for informer in waiting)
                raise CacheSyncError(f"the caches did not fill in {timeout:g}s. {causes}")
            if now - reported >= REPORT_PERIOD:
                reported = now
                log.info("still waiting for a list of %s", ", ".join(each.kind.name for each in waiting))
            clock.sleep(0.01)
        return True


def _distinct(namespace: Namespaces) -> list[str]:
    """`[""]` stands for all namespaces."""
    if not (names := {namespace or ""} if isinstance(namespace, str | None) else set(namespace)):
        raise ValueError('the list of namespaces is empty; to watch all of them, say namespace=""')
    return sorted(names) if "" not in names else [""]
