"""What `Pipeline` and `SourceKit` share: their sources, and waiting until the views among those are filled."""

import logging
from collections.abc import Iterable

from kit.controller.base import Kit
from kit.controller.subscriptions import Subscriptions
from kit.informers import InformerFactory
from kit.informers.factory import REPORT_PERIOD
from kit.objects import Kind, label_problem
from kit.pipeline.resource import required
from kit.pipeline.sources.group import SourceGroup
from kit.pipeline.sources.source import Source
from kit.pipeline.views.readiness import ViewParticipant
from kit.pipeline.views.view_store import ViewStore
from kit.runtime import ConfigError
from kit.runtime.facade import core_of
from kit.workqueue import RateLimiter

log = logging.getLogger(__name__)


class SourceDriven(Kit):
    _filling: ViewParticipant

    def __init__(
        self,
        name: str,
        sources: Iterable[Source],
        lookups: Iterable[Source],
        informers: InformerFactory,
        views: ViewStore | None,
        rate_limiter: RateLimiter | None,
    ) -> None:
        if not name or label_problem("name", name):
            raise ValueError(f"the name {name!r} must be 1 to 63 letters, digits, '-', '_' or '.', as a label's value")
        factory = required(informers)
        super().__init__(name, factory.client, rate_limiter)
        self._factories = [factory]
        self._views = ViewStore() if views is None else views
        self._inputs = SourceGroup(sources, lookups, factory, views)
        self._triggers = Subscriptions(name)
        self._opened = False
        self._reported_at: float | None = None

    @property
    def _primary_kinds(self) -> list[Kind]:
        return [each.gvk() for each in self._inputs.sources]

    def _open(self) -> None:
        if not self._opened:
            try:
                self._inputs.open()
                self._subscribe()
            except ConfigError as error:
                raise ConfigError(f"{self.name}: {error}") from error.__cause__
            self._opened = True

    def _subscribe(self) -> None:
        self._inputs.subscribe(self._triggers, self._queue)

    def _may_connect(self) -> bool:
        if awaited := self._filling.awaited(lambda: core_of(self._views).version):
            now = self._client.clock.monotonic()
            if self._reported_at is None:
                self._reported_at = now
            elif now - self._reported_at >= REPORT_PERIOD:
                self._reported_at = now
                log.info("%s waits for its views to be filled by %s", self.name, ", ".join(it.name for it in awaited))
        return not awaited

    def _connect(self) -> None:
        self._inputs.catch_up()
        super()._connect()
