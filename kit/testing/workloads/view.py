"""What the stand-ins see of the cluster. Reading something subscribes the object that is being synced to it."""

from collections.abc import Callable, Collection, Hashable
from datetime import datetime
from typing import Any

from kit.objects import Object, timestamp
from kit.objects.owners import controller_of
from kit.testing.workloads.faults import PodFaults

_NONE: dict[str, Object] = {}


class ClusterView:
    """It holds the cluster's own objects, which nobody may edit in place. Kinds go by their names."""

    def __init__(self, synced_kinds: Collection[str], wall_time: Callable[[], float]) -> None:
        self.now = 0.0  # the clock's time at the start of this step
        self.queue: dict[str, None] = {}  # the UIDs of the objects to sync, in order
        self.timers: dict[str, float] = {}  # by UID, when to sync the object again
        self.by_uid: dict[str, Object] = {}
        self.faults = PodFaults(self._queue_pods)
        self._synced_kinds = synced_kinds
        self._wall_time = wall_time
        self._by_name: dict[Hashable, Object] = {}
        self._by_controller: dict[Hashable, dict[str, Object]] = {}
        self._readers: dict[Hashable, dict[str, None]] = {}
        self._memories: dict[str, dict[Any, Any]] = {}
        self._current = ""
        self._serials: dict[str, int] = {}
        self._stamp = (-1, "")

    def note(self, old: Object | None, new: Object | None) -> None:
        """Take in one change of one object."""
        if old is not None:
            uid, name, family = _places(old)
            del self._by_name[name], self._by_controller[family][uid], self.by_uid[uid]
            self._wake(name, family)
            if new is None:
                self._memories.pop(uid, None)
                self.timers.pop(uid, None)
        if new is not None:
            uid, name, family = _places(new)
            self._by_name[name] = self._by_controller.setdefault(family, {})[uid] = self.by_uid[uid] = new
            if new["kind"] in self._synced_kinds:
                self.queue[uid] = None
            self._wake(name, family)

    def queue_what_is_due(self) -> None:
        for uid, due in self.timers.items():
            if due <= self.now:
                self.queue[uid] = None

    def begin(self, uid: str) -> Object | None:
        """Start a sync of this object."""
        self._current = uid
        self.timers.pop(uid, None)
        return self.by_uid.get(uid)

    def find(self, kind: str, namespace: str, name: str) -> Object | None:
        self._readers.setdefault(place := ("name", kind, namespace, name), {})[self._current] = None
        return self._by_name.get(place)

    def controlled(self, kind: str, namespace: str, uid: str) -> list[Object]:
        """The objects whose controller has this UID. With an empty UID, those that have no controller."""
        self._readers.setdefault(place := ("controller", kind, namespace, uid), {})[self._current] = None
        return list(self._by_controller.get(place, _NONE).values())

    def has_come(self, moment: float) -> bool:
        """Whether the clock has reached this time. If it has not, the object is synced again when it does."""
        if moment > self.now:
            self.timers[self._current] = min(moment, self.timers.get(self._current, moment))
        return moment <= self.now

    def memory(self) -> dict[Any, Any]:
        """Notes about the object that is being synced. They last as long as the object does."""
        return self._memories.setdefault(self._current, {})

    def serial(self, purpose: str) -> int:
        """1, then 2, and so on."""
        self._serials[purpose] = serial = self._serials.get(purpose, 0) + 1
        return serial

    def stamp(self) -> str:
        """The time to write into an object."""
        if (second := int(self._wall_time())) != self._stamp[0]:
            self._stamp = second, timestamp(second)
        return self._stamp[1]

    def _wake(self, *places: Hashable) -> None:
        for place in places:
            if readers := self._readers.pop(place, None):
                self.queue.update(readers)

    def _queue_pods(self) -> None:
        self.queue.update({uid: None for uid, obj in self.by_uid.items() if obj["kind"] == "Pod"})


def seconds_of(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def _places(obj: Object) -> tuple[str, Hashable, Hashable]:
    kind, metadata, controller = obj["kind"], obj["metadata"], controller_of(obj)
    namespace = metadata.get("namespace", "")
    family = "controller", kind, namespace, controller["uid"] if controller else ""
    return metadata["uid"], ("name", kind, namespace, metadata["name"]), family
