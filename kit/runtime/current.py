"""Which sync the calling code is part of."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Sync(NamedTuple):
    controller: str
    key: str


_current: ContextVar[Sync | None] = ContextVar("sync", default=None)


def current_sync() -> Sync | None:
    """The controller and key being synced, or `None` outside a sync."""
    return _current.get()


@contextmanager
def syncing(controller: str, key: str) -> Iterator[None]:
    token = _current.set(Sync(controller, key))
    try:
        yield
    finally:
        _current.reset(token)
