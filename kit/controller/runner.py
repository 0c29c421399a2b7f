"""Runs kits in threads: the order of starting and stopping, and the watch over what was started."""

import functools
import logging
import math
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from kit.controller.event_loop import EventLoop
from kit.controller.stop_signal import StopSignal, handling_signals
from kit.informers import InformerFactory
from kit.runtime import ApiError, CacheSyncError, Clock, RunError, TransportError
from kit.runtime.threads import Threads

if TYPE_CHECKING:
    from kit.controller.base import Kit

log = logging.getLogger(__name__)

TICK = 0.2
OPEN_AGAIN = 1.0
ASK_AGAIN = 0.02  # whether a kit may connect
# Short, since a standby waits for it: Events are not worth a slow takeover.
EVENT_FLUSH = 2.0


class Runner:
    """caches → its turn → workers; and on the way down, workers → Events → its turn → caches.

    The calling thread supervises. A manager adds to this through the methods that do next to nothing here.
    """

    def __init__(self, clock: Clock, *, cache_sync_timeout: float, grace_period: float | None) -> None:
        self._clock = clock
        self._cache_sync_timeout = cache_sync_timeout
        self._grace_period = math.inf if grace_period is None else grace_period
        self._kits: dict[Kit, int] = {}
        self._factories: list[InformerFactory] = []
        self._threads = Threads()
        self._event_loop = EventLoop()
        self._working: list[threading.Thread] = []  # these are waited for at a stop
        self._stopping = StopSignal()
        self._draining = threading.Event()
        self._started = False

    def add(self, kit: "Kit", *, workers: int = 1) -> None:
        if workers < 1:
            raise ValueError(f"workers must be at least 1, not {workers}")
        if self._started:
            raise RuntimeError(f"{kit.name} cannot be added after run")
        kit._claim(self)
        self._kits[kit] = workers
        self._use(kit._factories)

    def run(self) -> None:
        """Work until SIGTERM, SIGINT or `stop`. Raises `CacheSyncError` or `RunError` if it cannot."""
        if self._started:
            raise RuntimeError("it has already run; build a new one")
        self._started = True
        with handling_signals(self._stopping.on_signal), ExitStack() as stack:
            self._prepare(stack)
            self._open_kits()
            for factory in self._factories:
                factory.start()
                stack.callback(factory.stop)
            stack.callback(self._drain)
            if self._wait_for_caches() and self._wait_for_turn():
                self._start_work()
                self._supervise()
        if failure := self._failure():
            raise failure

    def stop(self) -> None:
        """Make `run` return, from any thread. It does not wait for that."""
        self._stopping.request()

    def _prepare(self, stack: ExitStack) -> None:
        """Start what must be there before the caches."""

    def _wait_for_turn(self) -> bool:
        """With the caches filled, wait until work may begin. `False` if it is stopped first."""
        return True

    def _supervise(self) -> None:
        """While the workers run. It returns when they must stop."""
        self._wait_until(lambda: False)

    def _turn_is_lost(self) -> bool:
        """If so, that is the `_failure`, and no sync is waited for."""
        return False

    def _end_turn(self, *, drained: bool) -> None:
        """No more work will start. Unless `drained`, some is still running."""

    def _use(self, factories: Iterable[InformerFactory]) -> None:
        self._factories = list(dict.fromkeys([*self._factories, *factories]))

    def _failure(self) -> RunError | None:
        all_threads = [self._threads, *(factory._threads for factory in self._factories)]
        return next((each.failure for each in all_threads if each.failure), None)

    def _must_stop(self) -> bool:
        return self._stopping.requested or self._failure() is not None

    def _wait_until(self, condition: Callable[[], bool]) -> bool:
        """`False` if it must stop first."""
        while not self._must_stop():
            if condition():
                return True
            for kit in self._kits:
                kit._worker.running.report_hung()
            self._stopping.wait(TICK)
        return False

    def _open_kits(self) -> None:
        """A server that cannot answer yet is given as long as it is given for the caches."""
        deadline = self._clock.monotonic() + self._cache_sync_timeout
        while not self._must_stop():
            try:
                for kit in self._kits:
                    kit._open()
                return
            except (ApiError, TransportError) as error:
                if self._clock.monotonic() >= deadline:
                    raise CacheSyncError(
                        f"{kit.name} did not start in {self._cache_sync_timeout:g}s: {error}"
                    ) from None
                log.warning("%s cannot start: %s. Trying again in %gs", kit.name, error, OPEN_AGAIN)
                self._stopping.wait(OPEN_AGAIN)

    def _wait_for_caches(self) -> bool:
        return all(each._wait_for_sync(self._cache_sync_timeout, self._must_stop) for each in self._factories)

    def _start_work(self) -> None:
        self._event_loop.start(self._threads, sum(self._kits.values()))
        for kit, workers in self._kits.items():
            name, kit._worker.event_loop = kit.name, self._event_loop
            kit.event_recorder.start(functools.partial(self._threads.start, f"{name}-events"))
            take_keys = functools.partial(self._take_keys, kit, threading.Lock())
            self._working += [self._threads.start(f"{name}-{number}", take_keys) for number in range(workers)]
            log.info("%s is running with %d worker%s", name, workers, "s" * (workers > 1))

    def _take_keys(self, kit: "Kit", connecting: "threading.Lock") -> None:
        # Here and not in the supervising thread, since it calls the handler's hooks, which may hang.
        with connecting:
            while not (kit._triggers.connected or self._must_stop() or kit._may_connect()):
                self._draining.wait(ASK_AGAIN)
            if not (kit._triggers.connected or self._must_stop()):
                kit._connect()
        while (key := kit._queue.get()) is not None and not self._must_stop():
            kit._worker.process(key)

    def _drain(self) -> None:
        self._draining.set()
        deadline = self._clock.monotonic() + self._grace_period
        for kit in self._kits:
            log.info("%s is stopping", kit.name)
            kit._queue.shut_down()
            kit._triggers.disconnect()
        while (busy := [each for each in self._working if each.is_alive()]) and not self._turn_is_lost():
            late = self._clock.monotonic() >= deadline
            for kit in self._kits:
                kit._worker.running.report_hung(everything=late)
            busy[0].join(TICK)
            if late and (names := ", ".join(each.name for each in busy if each.is_alive())):
                problem = f"still running after the grace period of {self._grace_period:g}s: {names}"
                self._threads.failure = self._failure() or RunError(problem)
                break
        # Asked now, since closing the loop ends an overdue async sync.
        drained = not any(each.is_alive() for each in busy)
        self._event_loop.close(wait=not self._turn_is_lost())
        flushed_by = self._clock.monotonic() + (0 if self._turn_is_lost() else EVENT_FLUSH)
        for kit in self._kits:
            kit.event_recorder.stop(max(flushed_by - self._clock.monotonic(), 0))
        self._end_turn(drained=drained)
