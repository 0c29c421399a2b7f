"""One watch's objects: the watch's truth, with our own newer writes laid over it."""

import threading
from collections.abc import Callable, Sequence
from typing import cast

from msgspec.structs import replace

from kit.client import ApiResource
from kit.informers.change import Change
from kit.informers.heap import release_free_memory
from kit.informers.indexes import BUILT_IN, Index, IndexFunction
from kit.informers.overlay import Overlay, ordinal
from kit.informers.record import Record
from kit.informers.selection import Selection
from kit.informers.stubs import Listed, Stubs
from kit.objects import Object
from kit.objects.encoded import Encoded
from kit.objects.object import split_key

SHED_AT_ONCE = 2000  # the watch and the syncs wait for one such batch at most


class _UnknownResource(ApiResource):
    """Stands for a kind that has never been served. Its scope is unknown, so a read need not name a namespace."""

    def require_namespace(self, namespace: str | None, name: str) -> None:
        return


class Store:
    """The watch's side calls `replace`, `take` and `take_bookmark`, and passes on the changes that they return.

    The client's side is the `Cache` protocol, which changes what reads see and tells nobody.
    """

    def __init__(self, selection: Selection, lock: "threading.RLock") -> None:
        self.selection = selection
        self.filled = False
        self.absent = False  # whether it is empty because the kind is not served
        self.resource: ApiResource = _UnknownResource(selection.kind, "", namespaced=True)  # until a list has begun
        self._lock = lock
        self._watched: dict[str, Record] = {}
        self.unreadable: set[str] = set()  # keys of the last list that have never been recorded
        self._stubs: Stubs | None = None  # if the cache is split: the objects that other replicas hold
        self._overlay = Overlay()
        # What reads see: `_watched` through `_overlay`. The indexes follow this one.
        self._visible: dict[str, Record] = {}
        self._indexes: dict[str, Index] = {}
        self._lists_at: int | None = None
        # While a list is on its way, the old watch may go on. These are where it was, and the keys of its events since.
        self._position_before_list = 0
        self._watched_during_list: set[str] | None = None
        self._changed_at = ""  # the version of the last list or event; a bookmark is no change
        self._changed_key: str | None = None  # the key of the last event since the last list

    def begin_list(self, resource: ApiResource) -> None:
        with self._lock:
            self.resource = resource
            self._lists_at = self._overlay.count
            self._position_before_list, self._watched_during_list = self._overlay.position, set()

    def listed(self, obj: Encoded) -> Listed:
        """An item for `replace`. What has not changed is not kept twice while the rest of the list arrives."""
        record, old = self.selection.record(obj), self._watched.get(obj.key)
        if old is not None and record == old:
            return old.key, old
        if self._stubs is not None and record is not None:
            return self._stubs.listed(record, is_first_list=not self.filled)
        return obj.key, record

    def replace(self, listed: Sequence[Listed], version: str, *, absent: bool = False) -> list[Change]:
        """Store a whole list. An object that could not be recorded keeps its last good state.

        If the watch has passed the list meanwhile, the store keeps what that watch has shown. See `version`.
        """
        with self._lock:
            listed, version = self._with_newer_events(listed, version)
            before, self._changed_at, self._changed_key = self._watched, version, None
            # These are for a split cache. `gained` has not changed but is now held, and `changes` are about the stubs.
            gained: set[str] = set()
            changes: list[Change] = []
            held = cast("Sequence[tuple[str, Record | None]]", listed)
            if self._stubs is not None:
                gained = {key for key, state in listed if isinstance(state, Record) and self._stubs.has_state(state)}
                held, changed, gone = self._stubs.replace(listed, before)
                changes = [Change(record, None) for record in gone]
                changes += [change for record in changed for change in _changes(before.get(record.key), record)]
            self._watched = {key: kept for key, record in held if (kept := record or before.get(key))}
            self.unreadable = {key for key, record in held if record is None and key not in self._watched}
            passed = self._overlay.relisted(version, self._lists_at or 0)
            # An object that we wrote and that vanished before the watch saw it must be reported too, or it stays lost.
            known = {key: record for key, record in passed.items() if record and key not in self._watched} | before
            changes += [Change(record, None) for key, record in known.items() if not self._exists(key)]
            for key, record in self._watched.items():
                is_initial = not self.filled or key in gained
                changes += _changes(before.get(key), record, initial=is_initial) or self._undone(key, record)
            for key in self._visible.keys() | self._watched.keys():
                self._refresh(key)
            self.absent, self.filled = absent, True
            return changes

    @property
    def version(self) -> str:
        """Right after `replace`, this is the version from which to watch."""
        return self._changed_at

    def replace_with_absence(self) -> list[Change]:
        """The kind is not served. The store is filled and empty, and takes no notice of writes until the next list."""
        with self._lock:
            self._lists_at = self._overlay.count
            changes = self.replace([], "", absent=True)
            self._lists_at = None
            return changes

    def take(self, obj: Encoded, *, deleted: bool) -> list[Change]:
        """Store one watch event."""
        record = self.selection.record(obj)
        managed_fields = bytes(obj.managed_fields)
        return self.put(obj.key, obj.uid, obj.version, record, deleted=deleted, managed_fields=managed_fields)

    def put(
        self, key: str, uid: str, version: str, record: Record | None, *, deleted: bool, managed_fields: bytes = b"null"
    ) -> list[Change]:
        """`take`, of an object that has been recorded, or could not be."""
        with self._lock:
            old, self._changed_at, self._changed_key = self._watched.get(key), version, key
            changes, stubs = [], self._stubs
            if deleted:
                self._watched.pop(key, None)
                self._overlay.saw_deletion(uid)
                old = old or (stubs.remove(key) if stubs else None)
                changes = [Change(record or old, None)] if old else []
            elif record is not None:
                if stubs is None or stubs.place(record):
                    self._watched[key] = record
                else:
                    self._watched.pop(key, None)
                changes = _changes(old, record, managed_fields=managed_fields)
            if deleted or record is not None:
                self.unreadable.discard(key)
                if self._watched_during_list is not None:
                    self._watched_during_list.add(key)
            self._advance(version)
            self._refresh(key)
            return changes

    def take_bookmark(self, version: str) -> list[Change]:
        with self._lock:
            self._advance(version)
            return []

    def split(self, holds: Callable[[Record], bool]) -> None:
        """From now on, keep only a stub of each object that `holds` refuses."""
        with self._lock:
            self._stubs = Stubs(self.selection.kind, holds)

    def shed(self) -> None:
        """Turn the records that belong elsewhere by now into stubs. No object has changed, so nobody is told.

        The records that stay lie scattered among the dropped ones, so hardly a page of memory would become free. They
        are therefore copied, before their neighbours are freed, which puts them next to each other.
        """
        if (stubs := self._stubs) is None:
            return
        with self._lock:
            keys = list(self._watched)
        for start in range(0, len(keys), SHED_AT_ONCE):
            with self._lock:
                records = [record for key in keys[start : start + SHED_AT_ONCE] if (record := self._watched.get(key))]
                for record in records:
                    if stubs.place(record):
                        self._move(record, replace(record, data=bytes(memoryview(record.data))))
                    else:
                        del self._watched[record.key]
                        self._refresh(record.key)
            del records
            release_free_memory()
        with self._lock:
            self._watched, self._visible = dict(self._watched), dict(self._visible)  # a dict never shrinks by itself

    def is_elsewhere(self, key: str) -> bool:
        """Whether the object exists as far as the watch knows, and only another replica holds it."""
        if self._stubs is None:
            return False
        with self._lock:
            return key in self._stubs

    def all_keys(self) -> list[str]:
        """Of every object that the watch knows, whether it is held here or not."""
        with self._lock:
            return [*self._watched, *(self._stubs or ())]

    def close(self) -> None:
        """Nothing keeps it true any more."""
        with self._lock:
            self.filled, self._lists_at = False, None

    def mark(self) -> int | None:
        """A version at which a store of the same objects shows nothing older than this one does, if there is one."""
        with self._lock:
            watched, written = ordinal(self._changed_at), self._overlay.newest()
            return None if not self.filled or watched is None or written is None else max(watched, written)

    def has_reached(self, mark: int) -> bool:
        with self._lock:
            return self._overlay.position >= mark

    def highest_version(self) -> int:
        """The highest version that the server has shown, in the watch or in a reply."""
        with self._lock:
            return self._overlay.highest()

    def go_back(self, version: int) -> None:
        """The server is back at this version. Its next replies count as new, although their versions are lower."""
        with self._lock:
            self._overlay.go_back(version)

    def awaits_deletion(self) -> bool:
        """Whether it hides an object that we have deleted, and whose deletion the watch has not shown yet."""
        with self._lock:
            return self._overlay.newest() is None

    def newest_change(self) -> tuple[int, str] | None:
        """The version and key of the last event. Before any event, those of the newest object in the list."""
        with self._lock:
            if self._changed_key is not None:
                return ordinal(self._changed_at) or 0, self._changed_key
            return max(((ordinal(each.version) or 0, key) for key, each in self._watched.items()), default=None)

    def already_has(self, obj: Encoded, *, deleted: bool) -> bool:
        """Whether taking this watch event would change nothing."""
        old = self._watched.get(obj.key)
        if deleted:
            return not self._exists(obj.key)
        if old is not None and not self.selection.whole and (old.uid, old.version) == (obj.uid, obj.version):
            return True  # a transform need not give the same result twice
        record = self.selection.record(obj)
        if record is None:
            return True
        if old is not None:
            return old.is_same_state(record)
        return self._stubs is not None and self._stubs.has_state(record)

    def count(self) -> int:
        return len(self._visible)

    def watched(self) -> list[Record]:
        with self._lock:
            return list(self._watched.values())

    def add_index(self, name: str, function: IndexFunction) -> None:
        with self._lock:
            taken = self._indexes[name].function if name in self._indexes else BUILT_IN.get(name, function)
            if taken != function:
                raise ValueError(f"the {self.selection.kind.name} informer already has another index named {name!r}")
            if name not in self._indexes:
                self._indexes[name] = index = Index(name, function)
                for key, record in self._visible.items():
                    index.put(key, record)

    def records(self, index: str | None = None, value: str = "") -> list[Record]:
        """In the order of their keys."""
        with self._lock:
            if index in BUILT_IN:
                self.add_index(index, BUILT_IN[index])
            if index is None:
                keys = sorted(self._visible)
            elif index in self._indexes:
                keys = self._indexes[index].keys(value)
            else:
                raise ValueError(f"the {self.selection.kind.name} informer has no index named {index!r}")
            return [self._visible[key] for key in keys]

    def count_in(self, index: str, value: str) -> int:
        with self._lock:
            return self._indexes[index].count(value)

    def answers_for(self, obj: Object) -> bool:
        # The CRD of an absent kind may have arrived since the last check, and objects with it.
        is_complete = self.filled and not self.absent and not self.is_elsewhere(obj.key)
        return is_complete and self.selection.whole and (obj.key in self._visible or self.selection.matches(obj))

    def read(self, key: str) -> Object | None:
        record = self._record(key)
        return record.decode() if record else None

    def uid_of(self, key: str) -> str | None:
        record = self._record(key)
        return record.uid if record else None

    def note_object(self, obj: Object, data: bytes) -> None:
        key, version = obj.key, ordinal(obj.resource_version)
        if version is None or not self._is_listening(key) or not self._is_news(key, version):
            return
        record = None
        if self.selection.matches(obj) and (record := self.selection.record(Encoded(data))) is None:
            return
        with self._lock:
            if self._is_news(key, version):
                self._overlay.note_reply(key, version, record)
                self._refresh(key)

    def note_deletion(self, key: str, uid: str) -> None:
        with self._lock:
            if self._is_listening(key):
                self._overlay.note_deletion(uid, known=uid == self.uid_of(key))
                self._refresh(key)

    def _advance(self, version: str) -> None:
        for key in self._overlay.advance(version):
            self._refresh(key)

    def _move(self, record: Record, copy: Record) -> None:
        self._watched[record.key] = copy
        if self._visible.get(record.key) is record:
            self._visible[record.key] = copy

    def _exists(self, key: str) -> bool:
        return key in self._watched or self.is_elsewhere(key)

    def _with_newer_events(self, listed: Sequence[Listed], version: str) -> tuple[Sequence[Listed], str]:
        """The list and its version, brought forward to the position of a watch that has gone on and passed the list."""
        newer, self._watched_during_list = self._watched_during_list or set(), None
        listed_at, position = ordinal(version), self._overlay.position
        # A list that is older than the watch was before the list began comes from a restored server, and is the truth.
        if listed_at is None or not self._position_before_list <= listed_at < position:
            return listed, version
        merged = [item for item in listed if item[0] not in newer]
        merged += [(key, self._watched[key]) for key in newer if key in self._watched]
        merged += [stub for key in newer if self._stubs and (stub := self._stubs.get(key))]
        return merged, str(position)

    def _undone(self, key: str, listed: Record) -> list[Change]:
        """The list shows what the watch last showed. If reads showed a write of ours instead, that write is lost."""
        shown = self._visible.get(key)
        if shown is listed or self._overlay.visible(key, listed) is not listed:
            return []
        return [Change(listed, None), Change(None, listed)] if shown is None else _changes(shown, listed)

    def _is_listening(self, key: str) -> bool:
        # Until a list has begun, that list will include whatever is written.
        return self._lists_at is not None and self.selection.covers_namespace(split_key(key)[0])

    def _is_news(self, key: str, version: int) -> bool:
        with self._lock:
            return self._overlay.is_news(key, version)

    def _record(self, key: str) -> Record | None:
        with self._lock:
            return self._visible.get(key)

    def _refresh(self, key: str) -> None:
        before, now = self._visible.get(key), self._overlay.visible(key, self._watched.get(key))
        if now is None:
            self._visible.pop(key, None)
        else:
            self._visible[key] = now
        if self._indexes and before != now:
            for index in self._indexes.values():
                index.put(key, now)


def _changes(
    old: Record | None, new: Record, *, initial: bool = False, managed_fields: bytes = b"null"
) -> list[Change]:
    if old is None:
        return [Change(None, new, initial=initial, managed_fields=managed_fields)]
    if old.uid != new.uid:
        return [Change(old, None), Change(None, new, managed_fields=managed_fields)]
    return [] if old is new or old.is_same_state(new) else [Change(old, new, managed_fields=managed_fields)]
