"""`InformerFactory` and the `Informer` that it hands out. Each refers to the other, so they share this file."""

import builtins
from collections.abc import Callable, Mapping
from typing import Self

from kit.client import Client
from kit.informers.indexes import IndexFunction
from kit.informers.informer_set import SYNC_TIMEOUT, InformerSet, Namespaces
from kit.informers.lister import Lister
from kit.informers.record import Record
from kit.informers.selection import Transform
from kit.informers.sharded_reads import get_or_fetch, require_complete_answer
from kit.informers.shared_informer import SharedInformer, Subscriber
from kit.objects import Kind, LabelSelector, Object
from kit.objects.selectors import Selector
from kit.runtime.facade import CoreAttribute


class Informer(Lister):
    """Get one from `InformerFactory.informer`, which also runs it."""

    resync_period = CoreAttribute[float | None]()

    def __init__(self, factory: "InformerFactory", core: SharedInformer) -> None:
        super().__init__(core.store)
        self.factory = factory
        self._kit_core = core

    @property
    def has_synced(self) -> bool:
        """Whether it holds a full list, or knows that its optional kind is not served. Until then, reads raise."""
        return self._kit_core.has_synced

    @property
    def is_served(self) -> bool:
        """`False` while an optional informer's kind is not served, and before any informer has synced.

        It makes no request.
        """
        return self._kit_core.is_served

    def subscribe(self, subscriber: Subscriber) -> Callable[[], None]:
        """Tell `subscriber` of each cached object, then of each change. Returns a function that unsubscribes.

        It is called in the informer's thread after the cache has changed, so it should only note keys and return.
        """
        return self._kit_core.subscribe(subscriber)

    def add_index(self, name: str, function: IndexFunction) -> None:
        """`function` gives an object's values in this index: one, several or `None`. It may be added at any time."""
        self._store.add_index(name, function)

    def step(self) -> bool:
        """List, open a watch, take in one event or resync, whichever is due. `False` if none is."""
        return self._kit_core.step()


class ShardedInformer(Informer):
    """What `informer(..., sharded=True)` returns. It never takes an object that it does not hold for an absent one."""

    def get(self, name: str, *, namespace: str | None = None) -> Object | None:
        return get_or_fetch(self._kit_core, name, namespace)

    def list(self, *, namespace: str | None = None, label_selector: Selector = None) -> builtins.list[Object]:
        require_complete_answer(self._kit_core, None, "")
        return super().list(namespace=namespace, label_selector=label_selector)

    def _indexed(self, index: str, value: str) -> builtins.list[Record]:
        require_complete_answer(self._kit_core, index, value)
        return super()._indexed(index, value)


class InformerFactory:
    """`namespace` (one or several) and `resync_period` (in seconds) are the defaults of its informers.

    `label_selectors` narrows every informer of those kinds. As a context manager, the factory starts its informers,
    waits until they have synced, and stops them.
    """

    def __init__(
        self,
        client: Client,
        *,
        namespace: Namespaces = None,
        resync_period: float | None = None,
        label_selectors: Mapping[Kind, Selector] | None = None,
    ) -> None:
        self.client = client
        self._kit_core = InformerSet(client, namespace)
        self._label_selectors = {kind: LabelSelector(each) for kind, each in (label_selectors or {}).items()}
        self._resync_period = resync_period
        self._handed_out: dict[tuple[SharedInformer, bool], Informer] = {}

    def informer(
        self,
        kind: Kind,
        *,
        namespace: Namespaces = None,
        label_selector: Selector = None,
        field_selector: Selector = None,
        metadata_only: bool = False,
        transform: Transform | None = None,
        resync_period: float | None = None,
        optional: bool = False,
        sharded: bool = False,
    ) -> Informer:
        """The same arguments give the same informer, which resyncs at the shortest period asked of it.

        `namespace=""` and `label_selector=""` mean all, whatever the factory's are; a cluster-scoped kind ignores the
        namespace. `transform` takes a copy of each object and returns what to cache.

        An `optional` informer reads as empty while the API server does not serve its kind, and starts working when the
        CRD is installed. If any caller asks for the same informer without `optional`, start-up waits for the kind.

        With `--shards`, a `sharded` informer holds only the objects that this replica's kits sync, and their children.
        Its `get` fetches any other object. It refuses a read that could miss objects, such as `list`, also without
        `--shards`. If any caller asks for the same informer without `sharded`, the cache stays whole.
        """
        period = self._resync_period if resync_period is None else resync_period
        if period is not None and not period >= 0:
            raise ValueError(f"resync_period must be 0 or more seconds, not {period!r}")
        if label_selector != "" and kind in self._label_selectors:
            both = (self._label_selectors[kind], LabelSelector(label_selector))
            label_selector = ",".join(filter(None, map(str, both)))
        core = self._kit_core.select(
            kind,
            namespace,
            label_selector,
            field_selector,
            metadata_only,
            transform,
            period,
            optional=optional,
            sharded=sharded,
        )
        return self._handed_out.setdefault((core, sharded), (ShardedInformer if sharded else Informer)(self, core))

    def start(self) -> None:
        """Run each informer in a thread, later ones too, until every `start` has had its `stop`."""
        self._kit_core.start()

    def stop(self) -> None:
        self._kit_core.stop()

    @property
    def has_synced(self) -> bool:
        return self._kit_core.has_synced

    def wait_for_sync(self, timeout: float = SYNC_TIMEOUT) -> None:
        """Raises `CacheSyncError`, with each cause, after `timeout` seconds."""
        self._kit_core.wait_for_sync(timeout, lambda: False)

    def __enter__(self) -> Self:
        self.start()
        try:
            self.wait_for_sync()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
