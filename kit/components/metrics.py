"""Counts each attempt to apply a resource. The names are those of the prior art, so that its dashboards work."""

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


class ApplyMetrics(Collector):
    """Make one for a registry, such as the manager's, and share it among handlers."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._applies = Counter("ocf_resource_apply_total", "Applies.", (*_LABELS, "operation"), registry=None)
        self._errors = Counter("ocf_resource_apply_errors_total", "Applies that failed.", _LABELS, registry=None)
        self._series = functools.cache(self._applies.labels)  # whose own search costs more than the count
        registry.register(self)

    def collect(self) -> Iterable[Metric]:
        return as_in_go([self._applies, self._errors])

    def describe(self) -> Iterable[Metric]:
        return self.collect()

    def _applied(self, owner: Object, component: str, part: Part, operation: Operation | None) -> None:
        self._series(*_labels(owner, component, part), (operation or "none").lower()).inc()

    def _failed(self, owner: Object, component: str, part: Part) -> None:
        self._errors.labels(*_labels(owner, component, part)).inc()


def _labels(owner: Object, component: str, part: Part) -> tuple[str, ...]:
    sync, kind = current_sync(), part.kind.name
    return sync.controller if sync else "", owner["kind"], component, part.metrics_identifier or kind.lower(), kind
