"""`Pipeline`: sources, a function and a target, run as one controller."""

from collections.abc import Iterable

from kit.informers import InformerFactory
from kit.informers.selection import Selection
from kit.objects import Kind
from kit.objects.codec import encode
from kit.pipeline.engine.base import SourceDrivenCore, SourceDrivenKit
from kit.pipeline.engine.initial_sync import InitialSync
from kit.pipeline.engine.stale_outputs import StaleOutputs
from kit.pipeline.engine.worker import OUTPUT, Function, PipelineWorker
from kit.pipeline.sources.source import Source
from kit.pipeline.targets.target import Target, writer_for
from kit.pipeline.targets.writers import short_digest
from kit.pipeline.views.informer import view_informer
from kit.pipeline.views.view_store import ViewStore
from kit.runtime.errors import refuse_async
from kit.runtime.facade import core_of
from kit.workqueue import RateLimiter

OUTPUTS_EXPLAINED = 20  # of one source object


class Pipeline(SourceDrivenKit):
    """Keeps `target` equal to what `function` returns for the objects of `sources`: an object, several, or `None`.

    It may read `sources` and `lookups` through `Source.get` and `Source.list`, and runs again when their
    answers change. Run it as a `ControllerKit` is run.
    """

    def __init__(
        self,
        name: str,
        sources: Iterable[Source],
        function: Function,
        target: Target,
        *,
        informers: InformerFactory,
        views: ViewStore | None = None,
        lookups: Iterable[Source] = (),
        rate_limiter: RateLimiter | None = None,
    ) -> None:
        if not (callable(function) and isinstance(target, Target)):
            raise TypeError(f"{name}: after the sources come a function and a Target, not {function!r} and {target!r}")
        refuse_async(function, f"the function of {name}")
        super().__init__(PipelineCore(name, sources, function, target, informers, views, lookups, rate_limiter))


class PipelineCore(SourceDrivenCore):
    public_class = "Pipeline"
    worker: PipelineWorker
    participant: InitialSync

    def __init__(
        self,
        name: str,
        sources: Iterable[Source],
        function: Function,
        target: Target,
        informers: InformerFactory,
        views: ViewStore | None,
        lookups: Iterable[Source],
        rate_limiter: RateLimiter | None,
    ) -> None:
        super().__init__(name, sources, lookups, informers, views, rate_limiter)
        self._target = target.bind(informers, views=views)
        queue, clock, everyone = self.queue, self.client.clock, core_of(self.views).participants
        self.participant = InitialSync(name, everyone, core_of(self._target).view, self.sources, queue, clock)
        self.participant.only_patches = target.type == "Patcher"
        self.worker = PipelineWorker(
            name, queue, self.event_recorder, self.client, self.sources, function, self.participant
        )

    def works_for(self, key: str) -> tuple[Kind, str] | None:
        source = self.worker.source_of(key)
        return self.sources.native(source) if source else None

    def keys_for(self, kind: Kind, key: str) -> list[str]:
        (source,) = super().keys_for(kind, key)
        return [source, *(OUTPUT + each for each in self.worker.table.produced_by(source)[:OUTPUTS_EXPLAINED])]

    def connect(self) -> None:
        super().connect()
        # A view is empty after a restart, so only the cluster can hold outputs of an earlier process.
        self.participant.begin([] if core_of(self._target).view() else [OUTPUT])

    def _subscribe(self) -> None:
        target, worker, informers = self._target, self.worker, core_of(self.factories[0])
        kind, view = target.gvk(), core_of(target).view()
        worker.writer = writer_for(target, self._mark(), labelled=True)
        if view:
            worker.written = view_informer(informers, self.views, Selection(kind, "", None, None, False, None))
        else:
            worker.written = informers.select(kind, target.namespace, worker.writer.selector)
        worker.stale_outputs = StaleOutputs(
            worker.written, worker.writer, worker.table, self.participant, self._views_version
        )
        super()._subscribe()
        self.subscriptions.subscribe(worker.written, worker.on_written)

    def _mark(self) -> str:
        """The name by which it knows its outputs. That is stored in the cluster, so the formula must never change.

        It includes the filters of the sources, and of the pipelines that fill those sources' views. Two instances with
        different filters thus leave each other's outputs alone.
        """
        participants = [self.participant, *self.participant.reach(lambda each: each.writers_of(each.drivers()))]
        filters = sorted({found for each in participants for found in each.filters()})
        return f"{self.name[:50]}-{short_digest(encode([self.name, filters]))}"
