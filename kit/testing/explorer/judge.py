"""The rules for a run without faults. Each rest is compared with the same objects made afresh."""

import re
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from kit.testing.explorer.case import Case
from kit.testing.explorer.comparison import Difference
from kit.testing.explorer.deletion_judge import DeletionJudge
from kit.testing.explorer.effects import moved
from kit.testing.explorer.health import Health
from kit.testing.explorer.inputs import Inputs
from kit.testing.explorer.samples import Samples
from kit.testing.explorer.snapshot import LeafPath, Snapshot
from kit.testing.explorer.stale_pods import PLAIN_MOUNT, restarted_for, stale_uses
from kit.testing.explorer.steps import Create, Delete, Modify, Tamper
from kit.testing.explorer.violations import (
    left_claim,
    violation_of_trouble,
    violations_of_differences,
    violations_of_failure,
)
from kit.testing.explorer.walk import Walk
from kit.testing.explorer.walker import Moment, Walker
from kit.testing.simulation.strict_rules import Violation

_COUNTER = re.compile(r"annotations|labels|revision|generation|epoch|serial", re.IGNORECASE)
_RECORD = re.compile(r"^status\.|annotations.*[^a-z](prev|prior(?!ity)|last)", re.IGNORECASE)
_AFRESH = "when the same objects are created afresh"


class Judge:
    """Some rules need to know what the controller does in other runs.

    `lessons` counts what the judge has learnt of that. A case in `doubtful` should be judged again after each lesson.
    """

    def __init__(self, samples: Samples, walker: Walker, health: Health) -> None:
        self.doubtful: dict[Case, None] = {}
        self.records: set[tuple[str, LeafPath]] = set()  # the leaves that count or remember what has happened
        self._walker = walker
        self._health = health
        self._samples = samples
        self._deletions = DeletionJudge(samples, walker, health)
        self._needs_restart: set[tuple[str, str]] = set()
        self._claims_deleted: set[tuple[Hashable, str]] = set()  # each with the field whose change has deleted it

    @property
    def lessons(self) -> int:
        return len(self._needs_restart) + len(self._claims_deleted)

    def violations(self, case: Case, walk: Walk, number: int) -> list[Violation]:
        """At the rest after the step that has this number."""
        if number not in walk.snapshots:
            found = violations_of_failure(walk) if walk.user.steps == number else []
            return [each for each in found if not self._is_excused(each, case, case.script[number - 1].inputs)]
        here, step = Moment(walk, number), case.script[number - 1]
        self._health.learn(here.snapshot, walk.snapshots.get(number - 1))
        if strict := [each for each in here.snapshot.violations if not self._is_excused(each, case, step.inputs)]:
            return strict
        if isinstance(step, Delete):
            return self._deletions.violations(step, here) if step.indexes == self._walker.primary else []
        found = self._of_state(case, here) if number > 1 else []
        if found or isinstance(step, Tamper) or not self._health.is_clear(here.snapshot):
            return found
        if isinstance(step, Modify):
            self._needs_restart |= restarted_for(walk.snapshots[number - 1], here.snapshot)
        return list(self.stale_pods(here.snapshot, lambda: self.doubtful.setdefault(case)))

    def stale_pods(self, snapshot: Snapshot, on_doubt: Callable[[], object] = tuple) -> Iterator[Violation]:
        for pod, config, key, way in stale_uses(snapshot):
            text = f"{pod} still runs with an older value of the key {key} of {config}, which it reads through {way}."
            if config.startswith("Secret"):
                text += " If that value is generated, create the Secret only once, with ctx.once or create_only=True."
            if way != PLAIN_MOUNT:
                yield Violation("stale Pod", config, text, config.split()[0])
            elif (config, key) in self._needs_restart:
                text += " In another run, the controller restarts the Pods when that key changes."
                yield Violation("stale Pod", config, text, config.split()[0])
            else:
                on_doubt()

    def _is_excused(self, violation: Violation, case: Case, inputs: Inputs) -> bool:
        """An invented value may make no sense. It is enough that the user is then warned.

        A CRD says which values must not cause a crash, but nothing says that of the data in another object.
        """
        if not case.is_invented or inputs == (case.field and case.field.base):
            return False
        if violation.rule == "crash":
            return case.field is not None and not case.field.is_open
        if violation.rule != "refused" or (fresh := self._walker.fresh(inputs)) is None:
            return False
        return fresh.snapshot.has_warned and any(each.rule == "refused" for each in fresh.snapshot.violations)

    def _of_state(self, case: Case, here: Moment) -> list[Violation]:
        health, snapshot, before = self._health, here.snapshot, here.walk.snapshots[here.step - 1]
        earlier, step = case.script[here.step - 2], case.script[here.step - 1]
        fresh = self._walker.fresh(step.inputs)
        if (isinstance(step, Modify) and step.broken) or fresh is None or not health.is_clear(fresh.snapshot):
            return []
        if (isinstance(step, Tamper) and not step.expects_repair) or self._is_paused(step.inputs, fresh):
            return []
        was_broken = not health.is_clear(before) or (isinstance(earlier, Modify) and bool(earlier.broken))
        is_recovery = was_broken and (isinstance(step, Create) or (isinstance(step, Modify) and step.is_undo))
        if health.is_turned_down(snapshot) and not is_recovery:
            return []
        differences = [each for each in self._walker.differences(fresh, here) if not self._is_record(each, before)]
        if differences and isinstance(step, Modify) and self._is_held_back(step, differences, before):
            return []
        rule = "drift" if isinstance(step, Tamper) else "stuck" if is_recovery else None
        found = violations_of_differences(differences, _AFRESH, rule)
        if not found and (trouble := health.trouble(snapshot)):
            found = [violation_of_trouble(trouble, _AFRESH, rule or "stuck")]
        return found or self._left_claims(case, snapshot, fresh.snapshot)

    def _is_paused(self, inputs: Inputs, fresh: Moment) -> bool:
        """A flag that is merely passed on to a child, as `suspend` may be to a CronJob, is an ordinary field."""
        for _, other, _ in self._samples.flips(inputs) if self._samples.is_paused(inputs) else ():
            running = None if self._samples.is_paused(other) else self._walker.fresh(other)
            if running and len(running.snapshot.children) <= len(fresh.snapshot.children) > 0:
                return running.snapshot.outside is not None
        return self._samples.is_paused(inputs)

    def _is_held_back(self, step: Modify, differences: list[Difference], before: Snapshot) -> bool:
        """Whether a boolean or an enum, such as `autoUpdate`, does nothing but keep this change from being made."""
        if any(each.found != self._value(each, before) for each in differences if each.path):
            return False
        walker, fresh = self._walker, self._walker.fresh(step.inputs)
        for switch, inputs, value in self._samples.flips(step.inputs):
            is_varied = step.before.value(switch.index, switch.path) != switch.current
            other = None if is_varied else walker.fresh(inputs)
            if fresh and other and not walker.differences(fresh, other):
                walk = walker.walk(moved((Create(step.before), step), switch, value))
                if 2 in walk.snapshots and not walker.differences(other, Moment(walk, 2)):
                    return True
        return False

    def _value(self, difference: Difference, snapshot: Snapshot) -> Any:
        entry = self._walker.noise.entries(snapshot).get(difference.title)
        return entry.leaves.get(difference.path) if entry else None

    def _is_record(self, difference: Difference, before: Snapshot) -> bool:
        """A status, a counter or a previous value may tell of the past. It is wrong only if it was not updated."""
        title, _, path, _, found = difference
        old = self._value(difference, before)
        name = ".".join(path)
        are_numbers = str(found).isdecimal() and str(old or 0).isdecimal()
        has_counted = _COUNTER.search(name) and are_numbers and int(found) > int(old or 0)
        if has_counted or (_RECORD.search(name) and found != old):
            self.records.add((title, path))
        return (title, path) in self.records

    def _left_claims(self, case: Case, snapshot: Snapshot, fresh: Snapshot) -> list[Violation]:
        if case.field is None:
            return []
        field = case.field.name, case.field.base
        self._claims_deleted.update((field, title) for title in snapshot.deleted_claims)
        if left := sorted(snapshot.claims - fresh.claims):
            self.doubtful.setdefault(case)
        elsewhere = f"after another change of {case.field.name}"
        return [left_claim(title, elsewhere) for title in left if (field, title) in self._claims_deleted][:1]
