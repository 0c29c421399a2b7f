"""Which faults are tried in which scenario. There are far more than any budget, so their order matters."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from random import Random
from typing import NamedTuple

from kit.testing.explorer.case import Case
from kit.testing.explorer.health import Health
from kit.testing.explorer.samples import Samples
from kit.testing.explorer.steps import Create, Delete, Modify, Recreate
from kit.testing.explorer.walk import Route, Walk
from kit.testing.explorer.walker import Walker
from kit.testing.simulation.plans import COLLECTOR, DOWN, RESTART, STEP, WORKLOADS, Action, Deviation, Point

_RANDOM_EVERY = 10
# The sorts of fault take turns. A sort with a larger number gets fewer of them.
_SPACING = {
    "crash": 2,
    "stale cache": 2,
    "failed read": 4,
    "failed write": 4,
    "crash in a hurry": 5,
    "lost reply": 6,
    "hurry": 6,
    "down": 8,
    "quick restart": 10,
    "conflict": 12,
}


class FaultTrial(NamedTuple):
    """With a `seed`, the faults are chosen at random."""

    case: Case
    route: Route
    seed: int = 0


class _Candidate(NamedTuple):
    """Two with the same `likeness` probably hit the same code of the controller, so the second one can wait."""

    sort: str
    likeness: Hashable
    trial: FaultTrial


class _Stretch:
    """One step of a scenario, as it went without faults."""

    def __init__(self, case: Case, walk: Walk, number: int) -> None:
        self.case = case
        self.number = number
        self.step = case.script[number - 1]
        points = [each for each, step in walk.points.items() if step == number and " events" not in each.label]
        self.writes = [each for each in points if each.phase == "after"]
        self.reads = [each for each in points if each.phase == "read"]
        earlier = walk.snapshots.get(number - 1, walk.at_first)
        effects = Counter(
            (either.obj["kind"], "changed" if old and new else "created" if new else "deleted")
            for _, _, old, new in walk.snapshots[number].history[len(earlier.history) :]
            if (either := new or old) and not either.is_event
        )
        # By kind, for the kinds that the controller watches: how many events there are.
        self.events = {kind: sum(n for (each, _), n in effects.items() if each == kind) for kind in walk.watched_kinds}
        self.has_deletions = any(change == "deleted" for _, change in effects)
        lives = frozenset(each for each in effects if each[1] != "changed")
        work = frozenset(map(_plain, self.writes)) - {""}
        self.shape = type(self.step).__name__, work, lives
        is_rollout = lives <= {("Pod", "created"), ("Pod", "deleted"), ("ReplicaSet", "created")} and len(lives) != 1
        # Bugs hide where a controller takes several steps, and where objects come and go.
        is_eventful = isinstance(self.step, Modify) and (len(work) > 1 or not is_rollout)
        is_basic = case.field is None and (number == 1 or isinstance(self.step, Recreate | Delete))
        self.urgency = 0 if is_eventful else 1 if is_basic else 2


class FaultPlans:
    def __init__(self, samples: Samples, walker: Walker, health: Health) -> None:
        self._samples = samples
        self._walker = walker
        self._health = health

    def trials(self, sound: dict[Case, int]) -> Iterator[FaultTrial]:
        """Without end. `sound` tells how many steps of each case had no finding."""
        random = self._random({case: steps for case, steps in sound.items() if steps})
        for number, trial in enumerate(self._systematic(sound), 1):
            yield trial
            yield from itertools.islice(random, number % _RANDOM_EVERY == 0)
        yield from random

    def _random(self, sound: dict[Case, int]) -> Iterator[FaultTrial]:
        cases = list(sound)
        for seed in itertools.count(1) if cases else ():
            case = (chance := Random(seed)).choice(cases)
            hurried = chance.choice([0, *(each for each in range(1, sound[case]) if self._may_hurry(case, each))])
            yield FaultTrial(case, self._route(case, sound[case])._replace(hurried=hurried), seed)

    def _systematic(self, sound: dict[Case, int]) -> list[FaultTrial]:
        steps = ((case, number) for case in sound for number in range(1, sound[case] + 1))
        stretches = [
            _Stretch(case, self._walker.walk(case.script), at) for case, at in steps if self._is_clear(case, at)
        ]
        seen: Counter[Hashable] = Counter()
        places: Counter[Hashable] = Counter()
        ranked: dict[Route, tuple[tuple[int, int], FaultTrial]] = {}
        for stretch in sorted(stretches, key=lambda each: each.urgency):
            for sort, likeness, trial in self._candidates(stretch, can_go_on=stretch.number < sound[stretch.case]):
                only_sets_the_scene = trial.route.quick_start and len(trial.route.script) == 1
                if not (trial.route in ranked or only_sets_the_scene):
                    seen[sort, likeness] += 1
                    # The eventful changes take turns with the other steps.
                    places[queue := (sort, seen[sort, likeness], stretch.urgency > 0)] += 1
                    ranked[trial.route] = (seen[sort, likeness], places[queue] * _SPACING[sort]), trial
        return [trial for _, trial in sorted(ranked.values(), key=lambda each: each[0])]

    def _candidates(self, stretch: _Stretch, *, can_go_on: bool) -> Iterator[_Candidate]:
        case, number, shape, writes = stretch.case, stretch.number, stretch.shape, stretch.writes
        start = Point("between", f"{STEP}{number}", 0)

        def trial(*plan: tuple[Point, Action], hurried: bool = False) -> FaultTrial:
            deviations = tuple(Deviation(*each) for each in plan)
            route = self._route(case, number + hurried)._replace(plan=deviations, hurried=number * hurried)
            return FaultTrial(case, route)

        for point, following in itertools.pairwise([*writes, None]):
            assert point is not None
            gap = _plain(point), _plain(following) if following else ""
            where = (shape, gap) if any(gap) else shape[0]
            crash, before = (point, Action("crash")), point._replace(phase="before")
            yield _Candidate("crash", where, trial(crash))
            yield _Candidate("quick restart", (shape[0], gap), trial(crash, (DOWN, Action("race", RESTART))))
            call = shape[0], gap[0]
            yield _Candidate("failed write", call, trial((before, Action("refusal", number=500))))
            yield _Candidate("lost reply", call, trial((point, Action("lag")), (point, Action("lost reply"))))
            if not point.label.endswith("()"):
                yield _Candidate("conflict", call, trial((before, Action("conflict"))))
        for point in stretch.reads:
            likeness = shape[0], _plain(point), min(point.occurrence, 1)
            yield _Candidate("failed read", likeness, trial((point, Action("refusal", number=500))))
        yield from self._stale_caches(stretch, lambda action: trial((start, action)))
        if number > 1:
            yield _Candidate("down", shape, trial((start, Action("crash"))))
        if can_go_on and self._may_hurry(case, number):
            following_step = type(case.script[number]).__name__
            for name in (WORKLOADS, *(kind for kind, count in stretch.events.items() if count)):
                lag = start, Action("lag", name, 1)
                yield _Candidate("hurry", (name, shape, following_step), trial(lag, hurried=True))
            for point in filter(_plain, writes):
                plan = (point, Action("crash")), (DOWN, Action("race", "user"))
                yield _Candidate("crash in a hurry", (_plain(point), shape, following_step), trial(*plan, hurried=True))

    def _stale_caches(self, stretch: _Stretch, trial: Callable[[Action], FaultTrial]) -> Iterator[_Candidate]:
        """If the cache of the changed sample falls behind, the change merely comes later, so that can wait."""
        primary = {self._samples.inputs.objects[each]["kind"] for each in self._samples.primary}
        for kind, count in stretch.events.items():
            is_dull = kind in primary and isinstance(stretch.step, Create | Modify)
            for fault in ("relist", "lag")[: min(count, 2)]:
                likeness = None if is_dull else (kind, stretch.shape)
                yield _Candidate("stale cache", likeness, trial(Action(fault, kind)))
        if stretch.has_deletions and not isinstance(stretch.step, Modify):
            yield _Candidate("stale cache", stretch.shape, trial(Action("lag", COLLECTOR)))

    def _route(self, case: Case, steps: int) -> Route:
        return self._walker.walk(case.script).route._replace(script=case.script[:steps])

    def _is_clear(self, case: Case, number: int) -> bool:
        snapshot = self._walker.walk(case.script).snapshots.get(number)
        return snapshot is not None and self._health.is_clear(snapshot)

    def _may_hurry(self, case: Case, number: int) -> bool:
        """Whether the step after this one should have the same outcome, however soon it comes."""
        first, second = case.script[number - 1 : number + 1]
        ends_life = isinstance(second, Delete) and second.indexes == self._samples.primary
        if not (isinstance(first, Create | Modify) and (isinstance(second, Modify) or ends_life)):
            return False
        is_clear = self._is_clear(case, number) and self._is_clear(case, number + 1)
        return is_clear and not self._samples.is_paused(second.inputs)


def _plain(point: Point) -> str:
    """Its call without numbers, which tell only which member is meant. It is empty for a write of a status."""
    return "" if "/status" in point.label else re.sub(r"\d+", "", point.label)
