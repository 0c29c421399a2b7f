"""Keeps the last records of each key, within a fixed amount of memory."""

import threading
from collections import OrderedDict
from typing import NamedTuple

import msgspec

from kit.controller.records.sync_record import SyncRecord

RECORDS_KEPT = 8  # of one key
LATEST_KEPT = 5  # so many of those are always the latest
# Keys whose last sync failed, keys that wait, and all others each have this many bytes. So the syncs of healthy
# objects never push out the records that somebody is about to ask for.
BUDGET = 2 * 2**20
_KEY_OVERHEAD, _RECORD_OVERHEAD = 400, 100  # the bytes of the Python objects around the records' own bytes

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(SyncRecord).decode


class _Stored(msgspec.Struct, frozen=True, gc=False):
    """Bytes have an exact size, and cannot keep alive anything that the sync has used."""

    data: bytes
    is_eventful: bool


class KeyHistory(NamedTuple):
    """The figures count from `since`, which is the start of the first sync that is remembered."""

    stored: tuple[_Stored, ...]
    syncs: int
    since: float
    slowest: float

    @property
    def records(self) -> list[SyncRecord]:
        """The oldest comes first."""
        return [_decode(each.data) for each in self.stored]

    @property
    def last(self) -> SyncRecord:
        return _decode(self.stored[-1].data)

    @property
    def size(self) -> int:
        return _KEY_OVERHEAD + sum(len(each.data) + _RECORD_OVERHEAD for each in self.stored)


class _Shelf:
    """The key that was synced longest ago comes first."""

    def __init__(self) -> None:
        self.keys: OrderedDict[str, KeyHistory] = OrderedDict()
        self._size = 0

    def take(self, key: str) -> KeyHistory | None:
        if found := self.keys.pop(key, None):
            self._size -= found.size + len(key)
        return found

    def put(self, key: str, history: KeyHistory) -> None:
        self.keys[key] = history
        self._size += history.size + len(key)

    def make_room(self) -> None:
        """An old key first loses all but its last record. It is dropped when it has become the oldest again."""
        while self._size > BUDGET:
            oldest = self.take(key := next(iter(self.keys)))
            if oldest and oldest.stored[1:]:
                self.put(key, oldest._replace(stored=oldest.stored[-1:]))


class SyncHistory:
    """Safe to share among threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._healthy = _Shelf()
        self._by_outcome = {"failed": _Shelf(), "waiting": (waiting := _Shelf()), "postponed": waiting}
        self._shelves = [self._healthy, *dict.fromkeys(self._by_outcome.values())]

    def add(self, key: str, record: SyncRecord) -> None:
        """It sets the record's `number`."""
        with self._lock:
            earlier = next((shelf.take(key) for shelf in self._shelves if key in shelf.keys), None)
            stored, syncs, since, slowest = earlier or ((), 0, record.started.timestamp(), 0.0)
            record.number = syncs + 1
            if len(stored) >= RECORDS_KEPT:
                # A sync that did nothing goes first, so that a run of those does not hide the last write or failure.
                older = stored[: 1 - LATEST_KEPT]
                dropped = next((index for index, each in enumerate(older) if not each.is_eventful), 0)
                stored = stored[:dropped] + stored[dropped + 1 :]
            new = _Stored(bytes(memoryview(_encode(record))), bool(record.writes) or record.outcome == "failed")
            shelf = self._by_outcome.get(record.outcome, self._healthy)
            shelf.put(key, KeyHistory((*stored, new), record.number, since, max(slowest, record.took)))
            shelf.make_room()

    def of(self, key: str) -> KeyHistory | None:
        with self._lock:
            return next((shelf.keys[key] for shelf in self._shelves if key in shelf.keys), None)

    def all(self) -> dict[str, KeyHistory]:
        with self._lock:
            return {key: history for shelf in self._shelves for key, history in shelf.keys.items()}
