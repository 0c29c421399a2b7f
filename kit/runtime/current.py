"""Which sync the calling code is part of."""

from contextvars import ContextVar, Token
from typing import NamedTuple

import msgspec


class Sync(NamedTuple):
    """A running sync: its controller's name, its object's key, and a random id."""

    controller: str
    key: str
    id: str


class Syncing(msgspec.Struct, eq=False):
    """Within it, `sync` is the current one. It is a Struct, which is much cheaper to make than a generator."""

    sync: Sync
    is_dry_run: bool = False
    trace_id: str = ""  # empty unless the sync is traced
    _token: "Token[Syncing | None] | None" = None

    def __enter__(self) -> None:
        self._token = current_syncing.set(self)

    def __exit__(self, *_: object) -> None:
        assert self._token is not None
        current_syncing.reset(self._token)


current_syncing: ContextVar[Syncing | None] = ContextVar("sync", default=None)


def current_sync() -> Sync | None:
    """The controller, the key and a random id of this one sync, or `None` outside a sync."""
    syncing = current_syncing.get()
    return syncing.sync if syncing else None
