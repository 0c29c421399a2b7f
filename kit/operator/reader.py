"""`ctx.get` and `ctx.list`: reads from the caches, which are noted so that a change syncs the reader again."""

import builtins
from collections.abc import Callable

from kit.informers.query import Query
from kit.informers.read_tracker import SyncReads
from kit.kinds import SECRET
from kit.objects import Kind, Object
from kit.objects.object import with_provenance
from kit.objects.selectors import Selector
from kit.operator.caches import DeclaredCaches


class Reader:
    """The reads of one sync. `on_secret` is told of each Secret whose data the sync gets."""

    def __init__(
        self, caches: DeclaredCaches, reads: SyncReads, namespace: str, on_secret: Callable[[Object], None]
    ) -> None:
        self._caches = caches
        self._reads = reads
        self._namespace = namespace
        self._on_secret = on_secret

    def get(self, kind: Kind, name: str, namespace: str | None, metadata_only: bool) -> Object | None:
        informer, namespace = self._caches.of_read(kind), namespace or self._namespace
        self._caches.require_watched(informer, namespace)
        found = self._reads.get(informer, informer.store, name, namespace)
        return found and self._in_form(found, metadata_only)

    def list(self, kind: Kind, namespace: str | None, selector: Selector, metadata_only: bool) -> builtins.list[Object]:
        informer = self._caches.of_read(kind)
        query = Query(self._namespace if namespace is None else namespace, selector, None)
        self._caches.require_watched(informer, query.namespace)
        found = (self._in_form(each, metadata_only) for each in self._reads.list(informer, informer.store, query))
        # A Secret that has just been fetched may be newer than its cached metadata.
        return [each for each in found if each is not None and query.labels.matches(each.labels)]

    def has_read(self, obj: Object) -> bool:
        """Whether an answer that this sync has got depends on this state of the object."""
        informer = self._caches.read.get(obj.kind)
        return informer is not None and self._reads.covers(informer, obj)

    def _in_form(self, cached: Object, metadata_only: bool) -> Object | None:
        if metadata_only:
            return with_provenance({it: cached[it] for it in ("apiVersion", "kind", "metadata")}, None, partial=True)
        if cached.kind != SECRET:
            return cached
        if secret := self._caches.secrets.whole(cached, self._caches.read[SECRET].store):
            self._on_secret(secret)
        return secret
