"""A kit's subscriptions to informers, begun and ended together."""

import logging
from collections.abc import Callable

from kit.controller.predicates import Predicate
from kit.informers import Change, Informer
from kit.informers.shared_informer import SharedInformer
from kit.objects.owners import deleting_in_foreground
from kit.runtime.containment import contained
from kit.runtime.facade import core_of

log = logging.getLogger(__name__)


class Subscriptions:
    def __init__(self, name: str) -> None:
        self.hook_error: Exception | None = None  # the last, for a test to raise
        self._name = name
        self._subscribers: list[tuple[Informer | SharedInformer, Callable[[Change], None]]] = []
        self._served_callbacks: list[tuple[SharedInformer, Callable[[], None]]] = []
        self._unsubscribe: list[Callable[[], None]] = []

    @property
    def connected(self) -> bool:
        return bool(self._unsubscribe)

    def subscribe(self, informer: Informer | SharedInformer, subscriber: Callable[[Change], None]) -> None:
        self._subscribers.append((informer, subscriber))
        if self.connected:
            self._unsubscribe.append(informer.subscribe(subscriber))

    def subscribe_served(self, informer: SharedInformer, callback: Callable[[], None]) -> None:
        """`callback` is called when the CRD of an optional informer has been installed or deleted."""
        self._served_callbacks.append((informer, callback))
        if self.connected:
            self._unsubscribe.append(informer.subscribe_served(callback))

    def informers(self) -> list[SharedInformer]:
        """One for each subscription, in order."""
        return [core_of(each) if isinstance(each, Informer) else each for each, _ in self._subscribers]

    def connect(self) -> None:
        """Call it once every cache is filled, so that a function that maps objects to keys can read any of them."""
        self._unsubscribe = [informer.subscribe(subscriber) for informer, subscriber in self._subscribers]
        self._unsubscribe += [informer.subscribe_served(callback) for informer, callback in self._served_callbacks]

    def disconnect(self) -> None:
        while self._unsubscribe:
            self._unsubscribe.pop()()

    def passes(self, predicate: Predicate | None, change: Change) -> bool:
        """Adds and deletes always do. So does the end of a foreground deletion, when `apply` can create again."""
        if predicate is None or (old := change.old) is None or (new := change.new) is None:
            return True
        if deleting_in_foreground(old) and not deleting_in_foreground(new):
            return True
        try:
            return predicate(old, new)
        except BaseException as raised:
            self.hook_error = contained(raised)
            log.exception("%s: a predicate failed on %s, so the update counts", self._name, new)
            return True
