"""Counts attempts to apply resources. The metric names are those of the prior art, so that its dashboards work."""

import functools
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Metric
from prometheus_client.registry import Collector

from kit.components.part import Part
from kit.components.statuses import Operation
from kit.manager.metrics import as_in_go
from kit.objects import Object
from kit.runtime import current_sync

_LABELS = ("controller", "owner_kind", "component", "resource", "kind")


class ApplyCounters:
    """The core of `ApplyMetrics`: the counters that a component increments."""

    def __init__(self) -> None:
        self.applies = Counter("ocf_resource_apply_total", "Applies.", (*_LABELS, "operation"), registry=None)
        self.errors = Counter("ocf_resource_apply_errors_total", "Applies that failed.", _LABELS, registry=None)
        # Looking a series up with `labels` costs more than incrementing it.
        self._series = functools.cache(self.applies.labels)

    def count_apply(self, owner: Object, component: str, part: Part, operation: Operation | None) -> None:
        self._series(*_labels(owner, component, part), (operation or "none").lower()).inc()

    def count_error(self, owner: Object, component: str, part: Part) -> None:
        self.errors.labels(*_labels(owner, component, part)).inc()


class ApplyMetrics(Collector):
    """Create one instance for a registry, such as the manager's, and share it among handlers."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._kit_core = ApplyCounters()
        registry.register(self)

    def collect(self) -> Iterable[Metric]:
        return as_in_go([self._kit_core.applies, self._kit_core.errors])

    def describe(self) -> Iterable[Metric]:
        return self.collect()


def _labels(owner: Object, component: str, part: Part) -> tuple[str, ...]:
    sync, kind = current_sync(), part.kind.name
    return sync.controller if sync else "", owner["kind"], component, part.metrics_identifier or kind.lower(), kind
