"""The fault-free schedule: whose turn it is, and when everything is at rest.

Work that is ready comes first, then timers that are nearly due, and the user last. There are no threads: to act in the
middle of a sync, another party's step is run inside one of its calls.
"""

import contextvars
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from kit.client import Client, Request, Response, Transport
from kit.controller.core import KitCore
from kit.informers.shared_informer import SharedInformer
from kit.runtime.errors import is_bug
from kit.runtime.facade import core_of
from kit.testing.calls import Call
from kit.testing.clock import advance_past
from kit.testing.informers import MOST_KEYS, due_times, end_process
from kit.testing.interceptor import Send
from kit.testing.scene import USER
from kit.testing.simulation.environment import TICK, Environment
from kit.testing.simulation.plans import COLLECTOR, STEP, WORKLOADS
from kit.testing.simulation.process import Crash, OutsideCall, Process
from kit.testing.simulation.setup import Failure, Setup
from kit.testing.simulation.story import cut
from kit.testing.simulation.user import Scenario, User
from kit.testing.sync_log import SyncLog

# The user's next step waits for timers that are due this soon after the last.
PATIENCE = 5.0
SHORTEST_JUMP = 0.1
# A stale cache can keep a correct controller busy, so no lag outlasts this many syncs.
LONGEST_LAG = 10
# The workloads get a turn after so many syncs, even if a controller has more to do.
FAIR_SHARE = 5
# A write of the workloads is a good reason for so many syncs, which do not count against `most_syncs`.
SYNCS_PER_WRITE = 3


class Lag(NamedTuple):
    """It ends when all else is idle after that step of the user, and at the latest at that sync."""

    until_step: int
    until_sync: int
    relists: bool


class Scheduler(ABC):
    def __init__(self, setup: Setup, scenario: Scenario, most_steps: float) -> None:
        self.environment = environment = Environment(setup)
        self.user = User(environment.cluster, scenario, lambda *write: environment.write(USER, *write), most_steps)
        self.user.outside = environment.outside
        self.processes: list[Process] = []
        self.disturbances = 0
        self._lags: dict[str, Lag] = {}  # by the name of a kind, or of the collector or the workloads
        self.all_syncs = 0
        self._setup = setup
        self._clock = environment.clock
        self._transport = environment.cluster.client("controller").transport
        self._stepping: list[SharedInformer] = []
        self._syncs: Counter[str] = Counter()  # since the last step of the user, or the last timer that was quiet
        self._changes_at_timer = 0
        self._patient_until = 0.0
        self._workload_writes = 0  # since the last step of the user
        self._syncs_at_workloads = 0

    @abstractmethod
    def _between(self, label: str, phase: str = "between") -> None: ...

    @abstractmethod
    def _around(self, process: Process, call: Call, request: Request, send: Send) -> Response: ...

    @abstractmethod
    def _around_outside(self, process: Process, call: OutsideCall, send: Callable[[], Any]) -> Any: ...

    @abstractmethod
    def _at_rest(self) -> None:
        """Everything has come to rest, where the scenario waits for that and at its end."""

    def play(self) -> None:
        """The whole scenario, and then until it is at rest."""
        self.processes = [self._started(build) for build in self._setup.builders]
        while True:
            self._work()
            if self._wait_for_timer(self._patient_until) or self._end_lag(self._is_over):
                continue
            if self.user.is_ready:
                self._user_step()
                self._between(f"{STEP}{self.user.steps}")
                continue
            self.rest(self.user.waits_for or 0)
            self._at_rest()
            if self.user.waits_for is not None and not self.user.finished:
                self.user.waits_for = None
            elif not self.user.is_ready:
                return

    def rest(self, at_least: float = 0) -> None:
        """Until nothing has changed, and no fault has struck, for as long as the longest timer."""
        least, seen, quiet_until, longest, timers = self._clock.monotonic() + at_least, None, 0.0, 0.0, 0
        most_timers = self._setup.most_timers
        while True:
            self._work()
            if self._end_lag(lambda lag: True):
                continue
            now, due = self._clock.monotonic(), self.due_times()
            if seen != (seen := (self.environment.changes, self.disturbances)):
                quiet_until, longest, timers = max(least, now + self._setup.quiet_period * bool(due)), 0.0, 0
            # A long timer may be set only after a short one has run out.
            if due and timers < most_timers and max(due) - now > longest + TICK:
                quiet_until, longest = max(quiet_until, *due), max(due) - now
            if now >= quiet_until:
                return
            timers += now >= least
            self._jump(min([quiet_until, *due]) if timers < most_timers else quiet_until)

    def end(self) -> None:
        for process in self.processes:
            process.dead = True
            end_process(process.informers)

    def _work(self) -> None:
        while self._step():
            pass

    def _step(self) -> bool:
        if self._lags and self._end_lag(lambda lag: self.all_syncs >= lag.until_sync):
            return True
        if not self.user.can_recreate and self._by_user(self.user.recreate_if_gone):
            return True
        if COLLECTOR not in self._lags and self.environment.collect_garbage():
            return True
        for process in self.processes:
            if process.dead and not process.is_known_dead:
                process.is_known_dead = True
                self._between("", "down")
                return True
        if self.all_syncs >= self._syncs_at_workloads + self._fair_share() and self._step_workloads():
            return True
        alive = [each for each in self.processes if not each.dead]
        for process in alive:
            self._deliver(process)
            for kit in process.kits:
                if process.dead or self._sync(process, kit) or self._act(kit.event_recorder.step):
                    return True
        if any(process.polled_at != self._moment(process) for process in alive):
            return True
        # The controllers see each state on a workload's way. A process that is down misses all of them.
        return self._step_workloads() or self._restart()

    def _fair_share(self) -> int:
        return FAIR_SHARE

    def _step_workloads(self) -> bool:
        self._syncs_at_workloads = self.all_syncs
        if WORKLOADS in self._lags or not self.environment.step_workloads():
            return False
        self._syncs -= Counter(dict.fromkeys(self._syncs, SYNCS_PER_WRITE))
        self._workload_writes += 1
        if self._workload_writes > 10 * self._setup.most_syncs:
            raise Failure("rest", f"It does not come to rest: {WORKLOADS} keep writing (ten times most_syncs).")
        return True

    def _restart(self) -> bool:
        """Start the first process that is down."""
        for number, process in enumerate(self.processes):
            if process.dead:
                self._clock.advance(TICK)
                end_process(process.informers)
                self.processes[number] = self._started(process.build)
                self.environment.story.append(f"{process.name} starts again")
                return True
        return False

    def _connect(self, transport: Transport) -> Client:
        return Client(transport, clock=self._clock)

    def _started(self, build: Callable[..., Any]) -> Process:
        process = Process(build, self._transport, self._connect, self._around, SyncLog(self._setup.catalogue))
        process.start(self.environment.outside, self._around_outside)
        return process

    def _moment(self, process: Process) -> object:
        writes = self.environment.storage.version, core_of(process.informers).local_writes
        return writes, self._clock.monotonic(), len(self._lags), self.disturbances

    def _deliver(self, process: Process) -> None:
        if process.polled_at != (moment := self._moment(process)):
            process.polled_at = moment
            for informer in core_of(process.informers).informers():
                while (informer.kind.name not in self._lags or not informer.has_synced) and self._take_in(informer):
                    pass

    def _take_in(self, informer: SharedInformer) -> bool:
        if informer in self._stepping:
            return False
        self._stepping.append(informer)
        try:
            return bool(self._act(informer.step))
        finally:
            self._stepping.pop()

    def _sync(self, process: Process, kit: KitCore) -> bool:
        if len(process.syncing) >= self._setup.workers or (key := kit.next_key()) is None:
            return False
        name, self.all_syncs = kit.name, self.all_syncs + 1
        self._syncs[f"{name} on {key}"] += 1
        if self._syncs[f"{name} on {key}"] > self._setup.most_syncs or len(self._syncs) > MOST_KEYS:
            limit = f"most_syncs is {self._setup.most_syncs}" if len(self._syncs) <= MOST_KEYS else "and ever more keys"
            raise Failure("rest", f"It does not come to rest: {name} keeps syncing {key} ({limit}).")
        process.syncing.append((kit, key))
        self._between(f"{name} syncs {key}")
        error = None if process.dead else self._act(lambda: kit.worker.process(key))
        process.syncing.pop()
        # Where nothing has gone wrong yet, what looks like a bug is one, even if a later sync succeeds.
        if isinstance(error, AssertionError) or (error and is_bug(error) and not self.disturbances):
            raise Failure("assertion", f"{name} raises {error!r}") from error
        if error:
            self.environment.story.append(
                f"{name}: the sync of {key} fails with {type(error).__name__}: {cut(str(error), 100)}"
            )
        return True

    def _act(self, step: Callable[[], Any]) -> Any:
        """Outside any sync that it interrupts."""
        try:
            return contextvars.Context().run(step)
        except Crash:
            return None

    def _user_step(self) -> None:
        self._by_user(self.user.step)
        self.environment.notice_outside(f"{USER}: changes the outside system")
        self._syncs.clear()
        self._workload_writes = 0
        self._patient_until = self._clock.monotonic() + PATIENCE

    def _by_user(self, step: Callable[[], Any]) -> Any:
        try:
            return self._act(step)
        except Exception as error:
            advice = " If it needs the controller to have finished, yield SETTLE before it." * bool(self.disturbances)
            raise Failure("step", f"Step {self.user.steps} of the scenario raises {error!r}.{advice}") from error

    def due_times(self) -> list[float]:
        times = [at for process in self.processes for at in due_times(process.informers, process.kits)]
        return times + (stand_ins.due_times() if (stand_ins := self.environment.stand_ins) else [])

    def _wait_for_timer(self, until: float) -> bool:
        soonest = min(self.due_times(), default=until + 1)
        if soonest <= until:
            self._jump(soonest)
        return soonest <= until

    def _jump(self, to: float) -> None:
        advance_past(self._clock, max(to, self._clock.monotonic() + SHORTEST_JUMP))
        if self._changes_at_timer == self.environment.changes:
            self._syncs.clear()  # polling is no hot loop
        self._changes_at_timer = self.environment.changes

    def _begin_lag(self, name: str, steps: int, *, relists: bool) -> bool:
        if name in self._lags:
            return False
        self._lags[name] = Lag(self.user.steps + steps, self.all_syncs + LONGEST_LAG, relists)
        self.environment.story.append(f"{name} fall behind" if name == WORKLOADS else f"{_title(name)} falls behind")
        return True

    def _is_over(self, lag: Lag) -> bool:
        return self.user.steps >= lag.until_step or not self.user.is_ready

    def _end_lag(self, is_over: Callable[[Lag], bool]) -> bool:
        name = next((name for name, lag in self._lags.items() if is_over(lag)), None)
        if name is None:
            return False
        relists = self._lags.pop(name).relists
        self.disturbances += 1
        for informer in self._informers(name) if relists else ():
            for reflector in informer.reflectors:
                informer.relist(reflector)
        how = " by a new list, skipping what happened meanwhile" * relists
        self.environment.story.append(f"{name} catch up" if name == WORKLOADS else f"{_title(name)} catches up{how}")
        return True

    def _informers(self, kind: str | None = None) -> list[SharedInformer]:
        everything = (
            each for process in self.processes if not process.dead for each in core_of(process.informers).informers()
        )
        return [each for each in everything if kind in (None, each.kind.name)]


def _title(lagging: str) -> str:
    return lagging if lagging == COLLECTOR else f"the cache of {lagging}"
