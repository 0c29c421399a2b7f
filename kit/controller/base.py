"""What every sort of kit offers its user: stepping, running and stopping."""

from events import EventRecorder
from kit.controller.core import KitCore
from kit.controller.leadership import Leadership
from kit.controller.runner import GRACE_PERIOD, Runner
from kit.informers.informer_set import SYNC_TIMEOUT
from kit.runtime.facade import CoreAttribute


class Kit:
    """The base of `ControllerKit`, `Pipeline` and `SourceKit`, and not for others to subclass.

    `name` tells it from others in logs and metrics, and is the source of its Events.
    """

    name = CoreAttribute[str]()
    event_recorder = CoreAttribute[EventRecorder]()

    def __init__(self, core: KitCore) -> None:
        self._kit_core = core

    def step(self, *, raise_errors: bool = False) -> bool:
        """Sync one key in the calling thread. `False` if none is ready, or a cache has not synced.

        A failure is handled as a worker would handle it, and with `raise_errors` it is then raised.
        """
        key = self._kit_core.next_key()
        error = None if key is None else self._kit_core.worker.process(key)
        if error is not None and raise_errors:
            raise error
        return key is not None

    def run(
        self, workers: int = 1, *, cache_sync_timeout: float = SYNC_TIMEOUT, grace_period: float | None = GRACE_PERIOD
    ) -> None:
        """Start the informers, wait for their caches, and work until SIGTERM, SIGINT or `stop`.

        A stop waits `grace_period` seconds for running syncs, and `None` has no limit. Raises `CacheSyncError` if the
        caches do not fill in time, and `RunError` if a thread dies or a sync outlasts the grace period. A `Manager`
        does the same with leader election, probes and metrics.
        """
        runner = Runner(
            self._kit_core.client.clock, Leadership(), cache_sync_timeout=cache_sync_timeout, grace_period=grace_period
        )
        runner.add(self._kit_core, workers, runner.stop)
        runner.run()

    def stop(self) -> None:
        """Make `run`, or its manager's, return. Callable from any thread; it does not wait."""
        self._kit_core.stop()
