"""What a run consists of, and whether it must stop."""

from collections.abc import Callable, Iterable

from events.event import causes
from kit.client import Client
from kit.controller.core import KitCore
from kit.controller.stop_signal import StopSignal
from kit.informers import InformerFactory
from kit.informers.informer_set import InformerSet
from kit.runtime import CacheSyncError, Clock, NotLeaderError, RunError
from kit.runtime.errors import leaves
from kit.runtime.facade import core_of
from kit.runtime.threads import Threads

TICK = 0.2


class Supervisor:
    """The thread that called `run` does its waiting here, so that it always notices a failure or a request to stop.

    `leadership_failure` says why this replica has lost its right to work, if it has.
    """

    def __init__(
        self, clock: Clock, cache_sync_timeout: float, leadership_failure: Callable[[], RunError | None]
    ) -> None:
        self.clock = clock
        self.cache_sync_timeout = cache_sync_timeout
        self.kits: dict[KitCore, int] = {}  # each with its number of workers
        self.factories: list[InformerFactory] = []
        self.informer_sets: list[InformerSet] = []  # the cores of those factories
        self.threads = Threads(self._is_caused_by_stop)
        self.is_over = False  # set when the run stops waiting for its work, before the Lease and the caches go
        self.stop_signal = StopSignal()
        self._leadership_failure = leadership_failure

    def use(self, factories: Iterable[InformerFactory]) -> None:
        self.factories = list(dict.fromkeys([*self.factories, *factories]))
        self.informer_sets = [core_of(each) for each in self.factories]

    def clients(self) -> list[Client]:
        return list(dict.fromkeys([*(each.client for each in self.informer_sets), *(kit.client for kit in self.kits)]))

    def failure(self) -> RunError | None:
        failure = self._leadership_failure() or self.threads.failure
        for each in self.informer_sets:  # a plain loop, since a worker asks before every sync
            failure = failure or each.threads.failure
        return failure

    def must_stop(self) -> bool:
        return self.stop_signal.requested or self.failure() is not None

    def wait_until(self, condition: Callable[[], bool]) -> bool:
        """Returns `False` if the run must stop first. Meanwhile it logs the syncs that hang."""
        while not self.must_stop():
            if condition():
                return True
            for kit in self.kits:
                kit.worker.active.report_hung()
            self.stop_signal.wait(TICK)
        return False

    def wait_for_sync(self, informer_set: InformerSet) -> bool:
        """Returns `False` if the run must stop first."""
        return informer_set.wait_for_sync(self.cache_sync_timeout, self.must_stop)

    def _is_caused_by_stop(self, error: BaseException) -> bool:
        """A thread that the run does not wait for finds that its writes are refused and its caches have stopped."""
        if not self.is_over and self._leadership_failure() is None:
            return False
        return all(
            any(isinstance(it, NotLeaderError | CacheSyncError) for it in causes(each)) for each in leaves(error)
        )
