"""The counters and histograms of a kit's syncs and work queue.

They change several times in every sync, and prometheus-client takes a lock for each number that changes. So they are
kept as plain numbers, and are handed to the library at each scrape.
"""

import itertools
import threading
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import INF, floatToGoString

from kit.controller import Result
from kit.runtime.errors import is_expected, is_terminal

CONTROLLER, QUEUE = ("controller",), ("name", "controller")
_MILLISECONDS = [5, 10, 25, *range(50, 500, 50), *range(500, 1000, 100), *range(1000, 2000, 250)]
_MILLISECONDS += [*range(2000, 5000, 500), *range(5000, 10_000, 1000), *range(10_000, 30_000, 5000)]
SYNC_BUCKETS = [each / 1000 for each in _MILLISECONDS] + [30, 40, 50, 60]
QUEUE_BUCKETS = [float(f"1e{power}") for power in range(-8, 4)]
MOST_FIGHT_SERIES = 100  # for each kit

_FIGHTS = "controller_kit_field_fights_total"
_COUNTERS = {
    "controller_runtime_reconcile_total": ("Syncs, by result.", (*CONTROLLER, "result")),
    "controller_runtime_reconcile_errors_total": ("Syncs that failed.", CONTROLLER),
    "controller_runtime_terminal_reconcile_errors_total": ("Syncs that failed and are not retried.", CONTROLLER),
    "controller_runtime_reconcile_panics_total": ("Syncs that failed with an unexpected exception.", CONTROLLER),
    _FIGHTS: ("Writes of a field that another writer keeps undoing.", (*CONTROLLER, "kind", "field", "manager")),
    "workqueue_adds_total": ("Keys added, not counting those that were already waiting.", QUEUE),
    "workqueue_retries_total": ("Retries and requeues.", QUEUE),
}
_HISTOGRAMS = {
    "controller_runtime_reconcile_time_seconds": ("How long a sync takes.", CONTROLLER),
    "workqueue_queue_duration_seconds": ("How long a key waits for a worker.", QUEUE),
    "workqueue_work_duration_seconds": ("How long a key is with its worker.", QUEUE),
}


class _Durations:
    """One histogram. Only one thread at a time may call `observe`."""

    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = [*bounds, INF]
        self._counts = [0] * len(self._bounds)
        self._sum = 0.0

    def observe(self, seconds: float) -> None:
        self._sum += seconds
        self._counts[bisect_left(self._bounds, seconds)] += 1

    def add_to(self, family: HistogramMetricFamily, labels: Sequence[str]) -> None:
        totals = itertools.accumulate(map(float, self._counts.copy()))
        family.add_metric(labels, list(zip(map(floatToGoString, self._bounds), totals, strict=True)), self._sum)


class WorkSeries:
    """One kit's series. Apart from those of fights, all exist from the start, so a first error shows as an increase."""

    def __init__(self, name: str) -> None:
        self._name = name
        # The queue's lock guards these three.
        self._adds = self._retries = 0
        self._wait_time = _Durations(QUEUE_BUCKETS)
        self._lock = threading.Lock()  # guards the rest
        self._results = dict.fromkeys(("success", "error", "requeue", "requeue_after"), 0)
        self._terminal = self._panics = 0
        self._sync_time, self._work_time = _Durations(SYNC_BUCKETS), _Durations(QUEUE_BUCKETS)
        self._fights: dict[tuple[str, str, str], int] = {}  # by kind, field and manager

    def added(self) -> None:
        self._adds += 1

    def delayed(self) -> None:
        self._retries += 1

    def taken(self, waited: float) -> None:
        self._wait_time.observe(waited)

    def ended(self, outcome: Result | Exception, seconds: float) -> None:
        with self._lock:
            self._sync_time.observe(seconds)
            self._work_time.observe(seconds)
            if isinstance(outcome, Result):
                after = outcome.requeue_after
                self._results["success" if after is None else "requeue_after" if after else "requeue"] += 1
            else:
                self._results["error"] += 1
                self._terminal += is_terminal(outcome)
                self._panics += not is_expected(outcome)

    def fought(self, kind: str, field: str, manager: str) -> None:
        labels = kind, field, manager
        with self._lock:
            if labels not in self._fights and len(self._fights) >= MOST_FIGHT_SERIES:
                labels = kind, "other", "other"
            self._fights[labels] = self._fights.get(labels, 0) + 1

    def counts(self) -> Iterator[tuple[str, Sequence[str], int]]:
        """The name, the labels and the value of each counter."""
        name = self._name
        for result, count in self._results.items():
            yield "controller_runtime_reconcile_total", [name, result], count
        yield "controller_runtime_reconcile_errors_total", [name], self._results["error"]
        yield "controller_runtime_terminal_reconcile_errors_total", [name], self._terminal
        yield "controller_runtime_reconcile_panics_total", [name], self._panics
        for labels, count in self._fights.copy().items():
            yield _FIGHTS, [name, *labels], count
        yield "workqueue_adds_total", [name, name], self._adds
        yield "workqueue_retries_total", [name, name], self._retries

    def durations(self) -> Iterator[tuple[str, Sequence[str], _Durations]]:
        """Likewise for each histogram."""
        name = self._name
        yield "controller_runtime_reconcile_time_seconds", [name], self._sync_time
        yield "workqueue_queue_duration_seconds", [name, name], self._wait_time
        yield "workqueue_work_duration_seconds", [name, name], self._work_time


def work_metrics(kits: Iterable[WorkSeries]) -> list[Metric]:
    counters = {name: CounterMetricFamily(name, text, labels=labels) for name, (text, labels) in _COUNTERS.items()}
    times = {name: HistogramMetricFamily(name, text, labels=labels) for name, (text, labels) in _HISTOGRAMS.items()}
    for series in kits:
        for name, labels, count in series.counts():
            counters[name].add_metric(labels, float(count))
        for name, labels, durations in series.durations():
            durations.add_to(times[name], labels)
    return [*counters.values(), *times.values()]
