"""Reading from a cache."""

import builtins

from kit.client.witness import note_get, note_list
from kit.informers.multi_namespace import MultiNamespaceStore
from kit.informers.record import Record
from kit.objects import Kind, LabelSelector, Object, is_owned_by
from kit.objects.selectors import Selector, names_in


class Lister:
    """Makes no request. Each read returns fresh copies, in key order, and none is older than our own writes."""

    def __init__(self, store: MultiNamespaceStore) -> None:
        self._store = store

    @property
    def kind(self) -> Kind:
        return self._store.kind

    @property
    def has_synced(self) -> bool:
        """Whether it holds a full list. Until then, reads raise `CacheSyncError` rather than find nothing."""
        return self._store.filled

    def get(self, name: str, *, namespace: str | None = None) -> Object | None:
        """As with the client, a namespaced kind needs a namespace, and a cluster-scoped one ignores it."""
        store = self._store.require_filled()
        key = store.resource.key(namespace, name)
        return note_get(store.kind, key, store.read(key))

    def list(self, *, namespace: str | None = None, label_selector: Selector = None) -> builtins.list[Object]:
        selector = LabelSelector(label_selector)
        self._store.note_query(namespace, selector)
        records = (
            self._store.require_filled().records("namespace", namespace)
            if namespace
            else self._store.require_filled().records()
        )
        objects = (record.decode() for record in records)
        found = [obj for obj in objects if selector.matches(obj.labels)]
        return note_list(self.kind, namespace, names_in(selector), found)

    def by_index(self, index: str, value: str) -> builtins.list[Object]:
        """`namespace` and `owner` (by UID) are built in; `Informer.add_index` adds others."""
        return [record.decode() for record in self._indexed(index, value)]

    def keys_by_index(self, index: str, value: str) -> builtins.list[str]:
        """As `by_index`, without the cost of decoding."""
        return [record.key for record in self._indexed(index, value)]

    def owned_by(self, owner: Object) -> builtins.list[Object]:
        return [obj for obj in self.by_index("owner", owner.uid) if is_owned_by(obj, owner)]

    def _indexed(self, index: str, value: str) -> builtins.list[Record]:
        return note_list(self.kind, None, [index], self._store.require_filled().records(index, value))
