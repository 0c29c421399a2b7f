"""The machinery behind a `Kit`: a work queue, the subscriptions that fill it, and the worker that empties it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

from events import EventRecorder
from kit.client import Client
from kit.client.event_sink import ClientSink
from kit.controller.subscriptions import Subscriptions
from kit.controller.worker import Worker
from kit.informers import InformerFactory
from kit.informers.shared_informer import SharedInformer
from kit.objects import Kind
from kit.workqueue import RateLimiter
from kit.workqueue.queue import InspectableQueue


class KitCore(ABC):
    """It starts in three steps: `open`, then its caches fill, and then `connect` begins to queue keys."""

    # A subclass sets these four.
    public_class: ClassVar[str]  # the name by which users know this sort of kit
    subscriptions: Subscriptions
    worker: Worker
    factories: list[InformerFactory]

    def __init__(self, name: str, client: Client, rate_limiter: RateLimiter | None) -> None:
        self.name = name
        self.client = client
        self.event_recorder = EventRecorder(name, ClientSink(client, name), client.clock)
        self.queue = InspectableQueue(rate_limiter=rate_limiter, clock=client.clock)
        self._stop_runner: Callable[[], None] | None = None
        self._stopped = False

    @property
    @abstractmethod
    def primary_kinds(self) -> Sequence[Kind]:
        """The kinds of the objects that it works for."""

    @abstractmethod
    def works_for(self, key: str) -> tuple[Kind, str] | None:
        """The kind and key of the object in the cluster for whose sake this key is synced."""

    @abstractmethod
    def primary_informers(self) -> Sequence[SharedInformer]:
        """The informers of the objects that it syncs. Before `open`, there may be none."""

    @abstractmethod
    def keys_for(self, kind: Kind, key: str) -> list[str]:
        """The keys in the queue that are synced for the sake of this object of a primary informer."""

    def open(self) -> None:
        """Make the informers that need an answer from the server first. It may be called again."""
        return

    def may_connect(self) -> bool:
        return True

    def connect(self) -> None:
        self.subscriptions.connect()

    def next_key(self) -> str | None:
        """For a kit that is stepped without threads. It starts the kit if needed, and never waits."""
        if not self.subscriptions.connected:
            self.open()
            if not (all(each.has_synced for each in self.factories) and self.may_connect()):
                return None
            self.connect()
        return self.queue.get(block=False)

    @property
    def has_runner(self) -> bool:
        return self._stop_runner is not None

    def attach_runner(self, stop: Callable[[], None]) -> None:
        self._stop_runner = stop
        if self._stopped:
            stop()

    def stop(self) -> None:
        self._stopped = True
        if self._stop_runner is not None:
            self._stop_runner()
