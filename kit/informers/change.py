"""What an informer tells its subscribers."""

from typing import Literal

from kit.informers.record import Record
from kit.objects import Object


class Change:
    """One step in an object's life. `old`, `new` and `object` decode a fresh copy each time they are read.

    `initial` marks an add from the first list, or from the replay that a late subscriber gets.
    """

    __slots__ = ("_kit_core", "_new", "_old", "initial")

    def __init__(self, old: Record | None, new: Record | None, *, initial: bool = False) -> None:
        latest = new or old
        assert latest is not None
        self._old, self._new = old, new
        self._kit_core = latest  # the last state known, for code that needs its metadata without decoding it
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
