"""What the server has told us in replies, until the watch has caught up with it."""

import heapq
from collections import OrderedDict
from typing import NamedTuple

from kit.informers.record import Record

# Tombstones of objects that the cache does not hold: the watch may never mention them, so only so many are kept.
STRANGERS = 4096


def ordinal(version: str) -> int | None:
    """A resource version as a number, if it is one that can be ordered."""
    return int(version) if version.isascii() and version.isdigit() else None


class _Reply(NamedTuple):
    version: int
    record: Record | None  # `None`: at this version the object is outside the selection
    noted: int


class Overlay:
    """Not thread-safe."""

    def __init__(self) -> None:
        # Counts what was noted. A list that starts at a count includes all that was noted up to it, whatever the
        # versions say, which matters after etcd has been restored.
        self.count = 0
        self.position = 0  # the watch has delivered everything up to this version
        self._replies: dict[str, _Reply] = {}
        self._by_version: list[tuple[int, str]] = []
        # By UID, which is never used again: a DELETE's reply has no version.
        self._tombstones: dict[str, int] = {}
        self._strangers: OrderedDict[str, int] = OrderedDict()

    def visible(self, key: str, stored: Record | None) -> Record | None:
        record = self._replies[key].record if key in self._replies else stored
        return None if record is None or record.uid in self._tombstones or record.uid in self._strangers else record

    def newest(self) -> int | None:
        """The version of the newest reply, or 0. `None` while it hides a deleted object, which has no version."""
        return None if self._tombstones else max((reply.version for reply in self._replies.values()), default=0)

    def highest(self) -> int:
        """The highest version that the watch or a reply has shown."""
        return max([self.position, *(reply.version for reply in self._replies.values())])

    def go_back(self, version: int) -> None:
        """The server has lost all that came after `version`. The lost replies stay until the list that must follow."""
        self.position = min(self.position, version)
        for key, reply in self._replies.items():
            self._replies[key] = reply._replace(version=min(reply.version, version))

    def is_news(self, key: str, version: int) -> bool:
        return version > (self._replies[key].version if key in self._replies else self.position)

    def note_reply(self, key: str, version: int, record: Record | None) -> None:
        self.count += 1
        self._replies[key] = _Reply(version, record, self.count)
        heapq.heappush(self._by_version, (version, key))

    def note_deletion(self, uid: str, *, known: bool) -> None:
        self.count += 1
        (self._tombstones if known else self._strangers)[uid] = self.count
        if len(self._strangers) > STRANGERS:
            self._strangers.popitem(last=False)

    def saw_deletion(self, uid: str) -> None:
        # The object may only have left the selector, and the lagging watch may show it once more.
        if uid in self._tombstones:
            del self._tombstones[uid]
            self.note_deletion(uid, known=False)

    def advance(self, version: str) -> dict[str, Record | None]:
        """The watch has reached `version`. Returns the replies that it has passed."""
        self.position = ordinal(version) or 0
        passed = {}
        while self._by_version and self._by_version[0][0] <= self.position:
            _, key = heapq.heappop(self._by_version)
            if key in self._replies and self._replies[key].version <= self.position:
                passed[key] = self._replies.pop(key).record
        return passed

    def relisted(self, version: str, began_at: int) -> dict[str, Record | None]:
        """A list that began at the count `began_at` has been stored. Returns the replies that it has passed."""
        older = [key for key, reply in self._replies.items() if reply.noted <= began_at]
        passed = {key: self._replies.pop(key).record for key in older}
        self._by_version = sorted((reply.version, key) for key, reply in self._replies.items())
        for tombstones in (self._tombstones, self._strangers):
            for uid in [uid for uid, noted in tombstones.items() if noted <= began_at]:
                del tombstones[uid]
        return passed | self.advance(version)
