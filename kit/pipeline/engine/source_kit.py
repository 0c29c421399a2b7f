"""`SourceKit`: calls a function for each change in its sources, and has no target."""

from collections.abc import Iterable
from typing import NamedTuple

from events import EventRecorder
from kit.client import Client
from kit.controller.event_loop import EventLoop
from kit.controller.worker import Worker
from kit.informers import InformerFactory
from kit.objects import Kind, Object
from kit.objects.object import split_key
from kit.pipeline.engine.base import SourceDrivenCore, SourceDrivenKit
from kit.pipeline.requests import DeltaType, Reconciler, SourceRequest
from kit.pipeline.sources.group import SourceGroup
from kit.pipeline.sources.source import Source
from kit.pipeline.views.readiness import ViewParticipant
from kit.pipeline.views.view_store import ViewStore
from kit.runtime.facade import core_of
from kit.workqueue import RateLimiter
from kit.workqueue.queue import InspectableQueue


class SourceKit(SourceDrivenKit):
    """Calls `reconciler` with a `SourceRequest` for each change. It returns and raises as a handler's `sync` does.

    The other arguments are a `Pipeline`'s.
    """

    def __init__(
        self,
        name: str,
        sources: Iterable[Source],
        reconciler: Reconciler,
        *,
        informers: InformerFactory,
        views: ViewStore | None = None,
        lookups: Iterable[Source] = (),
        rate_limiter: RateLimiter | None = None,
    ) -> None:
        super().__init__(SourceKitCore(name, sources, reconciler, informers, views, lookups, rate_limiter))


class SourceKitCore(SourceDrivenCore):
    public_class = "SourceKit"

    def __init__(
        self,
        name: str,
        sources: Iterable[Source],
        reconciler: Reconciler,
        informers: InformerFactory,
        views: ViewStore | None,
        lookups: Iterable[Source],
        rate_limiter: RateLimiter | None,
    ) -> None:
        super().__init__(name, sources, lookups, informers, views, rate_limiter)
        self.participant = ViewParticipant(name, core_of(self.views).participants, reads=self.sources.views)
        self.worker = _RequestWorker(name, self.queue, self.event_recorder, self.client, self.sources, reconciler)
        self.worker.event_loop = core_of(informers).singleton(EventLoop)

    def works_for(self, key: str) -> tuple[Kind, str] | None:
        return self.sources.native(key)


class _Seen(NamedTuple):
    uid: str
    handled: bool


class _RequestWorker(Worker):
    def __init__(
        self,
        name: str,
        queue: InspectableQueue,
        recorder: EventRecorder,
        client: Client,
        sources: SourceGroup,
        reconciler: Reconciler,
    ) -> None:
        super().__init__(name, queue, recorder, client)
        self._sources = sources
        self._reconciler = reconciler
        # A key stays here from its first attempt until a `DELETED` request succeeds, since a failed attempt may have
        # done half of its work.
        self._seen: dict[str, _Seen] = {}

    def _read(self, key: str) -> Object | None:
        return self._sources.read(key)

    def _sync(self, key: str, obj: Object | None) -> object:
        return self._sources.tracking_reads(key, lambda: self._reconcile(key, obj))

    def _reconcile(self, key: str, obj: Object | None) -> object:
        seen = self._seen.get(key)
        if obj is None or (seen and seen.uid != obj.uid):
            if seen:
                self._seen[key] = seen._replace(handled=False)
            outcome = self._ask(key, DeltaType.DELETED)
            self._seen.pop(key, None)
            if obj is None:
                return outcome
        seen = self._seen.setdefault(key, _Seen(obj.uid, handled=False))
        outcome = self._ask(key, DeltaType.UPDATED if seen.handled else DeltaType.ADDED)
        self._seen[key] = _Seen(obj.uid, handled=True)
        return outcome

    def _ask(self, key: str, event_type: DeltaType) -> object:
        kind, rest = self._sources.locate(key)
        return self.awaited(self._reconciler(SourceRequest(*split_key(rest), event_type, kind)))

    def object_key(self, key: str) -> str:
        return self._sources.locate(key)[1]

    def title(self, key: str) -> str:
        return self._sources.title(key)

    def _subject(self, key: str, read: Object | None) -> Object | None:
        return read if self._sources.native(key) else None
