"""`Source`: the objects of one kind that pass some filters."""

import builtins
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Self

import msgspec

from kit.controller.predicates import Predicate
from kit.informers import InformerFactory
from kit.informers.multi_namespace import MultiNamespaceStore
from kit.informers.query import Query
from kit.informers.read_tracker import SyncReads
from kit.informers.selection import Transform
from kit.informers.shared_informer import SharedInformer
from kit.objects import Kind, Object
from kit.objects.selectors import Selector
from kit.pipeline.binding import ResourceCore
from kit.pipeline.resource import Resource
from kit.pipeline.sources.predicates import PredicateSpec, compiled
from kit.pipeline.views.view_store import ViewStore
from kit.runtime import PermanentError


class FunctionRun(msgspec.Struct, frozen=True):
    """One run of a pipeline's function or of a reconciler."""

    reads: SyncReads
    informers: Mapping[object, SharedInformer]  # of the sources that it may read, by their identities


current_run: ContextVar[FunctionRun | None] = ContextVar("function_run", default=None)


class SourceCore(ResourceCore):
    def __init__(self, resource: ResourceCore, predicate: Predicate | None, transform: Transform | None) -> None:
        super().__init__(resource.named)
        self.predicate = predicate
        self.transform = transform
        self.identity = object()  # a source and its bound copies share it


class Source(Resource):
    """An object must pass all filters. It counts as added when it begins to pass them, and as deleted when it stops.

    `predicate` says which updates matter. `transform` trims an object before it is cached. A source holds no state, so
    any number of pipelines can share it.
    """

    _kit_core: SourceCore
    _KEYS = {  # noqa: RUF012 (a ClassVar in the base)
        "namespace": ("namespace", (str,)),
        "labelSelector": ("label_selector", (str, Mapping)),
        "fieldSelector": ("field_selector", (str, Mapping)),
        "predicate": ("predicate", (str, Mapping)),
    }

    def __init__(
        self,
        resource: Kind | Resource | str,
        *,
        namespace: str | None = None,
        label_selector: Selector = None,
        field_selector: Selector = None,
        predicate: PredicateSpec | None = None,
        transform: Transform | None = None,
    ) -> None:
        super().__init__(resource)
        Query(namespace, label_selector, field_selector)  # refuses a selector that cannot be parsed
        self.namespace = namespace
        self.label_selector = label_selector
        self.field_selector = field_selector
        self._kit_core = SourceCore(self._kit_core, None if predicate is None else compiled(predicate), transform)

    def bind(self, informers: InformerFactory, *, views: ViewStore | None = None) -> Self:
        """A bound copy is the same source: reading either one inside a function reads the same cache."""
        return super().bind(informers, views=views)

    def get(self, name: str, *, namespace: str | None = None) -> Object | None:
        """Call it inside a pipeline's function or a reconciler, which then runs again when the answer changes."""
        reads, store = self._in_current_run()
        return reads.get(self._kit_core.identity, store, name, namespace)

    def list(
        self, *, namespace: str | None = None, label_selector: Selector = None, field_selector: Selector = None
    ) -> builtins.list[Object]:
        """Like `get`, but for all matching objects, in key order. A field selector may name any dotted path."""
        reads, store = self._in_current_run()
        return reads.list(self._kit_core.identity, store, Query(namespace, label_selector, field_selector))

    def _in_current_run(self) -> tuple[SyncReads, MultiNamespaceStore]:
        run = current_run.get()
        if run is None:
            raise RuntimeError(f"{self} can be read only inside a pipeline's function or a reconciler")
        if self._kit_core.identity not in run.informers:
            raise PermanentError(f"{self} is read but not declared: add that Source to lookups=")
        return run.reads, run.informers[self._kit_core.identity].store
