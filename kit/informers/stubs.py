"""What a split cache keeps of the objects that another replica holds: that they exist, and a hash of their state."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from kit.informers.record import Record
from kit.objects import Kind
from kit.objects.codec import packed
from kit.objects.object import split_key

# A key and a hash. A list of unchanged objects reuses these tuples, so that a relist needs little memory.
Stub = tuple[str, int]
# An item of a list: a stub, or a key with its record. The record is `None` if the object could not be recorded.
Listed = Stub | tuple[str, Record | None]


def _stub_of(record: Record) -> Stub:
    return record.key, hash((record.uid, record.version)) % 2**60  # a larger int takes half as much again


class Stubs:
    """`holds` says whether an object belongs in this replica. Its answers change as shards come and go.

    Each existing object has either a record in the store or a stub here, so a key that has neither is really absent.
    The store's lock guards it.
    """

    def __init__(self, kind: Kind, holds: Callable[[Record], bool]) -> None:
        self._holds = holds
        self._kind = kind
        self._by_key: dict[str, Stub] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._by_key

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_key)

    def get(self, key: str) -> Stub | None:
        return self._by_key.get(key)

    def has_state(self, record: Record) -> bool:
        return self._by_key.get(record.key) == _stub_of(record)

    def place(self, record: Record) -> bool:
        """Whether the store must hold this new state of an object. If not, it gets a stub."""
        if is_held := self._holds(record):
            self._by_key.pop(record.key, None)
        else:
            self._add(record)
        return is_held

    def remove(self, key: str) -> Record | None:
        """If the key had a stub, it returns a record that has only the object's name, to report a deletion with."""
        return self._named(key) if self._by_key.pop(key, None) else None

    def listed(self, record: Record, *, is_first_list: bool) -> Listed:
        """An object that has changed stays whole until the list is stored, because the subscribers must hear of it."""
        if not self._holds(record):
            if is_first_list:
                return _stub_of(record)
            if (old := self._by_key.get(record.key)) == _stub_of(record):
                return old
        return record.key, record

    def replace(
        self, listed: Iterable[Listed], held: Mapping[str, Record]
    ) -> tuple[list[tuple[str, Record | None]], list[Record], list[Record]]:
        """Store the stubs of a whole list. `held` has the store's records from before the list.

        It returns the items that the store must hold, the other objects that have changed, and those that are gone.
        """
        before, self._by_key = self._by_key, {}
        to_hold: list[tuple[str, Record | None]] = []
        changed = []
        for key, state in listed:
            old = before.pop(key, None)
            if isinstance(state, int):
                self._by_key[key] = old if old == (key, state) else (key, state)
            elif state is None and old is not None:
                self._by_key[key] = old
            elif state is None or state is held.get(key) or self._holds(state):
                to_hold.append((key, state))
            else:
                self._add(state)
                if old != self._by_key[key]:
                    changed.append(state)
        return to_hold, changed, [self._named(key) for key in before]

    def _add(self, record: Record) -> None:
        stub = _stub_of(record)
        self._by_key.pop(record.key, None)  # otherwise the dict would keep a second copy of the key
        self._by_key[record.key] = stub

    def _named(self, key: str) -> Record:
        namespace, name = split_key(key)
        return Record(key, "", "", packed(self._kind.new(name, namespace=namespace or None)), None)
