"""Notices when another writer keeps undoing what a key's syncs write, and makes that key wait.

Without the wait, two controllers that want different values of one field would overwrite each other many times a
second. A round is a write that sets a field to the value that our last change of that field has already set.
"""

import math
import threading
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from kit.objects import Kind, Object
from kit.objects.codec import encode
from kit.objects.patches import edits
from kit.objects.paths import FieldPath
from kit.objects.touched_paths import BY_SERVER
from kit.runtime import Clock
from kit.runtime.backoff import doubling

AT_ONCE = 1.0  # a round is quick if it comes within so many seconds of the earliest time that it could
QUICK_ROUNDS = 10  # so many quick rounds in a row are a fight, and start the waits
ROUNDS = 15  # so many rounds are a fight, however slow, but need no wait
WAITS = (1.0, 60.0)
FORGET_AFTER = 120.0  # the seconds after which an earlier write is forgotten
# So many syncs in each wait may go ahead for other changes. The fight itself may be what causes those.
MOST_EXCEPTIONS = 3
# Most objects are written once or twice in a row. Only later writes are compared, which spares that work.
UNCOMPARED_WRITES = 2
REMEMBERED = 10_000

_PRESENCE = 0  # in place of a value's hash, for a field that was removed or an object that was created


class Fight(NamedTuple):
    """An empty path stands for the whole object, which is deleted each time it has been created."""

    kind: Kind
    key: str
    path: FieldPath


@dataclass(slots=True)
class _Streak:
    """Our changes of one field to one value."""

    value: int  # a hash, since the value may be secret or large
    written_at: float
    rounds: int = 1
    quick_rounds: int = 1

    @property
    def wait(self) -> float:
        return doubling(*WAITS, self.quick_rounds - QUICK_ROUNDS) if self.quick_rounds >= QUICK_ROUNDS else 0.0

    def is_fight(self, *, after: int = 0) -> bool:
        return self.quick_rounds + after >= QUICK_ROUNDS or self.rounds + after >= ROUNDS


class History(msgspec.Struct):
    """The recent writes of one key's syncs to one object."""

    key: str
    writes: int = 0
    written_at: float = -math.inf
    rivals: str = ""  # the other managers in the last round of a fight
    streaks: dict[FieldPath, _Streak] = {}

    @property
    def may_be_fight(self) -> bool:
        """Whether the next write can be a round of a fight."""
        return any(each.is_fight(after=1) for each in self.streaks.values())


@dataclass(slots=True)
class _Hold:
    """Why a key waits, and until when."""

    until: float = 0.0
    fights: set[Fight] = field(default_factory=set)
    syncing: Object | None = None  # the key's own object, as the latest sync has read it
    synced: Object | None = None  # and as the latest sync that succeeded has
    has_other_trigger: bool = False  # whether an object that is not fought over has changed since the latest sync
    exceptions: int = 0  # how many syncs have not waited since the last one that has

    def has_changed(self, obj: Object) -> bool:
        """Whether the key's object has changed, apart from its status and the fields that are fought over."""
        explained = [("status",), *(path for kind, key, path in self.fights if (kind, key) == (obj.kind, obj.key))]
        changed = _changes(self.synced, obj) if self.synced else ()
        return any(not any(_is_within(path, each) for each in explained) for path in changed)


class Fights:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._histories: OrderedDict[Hashable, History] = OrderedDict()  # the least recently written comes first
        self._holds: dict[str, _Hold] = {}  # likewise

    def wait(self, key: str) -> float:
        """The seconds that this key must still wait before it writes again."""
        hold = self._holds.get(key)
        return max(hold.until - self._clock.monotonic(), 0.0) if hold else 0.0

    def wait_before_sync(self, key: str, obj: Object | None) -> float:
        """Like `wait`, but a change that has nothing to do with the fight does not wait, and nor does a deletion."""
        if obj is None or (hold := self._holds.get(key)) is None:
            return 0.0
        wait = self.wait(key)
        hold.synced = hold.synced or obj.copy()
        if wait and not (hold.exceptions < MOST_EXCEPTIONS and (hold.has_other_trigger or hold.has_changed(obj))):
            return wait
        hold.syncing, hold.exceptions = obj.copy(), hold.exceptions + 1 if wait else 0
        hold.has_other_trigger = False
        return 0.0

    def triggered(self, key: str, kind: Kind, changed_key: str) -> None:
        """A change of this child or watched object is about to queue `key`."""
        if (hold := self._holds.get(key)) and all(each[:2] != (kind, changed_key) for each in hold.fights):
            hold.has_other_trigger = True

    def synced(self, key: str) -> None:
        """A sync of this key has succeeded."""
        if hold := self._holds.get(key):
            hold.synced = hold.syncing
            if self._clock.monotonic() > hold.until + FORGET_AFTER:
                self.release(key)

    def release(self, key: str) -> None:
        with self._lock:
            self._holds.pop(key, None)

    def writing(self, key: str, target: Hashable) -> History | None:
        """Count a write. It returns a history if the caller is to pass the write's effect to `wrote`."""
        now = self._clock.monotonic()
        with self._lock:
            history = self._histories.pop((key, target), None)
            if history is None or now - history.written_at > FORGET_AFTER:
                history = History(key)
            history.writes, history.written_at = history.writes + 1, now
            histories = self._histories
            histories[key, target] = history
            while len(histories) > REMEMBERED or now - next(iter(histories.values())).written_at > FORGET_AFTER:
                histories.popitem(last=False)
        return history if history.writes > UNCOMPARED_WRITES else None

    def forget(self, key: str, target: Hashable) -> None:
        with self._lock:
            self._histories.pop((key, target), None)

    def wrote(self, history: History, before: Object | None, after: Object) -> list[Fight]:
        """Returns the fights of which this write was a round. Without `before`, the write has created the object."""
        now, changes = self._clock.monotonic(), _changes(before, after)
        streaks = {
            path: streak
            for path, streak in history.streaks.items()
            # A write to a map that holds the field, or to a part of the field, has changed the field too.
            if now - streak.written_at <= FORGET_AFTER and not any(_overlap(path, each) for each in changes)
        }
        for path, value in changes.items():
            earlier, streaks[path] = history.streaks.get(path), _Streak(value, now)
            if earlier and earlier.value == value and now - earlier.written_at <= FORGET_AFTER:
                is_quick = now - earlier.written_at < earlier.wait + AT_ONCE
                # It is ordinary to create an object or to remove a field again and again, unless it is undone at once.
                # Examples are a Job with a TTL, and an annotation with which users ask for something.
                rounds = 1 if value == _PRESENCE else earlier.rounds + 1
                streaks[path] = _Streak(value, now, rounds, earlier.quick_rounds + 1 if is_quick else 1)
        history.streaks = streaks
        fights = [Fight(after.kind, after.key, path) for path in changes if streaks[path].is_fight()]
        if wait := max((streaks[each.path].wait for each in fights), default=0):
            with self._lock:
                hold = self._holds[history.key] = self._holds.pop(history.key, _Hold())
                hold.until, hold.fights = max(hold.until, now + wait), {*hold.fights, *fights}
                while self._holds[oldest := next(iter(self._holds))].until + FORGET_AFTER < now:
                    del self._holds[oldest]
        return fights


def _changes(before: Object | None, after: Object) -> dict[FieldPath, int]:
    if before is None:
        return {(): _PRESENCE}
    found = ((path, value) for _, path, value in edits(before, after) if path[:2] not in BY_SERVER)
    return {path: _PRESENCE if value is None else hash(encode(value, sort=True)) for path, value in found}


def _is_within(path: FieldPath, outer: FieldPath) -> bool:
    return path[: len(outer)] == outer


def _overlap(one: FieldPath, other: FieldPath) -> bool:
    return _is_within(one, other) or _is_within(other, one)
