"""Runs kits in threads, and keeps the order of starting and stopping."""

import functools
import logging
import math
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext

from kit.controller.core import KitCore
from kit.controller.event_loop import EventLoop
from kit.controller.forced_exit import limit_exit_time
from kit.controller.leadership import Leadership
from kit.controller.stop_signal import handling_signals
from kit.controller.supervisor import TICK, Supervisor
from kit.controller.tracing import start_tracing
from kit.runtime import ApiError, CacheSyncError, Clock, RunError, TransportError
from kit.runtime.threads import stack_of, warn_with_stack

log = logging.getLogger(__name__)

GRACE_PERIOD = 30.0
OPEN_AGAIN = 1.0
ASK_AGAIN = 0.02  # whether a kit may connect
# Short, since a standby waits for it: Events are not worth a slow takeover.
EVENT_FLUSH = 2.0

BackgroundTask = Callable[[threading.Event], object]


class Runner:
    """Start: fill the caches, acquire the leadership, start the workers.

    Stop: drain the workers, flush Events, release the leadership, stop the caches.
    """

    def __init__(
        self, clock: Clock, leadership: Leadership, *, cache_sync_timeout: float, grace_period: float | None
    ) -> None:
        self.supervisor = Supervisor(clock, cache_sync_timeout, leadership.failure)
        self._clock = clock
        self._leadership = leadership
        self._grace_period = math.inf if grace_period is None else grace_period
        self._tasks: list[tuple[BackgroundTask, bool]] = []  # each with whether it needs the Lease
        self._event_loop = EventLoop()
        self._working: list[threading.Thread] = []  # these are waited for at a stop
        self._draining = threading.Event()
        self._started = self._filled = False

    def add(self, kit: KitCore, workers: int, stop: Callable[[], None]) -> None:
        """`stop` is what the kit's own `stop` will call."""
        if workers < 1:
            raise ValueError(f"workers must be at least 1, not {workers}")
        self.require_not_started(kit.name)
        if kit.has_runner:
            raise RuntimeError(f"the kit of {kit.name} has already run or has a manager; build another")
        self._leadership.admit_kit(kit)
        kit.attach_runner(stop)
        self.supervisor.kits[kit] = workers
        self.supervisor.use(kit.factories)

    def add_task(self, task: BackgroundTask, *, needs_lease: bool) -> None:
        self.require_not_started("a task")
        if needs_lease:
            self._leadership.admit_leader_task()
        self._tasks.append((task, needs_lease))

    def require_not_started(self, added: str) -> None:
        if self._started:
            raise RuntimeError(f"{added} cannot be added after run")

    def caches_have_filled(self) -> bool:
        """It stays true: an informer that a handler adds later must not take the replica's webhooks out of service."""
        return self._filled or all(each.has_synced for each in self.supervisor.informer_sets)

    def run(self, servers: AbstractContextManager[object] | None = None) -> None:
        """`servers` is entered before anything else starts, and is left after everything else has stopped."""
        if self._started:
            raise RuntimeError("it has already run; build a new one")
        self._started = True
        run, leadership = self.supervisor, self._leadership
        leadership.install_fence(run)  # first, since a webhook or a probe's check may write
        with handling_signals(run.stop_signal.on_signal), servers or nullcontext(), ExitStack() as stack:
            stack.callback(start_tracing(list(run.kits), run.clients()))
            leadership.prepare(run)
            self._open_kits()
            for factory in run.factories:
                factory.start()
                stack.callback(factory.stop)
            stack.callback(self._drain)
            if all(map(run.wait_for_sync, run.informer_sets)):
                self._filled = True
                self._start_tasks(with_lease=False)
                if leadership.acquire(run):
                    if leadership.runs_leader_tasks:
                        self._start_tasks(with_lease=True)
                    self._start_workers()
                    leadership.supervise(run)
        if failure := run.failure():
            raise failure

    def stop(self) -> None:
        self.supervisor.stop_signal.request()

    def _open_kits(self) -> None:
        """A server that cannot answer yet is given as long as it is given for the caches."""
        run = self.supervisor
        deadline = self._clock.monotonic() + run.cache_sync_timeout
        while not run.must_stop():
            try:
                for kit in run.kits:
                    kit.open()
                return
            except (ApiError, TransportError) as error:
                if self._clock.monotonic() >= deadline:
                    raise CacheSyncError(f"{kit.name} did not start in {run.cache_sync_timeout:g}s: {error}") from None
                log.warning("%s cannot start: %s. Trying again in %gs", kit.name, error, OPEN_AGAIN)
                run.stop_signal.wait(OPEN_AGAIN)

    def _start_tasks(self, *, with_lease: bool) -> None:
        for task, needs_lease in self._tasks:
            if needs_lease == with_lease:
                name = f"task-{getattr(task, '__name__', type(task).__name__)}"
                self._working.append(self.supervisor.threads.start(name, functools.partial(task, self._draining)))

    def _start_workers(self) -> None:
        kits, threads = self.supervisor.kits, self.supervisor.threads
        self._event_loop.start(threads, sum(kits.values()))
        for kit, workers in kits.items():
            kit.worker.event_loop = self._event_loop
            kit.event_recorder.start(functools.partial(threads.start, f"{kit.name}-events"))
            take_keys = functools.partial(self._take_keys, kit, threading.Lock())
            self._working += [threads.start(f"{kit.name}-{number}", take_keys) for number in range(workers)]
            log.info("%s is running with %d worker%s", kit.name, workers, "s" * (workers > 1))

    def _take_keys(self, kit: KitCore, connecting: "threading.Lock") -> None:
        must_stop = self.supervisor.must_stop
        # A worker connects, and not the supervising thread, because that calls the handler's hooks, which may hang.
        with connecting:
            while not (kit.subscriptions.connected or must_stop() or kit.may_connect()):
                self._draining.wait(ASK_AGAIN)
            if not (kit.subscriptions.connected or must_stop()):
                kit.connect()
        while (key := kit.queue.get()) is not None and not must_stop():
            kit.worker.process(key)

    def _drain(self) -> None:
        run, leadership = self.supervisor, self._leadership
        leadership.begin_shutdown()
        self._draining.set()
        deadline = self._clock.monotonic() + self._grace_period
        for kit in run.kits:
            log.info("%s is stopping", kit.name)
            kit.queue.shut_down()
            kit.subscriptions.disconnect()
        while (busy := [each for each in self._working if each.is_alive()]) and not leadership.is_lost:
            late = self._clock.monotonic() >= deadline
            busy[0].join(TICK)
            if late and (overdue := [each for each in busy if each.is_alive()]):
                self._report_overdue(overdue)
                break
            for kit in run.kits:
                kit.worker.active.report_hung()
        run.is_over = True
        # Asked now, since closing the loop ends an overdue async sync.
        abandoned = [each for each in busy if each.is_alive()]
        limit_exit_time(abandoned)
        self._event_loop.close(wait=not leadership.is_lost)
        flushed_by = self._clock.monotonic() + (0 if leadership.is_lost else EVENT_FLUSH)
        for kit in run.kits:
            kit.event_recorder.stop(max(flushed_by - self._clock.monotonic(), 0))
        leadership.release(drained=not abandoned)

    def _report_overdue(self, overdue: list[threading.Thread]) -> None:
        run = self.supervisor
        for kit in run.kits:
            kit.worker.active.report_hung(everything=True)
        for thread in overdue:
            if not any(kit.worker.active.is_syncing(thread) for kit in run.kits):
                warn_with_stack(log, f"the thread {thread.name} has not stopped", stack_of(thread.ident))
        names = ", ".join(each.name for each in overdue)
        problem = f"still running after the grace period of {self._grace_period:g}s: {names}"
        run.threads.failure = run.failure() or RunError(problem)
