"""What the client needs of the informers built on it: to read from them, and to tell them of its writes."""

from collections.abc import Iterable
from typing import Protocol

from kit.objects import Kind, Object
from kit.runtime.forks import call_after_fork

# The server marks these two kinds as deleted without giving them a grace period, not even one of 0.
_NAMESPACE = ("v1", "Namespace")
_CRD = ("apiextensions.k8s.io/v1", "CustomResourceDefinition")


class Cache(Protocol):
    filled: bool

    def answers_for(self, obj: Object) -> bool:
        """Whether it is filled, keeps objects whole, and would hold `obj` if it existed."""

    def read(self, key: str) -> Object | None: ...

    def uid_of(self, key: str) -> str | None: ...

    def note_object(self, obj: Object, data: bytes) -> None:
        """The server has answered with this state, as these bytes. The cache must not keep or change `obj`."""

    def note_deletion(self, key: str, uid: str) -> None:
        """The server has answered that this object is gone."""


def is_gone(reply: Object) -> bool:
    """Whether the update or patch that got this reply has deleted the object.

    The write that takes away the last finalizer is answered with the object that it has just removed. An object that
    still has a grace period, such as a running Pod, stays.
    """
    if not reply.deleting or reply.metadata.get("finalizers"):
        return False
    grace_period, kind = reply.metadata.get("deletionGracePeriodSeconds"), (reply.get("apiVersion"), reply.get("kind"))
    if kind == _NAMESPACE and (reply.get("spec") or {}).get("finalizers"):
        return False
    return grace_period == 0 or (grace_period is None and kind in (_NAMESPACE, _CRD))


class Caches:
    def __init__(self) -> None:
        self._by_kind: dict[Kind, list[Cache]] = {}
        call_after_fork(self._after_fork)

    def _after_fork(self) -> None:
        """Stop using the caches that the parent filled. No thread updates them here, and their locks may be held."""
        self._by_kind = {kind: [each for each in caches if not each.filled] for kind, caches in self._by_kind.items()}

    def add(self, kind: Kind, cache: Cache) -> None:
        self._by_kind.setdefault(kind, []).append(cache)

    def of(self, kind: Kind) -> list[Cache]:
        return self._by_kind.get(kind, [])

    def answering(self, obj: Object) -> Cache | None:
        """One that can be believed about `obj`, also if it lacks it."""
        return next((cache for cache in self.of(obj.kind) if cache.answers_for(obj)), None)

    def read(self, obj: Object) -> Object | None:
        """The object of that name, if a cache of whole objects holds it."""
        found = ((cache, cache.read(obj.key)) for cache in self.of(obj.kind) if cache.filled)
        return next((cached for cache, cached in found if cached is not None and cache.answers_for(cached)), None)

    def latest(self, obj: Object) -> Object:
        """The cached state of this very object, or else `obj`. A sync's own copy may be older than the cache's."""
        cached = self.read(obj)
        return cached if cached is not None and cached.uid == obj.uid else obj

    def uids(self, kind: Kind, key: str) -> list[str]:
        return [uid for cache in self.of(kind) if (uid := cache.uid_of(key))]

    def note_reply(self, kind: Kind, obj: Object, data: bytes) -> None:
        """The object exists, in this state."""
        for cache in self.of(kind):
            cache.note_object(obj, data)

    def note_write(self, kind: Kind, reply: Object, data: bytes) -> None:
        """A write was answered with this state, which may be the object's last."""
        if is_gone(reply):
            self.note_deletion(kind, reply.key, [reply.uid])
        else:
            self.note_reply(kind, reply, data)

    def note_deletion(self, kind: Kind, key: str, uids: Iterable[str]) -> None:
        for uid in dict.fromkeys(filter(None, uids)):
            for cache in self.of(kind):
                cache.note_deletion(key, uid)
