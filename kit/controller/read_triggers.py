"""Syncs a key again when an object changes that the key's last sync has read."""

import functools
import threading
from collections.abc import Callable

from kit.controller.subscriptions import Subscriptions
from kit.informers import Change
from kit.informers.read_tracker import ReadTracker
from kit.informers.shared_informer import SharedInformer


class ReadTriggers:
    """A sync notes its reads in `tracker`, with the informer as their source, and calls `watch` with that informer."""

    def __init__(self, subscriptions: Subscriptions, wake: Callable[[str, Change], None]) -> None:
        self.tracker = ReadTracker()
        self._subscriptions = subscriptions
        self._wake = wake
        self._lock = threading.Lock()
        self._watched: set[SharedInformer] = set()

    def watch(self, informer: SharedInformer) -> None:
        """It may be called again for the same informer."""
        with self._lock:
            if informer in self._watched:
                return
            self._watched.add(informer)
        self._subscriptions.subscribe(informer, functools.partial(self._on_change, informer))

    def _on_change(self, informer: SharedInformer, change: Change) -> None:
        if not change.resync:
            for key in self.tracker.readers_of(informer, change):
                self._wake(key, change)
