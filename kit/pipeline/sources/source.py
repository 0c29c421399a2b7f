"""Objects of one kind, narrowed by filters."""

import builtins
from collections.abc import Callable, Mapping
from typing import Self

from kit.client.core import selector_query
from kit.informers import Informer, InformerFactory
from kit.informers.query import Query
from kit.informers.read_tracker import Reading, current_reading
from kit.informers.selection import Selection, Transform
from kit.objects import Kind, Object
from kit.objects.selectors import Selector
from kit.pipeline.resource import Resource
from kit.pipeline.sources.predicates import PredicateSpec, compiled
from kit.pipeline.views.informer import view_informer
from kit.pipeline.views.view_store import ViewStore
from kit.runtime import ApiError, ConfigError, PermanentError


class Source(Resource):
    """All filters must pass. An object that enters them is added, and one that leaves them is deleted.

    `predicate` judges updates. `transform` trims an object before it is cached. A source holds no state, so any
    number of pipelines can share one.
    """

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
        Query(namespace, label_selector, field_selector)  # refuses what cannot be read
        self.namespace = namespace
        self.label_selector = label_selector
        self.field_selector = field_selector
        self._passes = None if predicate is None else compiled(predicate)
        self._transform = transform
        self._identity = object()  # shared with its bound copies
        self._informer: Informer | None = None

    def bind(self, informers: InformerFactory, *, views: ViewStore | None = None) -> Self:
        bound = super().bind(informers, views=views)
        bound._informer = None
        return bound

    def get(self, name: str, *, namespace: str | None = None) -> Object | None:
        """Inside a pipeline's function or a reconciler, which runs again when the answer changes."""
        return self._reading().get(self._identity, name, namespace)

    def list(
        self, *, namespace: str | None = None, label_selector: Selector = None, field_selector: Selector = None
    ) -> builtins.list[Object]:
        """As `get`. In key order; a field selector may name any dotted path."""
        return self._reading().list(self._identity, Query(namespace, label_selector, field_selector))

    def _reading(self) -> Reading:
        reading = current_reading.get()
        if reading is None:
            raise RuntimeError(f"{self} can be read only inside a pipeline's function or a reconciler")
        if not reading.knows(self._identity):
            raise PermanentError(f"{self} is read but not declared: add that Source to lookups=")
        return reading

    def _open(self) -> Informer:
        if self._informer is None:
            resource = self._served(self.namespace)
            selectors = self.label_selector, self.field_selector
            if isinstance(store := self._store, ViewStore):
                selection = Selection(resource.kind, self.namespace or "", *selectors, False, self._transform)
                self._informer = view_informer(self._factory, store, selection)
            else:
                self._try_filters(resource.collection_path)
                self._informer = self._factory.informer(
                    resource.kind,
                    namespace=self.namespace,
                    label_selector=self.label_selector,
                    field_selector=self.field_selector,
                    transform=self._transform,
                )
        return self._informer

    def _try_filters(self, path_in: Callable[[str | None], str]) -> None:
        """An informer would go on asking until the caches' time is up."""
        if selectors := selector_query(self.label_selector, self.field_selector):
            namespace = self._factory._namespaces[0] if self.namespace is None else self.namespace
            try:
                self._factory.client.request("GET", path_in(namespace), query=selectors | {"limit": "1"})
            except ApiError as error:
                if not error.permanent:
                    raise
                asked = " and ".join(f"{name} {text!r}" for name, text in selectors.items())
                raise ConfigError(f"the API server rejects {asked} for {self}: {error.message}") from error
