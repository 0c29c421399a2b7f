"""The metrics, under controller-runtime's and client-go's names where they have one.

The number of series is bounded by the program. Only the labels of a fight come from objects, and those are capped.
"""

import functools
from collections import Counter as Tally
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, PlatformCollector, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.exposition import generate_latest
from prometheus_client.registry import Collector

from kit.client import Client
from kit.controller.core import KitCore
from kit.controller.leadership import Leadership
from kit.informers.informer_set import InformerSet
from kit.informers.shared_informer import SharedInformer
from kit.manager.serving.server import NOT_FOUND, HttpReply
from kit.manager.serving.webhooks import PostHandler
from kit.manager.work_series import CONTROLLER, QUEUE, WorkSeries, work_metrics
from kit.objects import Kind
from kit.runtime.facade import core_of

_INFORMER = ("api_version", "kind", "index")
REQUEST_BUCKETS = [0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60]

_COUNTERS = {
    "rest_client_requests_total": ("Attempts at a request to the API server.", ("code", "method", "host")),
    "rest_client_request_retries_total": ("Attempts other than the first.", ("code", "verb", "host")),
    "controller_runtime_webhook_requests_total": ("Admission requests, by HTTP status.", ("webhook", "code")),
}
_HISTOGRAMS: dict[str, tuple[str, Sequence[str], Sequence[float]]] = {
    "rest_client_request_duration_seconds": ("How long an attempt takes.", ("verb", "host"), REQUEST_BUCKETS),
    "controller_runtime_webhook_latency_seconds": (
        "How long a verdict takes.",
        ("webhook",),
        Histogram.DEFAULT_BUCKETS,
    ),
}
_IN_FLIGHT = "controller_runtime_webhook_requests_in_flight"
_EXPIRY = "controller_kit_webhook_certificate_expiry_timestamp_seconds"
_GAUGES = {
    "controller_runtime_max_concurrent_reconciles": ("Workers.", CONTROLLER),
    "controller_runtime_active_workers": ("Workers that are in a sync.", CONTROLLER),
    "workqueue_depth": ("Keys that are ready for a worker.", (*QUEUE, "priority")),
    "workqueue_unfinished_work_seconds": ("The sum of the ages of running syncs.", QUEUE),
    "workqueue_longest_running_processor_seconds": ("The age of the oldest running sync.", QUEUE),
    "leader_election_master_status": ("1 on the replica that holds the Lease, otherwise 0.", ("name",)),
    "controller_kit_informer_objects": ("Objects in the cache.", _INFORMER),
    "controller_kit_informer_last_contact_age_seconds": ("Time since the server last answered or sent.", _INFORMER),
    _EXPIRY: ("When the certificate that this replica serves from a Secret expires.", ("secret",)),
}

_GaugeValue = tuple[str, Sequence[str], float]


class Metrics(Collector):
    """Counters and histograms are told as things happen; gauges are read at each scrape."""

    def __init__(
        self, registry: CollectorRegistry, informer_sets: Callable[[], list[InformerSet]], leadership: Leadership
    ) -> None:
        self._registry = registry
        self._informer_sets = informer_sets
        self._leadership = leadership
        self._kits: dict[KitCore, int] = {}
        self._work: list[WorkSeries] = []
        self._expiries: dict[str, Callable[[], float | None]] = {}
        self.families: dict[str, Any] = {name: Counter(name, *each, registry=None) for name, each in _COUNTERS.items()}
        for name, (text, labels, buckets) in _HISTOGRAMS.items():
            self.families[name] = Histogram(name, text, labels, buckets=buckets, registry=None)
        self.families[_IN_FLIGHT] = Gauge(_IN_FLIGHT, "Admission requests being judged.", ("webhook",), registry=None)
        registry.register(self)
        ProcessCollector(registry=registry)
        PlatformCollector(registry=registry)

    def observe_client(self, client: Client) -> None:
        core_of(client).sender.observer = _RequestSeries(self.families, getattr(client.transport, "host", ""))

    def observe_kit(self, kit: KitCore, workers: int) -> None:
        self._kits = self._kits | {kit: workers}
        kit.worker.observer = series = WorkSeries(kit.name)
        kit.queue.observe(series)
        self._work = [*self._work, series]

    def observe_certificate(self, secret: str, expires_at: Callable[[], float | None]) -> None:
        self._expiries = {secret: expires_at}

    def observed(self, path: str, post: PostHandler) -> PostHandler:
        requests = self.families["controller_runtime_webhook_requests_total"]
        latency = self.families["controller_runtime_webhook_latency_seconds"].labels(path)
        in_flight = self.families[_IN_FLIGHT].labels(path)
        for code in ("200", "500"):
            requests.labels(path, code)

        def observed_post(body: bytes, timeout: float) -> HttpReply:
            with in_flight.track_inprogress(), latency.time():
                answer = post(body, timeout)
            requests.labels(path, str(answer.status)).inc()
            return answer

        return observed_post

    def answer(self, rest: str, query: Mapping[str, list[str]]) -> HttpReply:
        content_type = "text/plain; version=0.0.4; charset=utf-8"
        return NOT_FOUND if rest else HttpReply(200, generate_latest(self._registry), content_type)

    def describe(self) -> Iterable[Metric]:
        return self.collect()

    def collect(self) -> Iterator[Metric]:
        yield from work_metrics(self._work)
        yield from as_in_go(self.families.values())
        gauges = {name: GaugeMetricFamily(name, text, labels=labels) for name, (text, labels) in _GAUGES.items()}
        for name, labels, value in self._readings():
            gauges[name].add_metric(labels, value)
        yield from gauges.values()

    def _readings(self) -> Iterator[_GaugeValue]:
        for kit, workers in self._kits.items():
            yield from _of_kit(kit, workers)
        yield from _of_informers(informer for each in self._informer_sets() for informer in each.informers())
        for lease, is_held in self._leadership.leases().items():
            yield "leader_election_master_status", [lease], is_held
        for secret, expires_at in self._expiries.items():
            if (expiry := expires_at()) is not None:
                yield _EXPIRY, [secret], expiry


def as_in_go(families: Iterable[Collector]) -> Iterator[Metric]:
    """Without the `_created` series: Go has none, and the library's own switch for them is global."""
    for family in families:
        for metric in family.collect():
            metric.samples = [each for each in metric.samples if not each.name.endswith("_created")]
            yield metric


def _of_kit(kit: KitCore, workers: int) -> Iterator[_GaugeValue]:
    name, ages = kit.name, kit.worker.active.ages()
    yield "controller_runtime_max_concurrent_reconciles", [name], workers
    yield "controller_runtime_active_workers", [name], len(ages)
    yield "workqueue_unfinished_work_seconds", [name, name], sum(ages)
    yield "workqueue_longest_running_processor_seconds", [name, name], max(ages, default=0)
    for background, depth in kit.queue.depths().items():
        yield "workqueue_depth", [name, name, "-100" if background else "0"], depth


def _of_informers(informers: Iterable[SharedInformer]) -> Iterator[_GaugeValue]:
    earlier: Tally[Kind] = Tally()
    for informer in informers:
        labels = [informer.kind.api_version, informer.kind.name, str(earlier[informer.kind])]
        earlier[informer.kind] += 1
        yield "controller_kit_informer_objects", labels, informer.store.count()
        yield "controller_kit_informer_last_contact_age_seconds", labels, informer.contact_age


class _RequestSeries:
    def __init__(self, families: Mapping[str, Any], host: str) -> None:
        @functools.cache  # finding a series by its labels takes longer than counting
        def series(method: str, status: int | None) -> tuple[Counter, Histogram, Callable[[], Counter]]:
            labels = "<error>" if status is None else str(status), method, host
            return (
                families["rest_client_requests_total"].labels(*labels),
                families["rest_client_request_duration_seconds"].labels(method, host),
                lambda: families["rest_client_request_retries_total"].labels(*labels),
            )

        self._series = series

    def attempted(self, method: str, status: int | None, seconds: float, *, retry: bool) -> None:
        attempts, durations, retries = self._series(method, status)
        attempts.inc()
        durations.observe(seconds)
        if retry:
            retries().inc()
