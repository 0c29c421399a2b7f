"""Hands out shared informers, and starts and stops them together."""

import logging
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Self

from kit.client import Client
from kit.informers.informer import Informer
from kit.informers.reflector import Reflector
from kit.informers.selection import Selection, Transform
from kit.objects import Kind, LabelSelector
from kit.objects.selectors import Selector
from kit.runtime import CacheSyncError
from kit.runtime.threads import Threads

log = logging.getLogger(__name__)

SYNC_TIMEOUT = 120.0
REPORT_PERIOD = 10.0


Namespaces = str | Iterable[str] | None


class InformerFactory:
    """`namespace` (one or several) and `resync_period` (in seconds) are the defaults of its informers.

    `label_selectors` narrows every informer of those kinds. As a context manager, the factory starts its informers,
    waits until they have synced, and stops them.
    """

    def __init__(
        self,
        client: Client,
        *,
        namespace: Namespaces = None,
        resync_period: float | None = None,
        label_selectors: Mapping[Kind, Selector] | None = None,
    ) -> None:
        self.client = client
        self._namespaces = _distinct(namespace)
        self._label_selectors = {kind: LabelSelector(each) for kind, each in (label_selectors or {}).items()}
        self._resync_period = resync_period
        self._switching = threading.Lock()  # a start waits until a stop is complete
        self._lock = threading.Lock()
        self._informers: dict[Hashable, Informer] = {}
        self._shared: dict[type, Any] = {}  # among the handlers of one class
        self._local_writes = 0  # to informers of views, which no cluster knows of
        self._users = 0
        self._stopping = threading.Event()
        self._threads = Threads()
        self._running: list[threading.Thread] = []

    def informer(
        self,
        kind: Kind,
        *,
        namespace: Namespaces = None,
        label_selector: Selector = None,
        field_selector: Selector = None,
        metadata_only: bool = False,
        transform: Transform | None = None,
        resync_period: float | None = None,
    ) -> Informer:
        """The same arguments give the same informer, which resyncs at the shortest period asked of it.

        `namespace=""` and `label_selector=""` mean all, whatever the factory's are; a cluster-scoped kind ignores the
        namespace. `transform` takes a copy of each object and returns what to cache.
        """
        period = self._resync_period if resync_period is None else resync_period
        if period is not None and not period >= 0:
            raise ValueError(f"resync_period must be 0 or more seconds, not {period!r}")
        if label_selector != "" and kind in self._label_selectors:
            both = (self._label_selectors[kind], LabelSelector(label_selector))
            label_selector = ",".join(filter(None, map(str, both)))
        return self._select(kind, namespace, label_selector, field_selector, metadata_only, transform, period)

    def start(self) -> None:
        """Run each informer in a thread, later ones too, until every `start` has had its `stop`."""
        with self._switching, self._lock:
            self._users += 1
            if self._users == 1:
                self._stopping, self._threads = threading.Event(), Threads()
                for informer in self._informers.values():
                    self._running += informer._start(self._threads, self._stopping)

    def stop(self) -> None:
        with self._switching:
            with self._lock:
                self._users = max(self._users - 1, 0)
                if self._users:
                    return
                self._stopping.set()
                threads, self._running = self._running, []
            for informer in self._all():
                informer._stop()
        # A thread that is in the middle of a request cannot be woken. It changes nothing more, and ends by itself.
        deadline = time.monotonic() + 1
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))

    @property
    def has_synced(self) -> bool:
        return all(informer.has_synced for informer in self._all())

    def wait_for_sync(self, timeout: float = SYNC_TIMEOUT) -> None:
        """Raises `CacheSyncError`, with each cause, after `timeout` seconds."""
        self._wait_for_sync(timeout, lambda: False)

    def _wait_for_sync(self, timeout: float, give_up: Callable[[], bool]) -> bool:
        """`False` if `give_up()` came true first."""
        return self._wait_for(self._unsynced, timeout, give_up)

    def _wait_for(self, unsynced: Callable[[], list[Informer]], timeout: float, give_up: Callable[[], bool]) -> bool:
        clock = self.client.clock
        began = reported = clock.monotonic()
        while waiting := unsynced():
            if give_up():
                return False
            now = clock.monotonic()
            if now - began >= timeout:
                causes = "; ".join(f"{informer.kind.name}: {informer._problem}" for informer in waiting)
                raise CacheSyncError(f"the caches did not fill in {timeout:g}s. {causes}")
            if now - reported >= REPORT_PERIOD:
                reported = now
                log.info("still waiting for a list of %s", ", ".join(each.kind.name for each in waiting))
            clock.sleep(0.01)
        return True

    def __enter__(self) -> Self:
        self.start()
        try:
            self.wait_for_sync()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _select(
        self,
        kind: Kind,
        namespace: Namespaces,
        label_selector: Selector,
        field_selector: Selector = None,
        metadata_only: bool = False,
        transform: Transform | None = None,
        period: float | None = None,
    ) -> Informer:
        """`informer`, with neither the factory's selectors nor its period."""
        namespaces = self._namespaces if namespace is None else _distinct(namespace)
        selections = [
            Selection(kind, each, label_selector, field_selector, metadata_only, transform) for each in namespaces
        ]
        identity = tuple(selection.identity for selection in selections)
        return self._share(identity, lambda: Informer(self, selections), period)

    def _share(self, identity: Hashable, make: Callable[[], Informer], period: float | None) -> Informer:
        with self._lock:
            informer = self._informers.get(identity)
            if informer is None:
                informer = self._informers[identity] = make()
                if self._users:
                    self._running += informer._start(self._threads, self._stopping)
            informer.resync_period = min(filter(None, (informer.resync_period, period)), default=None)
            return informer

    def _all(self) -> list[Informer]:
        with self._lock:
            return list(self._informers.values())

    def _unsynced(self) -> list[Informer]:
        return [informer for informer in self._all() if not informer._is_current]

    def _list_again(self, needs_it: Callable[[Reflector], bool]) -> None:
        """While it runs. After the next `_wait_for_lists`, those caches are no older than this call."""
        with self._lock:
            self._running = [each for each in self._running if each.is_alive()]
        for informer in self._all():
            for old in [each for each in informer._reflectors if not each.ended and needs_it(each)]:
                self._running.append(informer._follow(informer._replace(old), self._threads, self._stopping))

    def _wait_for_lists(self, timeout: float, give_up: Callable[[], bool]) -> bool:
        """Not for a cache that has never filled, which shows nothing stale and may never fill."""
        return self._wait_for(lambda: [each for each in self._unsynced() if each.has_synced], timeout, give_up)


def _distinct(namespace: Namespaces) -> list[str]:
    """`[""]` for all."""
    if not (names := {namespace or ""} if isinstance(namespace, str | None) else set(namespace)):
        raise ValueError('the list of namespaces is empty; to watch all of them, say namespace=""')
    return sorted(names) if "" not in names else [""]
