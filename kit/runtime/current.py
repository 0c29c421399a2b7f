"""Which sync the calling code is part of."""

from contextvars import ContextVar
from typing import NamedTuple


class Sync(NamedTuple):
    """A running sync: its controller's name, its object's key, and a random id."""

    controller: str
    key: str
    id: str


class Syncing:
    """Within it, `sync` is the current one. A class, since a generator would cost a tenth of an idle sync."""

    def __init__(self, sync: Sync, *, is_dry_run: bool = False, trace_id: str = "") -> None:
        self.sync = sync
        self.is_dry_run = is_dry_run
        self.trace_id = trace_id  # empty unless the sync is traced

    def __enter__(self) -> None:
        self._token = current_syncing.set(self)

    def __exit__(self, *_: object) -> None:
        current_syncing.reset(self._token)


current_syncing: ContextVar[Syncing | None] = ContextVar("sync", default=None)


def current_sync() -> Sync | None:
    """The controller, the key and a random id of this one sync, or `None` outside a sync."""
    syncing = current_syncing.get()
    return syncing.sync if syncing else None
