"""Which faults are tried in which scenario, and the rules for a run with faults."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from random import Random
from typing import NamedTuple

from kit.testing.explorer import judge as rules
from kit.testing.explorer.case import Case
from kit.testing.explorer.health import Health
from kit.testing.explorer.samples import Samples
from kit.testing.explorer.steps import Change, Create, Delete, Tamper
from kit.testing.explorer.walk import Route, Walk
from kit.testing.explorer.walker import Moment, Walker
from kit.testing.simulation.plans import (
    COLLECTOR,
    DOWN,
    FAULTS,
    RESTART,
    STEP,
    WORKLOADS,
    Action,
    ByChance,
    Deviation,
    Point,
    simpler,
)
from kit.testing.simulation.strict_rules import Violation, destroyed

_WITHOUT = "in the run without faults"
_BY_CHANCE = [each for each in FAULTS if each != "recreate"]  # a scenario of its own does that
_RANDOM_EVERY = 8
# The sorts of fault take turns. A sort with a larger number gets fewer of them.
_SPACING = {
    "crash": 1,
    "failed read": 2,
    "stale cache": 1,
    "failed write": 2,
    "lost reply": 2,
    "down": 3,
    "hurry": 2,
    "crash in a hurry": 2,
    "quick restart": 4,
    "conflict": 5,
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


class Faults:
    def __init__(self, samples: Samples, walker: Walker, health: Health, judge: rules.Judge) -> None:
        self._samples = samples
        self._walker = walker
        self._health = health
        self._judge = judge

    def trials(self, sound: dict[Case, int]) -> Iterator[FaultTrial]:
        """Without end. `sound` tells how many steps of each case had no finding."""
        random = self._random({case: steps for case, steps in sound.items() if steps})
        for number, trial in enumerate(self._systematic(sound), 1):
            yield trial
            yield from itertools.islice(random, number % _RANDOM_EVERY == 0)
        yield from random

    def play(self, trial: FaultTrial) -> tuple[Moment, list[Violation]]:
        """Returns the first moment with violations, and those violations."""
        chance = None
        if trial.seed:
            chance = ByChance(trial.seed, len(self._walker.walk(trial.case.script).points), _BY_CHANCE)
        return self._violations(trial.case, self._walker.play(trial.route, chance=chance))

    def shrunk(self, case: Case, moment: Moment, violations: list[Violation]) -> tuple[Moment, list[Violation]]:
        """The same first violation, with each fault left out that it does not need."""
        plan, whole = moment.walk.plan, moment.walk.route._replace(script=case.script[: moment.step])
        routes = [whole._replace(plan=tuple(each)) for each in simpler(plan)]
        routes += [Route(whole.script, tuple(plan))] * bool(whole.hurried)
        for route in dict.fromkeys(each for each in routes if each.plan or each.hurried):
            other, found = self._violations(case, self._walker.play(route))
            if found and found[0][:2] == violations[0][:2]:
                return self.shrunk(case, other, found)
        return moment, violations

    def _violations(self, case: Case, walk: Walk) -> tuple[Moment, list[Violation]]:
        reference = self._walker.walk(case.script)
        first = min((walk.points[each.point] for each in walk.plan), default=walk.route.hurried)
        for number in sorted(walk.snapshots.keys() & reference.snapshots.keys()):
            if number >= first and (found := self._at(case, Moment(reference, number), Moment(walk, number))):
                return Moment(walk, number), found
        return Moment(walk, walk.user.steps), rules.violations_of_failure(walk)

    def _at(self, case: Case, reference: Moment, here: Moment) -> list[Violation]:
        health, expected, snapshot = self._health, reference.snapshot, here.snapshot
        known = {each[:2] for each in expected.violations}
        strict = [each for each in snapshot.violations if each[:2] not in known]
        if strict := strict or list(destroyed(snapshot.deleted, expected.deleted, set(map(str, expected.objects)))):
            return strict
        step = case.script[here.step - 1]
        if not health.is_clear(expected) or (isinstance(step, Change) and step.broken):
            return []
        if here.walk.route.hurried and health.is_turned_down(snapshot) and not isinstance(step, Delete):
            return []  # a controller may refuse a change while it is busy with the last one
        if not rules.unfinished_deletions(expected) and (stuck := rules.unfinished_deletions(snapshot)):
            return stuck
        differences = [
            each
            for each in self._walker.differences(reference, here)
            # A status may keep a note of a failure.
            if (each.title, each.path) not in self._judge.records
            and not (each.path[:1] == ("status",) and each.expected is None)
        ]
        if found := rules.violations_of_differences(
            differences, _WITHOUT, "drift" if isinstance(step, Tamper) else None
        ):
            return found
        if trouble := health.trouble(snapshot):
            return [rules.violation_of_trouble(trouble, _WITHOUT, "stuck")]
        if left := sorted((snapshot.claims - expected.claims) & expected.deleted_claims):
            return [rules.left_claim(left[0], _WITHOUT)]
        known = {each[:2] for each in self._judge.stale_pods(expected)}
        stale = (each for each in self._judge.stale_pods(snapshot) if each[:2] not in known)
        return [] if isinstance(step, Tamper) else list(stale)

    def _random(self, sound: dict[Case, int]) -> Iterator[FaultTrial]:
        cases = list(sound)
        for seed in itertools.count(1) if cases else ():
            case = (chance := Random(seed)).choice(cases)
            hurried = chance.choice([0, *(each for each in range(1, sound[case]) if self._may_hurry(case, each))])
            yield FaultTrial(case, Route(case.script[: sound[case]], hurried=hurried), seed)

    def _systematic(self, sound: dict[Case, int]) -> list[FaultTrial]:
        seen: Counter[Hashable] = Counter()
        places: Counter[Hashable] = Counter()
        ranked: dict[Route, tuple[tuple[int, int], FaultTrial]] = {}
        for case, steps in sound.items():
            for number in range(1, steps + 1):
                for sort, likeness, trial in self._in_step(case, number, can_go_on=number < steps):
                    if trial.route not in ranked:
                        seen[sort, likeness] += 1
                        places[sort, repeats := seen[sort, likeness]] += 1
                        ranked[trial.route] = (repeats, places[sort, repeats] * _SPACING[sort]), trial
        return [trial for _, trial in sorted(ranked.values(), key=lambda each: each[0])]

    def _in_step(self, case: Case, number: int, *, can_go_on: bool) -> Iterator[_Candidate]:
        walk = self._walker.walk(case.script)
        if number not in walk.snapshots or not self._health.is_clear(walk.snapshots[number]):
            return
        sort_of_step, start = type(case.script[number - 1]).__name__, Point("between", f"{STEP}{number}", 0)
        points = [each for each, step in walk.points.items() if step == number and " events" not in each.label]
        writes = [each for each in points if each.phase == "after"]
        effects = _effects(walk, number)
        shape = sort_of_step, frozenset(each.label for each in writes), effects
        changed = [kind for kind in walk.watched_kinds if any(each[0] == kind for each in effects)]

        def trial(*plan: tuple[Point, Action], hurried: bool = False) -> FaultTrial:
            deviations = tuple(Deviation(*each) for each in plan)
            return FaultTrial(case, Route(case.script[: number + hurried], deviations, number * hurried))

        for point, following in zip(writes, [*writes[1:], start][: len(writes)], strict=True):
            gap = sort_of_step, point.label, following.label * (following is not start)
            crash, before = (point, Action("crash")), point._replace(phase="before")
            yield _Candidate("crash", gap, trial(crash))
            yield _Candidate("failed write", gap, trial((before, Action("refusal", number=500))))
            yield _Candidate("lost reply", gap, trial((point, Action("lag")), (point, Action("lost reply"))))
            yield _Candidate("quick restart", gap, trial(crash, (DOWN, Action("race", RESTART))))
            if not point.label.endswith("()"):
                yield _Candidate("conflict", gap[:2], trial((before, Action("conflict"))))
        for point in points:
            if point.phase == "read":
                yield _Candidate("failed read", (point.label, shape), trial((point, Action("refusal", number=500))))
        for kind, fault in itertools.product(changed, ("relist", "lag")):
            yield _Candidate("stale cache", (kind, fault, shape), trial((start, Action(fault, kind))))
        if any(change == "deleted" for _, change in effects):
            yield _Candidate("stale cache", shape, trial((start, Action("lag", COLLECTOR))))
        if number > 1:
            yield _Candidate("down", shape, trial((start, Action("crash"))))
        if can_go_on and self._may_hurry(case, number):
            both = shape, type(case.script[number]).__name__, _effects(walk, number + 1)
            for name in (WORKLOADS, *changed):
                yield _Candidate("hurry", (name, both), trial((start, Action("lag", name, 1)), hurried=True))
            for point in writes:
                plan = (point, Action("crash")), (DOWN, Action("race", "user"))
                yield _Candidate("crash in a hurry", (point.label, *both[1:]), trial(*plan, hurried=True))

    def _may_hurry(self, case: Case, number: int) -> bool:
        """Whether the step after this one should have the same outcome, however soon it comes."""
        first, second = case.script[number - 1 : number + 1]
        snapshots = self._walker.walk(case.script).snapshots
        is_clear = all(each in snapshots and self._health.is_clear(snapshots[each]) for each in (number, number + 1))
        ends_life = isinstance(second, Delete) and second.indexes == self._samples.primary
        if not (is_clear and isinstance(first, Create | Change) and (isinstance(second, Change) or ends_life)):
            return False
        return not self._samples.is_paused(second.inputs)


def _effects(walk: Walk, number: int) -> frozenset[tuple[str, str]]:
    """The kinds that were written in this step, each with whether an object was created, changed or deleted."""
    earlier = walk.snapshots.get(number - 1, walk.at_first)
    return frozenset(
        (either.obj["kind"], "changed" if old and new else "created" if new else "deleted")
        for _, _, old, new in walk.snapshots[number].history[len(earlier.history) :]
        if (either := new or old) and not either.is_event
    )
