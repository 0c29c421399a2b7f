"""Remembers what each sync has read, so that a change of an object wakes only the keys whose sync read it."""

import builtins
import threading
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple, Self

from kit.client.witness import note_get, note_list
from kit.informers.change import Change
from kit.informers.multi_namespace import MultiNamespaceStore
from kit.informers.query import Query
from kit.objects import Object
from kit.objects.selectors import names_in, spellings

_LABELS = "labels"


@dataclass(frozen=True)
class _QueryIndex:
    """Leads from a query to the few objects that may match it, and from an object to the few queries that it may."""

    by: str  # `_LABELS`, or a dot and a field's path, or nothing
    in_namespace: bool

    def __call__(self, obj: Object) -> list[str]:
        if self.by == _LABELS:
            values = [f"{key}={value}" for key, value in obj.labels.items()]
        else:
            values = [*spellings(obj, self.by[1:])] if self.by else [""]
        return [f"{obj.namespace * self.in_namespace}/{value}" for value in values]


class _Read(NamedTuple):
    source: Hashable
    via: _QueryIndex | None  # `None` for a read by key
    value: str  # the value in that index, or the key
    query: Query | None = None


class ReadTracker:
    """Safe to share among threads.

    A reader is a key in a work queue. A source is whatever names the cache that was read: the caller subscribes to that
    cache, and passes each change to `readers_of` with the same name.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_reader: dict[str, set[_Read]] = {}
        self._readers: dict[tuple[Hashable, _QueryIndex | None, str], dict[Query | None, set[str]]] = {}
        self._indexes: dict[Hashable, frozenset[_QueryIndex]] = {}

    def readers_of(self, source: Hashable, change: Change) -> list[str]:
        """The readers that got this object by key, or made a query that selects its old or its new state."""
        if not self._readers:
            return []
        indexes = self._indexes.get(source, ())
        states = [obj for obj in (change.old, change.new) if obj is not None] if indexes else []
        with self._lock:
            found = set(self._readers.get((source, None, change.key), {}).get(None, ()))
            for obj in states:
                for place in ((source, index, value) for index in indexes for value in index(obj)):
                    for query, readers in self._readers.get(place, {}).items():
                        if query is not None and query.matches(obj):
                            found |= readers
        return sorted(found)

    def note(self, reader: str, read: _Read) -> None:
        """Call it before the read, so that no change can fall between the two."""
        with self._lock:
            self._by_reader.setdefault(reader, set()).add(read)
            self._readers.setdefault(read[:3], {}).setdefault(read.query, set()).add(reader)
            if read.via is not None:
                self._indexes[read.source] = self._indexes.get(read.source, frozenset()) | {read.via}

    def forget(self, reader: str) -> None:
        self.keep_only(reader, set())

    def keep_only(self, reader: str, reads: set[_Read]) -> None:
        if reader not in self._by_reader:
            return
        with self._lock:
            for read in self._by_reader.pop(reader) - reads:
                queries = self._readers[read[:3]]
                queries[read.query].discard(reader)
                if not queries[read.query]:
                    del queries[read.query]
                if not queries:
                    del self._readers[read[:3]]
            if reads:
                self._by_reader[reader] = reads


class SyncReads:
    """The reads of one sync. When the `with` block ends, the tracker forgets what only earlier syncs have read."""

    def __init__(self, tracker: ReadTracker, reader: str) -> None:
        self._tracker = tracker
        self._reader = reader
        self._made: set[_Read] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._tracker.keep_only(self._reader, self._made)

    def note_key(self, source: Hashable, key: str) -> None:
        """For an object that the caller is about to read by itself."""
        self._note(_Read(source, None, key))

    def get(self, source: Hashable, store: MultiNamespaceStore, name: str, namespace: str | None) -> Object | None:
        key = store.require_filled().resource.key(namespace, name)
        self.note_key(source, key)
        return note_get(store.kind, key, store.read(key))

    def list(self, source: Hashable, store: MultiNamespaceStore, query: Query) -> builtins.list[Object]:
        """It reads through the index that leaves the fewest objects to check, and builds that index if needed."""
        if not store.require_filled().resource.namespaced:  # the namespace is ignored, as in `get`
            query = Query(None, query.labels, query.fields)
        store.note_query(query.namespace, query.labels, query.fields)
        terms = [(_LABELS, f"{key}={value}") for key, value in query.label_equalities()]
        terms += [(f".{path}", value) for path, value in query.field_equalities()]
        places = [
            (_QueryIndex(by, bool(query.namespace)), f"{query.namespace}/{value}") for by, value in terms or [("", "")]
        ]
        for index, _ in places:
            store.add_index(repr(index), index)
        index, value = min(places, key=lambda place: store.count_in(repr(place[0]), place[1]))
        self._note(_Read(source, index, value, query))
        found = [obj for record in store.records(repr(index), value) if query.matches(obj := record.decode())]
        return note_list(store.kind, query.namespace, names_in(query.labels, query.fields), found)

    def covers(self, source: Hashable, obj: Object) -> bool:
        """Whether this sync has got the object by key, or made a query that selects this state of the object."""
        made = (each for each in self._made.copy() if each.source == source)
        return any(each.query.matches(obj) if each.query else each.value == obj.key for each in made)

    def _note(self, read: _Read) -> None:
        self._made.add(read)
        self._tracker.note(self._reader, read)
