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

from kit.objects import Kind, Object
from kit.objects.codec import encode
from kit.objects.patches import edits
from kit.objects.paths import FieldPath
from kit.runtime import Clock
from kit.runtime.backoff import doubling

AT_ONCE = 1.0  # a round is quick if it comes within so many seconds of the earliest time that it could
QUICK_ROUNDS = 5  # so many quick rounds in a row are a fight, and start the waits
ROUNDS = 10  # so many rounds are a fight, however slow, but need no wait
WAITS = (1.0, 60.0)
PEACE = 120.0  # the seconds after which an earlier write is forgotten
# Most objects are written once or twice in a row. Only later writes are compared, which spares that work.
UNCOMPARED_WRITES = 2
REMEMBERED = 10_000

_BY_SERVER = {("metadata", name) for name in ("resourceVersion", "generation", "managedFields")}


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


@dataclass(slots=True)
class History:
    """The recent writes of one key's syncs to one object."""

    key: str
    writes: int = 0
    written_at: float = -math.inf
    streaks: dict[FieldPath, _Streak] = field(default_factory=dict)

    @property
    def may_be_fight(self) -> bool:
        """Whether the next write can be a round of a fight."""
        return any(each.is_fight(after=1) for each in self.streaks.values())


@dataclass(slots=True)
class _Hold:
    """Why a key waits, and until when. `seen` is the key's own object, as it was last read."""

    until: float
    fights: list[Fight]
    seen: Object | None = None

    def is_news(self, obj: Object) -> bool:
        """Whether the key's object has changed, apart from its status and the fields that are fought over."""
        explained = [("status",), *(path for kind, key, path in self.fights if (kind, key) == (obj.kind, obj.key))]
        changed = _changes(self.seen, obj) if self.seen else ()
        return any(all(path[: len(each)] != each for each in explained) for path in changed)


class Fights:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._histories: OrderedDict[Hashable, History] = OrderedDict()  # the least recently written comes first
        self._holds: dict[str, _Hold] = {}

    def wait(self, key: str) -> float:
        """The seconds that this key must still wait before it writes again."""
        hold = self._holds.get(key)
        return max(hold.until - self._clock.monotonic(), 0.0) if hold else 0.0

    def wait_before_sync(self, key: str, obj: Object | None) -> float:
        """Like `wait`, but a user's change of the key's own object does not wait, and nor does its deletion."""
        if obj is None or (hold := self._holds.get(key)) is None:
            return 0.0
        is_news, hold.seen = hold.is_news(obj), obj.copy()
        wait = self.wait(key)
        if self._clock.monotonic() > hold.until + PEACE:
            with self._lock:
                self._holds.pop(key, None)
        return 0.0 if is_news else wait

    def writing(self, key: str, target: Hashable) -> History | None:
        """Count a write. It returns a history if the caller is to pass the write's effect to `wrote`."""
        now = self._clock.monotonic()
        with self._lock:
            history = self._histories.pop((key, target), None)
            if history is None or now - history.written_at > PEACE:
                history = History(key)
            self._histories[key, target] = history
            if len(self._histories) > REMEMBERED:
                self._histories.popitem(last=False)
        history.writes, history.written_at = history.writes + 1, now
        return history if history.writes > UNCOMPARED_WRITES else None

    def forget(self, key: str, target: Hashable) -> None:
        with self._lock:
            self._histories.pop((key, target), None)

    def wrote(self, history: History, before: Object | None, after: Object) -> list[Fight]:
        """Returns the fights of which this write was a round. Without `before`, the write has created the object."""
        now, changes = self._clock.monotonic(), _changes(before, after)
        streaks = {path: each for path, each in history.streaks.items() if now - each.written_at <= PEACE}
        for path, value in changes.items():
            earlier, streaks[path] = streaks.get(path), _Streak(value, now)
            if earlier and earlier.value == value:
                is_quick = now - earlier.written_at < earlier.wait + AT_ONCE
                # To create an object again and again is ordinary, as for a Job with a TTL, unless it is gone at once.
                rounds = earlier.rounds + 1 if path else 1
                streaks[path] = _Streak(value, now, rounds, earlier.quick_rounds + 1 if is_quick else 1)
        history.streaks = streaks
        fights = [Fight(after.kind, after.key, path) for path in changes if streaks[path].is_fight()]
        if wait := max((streaks[each.path].wait for each in fights), default=0):
            with self._lock:
                hold = self._holds.setdefault(history.key, _Hold(0.0, []))
                hold.until, hold.fights = max(hold.until, now + wait), list({*hold.fights, *fights})
                self._holds = {key: each for key, each in self._holds.items() if each.until + PEACE > now}
        return fights


def _changes(before: Object | None, after: Object) -> dict[FieldPath, int]:
    if before is None:
        return {(): 0}
    return {
        path: hash(encode(value, sort=True)) for _, path, value in edits(before, after) if path[:2] not in _BY_SERVER
    }
