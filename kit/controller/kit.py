"""Informers, a work queue, workers and an Event recorder around one handler."""

from collections.abc import Iterable

from events import EventRecorder
from kit.client import Client
from kit.client.sink import ClientSink
from kit.controller.handler import ControllerHandler
from kit.controller.keys import Keys, as_keys
from kit.controller.runner import Runner
from kit.controller.triggers import Triggers
from kit.controller.worker import Worker
from kit.informers import Informer
from kit.informers.factory import SYNC_TIMEOUT
from kit.objects import Kind
from kit.workqueue import RateLimiter, WorkQueue

FIELD_MANAGER_LENGTH = 128


class ControllerKit:
    """Syncs an object when it changes, when something that it controls changes, and when a retry or period is due.

    `informer` holds the handler's kind. A change in one of `controlled_informers` syncs the object's controller;
    a `Kind` there stands for the factory's plain informer of it.
    """

    def __init__(
        self,
        handler: ControllerHandler,
        client: Client,
        informer: Informer,
        controlled_informers: Iterable[Informer | Kind] = (),
        *,
        rate_limiter: RateLimiter | None = None,
    ) -> None:
        _check(handler, informer)
        self.handler = handler
        self.event_recorder = EventRecorder(handler.agent_name, ClientSink(client, handler.agent_name), client.clock)
        handler.informer = informer
        if not hasattr(handler, "recorder") or hasattr(handler, "_add_watch"):  # or it is an earlier kit's
            handler.recorder = self.event_recorder
        self._queue = WorkQueue(rate_limiter=rate_limiter, clock=client.clock)
        self._triggers = Triggers(handler, self._queue, informer, controlled_informers)
        handler._add_watch = self._triggers.add
        self._worker = Worker(handler, self._queue, self.event_recorder, client.clock)
        self._factories = list(dict.fromkeys(each.factory for each in self._triggers.informers))
        self._client = client
        self._runner: Runner | None = None
        self._stopped = False

    def enqueue(self, key: Keys) -> None:
        """Ask for a sync, from any thread: of `"namespace/name"`, `(namespace, name)`, an object, or several."""
        for each in as_keys(key):
            self._queue.add(each)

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

    def _next_key(self) -> str | None:
        if not self._triggers.connected:
            if not all(factory.has_synced for factory in self._factories):
                return None
            self._triggers.connect()
        return self._queue.get(block=False)

    def _claim(self, runner: Runner) -> None:
        if self._runner is not None:
            raise RuntimeError(f"the kit of {self.handler.agent_name} has already run or has a manager; build another")
        self._runner = runner
        if self._stopped:
            runner.stop()


def _check(handler: ControllerHandler, informer: Informer) -> None:
    if not isinstance(handler, ControllerHandler):
        raise TypeError(f"the handler must be an instance of a ControllerHandler subclass, not {handler!r}")
    title, name = type(handler).__name__, getattr(handler, "agent_name", None)
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name.encode()) <= FIELD_MANAGER_LENGTH):
        raise ValueError(f"{title}.agent_name must be 1 to {FIELD_MANAGER_LENGTH} printable characters")
    if not isinstance(getattr(handler, "kind", None), Kind):
        raise ValueError(f"{title}.kind must be a Kind, such as Kind('example.com/v1', 'Widget')")
    if informer.kind != handler.kind:
        raise ValueError(f"{title} syncs {handler.kind}, but its informer holds {informer.kind}")
    if handler.need_periodic_sync and not informer.resync_period:
        raise ValueError(
            f"{title}.need_periodic_sync is set, but neither its informer nor the factory has a resync_period"
        )
