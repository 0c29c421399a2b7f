"""Which replica holds which objects of a sharded informer."""

from collections.abc import Callable, Iterator

from kit.informers.multi_namespace import MultiNamespaceStore
from kit.informers.owner_marks import owner_marks
from kit.informers.record import Record
from kit.objects import Kind, Object
from kit.objects.object import identity_of, join_key, qualified_name, split_key
from kit.objects.owners import MADE_FOR


class Split:
    """How the kits use one informer. An object is held by each replica that syncs the object or one of its owners."""

    def __init__(self) -> None:
        self.is_read_whole = False  # whether any caller has asked for the informer without `sharded`
        self.is_primary = False  # whether a kit syncs its objects
        self.owners: dict[Kind, MultiNamespaceStore] = {}  # the primary caches of the kits that control its objects
        self.users: set[object] = set()  # the subscriptions of all those kits

    def holds(self, is_cached: Callable[[str], bool], record: Record) -> bool:
        """`is_cached` tells whether a key's shard is this replica's. Every replica holds an object without an owner."""
        keys = [record.key] if self.is_primary else []
        if self.owners:
            keys += self._owner_keys(record)
        return not keys or any(map(is_cached, keys))

    def _owner_keys(self, record: Record) -> Iterator[str]:
        marks, namespace = owner_marks(record), split_key(record.key)[0]
        made_for_kind, _, made_for_key = marks.made_for.partition("/")
        for kind, cache in self.owners.items():
            if made_for_kind == qualified_name(kind):
                yield made_for_key
            for name in (each.name for each in marks.owner_references or () if each.kind == kind.name):
                # Until the owner's kind has been listed, its scope is not known, so both keys count.
                if cache.resource.namespaced:
                    yield join_key(namespace, name)
                if not (cache.resource.namespaced and cache.served):
                    yield name


def name_and_owners(obj: Object) -> Object:
    """All that a split cache knows about the earlier state of a child, as far as it concerns this replica."""
    metadata = identity_of(obj) | {"ownerReferences": obj.owner_references}
    if MADE_FOR in obj.annotations:
        metadata["annotations"] = {MADE_FOR: obj.annotations[MADE_FOR]}
    return Object(apiVersion=obj["apiVersion"], kind=obj["kind"], metadata=metadata)
