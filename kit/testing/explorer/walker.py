"""Plays routes, remembers those without faults, and compares their snapshots."""

import weakref
from typing import NamedTuple

from kit.testing.explorer.comparison import Difference, Noise
from kit.testing.explorer.inputs import Inputs
from kit.testing.explorer.snapshot import Snapshot
from kit.testing.explorer.steps import Create, Delete, Script
from kit.testing.explorer.walk import Answers, Route, Walk
from kit.testing.fake.refusals import NotModelledError
from kit.testing.simulation.plans import ByChance
from kit.testing.simulation.setup import Setup


class Moment(NamedTuple):
    """The rest after one step of a walk."""

    walk: Walk
    step: int

    @property
    def snapshot(self) -> Snapshot:
        return self.walk.snapshots[self.step]


class Walker:
    def __init__(self, setup: Setup, answers: Answers) -> None:
        self.primary: tuple[int, ...] = ()  # the indexes of the samples that the controller syncs
        self.runs = 0
        self.noise = Noise()
        self._setup = setup
        self._answers = answers
        self._walks: dict[Script, Walk] = {}
        self._repeated: dict[Route, Walk] = {}
        self._shifted: weakref.WeakSet[Walk] = weakref.WeakSet()

    def play(self, route: Route, *, shifted: bool = False, chance: ByChance | None = None) -> Walk:
        self.runs += 1
        walk = Walk(self._setup, self._answers, route, shifted=shifted, chance=chance)
        if walk.failure and isinstance(walk.failure.__cause__, NotModelledError):
            raise walk.failure.__cause__  # that is the fake's limit, and not the controller's bug
        return walk

    def walk(self, script: Script) -> Walk:
        """Without faults."""
        if script not in self._walks:
            self._walks[script] = self.play(Route(script, quick_start=script != self.life(script[0].inputs)))
        return self._walks[script]

    def repeated(self, walk: Walk) -> Walk:
        """Only what is random differs in it."""
        if walk.route not in self._repeated:
            self._repeated[walk.route] = self.play(walk.route)
        return self._repeated[walk.route]

    def redacted(self, text: str, walk: Walk) -> str:
        """A finding about this walk may also quote any walk without faults."""
        for each in (walk, *self._walks.values()):
            text = each.environment.redacted(text)
        return text

    def life(self, inputs: Inputs) -> Script:
        return Create(inputs), Delete(inputs, self.primary)

    def fresh(self, inputs: Inputs) -> Moment | None:
        """These objects just after they were created, unless that fails."""
        walk = self.walk(self.life(inputs))
        return Moment(walk, 1) if walk.snapshots else None

    def differences(self, expected: Moment, found: Moment, *, of_all: bool = False) -> list[Difference]:
        """A difference counts only once shifted walks have shown that it is not in something generated."""
        for moment in (None, expected, found):
            if moment:
                self.learn_noise(moment.walk)
            if not (left := list(self.noise.differences(expected.snapshot, found.snapshot, of_all=of_all))):
                return []
        if not of_all:
            # A controller that reads the real clock shows that only in a walk that is played now.
            self._learn_from_shifted(expected.walk)
            left = list(self.noise.differences(expected.snapshot, found.snapshot))
        return left

    def learn_noise(self, walk: Walk) -> None:
        if walk not in self._shifted:
            self._shifted.add(walk)
            self._learn_from_shifted(walk)

    def _learn_from_shifted(self, walk: Walk) -> None:
        shifted = self.play(walk.route._replace(plan=tuple(walk.plan)), shifted=True)
        if shifted.plan == walk.plan:  # or else the harm of a fault would pass for noise
            for step in walk.snapshots.keys() & shifted.snapshots.keys():
                self.noise.learn(walk.snapshots[step], shifted.snapshots[step])
