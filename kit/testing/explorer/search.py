"""One exploration: it spends a budget of runs on scenarios and on faults, and collects the findings."""

import math
from collections.abc import Iterator

from kit.testing.explorer.case import Case
from kit.testing.explorer.fault_judge import FaultJudge
from kit.testing.explorer.fault_plans import FaultPlans, FaultTrial
from kit.testing.explorer.fields import Field
from kit.testing.explorer.findings import Findings, Waivers
from kit.testing.explorer.health import Health
from kit.testing.explorer.judge import Judge
from kit.testing.explorer.planner import Ignored, Planner
from kit.testing.explorer.samples import Samples
from kit.testing.explorer.stories import story_of
from kit.testing.explorer.walker import Moment, Walker
from kit.testing.simulation.strict_rules import Violation


class Search:
    """A finding's seed is the number of its report, counting from 1. The same search makes the same reports."""

    def __init__(self, samples: Samples, walker: Walker, health: Health, waivers: Waivers) -> None:
        self.sound: dict[Case, int] = {}  # each case that has run, with how many of its first steps had no finding
        self.runs_with_faults = 0
        self.has_run_every_scenario = False
        self.findings = Findings(waivers, samples.inputs.objects[samples.primary[0]]["kind"], walker.redacted)
        self.planner = Planner(samples, walker, health, lambda field: waivers.covers("ignored", field.name, field.kind))
        self.reports: list[tuple[Moment, list[Violation], Field | None]] = []
        self.samples = samples
        self._walker = walker
        self._judge = Judge(samples, walker, health)
        self._faults = FaultJudge(walker, health, self._judge)
        self._plans = FaultPlans(samples, walker, health)
        self._seen: set[Case | Ignored] = set()
        self._last_report = math.inf
        self._scenarios = self._run_scenarios()

    def run(self, budget: int, until_report: float = math.inf) -> None:
        """The scenarios get half of the budget first. If they need more, they then take turns with the faults."""
        self._last_report = until_report
        self._go_on(until=budget // 2)
        for number, trial in enumerate(self._plans.trials(dict(self.sound)), 1):
            if not self._may_run(budget):
                return
            self._try(trial)
            if number % 3 == 0:
                self._go_on(until=min(self._walker.runs + 1, budget))
        self._go_on(until=budget)

    def _may_run(self, until: int) -> bool:
        return self._walker.runs < until and len(self.reports) < self._last_report

    def _go_on(self, until: int) -> None:
        while self._may_run(until) and not self.has_run_every_scenario:
            self.has_run_every_scenario = not next(self._scenarios, False)

    def _run_scenarios(self) -> Iterator[bool]:
        for case in self.planner.cases():
            if case is not None and case not in self._seen:
                self._seen.add(case)
                lessons = self._judge.lessons
                if isinstance(case, Ignored):
                    self._report_ignored(case)
                else:
                    self._examine(case)
                for each in list(self._judge.doubtful) if self._judge.lessons > lessons else ():
                    self._examine(each)
            yield True

    def _examine(self, case: Case) -> None:
        """What follows a finding is not judged, since it would show the same fault again."""
        walk, sound = self._walker.walk(case.script), len(case.script)
        for number in range(1, len(case.script) + 1):
            violations = self._judge.violations(case, walk, number)
            if violations or number not in walk.snapshots:
                sound = min(sound, number - 1)
            if unwaived := self.findings.unwaived(violations, case.field):
                self._report(Moment(walk, number), unwaived, case.field)
                break
        self.sound[case] = sound

    def _try(self, trial: FaultTrial) -> None:
        self.runs_with_faults += 1
        field = trial.case.field
        moment, violations = self._faults.play(trial)
        if any(map(self.findings.is_new, self.findings.unwaived(violations, field))):
            moment, violations = self._faults.shrunk(trial.case, moment, violations)
            self._report(moment, self.findings.unwaived(violations, field), None)

    def _report_ignored(self, ignored: Ignored) -> None:
        field, walk = ignored.case.field, self._walker.walk(ignored.case.script)
        assert field is not None
        text = (
            f"None of the values tried for {field.name} changes what the controller does, alone or with other changes. "
            f'If only certain values matter, give them with values={{"{field.name}": [...]}}.'
        )
        violation = Violation("ignored", field.name, text, field.kind)
        self._report(Moment(walk, max(walk.snapshots)), [violation], field)

    def _report(self, moment: Moment, violations: list[Violation], field: Field | None) -> None:
        self.reports.append((moment, violations, field))
        for each in violations:
            self.findings.add(each, field, story_of(moment, self.samples.inputs), len(self.reports), moment.walk)
