"""Many runs, and the shortest story of the first that fails."""

import functools
import inspect
import logging
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from events.event import PortableError
from kit.objects import Kind
from kit.testing.informers import MOST_SYNCS
from kit.testing.loading import Loadable
from kit.testing.simulation.gc_threshold import raised_gc_threshold
from kit.testing.simulation.masks import Mask
from kit.testing.simulation.plans import FAULTS, ByChance, Chooser, Deviation, Planned, Trial, simpler, systematic
from kit.testing.simulation.run import Run
from kit.testing.simulation.setup import Check, Failure, Setup, all_crds, builders_of, catalogue_of
from kit.testing.simulation.story import numbered
from kit.testing.simulation.user import Scenario
from kit.testing.simulation.verdict import Ending, judge
from kit.testing.world import Built

SEEDS = 200
_TWO_RUNS_DIFFER = (
    "Two runs differ although neither has a fault. Hide a random value with a mask, as in "
    'masks=["Secret:data.password"]. Take the time from client.clock, and keep no state between runs.'
)


class SimulationError(PortableError, AssertionError):
    """Its text is the story. `seed` is for `Simulation.replay`."""

    def __init__(self, text: str, seed: int) -> None:
        super().__init__(text)
        self.seed = seed


class _RunResult(NamedTuple):
    run: Run
    ending: Ending | None
    failure: Failure | None
    most_steps: float


class Simulation:
    """Runs what `build` makes against `scenario`, over and over, with faults.

    `build` takes informers, and the outside system if there is one, and returns a kit or several. A list of such
    functions is several processes. `scenario` is a generator function that takes a `Scene` and yields between steps.
    An `Operator` is such a function, and brings its own CRDs.

    With `strict`, a run also fails if the API server keeps refusing a write, if Ready is True while the sync fails,
    or if a fault makes the controller delete a claim, a Secret, a Service or a StatefulSet.
    """

    def __init__(
        self,
        build: Callable[..., Built] | Sequence[Callable[..., Built]],
        scenario: Scenario,
        *,
        crds: Iterable[Loadable] = (),
        outside: Callable[[], Any] | None = None,
        outside_error: Callable[[str], Exception] = ConnectionError,
        invariants: Iterable[Check] = (),
        end_check: Check | None = None,
        masks: Iterable[str] = (),
        may_outlive: Collection[Kind] = (),
        without_faults: Collection[str] = (),
        workers: int = 1,
        most_syncs: int = MOST_SYNCS,
        quiet_period: float = 300.0,
        strict: bool = False,
    ) -> None:
        if not inspect.isgeneratorfunction(scenario):
            raise TypeError("the scenario must be a generator function: put `yield` between the user's steps")
        for name, given in {"crds": crds, "masks": masks, "without_faults": without_faults}.items():
            if isinstance(given, str | Mapping):
                raise TypeError(f"{name} takes a list, even of one")
        if unknown := sorted(set(without_faults) - set(FAULTS)):
            raise ValueError(f"{unknown[0]!r} is not a fault; they are {', '.join(FAULTS)}")
        builders = builders_of(build, outside)
        self._faults = [each for each in FAULTS if each not in without_faults]
        self._scenario = scenario
        self._setup = Setup(
            builders=builders,
            catalogue=catalogue_of(all_crds(builders, crds), builders),
            outside=outside,
            outside_error=outside_error,
            invariants=list(invariants),
            end_check=end_check,
            masks=[Mask(each) for each in masks],
            may_outlive=may_outlive,
            workers=workers,
            most_syncs=most_syncs,
            quiet_period=quiet_period,
            strict=strict,
        )
        self._fault_free_runs: dict[float, _RunResult] = {}

    def run(self, seeds: int | Iterable[int] = SEEDS) -> int:
        """Every single crash, failed write and failed read, then these random seeds: a number means from 1 to that.

        Returns the number of runs, or raises `SimulationError`.
        """
        __tracebackhide__ = True
        self.replay(0)
        chosen = self._seeds(seeds)
        for seed in chosen:
            self.replay(seed)
        return 1 + len(chosen)

    def replay(self, seed: int) -> None:
        """One run. 0 has no faults, a negative seed has a systematic one, and a positive seed has random ones."""
        __tracebackhide__ = True
        with no_logging(), raised_gc_threshold():
            seed = 0 if self._fault_free().failure else seed
            outcome = self._outcome(seed)
            if outcome.failure is None:
                del outcome  # or the next collection would find the run alive, and a later one would visit it again
                return
            run, _, failure, _ = self._shrunk(outcome) if seed else outcome
        assert failure is not None
        ending = f"To see it again: simulation.replay({seed})" if seed else "No fault is needed for that."
        text = run.environment.redacted(f"{numbered(run.environment.story)}\n\n{failure}")
        text = self._fault_free().run.environment.redacted(text)
        raise SimulationError(f"\n{text}\n\n{ending}", seed) from failure.__cause__

    def trace(self, seed: int) -> list[str]:
        """All that happens in one run, whether or not it fails."""
        with no_logging():
            environment = self._outcome(seed).run.environment
        return [environment.redacted(str(line)) for line in environment.story]

    def _seeds(self, random: int | Iterable[int]) -> list[int]:
        """The systematic ones, and then these."""
        with no_logging():
            systematic_seeds = range(-1, -len(self._trials) - 1, -1)
        return [*systematic_seeds, *(range(1, random + 1) if isinstance(random, int) else random)]

    def _fault_free(self, most_steps: float = math.inf) -> _RunResult:
        if most_steps not in self._fault_free_runs:
            outcome = self._play(Planned(), None, most_steps)
            if not outcome.failure and (second := self._play(Planned(), outcome.ending, most_steps)).failure:
                text = str(second.failure).partition("\n")[2] or second.failure
                outcome = second._replace(failure=Failure("chance", f"{_TWO_RUNS_DIFFER}\n{text}"))
            self._fault_free_runs[most_steps] = outcome
        return self._fault_free_runs[most_steps]

    @functools.cached_property
    def _trials(self) -> list[Trial]:
        # An end check is about the whole scenario. So is a part that fails without faults, as on a user's finalizer.
        run = self._fault_free().run
        is_alone = len(run.processes) == 1 and not run.environment.stand_ins
        trials = systematic(run.points, self._faults, cut_short=self._setup.end_check is None, is_alone=is_alone)
        return [each for each in trials if not self._fault_free(each.most_steps).failure]

    def _outcome(self, seed: int) -> _RunResult:
        whole = self._fault_free()
        if seed == 0:
            return whole
        if seed > 0:
            return self._play(ByChance(seed, len(whole.run.points), self._faults), whole.ending, math.inf)
        if -seed > len(self._trials):
            raise ValueError(f"this simulation has no seed {seed}: its systematic ones end at {-len(self._trials)}")
        return self._try(*self._trials[-seed - 1])

    def _try(self, plan: list[Deviation], most_steps: float) -> _RunResult:
        return self._play(Planned(plan), self._fault_free(most_steps).ending, most_steps)

    def _play(self, chooser: Chooser, expected: Ending | None, most_steps: float) -> _RunResult:
        run = Run(self._setup, self._scenario, chooser, most_steps)
        try:
            return _RunResult(run, judge(run, self._setup, expected), None, most_steps)
        except Failure as failure:
            return _RunResult(run, None, failure, most_steps)
        finally:
            run.end()

    def _shrunk(self, worst: _RunResult) -> _RunResult:
        """With every deviation left out that is not needed, and then every last step of the scenario."""
        rule = worst.failure and worst.failure.rule

        def first_failing(trials: Iterable[Trial]) -> _RunResult | None:
            outcomes = (self._try(*each) for each in trials if not self._fault_free(each.most_steps).failure)
            return next((each for each in outcomes if each.failure and each.failure.rule == rule), None)

        while found := first_failing([Trial(plan, worst.most_steps) for plan in simpler(worst.run.plan)]):
            worst = found
        shorter = range(1, worst.run.user.steps) if self._setup.end_check is None else ()
        return first_failing(Trial(worst.run.plan, steps) for steps in shorter) or worst


@contextmanager
def no_logging() -> Iterator[None]:
    """The kit logs each failure that it is dealt, and the story tells them better."""
    earlier = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(earlier)
