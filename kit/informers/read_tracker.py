"""What each key's function has looked up, so that a change runs only the keys that it touches."""

import builtins
import threading
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple, Self

from kit.informers import Change, Informer
from kit.informers.query import Query
from kit.objects import Object
from kit.objects.selectors import spellings

_LABELS = "labels"


@dataclass(frozen=True)
class _Index:
    """Leads from a query to the few objects that may match it, and from an object to the few queries that may."""

    by: str  # `_LABELS`, a dot and a field's path, or nothing
    in_namespace: bool

    def __call__(self, obj: Object) -> list[str]:
        if self.by == _LABELS:
            values = [f"{key}={value}" for key, value in obj.labels.items()]
        else:
            values = [*spellings(obj, self.by[1:])] if self.by else [""]
        return [f"{obj.namespace * self.in_namespace}/{value}" for value in values]


class _Lookup(NamedTuple):
    source: object
    through: _Index | None  # `None`: by key
    value: str
    query: Query | None = None


class Lookups:
    """`informers` has one for each source that may be read."""

    def __init__(self, informers: Mapping[object, Informer]) -> None:
        self.informers = informers
        self._lock = threading.Lock()
        self._by_reader: dict[str, set[_Lookup]] = {}
        self._readers: dict[tuple[object, _Index | None, str], dict[Query | None, set[str]]] = {}
        self._indexes: dict[object, frozenset[_Index]] = {}

    def touched_by(self, source: object, change: Change) -> list[str]:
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

    def note(self, reader: str, lookup: _Lookup) -> None:
        """Before the read, so that no change can fall between the two."""
        with self._lock:
            self._by_reader.setdefault(reader, set()).add(lookup)
            self._readers.setdefault(lookup[:3], {}).setdefault(lookup.query, set()).add(reader)
            if lookup.through is not None:
                self._indexes[lookup.source] = self._indexes.get(lookup.source, frozenset()) | {lookup.through}

    def keep_only(self, reader: str, lookups: set[_Lookup]) -> None:
        if reader not in self._by_reader:
            return
        with self._lock:
            for lookup in self._by_reader.pop(reader) - lookups:
                queries = self._readers[lookup[:3]]
                queries[lookup.query].discard(reader)
                if not queries[lookup.query]:
                    del queries[lookup.query]
                if not queries:
                    del self._readers[lookup[:3]]
            if lookups:
                self._by_reader[reader] = lookups


class Reading:
    """One run of a function for one key. At its end, only what this run has looked up is remembered."""

    def __init__(self, lookups: Lookups, reader: str) -> None:
        self._lookups = lookups
        self._reader = reader
        self._made: set[_Lookup] = set()

    def __enter__(self) -> Self:
        self._token = current_reading.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        current_reading.reset(self._token)
        self._lookups.keep_only(self._reader, self._made)

    def knows(self, source: object) -> bool:
        return source in self._lookups.informers

    def get(self, source: object, name: str, namespace: str | None) -> Object | None:
        store = self._lookups.informers[source]._filled()
        key = store.resource.key(namespace, name)
        self._note(_Lookup(source, None, key))
        return store.read(key)

    def list(self, source: object, query: Query) -> builtins.list[Object]:
        informer = self._lookups.informers[source]
        if not informer._filled().resource.namespaced:  # the namespace is ignored, as in `get`
            query = Query(None, query.labels, query.fields)
        terms = [(_LABELS, f"{key}={value}") for key, value in query.labels._equalities()]
        terms += [(f".{path}", value) for path, value in query.fields._equalities()]
        places = [
            (_Index(by, bool(query.namespace)), f"{query.namespace}/{value}") for by, value in terms or [("", "")]
        ]
        for index, _ in places:
            informer.add_index(repr(index), index)
        index, value = min(places, key=lambda place: informer._store.count_in(repr(place[0]), place[1]))
        self._note(_Lookup(source, index, value, query))
        return [obj for obj in informer.by_index(repr(index), value) if query.matches(obj)]

    def _note(self, lookup: _Lookup) -> None:
        self._made.add(lookup)
        self._lookups.note(self._reader, lookup)


current_reading: ContextVar[Reading | None] = ContextVar("reading", default=None)
