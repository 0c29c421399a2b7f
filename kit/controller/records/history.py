"""Keeps the last records of each key, within a fixed amount of memory."""

import threading
from collections import OrderedDict
from datetime import datetime

import msgspec

from kit.controller.records.sync_record import SyncRecord

RECORDS_KEPT = 8  # of one key
LATEST_KEPT = 5  # the newest 5 are never dropped in favour of older ones
# Keys whose last sync failed, keys that wait, and all others each have this many bytes. So the syncs of healthy
# objects never push out the records that somebody is about to ask for.
BUDGET = 2 * 2**20
_KEY_OVERHEAD, _RECORD_OVERHEAD = 400, 100  # the bytes of the Python objects around the records' own bytes

_encode_into = msgspec.msgpack.Encoder().encode_into
_decode = msgspec.msgpack.Decoder(SyncRecord).decode


class _Stored(msgspec.Struct, frozen=True, gc=False):
    """Bytes have an exact size, and cannot keep alive anything that the sync has used."""

    data: bytes
    is_eventful: bool


class KeyHistory(msgspec.Struct, frozen=True, gc=False):
    """The figures count from `since`, which is the start of the first sync that is remembered."""

    since: datetime
    stored: tuple[_Stored, ...] = ()
    size: int = 0  # in bytes, with its key
    syncs: int = 0
    slowest: float = 0.0

    @property
    def records(self) -> list[SyncRecord]:
        """The oldest comes first."""
        return [_decode(each.data) for each in self.stored]

    @property
    def last(self) -> SyncRecord:
        return _decode(self.stored[-1].data)

    def with_room(self) -> "KeyHistory":
        """Without one record, if it is full. An idle sync is dropped first, to keep the last write or failure."""
        if len(self.stored) < RECORDS_KEPT:
            return self
        older = self.stored[: 1 - LATEST_KEPT]
        return self.without(next((index for index, each in enumerate(older) if not each.is_eventful), 0))

    def without(self, index: int) -> "KeyHistory":
        stored, freed = self.stored[:index] + self.stored[index + 1 :], len(self.stored[index].data) + _RECORD_OVERHEAD
        return KeyHistory(self.since, stored, self.size - freed, self.syncs, self.slowest)


class _Shelf:
    """The key that was synced longest ago comes first."""

    def __init__(self) -> None:
        self.keys: OrderedDict[str, KeyHistory] = OrderedDict()
        self.size = 0

    def take(self, key: str) -> KeyHistory:
        history = self.keys.pop(key)
        self.size -= history.size
        return history

    def make_room(self) -> None:
        """An old key first loses all but its last record. It is dropped when it has become the oldest again."""
        key, oldest = self.keys.popitem(last=False)
        self.size -= oldest.size
        if len(oldest.stored) > 1:
            while len(oldest.stored) > 1:
                oldest = oldest.without(0)
            self.keys[key] = oldest
            self.size += oldest.size


class SyncHistory:
    """Safe to share among threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._buffer = bytearray()  # a copy of it has no spare room, as the result of `encode` would
        self._shelves = self._healthy, waiting, failing = _Shelf(), _Shelf(), _Shelf()
        self._by_outcome = {"failed": failing, "waiting": waiting, "postponed": waiting}

    def add(self, key: str, record: SyncRecord) -> None:
        """It sets the record's `number`."""
        with self._lock:
            for shelf in self._shelves:
                if key in shelf.keys:
                    old = shelf.take(key).with_room()
                    break
            else:
                old = KeyHistory(record.started, (), _KEY_OVERHEAD + len(key))
            record.number = old.syncs + 1
            _encode_into(record, self._buffer)
            new = _Stored(bytes(self._buffer), bool(record.writes) or record.outcome == "failed")
            size, slowest = old.size + len(new.data) + _RECORD_OVERHEAD, max(old.slowest, record.took)
            shelf = self._by_outcome.get(record.outcome, self._healthy)
            shelf.keys[key] = KeyHistory(old.since, (*old.stored, new), size, record.number, slowest)
            shelf.size += size
            while shelf.size > BUDGET:
                shelf.make_room()

    def of(self, key: str) -> KeyHistory | None:
        with self._lock:
            return next((shelf.keys[key] for shelf in self._shelves if key in shelf.keys), None)

    def all(self) -> dict[str, KeyHistory]:
        with self._lock:
            return {key: history for shelf in self._shelves for key, history in shelf.keys.items()}
