"""Sources that drive a function of a request, with no target."""

from collections.abc import Iterable
from typing import NamedTuple

from events import EventRecorder
from kit.controller.base import event_loop_of
from kit.controller.worker import Worker
from kit.informers import InformerFactory
from kit.informers.read_tracker import Reading
from kit.objects import Kind, Object
from kit.objects.object import split_key
from kit.pipeline.engine.base import SourceDriven
from kit.pipeline.requests import DeltaType, Reconciler, SourceRequest
from kit.pipeline.sources.group import SourceGroup
from kit.pipeline.sources.source import Source
from kit.pipeline.views.readiness import ViewParticipant
from kit.pipeline.views.view_store import ViewStore
from kit.runtime import Clock
from kit.runtime.facade import core_of
from kit.workqueue import RateLimiter, WorkQueue


class SourceKit(SourceDriven):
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
        super().__init__(name, sources, lookups, informers, views, rate_limiter)
        self._filling = ViewParticipant(name, core_of(self._views).fillings, reads=self._inputs.views)
        self._worker = _RequestWorker(
            name, self._queue, self.event_recorder, self._client.clock, self._inputs, reconciler
        )
        self._worker.event_loop = event_loop_of(self._factories[0])

    def _works_for(self, key: str) -> tuple[Kind, str] | None:
        return self._inputs.native(key)


class _Seen(NamedTuple):
    uid: str
    handled: bool


class _RequestWorker(Worker):
    def __init__(
        self,
        name: str,
        queue: WorkQueue,
        recorder: EventRecorder,
        clock: Clock,
        inputs: SourceGroup,
        reconciler: Reconciler,
    ) -> None:
        super().__init__(name, queue, recorder, clock)
        self._inputs = inputs
        self._reconciler = reconciler
        # From the first attempt until a `Deleted` has succeeded, since a failure may leave half of its work.
        self._seen: dict[str, _Seen] = {}

    def _read(self, key: str) -> Object | None:
        return self._inputs.read(key)

    def _sync(self, key: str, obj: Object | None) -> object:
        with Reading(self._inputs.lookups, key):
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
        kind, rest = self._inputs.locate(key)
        return self._awaited(self._reconciler(SourceRequest(*split_key(rest), event_type, kind)))

    def _object_key(self, key: str) -> str:
        return self._inputs.locate(key)[1]

    def _title(self, key: str) -> str:
        return self._inputs.title(key)

    def _subject(self, key: str, read: Object | None) -> Object | None:
        return read if self._inputs.native(key) else None
