"""The figures' names, their table, and the ratios between contestants."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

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


class Ratio(NamedTuple):
    """The figure of `top`, divided by that of `bottom`."""

    work: str
    figure: str
    top: str
    bottom: str

    def of(self, results: Results) -> Spread | None:
        """That of the medians, and the least and most within one run. `None` unless both took part."""
        runs = results.get(self.work, {})
        if self.top not in runs or self.bottom not in runs:
            return None
        tops, bottoms = (values(runs[name], self.figure) for name in (self.top, self.bottom))
        within_runs = Spread.of(list(map(_divide, tops, bottoms)))
        return within_runs._replace(median=_divide(Spread.of(tops).median, Spread.of(bottoms).median))


RATIOS = (
    Ratio("cache", CPU, "kopf", "kit"),
    Ratio("cache", CPU, "kit", "floor"),
    Ratio("cache", CPU, "kit", "released"),
    Ratio("cache", PEAK_ADDED, "kopf", "kit"),
    Ratio("cache", HELD, "kopf", "kit"),
    Ratio("events", CPU_PER_EVENT, "kopf", "kit"),
    Ratio("events", CPU_PER_EVENT, "kit", "floor"),
    Ratio("events", CPU_PER_EVENT, "kit", "released"),
    *(Ratio("parents", TIME, "kit", other) for other in ("floor", "kit_bare", "released", "kopf", "go")),
    *(Ratio("parents", TIME, "operator", other) for other in ("floor", "operator_bare", "released", "kopf", "go")),
    *(Ratio("parents", TIME, each, "floor") for each in ("released", "kit_bare", "operator_bare")),
    *(Ratio("parents", CPU_PER_PARENT, "kit", other) for other in ("released", "official", "go")),
    *(Ratio("parents", CPU_PER_PARENT, "operator", other) for other in ("released", "official", "go")),
    *(Ratio("parents", CPU_PER_PARENT, each, "released") for each in ("kit_bare", "operator_bare")),
    *(Ratio("parents", SERVER_CPU, each, "floor") for each in ("kit", "kit_bare", "operator", "operator_bare")),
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


def ratio_table(results: Results) -> str:
    rows = [["", "", "ratio", "least..most"]]
    for ratio in RATIOS:
        if spread := ratio.of(results):
            rows.append([f"{ratio.work}: {ratio.figure}", f"{ratio.top} / {ratio.bottom}", *_cells(spread)])
    return "\n".join(_aligned(rows, left=2)) if rows[1:] else "None: each ratio needs two contestants."


def _divide(top: float, bottom: float) -> float:
    return top / bottom if bottom > 0 else math.nan  # a tiny cache may add no memory


def _cells(spread: Spread) -> list[str]:
    return [number(spread.median), f"{number(spread.least)}..{number(spread.most)}"]


def _aligned(rows: list[list[str]], left: int) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "   ".join(f"{cell:{'<' if at < left else '>'}{widths[at]}}" for at, cell in enumerate(row)).rstrip()
