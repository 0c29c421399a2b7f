"""What the current sync has built and reported so far. A failed sync needs that to find its own conditions."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol

from kit.objects import Object
from kit.objects.codec import Json
from kit.runtime import Clock
from kit.runtime.current import Sync, current_sync


class Reporter(Protocol):
    name: str

    def condition(self, owner: Object) -> Json: ...


@dataclass
class SyncNotes:
    """They are not on the context, because a constructor and `aggregate` get none, and a sync may have several."""

    sync: Sync | None
    # The clock of the latest context.
    clock: Clock | None = None
    # The condition type of each component that has been built, by the component's name.
    built: dict[str, str] = field(default_factory=dict)
    # By the owner's UID: the components of each aggregate, by its type; and the condition types that have been flushed.
    aggregates: dict[str, dict[str, Sequence[Reporter]]] = field(default_factory=dict)
    flushed: dict[str, set[str]] = field(default_factory=dict)


_latest: ContextVar[SyncNotes | None] = ContextVar("component notes", default=None)


def sync_notes() -> SyncNotes:
    """Return the notes of the current sync. Outside a sync, each call returns new notes."""
    sync, notes = current_sync(), _latest.get()
    if sync is None:
        return SyncNotes(None)
    if notes is None or notes.sync is not sync:
        _latest.set(notes := SyncNotes(sync))
    return notes
