"""The sources of one pipeline or kit, read as one."""

import functools
import threading
from collections.abc import Iterable

from kit.controller.subscriptions import Subscriptions
from kit.informers import Change, Informer, InformerFactory
from kit.informers.read_tracker import Lookups
from kit.objects import Kind, Object
from kit.objects.codec import encode
from kit.objects.object import qualified_name, split_key
from kit.pipeline.sources.source import Source
from kit.pipeline.views.informer import ViewInformer
from kit.pipeline.views.view_store import ViewStore, is_view
from kit.runtime.facade import core_of
from kit.workqueue import WorkQueue


class SourceGroup:
    """A change of `sources` asks for its own key. A change of those or of `lookups` asks for the keys that read it."""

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
        self._all = list({each._identity: each for each in [*bound("lookups", lookups), *self.sources]}.values())
        self._informers: dict[object, Informer] = {}
        self.lookups = Lookups(self._informers)
        self.initial: set[str] = set()  # the keys that were there when it was connected
        self._by_prefix: dict[str, list[Informer]] = {}
        self._opening = threading.Lock()

    def open(self) -> None:
        with self._opening:
            self._informers.update({each._identity: each._open() for each in self._all})
            by_prefix: dict[str, list[Informer]] = {}
            for each in self.sources:
                by_prefix.setdefault(qualified_name(each.gvk()), []).append(each._open())
            self._by_prefix = by_prefix

    def subscribe(self, subscriptions: Subscriptions, queue: WorkQueue) -> None:
        def on_change(source: Source, prefix: str | None, change: Change) -> None:
            if not subscriptions.passes(source._passes, change):
                return
            own = f"{prefix} {change.key}" if prefix else None
            if own:
                queue.add(own, background=change.initial or change.resync)
            if own and change.initial:
                self.initial.add(own)
            elif not change.resync:
                for key in self.lookups.touched_by(source._identity, change):
                    if key != own:  # a second add could find it already taken, and cause a needless run
                        queue.add(key)

        for each in self._all:
            prefix = qualified_name(each.gvk()) if each in self.sources else None
            subscriptions.subscribe(each._open(), functools.partial(on_change, each, prefix))

    def locate(self, key: str) -> tuple[Kind, str]:
        """From a key in the queue to the kind, and the key of the object."""
        prefix, _, rest = key.partition(" ")
        return self._by_prefix[prefix][0].kind, rest

    def title(self, key: str) -> str:
        kind, rest = self.locate(key)
        return f"{kind.name} {rest}"

    def read(self, key: str) -> Object | None:
        """Each source has its own watch, so an object that has left one may not have been seen to enter another yet."""
        prefix, _, rest = key.partition(" ")
        if (obj := self.cached(key)) is not None or len(informers := self._by_prefix[prefix]) == 1:
            return obj
        self.catch_up()
        client, (namespace, name) = informers[0].factory.client, split_key(rest)
        for kind in {each.kind for each in informers if not is_view(each.kind)}:
            # A list, since a source needs no right to get.
            for live in client.list(kind, namespace=namespace, field_selector={"metadata.name": name}):
                core_of(client).caches.note_reply(kind, live, encode(live))
        return self.cached(key)

    def cached(self, key: str) -> Object | None:
        """From the first source that has it."""
        prefix, _, rest = key.partition(" ")
        for informer in self._by_prefix[prefix]:
            if (obj := informer._store.read(rest)) is not None:
                return obj
        return None

    def native(self, key: str) -> tuple[Kind, str] | None:
        kind, rest = self.locate(key)
        return None if is_view(kind) else (kind, rest)

    def views(self, *, with_lookups: bool = True) -> list[Kind]:
        return [kind for each in (self._all if with_lookups else self.sources) if (kind := each._view())]

    def catch_up(self) -> None:
        for informer in self._informers.values():
            if isinstance(informer, ViewInformer):
                informer.catch_up()

    def unreadable(self) -> list[str]:
        """The objects that exist, but on which a source's transform has failed."""
        parts = (part for informer in self._informers.values() for part in informer._store.parts)
        return [f"{qualified_name(part.selection.kind)} {key}" for part in parts for key in part.unreadable.copy()]

    def filters(self) -> set[tuple[str, ...]]:
        """Kind, namespace and selectors of each source that is narrowed, by itself or by its factory."""
        self.open()
        selections = (part.selection for each in self.sources for part in each._open()._store.parts)
        return {(qualified_name(each.kind), *each.scope[2:]) for each in selections if any(each.scope[2:])}
