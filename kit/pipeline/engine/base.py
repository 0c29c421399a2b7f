"""What the cores of `Pipeline` and `SourceKit` share: their sources, and the wait for their views to be filled."""

import logging
from collections.abc import Iterable

from kit.controller import Kit
from kit.controller.core import KitCore
from kit.controller.keys import Keys, as_keys
from kit.controller.subscriptions import Subscriptions
from kit.informers import InformerFactory
from kit.informers.informer_set import REPORT_PERIOD
from kit.informers.shared_informer import SharedInformer
from kit.objects import Kind, label_problem
from kit.objects.object import qualified_name
from kit.pipeline.binding import required
from kit.pipeline.sources.group import SourceGroup
from kit.pipeline.sources.source import Source
from kit.pipeline.views.readiness import ViewParticipant
from kit.pipeline.views.view_store import ViewStore
from kit.runtime import ConfigError
from kit.runtime.facade import core_of
from kit.workqueue import RateLimiter

log = logging.getLogger(__name__)


class SourceDrivenCore(KitCore):
    participant: ViewParticipant  # a subclass sets it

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
        self.factories = [factory]
        self.subscriptions = Subscriptions(name)
        self.views = ViewStore() if views is None else views
        self.sources = SourceGroup(sources, lookups, factory, views)
        self._opened = False
        self._reported_at: float | None = None

    @property
    def primary_kinds(self) -> list[Kind]:
        return [each.gvk() for each in self.sources.sources]

    def primary_informers(self) -> list[SharedInformer]:
        return [self.sources.informer_of(each) for each in self.sources.sources] if self._opened else []

    def keys_for(self, kind: Kind, key: str) -> list[str]:
        return [f"{qualified_name(kind)} {key}"]

    def open(self) -> None:
        if not self._opened:
            try:
                self.sources.open()
                self._subscribe()
            except ConfigError as error:
                raise ConfigError(f"{self.name}: {error}") from error.__cause__
            self._opened = True

    def may_connect(self) -> bool:
        if awaited := self.participant.awaited(self._views_version):
            now = self.client.clock.monotonic()
            if self._reported_at is None:
                self._reported_at = now
            elif now - self._reported_at >= REPORT_PERIOD:
                self._reported_at = now
                log.info("%s waits for its views to be filled by %s", self.name, ", ".join(it.name for it in awaited))
        return not awaited

    def connect(self) -> None:
        self.sources.catch_up()
        super().connect()

    def _subscribe(self) -> None:
        self.sources.subscribe(self.subscriptions, self.queue)

    def _views_version(self) -> int:
        return core_of(self.views).version


class SourceDrivenKit(Kit):
    """The base of `Pipeline` and `SourceKit`."""

    _kit_core: SourceDrivenCore

    def enqueue(self, key: Keys) -> None:
        """Ask for a run, from any thread: for `"namespace/name"`, `(namespace, name)`, an object, or several.

        It applies to each source that holds an object with that key. A key that no source holds is ignored.
        """
        core = self._kit_core
        for each in as_keys(key):
            for queued in core.sources.keys_of(each):
                core.queue.add(queued)
