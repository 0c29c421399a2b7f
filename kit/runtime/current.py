"""Which sync the calling code is part of."""

from contextvars import ContextVar
from typing import NamedTuple


class Sync(NamedTuple):
    """A running sync: its controller's name, its object's key, and a random id."""

    controller: str
    key: str
    id: str


_current: ContextVar[Sync | None] = ContextVar("sync", default=None)


def current_sync() -> Sync | None:
    """The controller, the key and a random id of this one sync, or `None` outside a sync."""
    return _current.get()


class Syncing:
    """Within it, `sync` is the current one. A class, since a generator would cost a tenth of an idle sync."""

    def __init__(self, sync: Sync) -> None:
        self.sync = sync

    def __enter__(self) -> None:
        self._token = _current.set(self.sync)

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)
