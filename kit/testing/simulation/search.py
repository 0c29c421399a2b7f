"""Many runs, and the shortest story of the first that fails."""

import functools
import inspect
import logging
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from kit.objects import Kind
from kit.objects.codec import Json
from kit.testing.fake.kinds import Catalogue
from kit.testing.scene import Source, objects_in
from kit.testing.simulation.end_state import Mask
from kit.testing.simulation.plans import FAULTS, ByChance, Chooser, Deviation, Planned, simpler, systematic
from kit.testing.simulation.run import Run
from kit.testing.simulation.setup import Check, Failure, Setup
from kit.testing.simulation.story import numbered
from kit.testing.simulation.user import Scenario
from kit.testing.simulation.verdict import judge
from kit.testing.world import Built

SEEDS = 200


class SimulationError(AssertionError):
    """Its text is the story. `seed` is for `Simulation.replay`."""

    def __init__(self, text: str, seed: int) -> None:
        super().__init__(text)
        self.seed = seed


class _Outcome(NamedTuple):
    run: Run
    state: Json | None
    failure: Failure | None


class Simulation:
    """Runs what `build` makes against `scenario`, over and over, with faults.

    `build` takes informers, and the outside system if there is one, and returns a kit or several. A list of such
    functions is several processes. `scenario` is a generator function that takes a `Scene` and yields between steps.
    """

    def __init__(
        self,
        build: Callable[..., Built] | Sequence[Callable[..., Built]],
        scenario: Scenario,
        *,
        crds: Iterable[Source] = (),
        outside: Callable[[], Any] | None = None,
        outside_error: Callable[[str], Exception] = ConnectionError,
        invariants: Iterable[Check] = (),
        end_check: Check | None = None,
        masks: Iterable[str] = (),
        may_outlive: Collection[Kind] = (),
        without: Collection[str] = (),
        workers: int = 1,
        most_syncs: int = 500,
    ) -> None:
        if not inspect.isgeneratorfunction(scenario):
            raise TypeError("the scenario must be a generator function: put `yield` between the user's steps")
        if outside is not None and not callable(getattr(outside(), "state", None)):
            raise TypeError("the outside system needs a method state(), which returns what it holds as plain data")
        if unknown := sorted(set(without) - set(FAULTS)):
            raise ValueError(f"{unknown[0]!r} is not a fault; they are {', '.join(FAULTS)}")
        catalogue = Catalogue()
        for crd in (crd for source in crds for crd in objects_in(source)):
            catalogue.install(crd)
        self._faults = [each for each in FAULTS if each not in without]
        self._setup = Setup(
            builders=[build] if callable(build) else list(build),
            scenario=scenario,
            catalogue=catalogue,
            outside=outside,
            outside_error=outside_error,
            invariants=list(invariants),
            end_check=end_check,
            masks=[Mask(each) for each in masks],
            may_outlive=may_outlive,
            workers=workers,
            most_syncs=most_syncs,
        )

    def run(self, seeds: int | Iterable[int] = SEEDS) -> int:
        """Every single crash and failed write, then these random seeds: a number means from 1 to that.

        Returns the number of runs, or raises `SimulationError`.
        """
        __tracebackhide__ = True
        self.replay(0)
        chosen = [*range(-1, -len(self._plans) - 1, -1), *(range(1, seeds + 1) if isinstance(seeds, int) else seeds)]
        for seed in chosen:
            self.replay(seed)
        return 1 + len(chosen)

    def replay(self, seed: int) -> None:
        """One run. 0 has no faults, a negative seed has a systematic one, and a positive seed has random ones."""
        __tracebackhide__ = True
        with _no_logging():
            seed = 0 if self._fault_free.failure else seed
            outcome = self._outcome(seed)
            if outcome.failure is None:
                return
            run, _, failure = self._shrunk(outcome) if seed else outcome
        assert failure is not None
        replay = f"To see it again: simulation.replay({seed})" if seed else "No fault is needed for that."
        raise SimulationError(f"\n{numbered(run.stage.story)}\n\n{failure}\n\n{replay}", seed) from failure.__cause__

    def trace(self, seed: int) -> list[str]:
        """All that happens in one run, whether or not it fails."""
        with _no_logging():
            return [str(line) for line in self._outcome(seed).run.stage.story]

    @functools.cached_property
    def _fault_free(self) -> _Outcome:
        first = self._play(Planned(), None)
        if first.failure or not (second := self._play(Planned(), first.state)).failure:
            return first
        advice = "Take time and chance from client.clock, and keep no state between runs"
        return second._replace(failure=Failure("chance", f"Two runs differ. {advice}. {second.failure}"))

    @functools.cached_property
    def _plans(self) -> list[list[Deviation]]:
        return systematic(self._fault_free.run.points, self._faults)

    def _outcome(self, seed: int) -> _Outcome:
        if seed == 0:
            return self._fault_free
        if -seed > len(self._plans):
            raise ValueError(f"this simulation has no seed {seed}: its systematic ones end at {-len(self._plans)}")
        chooser = (
            Planned(self._plans[-seed - 1])
            if seed < 0
            else ByChance(seed, len(self._fault_free.run.points), self._faults)
        )
        return self._play(chooser, self._fault_free.state)

    def _play(self, chooser: Chooser, expected: Json | None, most_steps: float = math.inf) -> _Outcome:
        run = Run(self._setup, chooser, most_steps)
        try:
            return _Outcome(run, judge(run, self._setup, expected), None)
        except Failure as failure:
            return _Outcome(run, None, failure)

    def _shrunk(self, worst: _Outcome) -> _Outcome:
        """With every deviation left out that is not needed, and then every last step of the scenario."""
        rule, expected = worst.failure and worst.failure.rule, self._fault_free.state

        def failing(plan: list[Deviation], expected: Json | None, most_steps: float = math.inf) -> _Outcome | None:
            outcome = self._play(Planned(plan), expected, most_steps)
            return outcome if outcome.failure and outcome.failure.rule == rule else None

        while found := next(filter(None, (failing(each, expected) for each in simpler(worst.run.plan))), None):
            worst = found
        for steps in range(1, worst.run.user.steps) if self._setup.end_check is None else ():
            fault_free = self._play(Planned(), None, steps)
            if not fault_free.failure and (found := failing(worst.run.plan, fault_free.state, steps)):
                return found
        return worst


@contextmanager
def _no_logging() -> Iterator[None]:
    """The kit logs each failure that it is dealt, and the story tells them better."""
    earlier = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(earlier)
