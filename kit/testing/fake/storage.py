"""The fake's etcd: the current objects, and the history that watches read."""

from typing import NamedTuple

from kit.objects import Object
from kit.objects.codec import encode, same
from kit.objects.crd.structural import pruned_and_defaulted
from kit.testing.fake.conversions import converted, through_webhook
from kit.testing.fake.kinds import Served
from kit.testing.fake.ownership import Owners, managed_fields, seen_from


class Stored:
    """Never changed once it is stored, so versions share their parts."""

    __slots__ = ("_converted", "_shown", "_versions", "key", "obj", "owners", "served")

    def __init__(self, served: Served, obj: Object, owners: Owners) -> None:
        self.served = served
        self.obj = obj
        self.owners = owners
        self.key = obj.key
        self._shown: dict[bool, bytes] = {}
        self._converted: dict[tuple[Served, bool], Stored] = {}
        self._versions: dict[int, Stored] = {}

    @property
    def is_event(self) -> bool:
        return self.served.place == "/events"

    def shown(self, *, metadata_only: bool = False) -> bytes:
        if metadata_only not in self._shown:
            entries = managed_fields(self.owners, self.obj["apiVersion"])
            metadata = self.obj["metadata"] | ({"managedFields": entries} if entries else {})
            rest = {"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata"} if metadata_only else self.obj
            self._shown[metadata_only] = encode({**rest, "metadata": metadata}, sort=True)  # as Go sorts a map
        return self._shown[metadata_only]

    def with_metadata(self, **fields: object) -> "Stored":
        return Stored(self.served, Object(self.obj, metadata=self.obj["metadata"] | fields), self.owners)

    def at_resource_version(self, version: int) -> "Stored":
        """The same version gives the very same object, so that the runs of a simulation share what is known of it."""
        if version not in self._versions:
            self._versions[version] = self.with_metadata(resourceVersion=str(version))
        return self._versions[version]

    def in_version(self, served: Served, *, defaults: bool = False) -> "Stored":
        """As another version of its kind shows it: with that `apiVersion`, and only the fields of that schema."""
        if served is self.served or served.kind == self.served.kind:
            return self
        source, target = self.served.kind.api_version, served.kind.api_version
        if not served.custom:
            return Stored(served, converted(self.obj, served), seen_from(self.owners, source, target))
        if (served, defaults) not in self._converted:
            obj = through_webhook(self.obj, served, target) if served.needs_webhook else self.obj
            content = pruned_and_defaulted({**obj, "metadata": {}}, served.schema, defaults=defaults)
            obj = Object(content, apiVersion=target, metadata=obj["metadata"])
            self._converted[served, defaults] = Stored(served, obj, seen_from(self.owners, source, target))
        return self._converted[served, defaults]

    def in_storage_version(self) -> "Stored":
        """The server fills in that version's defaults whenever it reads the object."""
        return self.in_version(self.served.stored_as or self.served, defaults=True)


class Revision(NamedTuple):
    version: int
    place: str
    old: Stored | None
    new: Stored | None


class Storage:
    """Objects are kept by their kind's `place`, and then by key.

    A custom resource is kept in its CRD's storage version, which is what `by_uid` and the history show. `get`, `put`
    and `snapshot` answer in the version that they are asked in.
    """

    def __init__(self) -> None:
        self.version = 1  # so that no object has version 1, which stands for "create only"
        self.oldest = 1  # a watch can start here, and no earlier
        self.changed_at: dict[str, int] = {}
        self.by_uid: dict[str, Stored] = {}
        self.removed_namespaces: set[str] = set()
        self._objects: dict[str, dict[str, Stored]] = {}
        self._history: list[Revision] = []  # all of it, from version 2 on

    def get(self, served: Served, key: str) -> Stored | None:
        found = self._objects.get(served.place, {}).get(key)
        return found and found.in_version(served)

    def snapshot(self, served: Served, version: int) -> list[Stored]:
        objects = dict(self._objects.get(served.place, {}))
        for revision in reversed(self.since(version)):
            if revision.place == served.place and revision.old:
                objects[revision.old.key] = revision.old
            elif revision.place == served.place and revision.new:
                del objects[revision.new.key]
        return [objects[key].in_version(served) for key in sorted(objects)]

    def since(self, version: int) -> list[Revision]:
        return self._history[version - 1 :]

    def put(self, stored: Stored) -> Stored:
        served, stored = stored.served, stored.in_storage_version()
        objects = self._objects.setdefault(served.place, {})
        old = objects.get(stored.key)
        if served.stored_as and old and stored.owners == old.owners and same(stored.obj, old.obj):
            return old.in_version(served)  # the storage version has no place for what has changed
        stored = stored.at_resource_version(self.version + 1)
        self._note(served, old, stored)
        objects[stored.key] = self.by_uid[stored.obj.uid] = stored
        return stored.in_version(served)

    def remove(self, stored: Stored) -> None:
        self._note(stored.served, self._objects[stored.served.place].pop(stored.key), None)
        del self.by_uid[stored.obj.uid]
        if stored.served.place == "/namespaces":
            self.removed_namespaces.add(stored.key)

    def compact(self) -> None:
        self.oldest = self.version

    def _note(self, served: Served, old: Stored | None, new: Stored | None) -> None:
        self.version = self.changed_at[served.place] = self.version + 1
        self._history.append(Revision(self.version, served.place, old, new))


class DryRunStorage(Storage):
    """It shows the objects of `storage`, and stores nothing."""

    def __init__(self, storage: Storage) -> None:
        vars(self).update(vars(storage))

    def put(self, stored: Stored) -> Stored:
        return stored.in_storage_version().in_version(stored.served)

    def remove(self, stored: Stored) -> None:
        return
