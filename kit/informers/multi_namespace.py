"""An informer's stores, read as one."""

import threading
from collections.abc import Sequence

from kit.client import ApiResource
from kit.informers.indexes import IndexFunction
from kit.informers.record import Record
from kit.informers.selection import Selection
from kit.informers.store import Store
from kit.objects import Object


class MultiNamespaceStore:
    """One for each namespace, since each has its own watch at its own version. A cluster-scoped kind uses the first."""

    def __init__(self, selections: Sequence[Selection]) -> None:
        # One lock for all: an index function runs under it, and may read the others.
        lock = threading.RLock()
        self.parts = [Store(selection, lock) for selection in selections]
        self.kind = selections[0].kind

    @property
    def resource(self) -> ApiResource:
        return self.parts[0].resource

    @property
    def filled(self) -> bool:
        first, *others = self.parts
        return first.filled and (not others or not first.resource.namespaced or all(part.filled for part in others))

    def add_index(self, name: str, function: IndexFunction) -> None:
        for part in self.parts:
            part.add_index(name, function)

    def records(self, index: str | None = None, value: str = "") -> list[Record]:
        """In the order of their keys."""
        return sorted(record for part in self.parts for record in part.records(index, value))

    def count_in(self, index: str, value: str) -> int:
        return sum(part.count_in(index, value) for part in self.parts)

    def watched(self) -> list[Record]:
        return [record for part in self.parts for record in part.watched()]

    def read(self, key: str) -> Object | None:
        for part in self.parts:
            if (obj := part.read(key)) is not None:
                return obj
        return None

    def uid_of(self, key: str) -> str | None:
        return next((uid for part in self.parts if (uid := part.uid_of(key)) is not None), None)
