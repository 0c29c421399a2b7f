"""The fake's etcd: the current objects, and the history that watches read."""

from typing import NamedTuple

from kit.objects import Kind, Object
from kit.testing.fake.ownership import Owners, managed_fields


class Stored(NamedTuple):
    """Never changed once it is stored."""

    obj: Object
    owners: Owners

    def shown(self) -> Object:
        entries = managed_fields(self.owners, self.obj["apiVersion"])
        return Object(self.obj, metadata=self.obj.metadata | ({"managedFields": entries} if entries else {}))

    def at(self, version: int) -> "Stored":
        return self._replace(obj=Object(self.obj, metadata=self.obj.metadata | {"resourceVersion": str(version)}))


class Revision(NamedTuple):
    version: int
    kind: Kind
    old: Stored | None
    new: Stored | None


class Storage:
    def __init__(self) -> None:
        self.version = 1  # so that no object has version 1, which stands for "create only"
        self.oldest = 1  # a watch can start here, and no earlier
        self._objects: dict[Kind, dict[str, Stored]] = {}
        self._history: list[Revision] = []  # those after `oldest`, with no gaps

    def get(self, kind: Kind, key: str) -> Stored | None:
        return self._objects.get(kind, {}).get(key)

    def everything(self) -> list[Stored]:
        return [stored for objects in self._objects.values() for stored in objects.values()]

    def snapshot(self, kind: Kind, version: int) -> list[Stored]:
        objects = dict(self._objects.get(kind, {}))
        for revision in reversed(self.since(version)):
            if revision.kind == kind and revision.old:
                objects[revision.old.obj.key] = revision.old
            elif revision.kind == kind and revision.new:
                del objects[revision.new.obj.key]
        return [objects[key] for key in sorted(objects)]

    def since(self, version: int) -> list[Revision]:
        return self._history[version - self.oldest :]

    def put(self, stored: Stored) -> Stored:
        self.version += 1
        stored, kind = stored.at(self.version), stored.obj.kind
        self._history.append(Revision(self.version, kind, self.get(kind, stored.obj.key), stored))
        self._objects.setdefault(kind, {})[stored.obj.key] = stored
        return stored

    def remove(self, obj: Object) -> None:
        self.version += 1
        self._history.append(Revision(self.version, obj.kind, self._objects[obj.kind].pop(obj.key), None))

    def compact(self) -> None:
        self.oldest, self._history = self.version, []
