"""What one sync was triggered by, what it did, and what comes next. It holds names and paths, never values.

`why -o json` prints these types, so their fields are part of the command's interface.
"""

import functools
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import msgspec

from kit.objects.paths import FieldPath, path_text
from kit.runtime import shortened

# These keep a record small, whatever a sync does.
PATHS_KEPT = 8
READS_KEPT = 20
WRITES_KEPT = 20
WARNINGS_KEPT = 3
PATH_LENGTH = 120
MESSAGE_LENGTH = 600

Cause = Literal[
    "created", "changed", "deleted", "start-up", "resync", "retry", "timer", "enqueue", "shard", "everything", "source"
]
Outcome = Literal["running", "succeeded", "waiting", "failed", "postponed", "stopped"]
Next = Literal["change", "retry", "timer", "queued"]


class Trigger(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """One reason for a sync. The other fields are set for an object that was created, changed or deleted."""

    cause: Cause
    kind: str = ""
    key: str = ""
    paths: tuple[str, ...] = ()
    more_paths: int = 0
    managers: tuple[str, ...] = ()


class Read(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """A read of one object has its `key`. A list has a `namespace`, and the names of what it selected `by`."""

    kind: str
    found: int
    key: str = ""
    namespace: str = ""
    by: tuple[str, ...] = ()


class Write(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """`paths` is empty for a write that has changed nothing, and `None` if the write is not about single fields."""

    verb: str
    kind: str
    key: str
    subresource: str = ""
    manager: str = ""
    paths: tuple[str, ...] | None = None
    more_paths: int = 0
    refused: str = ""


class SyncRecord(msgspec.Struct, rename="camel", omit_defaults=True):
    """Times are in seconds. `message` says why the sync failed or what it waits for."""

    id: str
    started: datetime
    waited: float
    triggers: list[Trigger]
    outcome: Outcome
    next: Next
    number: int = 0  # counts the syncs of its key
    took: float = 0.0
    more_triggers: int = 0
    reads: list[Read] = []
    more_reads: int = 0
    writes: list[Write] = []
    more_writes: int = 0
    warnings: list[str] = []
    message: str = ""
    next_in: float | None = None
    dry_run: bool = False
    trace_id: str = ""


def kept_paths(paths: Sequence[FieldPath]) -> tuple[tuple[str, ...], int]:
    """The first few as text, and how many more there are."""
    kept = tuple(sorted(map(_text_of, paths[:PATHS_KEPT])))
    return kept, len(paths) - len(kept)


@functools.lru_cache(1024)  # a controller changes the same few fields again and again
def _text_of(path: FieldPath) -> str:
    return shortened(path_text(path), PATH_LENGTH)
