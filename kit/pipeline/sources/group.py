"""The sources of one `Pipeline` or `SourceKit`, with their informers.

A key in the work queue is an object's qualified kind, a space, and the object's own key: `Deployment.apps shop/web`.
"""

import functools
import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

from kit.client import ApiResource
from kit.client.core import selector_query
from kit.controller.records.causes import queue_for_change
from kit.controller.subscriptions import Subscriptions
from kit.informers import Change, InformerFactory
from kit.informers.read_tracker import ReadTracker, SyncReads
from kit.informers.selection import Selection
from kit.informers.shared_informer import SharedInformer
from kit.objects import Kind, Object
from kit.objects.codec import encode
from kit.objects.object import qualified_name, split_key
from kit.pipeline.sources.source import FunctionRun, Source, current_run
from kit.pipeline.views.informer import ViewInformer, view_informer
from kit.pipeline.views.view_store import ViewStore, is_view
from kit.runtime import ApiError, ConfigError
from kit.runtime.facade import core_of
from kit.workqueue.queue import InspectableQueue

T = TypeVar("T")


class SourceGroup:
    """A change in `sources` queues the object's own key. A change in `sources` or `lookups` queues its readers."""

    def __init__(
        self, sources: Iterable[Source], lookups: Iterable[Source], factory: InformerFactory, views: ViewStore | None
    ) -> None:
        def bound(name: str, given: Iterable[Source]) -> list[Source]:
            listed = list(given) if isinstance(given, Iterable) else [None]
            if not all(isinstance(each, Source) for each in listed):
                raise TypeError(f"{name} takes a list of Sources, not {given!r}")
            return [each.bind(factory, views=views) for each in listed if each]

        self.sources = bound("sources", sources)
        if not self.sources:
            raise ValueError("sources takes at least one Source")
        self.reads = ReadTracker()
        self.initial: set[str] = set()  # the keys that existed when the kit connected
        self._all = list({core_of(it).identity: it for it in [*bound("lookups", lookups), *self.sources]}.values())
        self._informers: dict[object, SharedInformer] = {}  # by the identity of the source
        self._by_prefix: dict[str, list[SharedInformer]] = {}
        self._opening = threading.Lock()

    def open(self) -> None:
        """Make the informers. It may be called again."""
        with self._opening:
            for source in self._all:
                if (identity := core_of(source).identity) not in self._informers:
                    self._informers[identity] = _new_informer(source)
            by_prefix: dict[str, list[SharedInformer]] = {}
            for source in self.sources:
                by_prefix.setdefault(qualified_name(source.gvk()), []).append(self.informer_of(source))
            self._by_prefix = by_prefix

    def informer_of(self, source: Source) -> SharedInformer:
        return self._informers[core_of(source).identity]

    def subscribe(self, subscriptions: Subscriptions, queue: InspectableQueue) -> None:
        def on_change(source: Source, prefix: str | None, change: Change) -> None:
            if not subscriptions.passes(core_of(source).predicate, change):
                return
            own = f"{prefix} {change.key}" if prefix else None
            if own:
                queue_for_change(queue, own, change)
            if own and change.initial:
                self.initial.add(own)
            elif not change.resync:
                for key in self.reads.readers_of(core_of(source).identity, change):
                    if key != own:  # a worker may have taken that key already, and a second add would run it again
                        queue_for_change(queue, key, change)

        for each in self._all:
            prefix = qualified_name(each.gvk()) if each in self.sources else None
            subscriptions.subscribe(self.informer_of(each), functools.partial(on_change, each, prefix))

    def tracking_reads(self, key: str, function: Callable[[], T]) -> T:
        """Call `function`, which may use `Source.get` and `Source.list`. What it reads will queue `key` again."""
        with SyncReads(self.reads, key) as reads:
            token = current_run.set(FunctionRun(reads, self._informers))
            try:
                return function()
            finally:
                current_run.reset(token)

    def locate(self, key: str) -> tuple[Kind, str]:
        """The kind and the object's own key, for a key in the queue."""
        prefix, _, rest = key.partition(" ")
        return self._by_prefix[prefix][0].kind, rest

    def keys_of(self, key: str) -> list[str]:
        """The keys in the queue for the objects that have this key, one for each kind."""
        self.catch_up()
        by_prefix = self._by_prefix.items()
        return [f"{prefix} {key}" for prefix, informers in by_prefix if any(it.store.uid_of(key) for it in informers)]

    def title(self, key: str) -> str:
        kind, rest = self.locate(key)
        return f"{kind.name} {rest}"

    def read(self, key: str) -> Object | None:
        """The object, or `None` if no source selects it.

        Each source has its own watch, so an object that moves between two sources can be missing from both caches for
        a moment. The server is therefore asked before such an object counts as gone.
        """
        prefix, _, rest = key.partition(" ")
        if (obj := self.cached(key)) is not None or len(informers := self._by_prefix[prefix]) == 1:
            return obj
        self.catch_up()
        client, (namespace, name) = informers[0].client, split_key(rest)
        for kind in {each.kind for each in informers if not is_view(each.kind)}:
            # It lists, because a source does not need the right to get.
            for live in client.list(kind, namespace=namespace, field_selector={"metadata.name": name}):
                core_of(client).caches.note_reply(kind, live, encode(live))
        return self.cached(key)

    def cached(self, key: str) -> Object | None:
        """The object from the first source that has it."""
        prefix, _, rest = key.partition(" ")
        for informer in self._by_prefix[prefix]:
            if (obj := informer.store.read(rest)) is not None:
                return obj
        return None

    def native(self, key: str) -> tuple[Kind, str] | None:
        """Like `locate`, but `None` for an object of a view."""
        kind, rest = self.locate(key)
        return None if is_view(kind) else (kind, rest)

    def views(self, *, with_lookups: bool = True) -> list[Kind]:
        return [kind for each in (self._all if with_lookups else self.sources) if (kind := core_of(each).view())]

    def catch_up(self) -> None:
        """Let the informers of views take in every write so far."""
        for informer in self._informers.values():
            if isinstance(informer, ViewInformer):
                informer.catch_up()

    def unreadable(self) -> list[str]:
        """The keys of objects that exist, but on which a source's transform has failed."""
        parts = (part for informer in self._informers.values() for part in informer.store.parts)
        return [f"{qualified_name(part.selection.kind)} {key}" for part in parts for key in part.unreadable.copy()]

    def filters(self) -> set[tuple[str, ...]]:
        """The kind, namespace and selectors of each source that is narrowed, by itself or by its factory."""
        self.open()
        selections = (part.selection for each in self.sources for part in self.informer_of(each).store.parts)
        return {(qualified_name(each.kind), *each.scope[2:]) for each in selections if any(each.scope[2:])}


def _new_informer(source: Source) -> SharedInformer:
    core = core_of(source)
    resource = core.served(source.namespace, str(source))
    labels, fields = source.label_selector, source.field_selector
    if isinstance(store := core.store, ViewStore):
        selection = Selection(resource.kind, source.namespace or "", labels, fields, False, core.transform)
        return view_informer(core_of(core.factory), store, selection)
    _try_selectors(source, resource)
    return core_of(
        core.factory.informer(
            resource.kind,
            namespace=source.namespace,
            label_selector=labels,
            field_selector=fields,
            transform=core.transform,
        )
    )


def _try_selectors(source: Source, resource: ApiResource) -> None:
    """Fail at once if the server rejects the selectors. An informer would retry until the cache sync timeout."""
    if selectors := selector_query(source.label_selector, source.field_selector):
        factory = core_of(source).factory
        namespace = core_of(factory).namespaces[0] if source.namespace is None else source.namespace
        try:
            factory.client.request("GET", resource.collection_path(namespace), query=selectors | {"limit": "1"})
        except ApiError as error:
            if not error.permanent:
                raise
            asked = " and ".join(f"{name} {text!r}" for name, text in selectors.items())
            raise ConfigError(f"the API server rejects {asked} for {source}: {error.message}") from error
