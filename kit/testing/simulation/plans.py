"""Where a run departs from the fault-free one.

A run is a fixed schedule and a few deviations from it. Each is tied to a named point, such as "the second time that
this write is about to be sent", so a plan still means much the same when some are left out. That is what shrinks it.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple, Protocol

FAULTS = ("crash", "lost reply", "refusal", "conflict", "lag", "relist", "recreate", "race")
# Nothing else can follow these at the same point.
FINAL = ("crash", "lost reply", "refusal")
COLLECTOR = "the garbage collector"
WORKLOADS = "the workload controllers"
RESTART = "restart"  # in a race, a process that is down starts again before the others have had their turns
STEP = "step "  # and its number: the label of the point after a step of the user


class Point(NamedTuple):
    """`phase` is `before` or `after` a write, before a `read`, `between` steps, or while a process is `down`."""

    phase: str
    label: str
    occurrence: int


class Action(NamedTuple):
    """`what` is a kind or an object; with none, it is the kind being written, or else all kinds, or the first object.

    `number` is a status, a process, or for how many of the user's steps a lag lasts.
    """

    fault: str
    what: str = ""
    number: int = 0


class Deviation(NamedTuple):
    point: Point
    action: Action


DOWN = Point("down", "", 0)  # just after the first crash


# The actions of one fault that are possible at a point.
Options = Callable[[str], Sequence[Action]]


class Chooser(Protocol):
    def at(self, point: Point, options: Options) -> Sequence[Action]: ...


class Planned:
    def __init__(self, plan: Sequence[Deviation] = ()) -> None:
        self._actions: dict[Point, list[Action]] = {}
        for point, action in plan:
            self._actions.setdefault(point, []).append(action)

    def at(self, point: Point, options: Options) -> Sequence[Action]:
        return self._actions.get(point, ())


class ByChance:
    """Each seed has its own few kinds of fault and its own number of them, since a bug needs just the right few."""

    def __init__(self, seed: int, points: int, allowed: Collection[str]) -> None:
        self._random = chance = Random(seed)
        self._faults = [
            each for each in FAULTS if chance.random() < (0.8 if each == "race" else 0.4) and each in allowed
        ]
        self._faults = self._faults or [each for each in FAULTS if each in allowed]
        self._left = chance.randint(2, 12)
        self._rate = self._left / max(points, 1)

    def at(self, point: Point, options: Options) -> Sequence[Action]:
        chance = self._random
        chosen: list[Action] = []
        rate = 0.5 if point.phase == "down" else self._rate
        while self._left and chance.random() < rate:
            faults = chance.sample(self._faults, len(self._faults))
            if not (possible := next(filter(None, map(options, faults)), None)):
                break
            chosen.append(action := chance.choice(possible))
            self._left, rate = self._left - 1, 0 if action.fault in FINAL else 0.4
        return chosen


class Trial(NamedTuple):
    plan: list[Deviation]
    most_steps: float = math.inf


def systematic(
    points: Mapping[Point, int], allowed: Collection[str], *, cut_short: bool, is_alone: bool
) -> list[Trial]:
    """For each side of each write: a crash, a crash while the user goes on, and the call's failure.

    Unless the process `is_alone`, a crash is also tried with a restart before anyone else acts. Each read fails once.
    For each step of the user: a relist that skips it, and the object made again before its dependents are collected.
    With `cut_short`, a fault is also tried with the scenario ending there, since later steps could hide its harm.
    """
    of_writes, of_steps, of_reads = [], [], []
    last_step = max(points.values(), default=0)
    for point, steps in points.items():
        can_end_here = cut_short and 0 < steps < last_step and " events" not in point.label
        if point.phase in ("before", "after"):
            crash = Deviation(point, Action("crash"))
            failure = Deviation(
                point, Action("refusal", number=500) if point.phase == "before" else Action("lost reply")
            )
            alone = [[crash], [failure], *[[Deviation(point, Action("lag")), failure]] * (point.phase == "after")]
            of_writes += [*map(Trial, alone), Trial([crash, Deviation(DOWN, Action("race", "user"))])]
            if not is_alone:
                of_writes.append(Trial([crash, Deviation(DOWN, Action("race", RESTART))]))
            if can_end_here:
                of_writes += [Trial(plan, steps) for plan in alone]
        elif point.phase == "read":
            plan = [Deviation(point, Action("refusal", number=500))]
            of_reads += [Trial(plan), *[Trial(plan, steps)] * can_end_here]
        elif point.label.startswith(STEP):
            of_steps.append(Trial([Deviation(point, Action("relist", number=1))]))
            of_steps.append(Trial([Deviation(point, Action("lag", COLLECTOR)), Deviation(point, Action("recreate"))]))
    return [
        trial for trial in of_writes + of_steps + of_reads if all(each.action.fault in allowed for each in trial.plan)
    ]


def simpler(plan: list[Deviation]) -> Iterator[list[Deviation]]:
    """Plans with fewer deviations, or earlier ones. Leaving one out often brings those after it forward."""
    for size in (3, 2, 1):
        for start in range(len(plan) - size + 1):
            before, after = plan[:start], plan[start + size :]
            yield before + after
            for steps in (1, 2, 3) if any(each.point.occurrence for each in after) else ():
                yield before + [_earlier(each, steps) for each in after]
    for index, each in enumerate(plan):
        if each.point.occurrence:
            yield [*plan[:index], _earlier(each, 1), *plan[index + 1 :]]


def _earlier(deviation: Deviation, steps: int) -> Deviation:
    point = deviation.point
    return deviation._replace(point=point._replace(occurrence=max(point.occurrence - steps, 0)))
