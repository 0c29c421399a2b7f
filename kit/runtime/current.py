"""Which sync the calling code is part of."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Sync(NamedTuple):
    controller: str
    key: str
    id: str


_current: ContextVar[Sync | None] = ContextVar("sync", default=None)


def current_sync() -> Sync | None:
    """The controller, the key and a random id of this one sync, or `None` outside a sync."""
    return _current.get()


@contextmanager
def syncing(sync: Sync) -> Iterator[None]:
    token = _current.set(sync)
    try:
        yield
    finally:
        _current.reset(token)
