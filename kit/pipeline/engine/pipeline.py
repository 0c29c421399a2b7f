"""Sources, a function and a target, run as one controller."""

from collections.abc import Iterable

from kit.informers import InformerFactory
from kit.informers.selection import Selection
from kit.objects import Kind
from kit.objects.codec import encode
from kit.pipeline.engine.base import SourceDriven
from kit.pipeline.engine.initial_sync import InitialSync
from kit.pipeline.engine.rewrite_backoff import RewriteBackoff
from kit.pipeline.engine.stale_outputs import StaleOutputs
from kit.pipeline.engine.worker import OUTPUT, Function, PipelineWorker
from kit.pipeline.sources.source import Source
from kit.pipeline.targets.target import Target
from kit.pipeline.targets.writers import short_digest
from kit.pipeline.views.informer import view_informer
from kit.pipeline.views.view_store import ViewStore
from kit.runtime.errors import refuse_async
from kit.runtime.facade import core_of
from kit.workqueue import RateLimiter


class Pipeline(SourceDriven):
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
        super().__init__(name, sources, lookups, informers, views, rate_limiter)
        self._target = target.bind(informers, views=views)
        queue, clock = self._queue, self._client.clock
        initial_sync = InitialSync(name, core_of(self._views).fillings, self._target._view, self._inputs, queue, clock)
        initial_sync.only_patches = target.type == "Patcher"
        self._filling = self._initial_sync = initial_sync
        self._worker = self._flow = PipelineWorker(
            name, queue, self.event_recorder, clock, self._inputs, function, initial_sync
        )

    def _works_for(self, key: str) -> tuple[Kind, str] | None:
        source = self._flow.source_of(key)
        return self._inputs.native(source) if source else None

    def _subscribe(self) -> None:
        target, flow, factory = self._target, self._flow, self._factories[0]
        kind, view = target.gvk(), target._view()
        flow.writer = target._writer(self._mark(), labelled=not view)
        if view:
            flow.written = view_informer(factory, self._views, Selection(kind, "", None, None, False, None))
        else:
            flow.written = factory._select(kind, target.namespace, flow.writer.selector)
        flow.backoff = RewriteBackoff(kind.name, self._client.clock)
        flow.sweep = StaleOutputs(
            flow.written, flow.writer, flow.ledger, self._filling, lambda: core_of(self._views).version
        )
        super()._subscribe()
        self._triggers.subscribe(flow.written, flow.on_written)

    def _connect(self) -> None:
        super()._connect()
        self._initial_sync.begin([] if self._target._view() else [OUTPUT])

    def _mark(self) -> str:
        """It is stored in the cluster, so it must never be computed in another way.

        It covers the filters of the sources, through views too, so that instances with others leave each other alone.
        """
        fillings = [self._filling, *self._filling.reach(lambda each: each.writers_of(each.drivers()))]
        filters = sorted({found for each in fillings for found in each.filters()})
        return f"{self.name[:50]}-{short_digest(encode([self.name, filters]))}"
