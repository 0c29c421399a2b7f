"""The rules for a run with faults. Each rest is compared with the same rest of the run without faults."""

from collections.abc import Iterator

from kit.testing.explorer.case import Case
from kit.testing.explorer.comparison import Difference
from kit.testing.explorer.fault_plans import FaultTrial
from kit.testing.explorer.health import Health
from kit.testing.explorer.judge import Judge
from kit.testing.explorer.snapshot import CLAIM, Snapshot
from kit.testing.explorer.steps import Create, Delete, Modify, Recreate, Tamper
from kit.testing.explorer.violations import (
    left_claim,
    unfinished_deletions,
    violation_of_trouble,
    violations_of_differences,
    violations_of_failure,
)
from kit.testing.explorer.walk import Walk
from kit.testing.explorer.walker import Moment, Walker
from kit.testing.simulation.masks import OUTSIDE
from kit.testing.simulation.plans import (
    COLLECTOR,
    FAULTS,
    ByChance,
    simpler,
)
from kit.testing.simulation.strict_rules import Violation, destroyed

_WITHOUT = "in the run without faults"
_BY_CHANCE = [each for each in FAULTS if each != "recreate"]  # a scenario of its own does that


class FaultJudge:
    def __init__(self, walker: Walker, health: Health, judge: Judge) -> None:
        self._walker = walker
        self._health = health
        self._judge = judge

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
        routes += [whole._replace(plan=tuple(plan), hurried=0)] * bool(whole.hurried)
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
        return Moment(walk, walk.user.steps), violations_of_failure(walk)

    def _at(self, case: Case, reference: Moment, here: Moment) -> list[Violation]:
        health, expected, snapshot = self._health, reference.snapshot, here.snapshot
        known = {each[:2] for each in expected.violations}
        strict = [each for each in snapshot.violations if each[:2] not in known]
        if strict := strict or list(destroyed(snapshot.deleted, expected.deleted, set(map(str, expected.objects)))):
            return strict
        if overwritten := list(_overwritten(reference, here)):
            return overwritten
        step = case.script[here.step - 1]
        if not health.is_clear(expected) or (isinstance(step, Modify) and step.broken):
            return []
        if here.walk.route.hurried and health.is_turned_down(snapshot) and not isinstance(step, Delete):
            return []  # a controller may refuse a change while it is busy with the last one
        if not unfinished_deletions(expected) and (stuck := unfinished_deletions(snapshot)):
            return stuck
        differences = self._differences(reference, here)
        if found := violations_of_differences(differences, _WITHOUT, "drift" if isinstance(step, Tamper) else None):
            return [_with_hint(each, here) for each in found]
        if trouble := health.trouble(snapshot):
            return [violation_of_trouble(trouble, _WITHOUT, "stuck")]
        # Where a deletion keeps the claims, one that a scale-down would have deleted before it may stay too.
        earlier = reference.walk.snapshots[here.step - 1].deleted_claims if isinstance(step, Delete) else set()
        if left := sorted((snapshot.claims - expected.claims) & (expected.deleted_claims - earlier)):
            return [left_claim(left[0], _WITHOUT)]
        known = {each[:2] for each in self._judge.stale_pods(expected)}
        stale = (each for each in self._judge.stale_pods(snapshot) if each[:2] not in known)
        return [] if isinstance(step, Tamper) else list(stale)

    def _differences(self, reference: Moment, here: Moment) -> list[Difference]:
        found = self._walker.differences(reference, here)
        if not (found or here.walk.route.hurried):
            # The controller has seen the same specs, so it should also have made what it only ever creates.
            others = self._walker.differences(reference, here, of_all=True)
            found = [each for each in others if (each.kind == CLAIM if each.path else not each.is_surplus)]
        elif here.walk.route.hurried and isinstance(here.walk.route.script[here.step - 1], Delete):
            # What a deletion keeps on purpose depends on how far the controller had come.
            keeps_outside = reference.snapshot.outside != reference.walk.at_first.outside
            found = [each for each in found if each.is_surplus and not (each.kind == OUTSIDE and keeps_outside)]
        # A status may keep a note of a failure.
        found = [each for each in found if not (each.path[:1] == ("status",) and each.expected is None)]
        return [each for each in found if (each.title, each.path) not in self._judge.records]


def _with_hint(violation: Violation, here: Moment) -> Violation:
    is_made_again = here.step > 1 and isinstance(here.walk.route.script[here.step - 1], Create | Recreate)
    if not (is_made_again and any(each.action.what == COLLECTOR for each in here.walk.plan)):
        return violation
    hint = "The children of the deleted object were still there. Does the controller check a child's owner by its UID?"
    return violation._replace(text=f"{violation.text}\n{hint} client.apply(child, owner=obj) does.")


def _overwritten(reference: Moment, here: Moment) -> Iterator[Violation]:
    """A Secret's value that is replaced is as lost as one that is deleted. That shows even if the value is random."""
    earlier = max((each for each in here.walk.snapshots if each < here.step), default=None)
    if earlier is None:
        return
    was, now = _secret_values(here.walk.snapshots[earlier]), _secret_values(here.snapshot)
    between = [_secret_values(reference.walk.snapshots[each]) for each in range(earlier, here.step + 1)]
    for (title, key), value in was.items():
        is_kept = len({each.get((title, key)) for each in between}) == 1 and (title, key) in between[0]
        if is_kept and now.get((title, key), value) != value:
            text = f"The controller replaces the value of {key} in {title} here. {_WITHOUT.capitalize()}, it keeps it."
            yield Violation("destroyed", title, text, "Secret")


def _secret_values(snapshot: Snapshot) -> dict[tuple[str, str], str]:
    secrets = (obj for obj in snapshot.objects if obj["kind"] == "Secret" and obj.uid in snapshot.children)
    return {(str(obj), key): value for obj in secrets for key, value in (obj.get("data") or {}).items()}
