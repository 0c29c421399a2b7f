"""`explore`, and what it returns."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kit.client import ExecResult
from kit.objects.crd.definition import CRD
from kit.testing.control_plane import ControlPlane
from kit.testing.explorer.fields import Field
from kit.testing.explorer.findings import Waivers
from kit.testing.explorer.health import Health
from kit.testing.explorer.real_server import run_on_real_server
from kit.testing.explorer.samples import Samples
from kit.testing.explorer.search import Search
from kit.testing.explorer.steps import Create
from kit.testing.explorer.stories import story_of
from kit.testing.explorer.walk import Answers
from kit.testing.explorer.walker import Moment, Walker
from kit.testing.fake.crd_rules import skipped_rules
from kit.testing.loading import Loadable, objects_in
from kit.testing.simulation.gc_threshold import raised_gc_threshold
from kit.testing.simulation.masks import Mask
from kit.testing.simulation.search import no_logging
from kit.testing.simulation.setup import MOST_TIMERS, Setup, all_crds, builders_of, catalogue_of
from kit.testing.world import Built

BUDGET = 400
_FEW_TIMERS = 1


@dataclass(frozen=True)
class Exploration:
    """What `explore` has covered. Print it for a summary.

    `varied` lists the fields that got other values. `not_varied` gives the reason for each field that did not.
    `not_covered` says in sentences what else was left out, such as a CEL rule that the fake cannot evaluate.
    """

    runs: int
    scenarios: int
    runs_with_faults: int
    varied: list[str]
    not_varied: dict[str, str]
    not_covered: list[str]

    def __str__(self) -> str:
        lines = [f"No finding in {self.scenarios} scenarios. Of {self.runs} runs, {self.runs_with_faults} had faults."]
        lines += [f"Varied: {', '.join(self.varied) or 'no field'}."]
        lines += [f"Not varied: {name}, because {why}." for name, why in self.not_varied.items()]
        return "\n".join([*lines, *(f"Not covered: {each}" for each in self.not_covered)])


def explore(
    build: Callable[..., Built] | Sequence[Callable[..., Built]],
    *samples: Loadable,
    crds: Iterable[Loadable] = (),
    outside: Callable[[], Any] | None = None,
    outside_error: Callable[[str], Exception] = ConnectionError,
    on_exec: Callable[..., str | ExecResult] | None = None,
    on_logs: Callable[..., str] | None = None,
    values: Mapping[str, Sequence[Any]] | None = None,
    waive: Iterable[str] = (),
    masks: Iterable[str] = (),
    budget: int = BUDGET,
    quiet_period: float = 300.0,
    real: ControlPlane | None = None,
    replay: int | None = None,
) -> Exploration:
    """Test a controller with scenarios that are made from its CRD, and raise `SimulationError` with each finding.

    `samples` are objects, YAML text, files or folders: one valid object of the controller's kind, and whatever that
    object refers to. `build`, `crds`, `outside`, `outside_error`, `masks` and `quiet_period` are as for `Simulation`.
    `on_exec` and `on_logs` answer as a world's methods of those names do, and by default with empty output.

    `values` gives the values to try for a field, as in `{"spec.mode": ["fast", "safe"]}`. `waive` turns a rule off for
    a path or a kind, as in `["ignored:spec.description"]`. `budget` is the number of runs. With `real`, the scenarios
    also run on that API server, without faults. `replay` takes a finding's number, and shows that one run in full.
    """
    __tracebackhide__ = True
    for name, listed in {"crds": crds, "masks": masks}.items():
        if isinstance(listed, str | Mapping):
            raise TypeError(f"{name} takes a list, even of one")
    if not (isinstance(budget, int) and budget > 0):
        raise ValueError(f"budget is a number of runs, so it must be a whole number above 0, not {budget!r}")
    if not (replay is None or isinstance(replay, int)):
        raise TypeError(f"replay takes the number that a finding gives, not {replay!r}")
    if any(isinstance(each, list | tuple) for each in samples):
        raise TypeError("give each sample as an argument of its own, as in explore(build, *samples)")
    builders, waivers, answers = builders_of(build, outside), Waivers(waive), Answers(on_exec, on_logs)
    objects = [obj for source in samples for _, obj in objects_in(source)]
    # A CRD in a folder of manifests may be out of date, so the others replace it.
    definitions = [*(each for each in objects if each.kind == CRD), *all_crds(builders, crds)]
    setup = Setup(
        builders,
        catalogue_of(definitions, builders),
        outside,
        outside_error,
        masks=[Mask(each) for each in masks],
        quiet_period=quiet_period,
        # Only a user's fake can count how often it is asked. Otherwise, a poll finds nothing new until time has passed.
        most_timers=MOST_TIMERS if outside or on_exec or on_logs else _FEW_TIMERS,
        heartbeats_count=False,
    )
    given = Samples([each for each in objects if each.kind != CRD], setup.catalogue, values or {})
    with no_logging(), raised_gc_threshold():
        walker = Walker(setup, answers)
        first = walker.walk((Create(given.inputs),))
        given.set_primary(first.primary_kinds)
        walker.primary = given.primary
        health = Health(
            first.snapshots.get(1, first.at_first),
            [str(each) for each in given.inputs.objects if given.served(each).custom],
        )
        search = Search(given, walker, health, waivers)
        search.run(budget, math.inf if replay is None else replay)
    if replay is not None:
        _replay(search, walker, replay)
    else:
        search.findings.raise_if_any(walker.runs)
    if real is not None and replay is None:
        real.install(*definitions)
        with no_logging():
            run_on_real_server(real, setup, answers, search, walker)
        search.findings.raise_if_any(walker.runs)
    not_ready = health.why_not_ready(first.snapshots.get(1, first.at_first))
    return _coverage(search, given, walker.runs, not_ready)


def _replay(search: Search, walker: Walker, seed: int) -> None:
    """The run is played once more, and this time the controller's log is not suppressed."""
    __tracebackhide__ = True
    if not 0 < seed <= len(search.reports):
        raise ValueError(
            f"replay={seed} has no finding now; if the controller has changed, call explore without replay"
        )
    (walk, step), violations, field = search.reports[seed - 1]
    again = walker.play(walk.route._replace(script=walk.route.script[:step], plan=tuple(walk.plan)))
    search.findings.clear()
    for each in violations:
        search.findings.add(each, field, story_of(Moment(again, step), search.samples.inputs, whole=True), seed, again)
    search.findings.raise_if_any(1)


def _coverage(search: Search, samples: Samples, runs: int, not_ready: str | None) -> Exploration:
    planner = search.planner

    def title(field: Field) -> str:
        is_of_first = field.index == samples.primary[0]
        return field.name if is_of_first else f"{field.name} of {field.base.objects[field.index]}"

    not_varied = {title(field): why for field, why in planner.not_varied.items()}
    not_varied |= {title(field): "the budget ran out" for field in planner.waiting}
    not_covered = list(_not_covered(search, samples))
    if not_ready:
        not_covered.insert(0, f"The sample never becomes ready: {not_ready}. Does it need more objects as samples?")
        warnings.warn(f"explore covers only a part of the controller. {not_covered[0]}", stacklevel=3)
    if planner.waiting or not planner.finished.issuperset(planner.varied):
        warnings.warn("explore has not finished with every field; raise budget=", stacklevel=3)
    varied = list(dict.fromkeys(map(title, planner.varied)))
    return Exploration(runs, len(search.sound), search.runs_with_faults, varied, not_varied, not_covered)


def _not_covered(search: Search, samples: Samples) -> Iterator[str]:
    if not search.has_run_every_scenario:
        yield "The budget ran out before the last scenario. Raise budget= to run them all."
    if unjudged := ", ".join(dict.fromkeys(field.name for field in search.planner.unjudged)):
        yield f"These fields had no effect, which is no finding while the controller is not ready: {unjudged}."
    for served in dict.fromkeys(map(samples.served, samples.inputs.objects)):
        for path, rule, cause in skipped_rules(served) if served.custom else ():
            place = f"{path or 'the root'} of {served.kind.name}"
            yield f"The fake cannot evaluate the CEL rule {rule!r} at {place}: {cause}"
