"""A work queue with what fills it and what empties it: the part of a kit that a manager or a test runs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from events import EventRecorder
from kit.client import Client
from kit.client.event_sink import ClientSink
from kit.controller.event_loop import EventLoop
from kit.controller.runner import Runner
from kit.controller.subscriptions import Subscriptions
from kit.controller.worker import Worker
from kit.informers import InformerFactory
from kit.informers.factory import SYNC_TIMEOUT
from kit.objects import Kind
from kit.workqueue import RateLimiter, WorkQueue


class Kit(ABC):
    """The base of `ControllerKit`, `Pipeline` and `SourceKit`, and not for others to subclass.

    `name` tells it from others in logs and metrics, and is the source of its Events.
    """

    _triggers: Subscriptions
    _worker: Worker
    _factories: list[InformerFactory]

    def __init__(self, name: str, client: Client, rate_limiter: RateLimiter | None) -> None:
        self.name = name
        self.event_recorder = EventRecorder(name, ClientSink(client, name), client.clock)
        self._queue = WorkQueue(rate_limiter=rate_limiter, clock=client.clock)
        self._client = client
        self._runner: Runner | None = None
        self._stopped = False

    def step(self, *, raise_errors: bool = False) -> bool:
        """Sync one key in the calling thread. `False` if none is ready, or a cache has not synced.

        A failure is handled as a worker would handle it, and with `raise_errors` it is then raised.
        """
        key = self._next_key()
        error = None if key is None else self._worker.process(key)
        if error is not None and raise_errors:
            raise error
        return key is not None

    def run(self, workers: int = 1, *, cache_sync_timeout: float = SYNC_TIMEOUT) -> None:
        """Start the informers, wait for their caches, and work until SIGTERM, SIGINT or `stop`.

        Running syncs finish before it returns. Raises `CacheSyncError` if the caches do not fill in time, and
        `RunError` if a thread dies. A `Manager` does the same with leader election, probes and metrics.
        """
        runner = Runner(self._client.clock, cache_sync_timeout=cache_sync_timeout, grace_period=None)
        runner.add(self, workers=workers)
        runner.run()

    def stop(self) -> None:
        """Make `run`, or its manager's, return. Callable from any thread; it does not wait."""
        self._stopped = True
        if self._runner is not None:
            self._runner.stop()

    @property
    @abstractmethod
    def _primary_kinds(self) -> Sequence[Kind]:
        """The kinds of the objects that it works for."""

    @abstractmethod
    def _works_for(self, key: str) -> tuple[Kind, str] | None:
        """The kind and key of the object in the cluster for whose sake this key is synced."""

    def _open(self) -> None:
        """Make the informers that need an answer from the server first. It may be called again."""
        return

    def _may_connect(self) -> bool:
        return True

    def _connect(self) -> None:
        self._triggers.connect()

    def _next_key(self) -> str | None:
        if not self._triggers.connected:
            self._open()
            if not (all(factory.has_synced for factory in self._factories) and self._may_connect()):
                return None
            self._connect()
        return self._queue.get(block=False)

    def _claim(self, runner: Runner) -> None:
        if self._runner is not None:
            raise RuntimeError(f"the kit of {self.name} has already run or has a manager; build another")
        self._runner = runner
        if self._stopped:
            runner.stop()


def event_loop_of(factory: InformerFactory) -> EventLoop:
    """The one that its kits share while they are stepped. A run has its own."""
    shared: EventLoop = factory._shared.setdefault(EventLoop, EventLoop())
    return shared
