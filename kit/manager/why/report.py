"""The answers of `why`. `-o json` prints these types, so their fields are part of the command's interface."""

from datetime import datetime
from typing import Literal

import msgspec

from kit.controller.records.sync_record import SyncRecord

State = Literal[
    "starting", "other-replica", "running", "queued", "retrying", "failed", "fighting", "waiting", "resting", "unknown"
]


class Node(msgspec.Struct, rename="camel", omit_defaults=True):
    """An object in the tree, or a list that was read. `relation` says what its parent does with it."""

    title: str
    relation: Literal["", "owns", "reads"] = ""
    note: str = ""
    children: list["Node"] = []


class KeyReport(msgspec.Struct, rename="camel", omit_defaults=True):
    """What one controller does for the object. `syncs` has the newest first, and `ask` is the Pod to ask instead."""

    controller: str
    title: str
    state: State
    summary: str
    ask: str = ""
    next_sync: datetime | None = None
    findings: list[str] = []
    stack: list[str] = []
    syncs: list[SyncRecord] = []


class ObjectReport(msgspec.Struct, rename="camel", tag="object"):
    now: datetime
    controllers: list[KeyReport]
    tree: Node


class Row(msgspec.Struct, rename="camel"):
    """`slowest` is in seconds, and includes a sync that is still running. `syncs` are counted from `since`."""

    controller: str
    title: str
    syncs: int
    since: datetime
    slowest: float
    message: str = ""


class Ranking(msgspec.Struct, rename="camel"):
    """The first few of `total` objects."""

    total: int
    rows: list[Row]


class Overview(msgspec.Struct, rename="camel", tag="overview"):
    now: datetime
    notes: list[str]
    failing: Ranking
    waiting: Ranking
    slowest: Ranking
    most_synced: Ranking


Report = ObjectReport | Overview
