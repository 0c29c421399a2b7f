"""What an informer tells its subscribers."""

from typing import Literal

from kit.informers.difference import Difference, difference
from kit.informers.record import Record
from kit.objects import Object


class Change:
    """One step in an object's life. `old`, `new` and `object` decode a fresh copy each time they are read.

    `initial` marks an add from the first list, or from the replay that a late subscriber gets.
    """

    __slots__ = ("_difference", "_kit_core", "_managed_fields", "_new", "_old", "initial")

    def __init__(
        self, old: Record | None, new: Record | None, *, initial: bool = False, managed_fields: bytes = b"null"
    ) -> None:
        latest = new or old
        assert latest is not None
        self._old, self._new = old, new
        self._kit_core = latest  # the last state known, for code that needs its metadata without decoding it
        self._managed_fields = managed_fields  # those of the watch event, as JSON; a cache does not keep them
        self._difference: Difference | None = None
        self.initial = initial

    @property
    def type(self) -> Literal["added", "updated", "deleted"]:
        return "added" if self._old is None else "deleted" if self._new is None else "updated"

    @property
    def key(self) -> str:
        return self._kit_core.key

    @property
    def resync(self) -> bool:
        """Whether this is an update in which nothing changed."""
        return self._old is not None and self._old == self._new

    @property
    def old(self) -> Object | None:
        return self._old.decode() if self._old else None

    @property
    def new(self) -> Object | None:
        return self._new.decode() if self._new else None

    @property
    def object(self) -> Object:
        """The last state known: `new`, or for a delete, `old`."""
        return self._kit_core.decode()

    def __repr__(self) -> str:
        return f"<Change: {self.key} {self.type}>"


def difference_of(change: Change) -> Difference:
    """It is worked out once, because one change can trigger thousands of syncs. As a method, it would be public."""
    if change._difference is None:  # noqa: SLF001
        change._difference = difference(change._old, change._new, change._managed_fields)  # noqa: SLF001
    return change._difference  # noqa: SLF001
