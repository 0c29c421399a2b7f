"""Reads the stores of an informer's namespaces as if they were one store."""

import threading
from collections.abc import Callable, Sequence
from typing import Self

from kit.client import ApiResource
from kit.informers.indexes import IndexFunction
from kit.informers.record import Record
from kit.informers.selection import Selection
from kit.informers.store import Store
from kit.objects import Object
from kit.runtime import CacheSyncError


class MultiNamespaceStore:
    """Each namespace has its own store, because each has its own watch at its own version.

    A cluster-scoped kind uses only the first store.
    """

    def __init__(self, selections: Sequence[Selection]) -> None:
        # The stores share one lock, because an index function runs under that lock and may read the other stores.
        self.lock = threading.RLock()
        self.parts = [Store(selection, self.lock) for selection in selections]
        self.kind = selections[0].kind
        self.on_read: Callable[[str], None] | None = None  # for the explorer: it is told each key and each query

    @property
    def resource(self) -> ApiResource:
        """When a CRD arrives, any of the stores may be the first to list."""
        for part in self.parts:
            if part.filled and not part.absent:
                return part.resource
        return self.parts[0].resource

    @property
    def filled(self) -> bool:
        first, *others = self.parts
        return first.filled and (not others or not first.resource.namespaced or all(part.filled for part in others))

    @property
    def served(self) -> bool:
        """Whether it is filled by lists, and not by the news that the kind is not served."""
        used = self.parts if self.parts[0].resource.namespaced else self.parts[:1]
        return all(part.filled and not part.absent for part in used)

    def require_filled(self) -> Self:
        if not self.filled:
            raise CacheSyncError(f"the {self.kind.name} informer is not running, or has not synced yet")
        return self

    def count(self) -> int:
        return sum(part.count() for part in self.parts)

    def answers_for(self, obj: Object) -> bool:
        """Whether it is filled, keeps objects whole, and would hold `obj` if that existed."""
        return any(part.answers_for(obj) for part in self.parts)

    def add_index(self, name: str, function: IndexFunction) -> None:
        for part in self.parts:
            part.add_index(name, function)

    def records(self, index: str | None = None, value: str = "") -> list[Record]:
        """In the order of their keys."""
        if self.on_read and index:
            self.on_read(value)
        return sorted(record for part in self.parts for record in part.records(index, value))

    def count_in(self, index: str, value: str) -> int:
        return sum(part.count_in(index, value) for part in self.parts)

    def watched(self) -> list[Record]:
        return [record for part in self.parts for record in part.watched()]

    def all_keys(self) -> list[str]:
        """Also those of the objects that only other replicas hold."""
        return [key for part in self.parts for key in part.all_keys()]

    def is_elsewhere(self, key: str) -> bool:
        """Whether the object exists, and only another replica holds it."""
        return any(part.is_elsewhere(key) for part in self.parts)

    def note_query(self, namespace: str | None, *selectors: object) -> None:
        if self.on_read:
            self.on_read(" ".join(map(str, (namespace, *selectors))))

    def read(self, key: str) -> Object | None:
        if self.on_read:
            self.on_read(key)
        for part in self.parts:
            if (obj := part.read(key)) is not None:
                return obj
        return None

    def uid_of(self, key: str) -> str | None:
        return next((uid for part in self.parts if (uid := part.uid_of(key)) is not None), None)
