"""One exploration: it spends a budget of runs on scenarios and on faults, and collects the findings."""

import itertools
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
    """A scenario's seed is its number, counting from 1. A run with faults has a negative seed."""

    def __init__(self, samples: Samples, walker: Walker, health: Health, waivers: Waivers) -> None:
        self.sound: dict[Case, int] = {}  # each case that has run, with how many of its first steps had no finding
        self.runs_with_faults = 0
        self.has_run_every_scenario = False
        self.findings = Findings(waivers, samples.inputs.objects[samples.primary[0]]["kind"])
        self.planner = Planner(samples, walker, health, lambda field: waivers.covers("ignored", field.name, field.kind))
        self.moments: dict[int, tuple[Moment, list[Violation], Field | None]] = {}  # of the findings, by seed
        self.samples = samples
        self._walker = walker
        self._judge = Judge(samples, walker, health)
        self._faults = FaultJudge(walker, health, self._judge)
        self._plans = FaultPlans(samples, walker, health)
        self._seeds: dict[Case | Ignored, int] = {}
        self._scenarios = self._run_scenarios()

    def run(self, budget: int) -> None:
        """The scenarios get half of the budget first. If they need more, they then take turns with the faults."""
        self._go_on(until=budget // 2)
        for seed, trial in zip(itertools.count(-1, -1), self._plans.trials(dict(self.sound))):
            if self._walker.runs >= budget:
                return
            self._try(seed, trial)
            if seed % 3 == 0:
                self._go_on(until=min(self._walker.runs + 1, budget))
        self._go_on(until=budget)

    def find(self, seed: int, budget: int) -> None:
        """Run only as much as it takes to reach this seed."""
        if seed >= 0:
            while seed not in self.moments and self._walker.runs < budget and not self.has_run_every_scenario:
                self._go_on(until=self._walker.runs + 1)
            return
        self._go_on(until=budget // 2)
        for trial in itertools.islice(self._plans.trials(dict(self.sound)), -seed - 1, -seed):
            self._try(seed, trial, even_if_known=True)

    def _go_on(self, until: float = math.inf) -> None:
        while self._walker.runs < until and not self.has_run_every_scenario:
            self.has_run_every_scenario = not next(self._scenarios, False)

    def _run_scenarios(self) -> Iterator[bool]:
        for case in self.planner.cases():
            if case is not None and case not in self._seeds:
                self._seeds[case] = len(self._seeds) + 1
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
                self._report(self._seeds[case], Moment(walk, number), unwaived, case.field)
                break
        self.sound[case] = sound

    def _try(self, seed: int, trial: FaultTrial, *, even_if_known: bool = False) -> None:
        self.runs_with_faults += 1
        field = trial.case.field
        moment, violations = self._faults.play(trial)
        if any(even_if_known or self.findings.is_new(each) for each in self.findings.unwaived(violations, field)):
            moment, violations = self._faults.shrunk(trial.case, moment, violations)
            self._report(seed, moment, self.findings.unwaived(violations, field), None)

    def _report_ignored(self, ignored: Ignored) -> None:
        field, walk = ignored.case.field, self._walker.walk(ignored.case.script)
        assert field is not None
        text = (
            f"None of the values tried for {field.name} changes what the controller does, alone or with other changes. "
            f'If only certain values matter, give them with values={{"{field.name}": [...]}}.'
        )
        violation = Violation("ignored", field.name, text, field.kind)
        self._report(self._seeds[ignored], Moment(walk, max(walk.snapshots)), [violation], field)

    def _report(self, seed: int, moment: Moment, violations: list[Violation], field: Field | None) -> None:
        self.moments[seed] = moment, violations, field
        for each in violations:
            self.findings.add(each, field, story_of(moment, self.samples.inputs), seed)
