"""The figures' names, their table, and the goals that the kit is held to."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from benchmarks.figures import Spread

Figures = dict[str, float]
Results = dict[str, dict[str, list[Figures]]]  # by work, then by contestant: one entry for each run

CPU = "CPU (s)"
TIME = "time (s)"
PEAK_ADDED = "memory added, peak (MB)"
HELD = "memory added, held (MB)"
REQUESTS = "requests"
START_UP_CPU = "start-up CPU (s)"
START_UP_MEMORY = "start-up memory (MB)"
CPU_PER_EVENT = "CPU per event (ms)"
CPU_PER_PARENT = "CPU per parent (ms)"
PEAK = "peak memory (MB)"
SERVER_CPU = "API server CPU per parent (ms)"
WRITES = "writes per parent"

_COMPARISONS = {"at least": operator.ge, "at most": operator.le, "below": operator.lt}


class Goal(NamedTuple):
    """That the figure of `top`, divided by that of `bottom`, is within the bound."""

    work: str
    figure: str
    top: str
    bottom: str
    comparison: Literal["at least", "at most", "below"]
    bound: float

    def ratio(self, results: Results) -> Spread | None:
        """That of the medians, and the least and most within one run. `None` unless both took part."""
        runs = results.get(self.work, {})
        if self.top not in runs or self.bottom not in runs:
            return None
        tops, bottoms = (values(runs[name], self.figure) for name in (self.top, self.bottom))
        within_runs = Spread.of(list(map(_divide, tops, bottoms)))
        return within_runs._replace(median=_divide(Spread.of(tops).median, Spread.of(bottoms).median))

    def verdict(self, results: Results) -> str:
        ratio = self.ratio(results)
        if ratio is None or math.isnan(ratio.median):
            return "not measured"
        return "met" if _COMPARISONS[self.comparison](ratio.median, self.bound) else "missed"


GOALS = (
    Goal("cache", CPU, "kopf", "kit", "at least", 12),
    Goal("cache", CPU, "kit", "floor", "at most", 1.5),
    Goal("cache", PEAK_ADDED, "kopf", "kit", "at least", 7),
    Goal("cache", HELD, "kopf", "kit", "at least", 7),
    Goal("events", CPU_PER_EVENT, "kopf", "kit", "at least", 8),
    Goal("parents", CPU_PER_PARENT, "kit", "official", "below", 1),
    Goal("parents", CPU_PER_PARENT, "kit", "go", "at most", 1.2),
    Goal("parents", TIME, "kit", "kopf", "below", 1),
    Goal("parents", TIME, "kit", "go", "below", 1),
    Goal("parents", TIME, "kit", "floor", "at most", 1.3),
)


def values(runs: Sequence[Figures], figure: str) -> list[float]:
    return [run[figure] for run in runs]


def number(value: float) -> str:
    """Three significant digits, or all that stand before the point."""
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def work_table(runs: dict[str, list[Figures]]) -> str:
    rows = [["", "", "median", "least..most", "times the kit's"]]
    for figure in next(iter(runs.values()))[0]:
        spreads = {name: Spread.of(values(each, figure)) for name, each in runs.items()}
        kit = spreads["kit"].median if "kit" in spreads else math.nan
        for index, (name, spread) in enumerate(spreads.items()):
            rows.append(["" if index else figure, name, *_cells(spread), number(_divide(spread.median, kit))])
    return "\n".join(_aligned(rows, left=2))


def goal_table(results: Results) -> str:
    rows = [["", "", "goal", "ratio", "least..most", ""]]
    for goal in GOALS:
        if ratio := goal.ratio(results):
            wanted = [f"{goal.work}: {goal.figure}", f"{goal.top} / {goal.bottom}", f"{goal.comparison} {goal.bound}"]
            rows.append([*wanted, *_cells(ratio), goal.verdict(results)])
    return "\n".join(_aligned(rows, left=3)) if rows[1:] else "None: each compares the kit with one other contestant."


def _divide(top: float, bottom: float) -> float:
    return top / bottom if bottom > 0 else math.nan  # a tiny cache may add no memory


def _cells(spread: Spread) -> list[str]:
    return [number(spread.median), f"{number(spread.least)}..{number(spread.most)}"]


def _aligned(rows: list[list[str]], left: int) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "   ".join(f"{cell:{'<' if at < left else '>'}{widths[at]}}" for at, cell in enumerate(row)).rstrip()
