"""Keeps the watch event of a sync's own write, its echo, from causing another sync of the same key.

Only a write with a precondition on the version has an echo. Without the precondition, another writer's change could
lie between the version that the sync saw and the version of the reply.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Self

import msgspec

from kit.client.witness import OnReply
from kit.informers import Change
from kit.objects import Object
from kit.runtime.facade import core_of

REMEMBERED = 10_000  # a forgotten echo costs one needless sync
_ABSENT = ""  # in place of a version, before a create and after a delete


class _Metadata(msgspec.Struct, rename="camel"):
    resource_version: str | None = None


class _Body(msgspec.Struct):
    metadata: _Metadata | None = None


_BODY = msgspec.json.Decoder(_Body)


class Echoes:
    """Safe to share among threads.

    A watch event can arrive before the write's reply. So while a key is being synced, the changes of the objects that
    it has begun to write are held back, and are judged when the sync ends.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # From the synced key, the written object's UID and the version after the write, to the version before it.
        self._writes: OrderedDict[tuple[str, str, str], str] = OrderedDict()
        self._held: dict[str, dict[str, list[Change]]] = {}  # by the synced key, and then by the written object's name

    def passes(self, key: str, change: Change) -> bool:
        """Whether this change is to queue this key now."""
        with self._lock:
            if (held := self._held.get(key, {}).get(change.key.rpartition("/")[2])) is not None:
                held.append(change)
                return False
            return not self._is_echo(key, change)

    def hold(self, key: str, name: str) -> None:
        with self._lock:
            self._held.setdefault(key, {}).setdefault(name, [])

    def note(self, key: str, uid: str, before: str, after: str) -> None:
        with self._lock:
            self._writes[key, uid, after] = before
            if len(self._writes) > REMEMBERED:
                self._writes.popitem(last=False)

    def release(self, key: str) -> list[Change]:
        """End the hold. Returns the changes that were held back and need a sync."""
        with self._lock:
            held = self._held.pop(key, {})
            return [change for changes in held.values() for change in changes if not self._is_echo(key, change)]

    def _is_echo(self, key: str, change: Change) -> bool:
        record, is_deletion = core_of(change), change.type == "deleted"
        before = self._writes.get((key, record.uid, _ABSENT if is_deletion else record.version))
        if before is None or change.resync:
            return False
        return is_deletion or before == (old.resource_version if (old := change.old) else _ABSENT)


class OwnWrites:
    """The writes of one sync. When the `with` block ends, `wake` gets each held change that needs a sync.

    `matters` gets an object's state before and after a write, and says whether the write needs another sync after all.
    """

    def __init__(
        self,
        echoes: Echoes,
        key: str,
        matters: Callable[[Object | None, Object | None], bool],
        wake: Callable[[Change], None],
    ) -> None:
        self.has_changed = False
        self._echoes = echoes
        self._key = key
        self._matters = matters
        self._wake = wake

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for change in self._echoes.release(self._key):
            self._wake(change)

    def writing(self, target: Object, before: Object | None, body: bytes) -> OnReply:
        self._echoes.hold(self._key, target.name)

        def on_reply(reply: Object, created: bool) -> None:
            version = _ABSENT if created else _precondition(body)
            self.has_changed |= version != reply.resource_version
            if before is None and not created:
                return  # no cache has the whole object, so nothing tells what the write has changed
            if version not in (None, reply.resource_version) and not self._matters(before, reply):
                self._echoes.note(self._key, reply.uid, version or _ABSENT, reply.resource_version)

        return on_reply

    def deleting(self, target: Object) -> None:
        self._echoes.hold(self._key, target.name)
        self.has_changed = True

    def deleted(self, last: Object) -> None:
        """The object is gone, and no finalizer holds it."""
        if not self._matters(last, None):
            self._echoes.note(self._key, last.uid, last.resource_version, _ABSENT)


def _precondition(body: bytes) -> str | None:
    try:
        metadata = _BODY.decode(body).metadata
    except msgspec.DecodeError:  # a JSON patch is a list
        return None
    return (metadata and metadata.resource_version) or None
