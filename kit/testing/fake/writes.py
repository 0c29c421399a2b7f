"""What the fake does with a create, an update, a patch, an apply and a delete."""

import itertools
from typing import NamedTuple

from kit.objects import Object, timestamp
from kit.objects.codec import Json, same
from kit.objects.object import join_key
from kit.objects.patches import merge_patched
from kit.runtime import Clock
from kit.testing.fake import ownership
from kit.testing.fake.admission import admit, check_applicable
from kit.testing.fake.kinds import Served
from kit.testing.fake.ownership import Manager, Path
from kit.testing.fake.refusals import NotModelledError, RefusedError, conflict, invalid
from kit.testing.fake.storage import Storage, Stored

_SET_BY_SERVER = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
)


class Target(NamedTuple):
    """What a request's path names."""

    served: Served
    namespace: str
    name: str
    subresource: str


class Writes:
    def __init__(self, storage: Storage, clock: Clock) -> None:
        self._storage = storage
        self._clock = clock
        self._serials = itertools.count(1)

    def find(self, target: Target) -> Stored | None:
        return self._storage.get(target.served.kind, join_key(target.namespace, target.name))

    def require(self, target: Target) -> Stored:
        if found := self.find(target):
            return found
        raise RefusedError(404, "NotFound", f'{target.served.plural} "{target.name}" not found')

    def create(self, target: Target, body: Json, manager: str) -> Stored:
        metadata = body.get("metadata", {})
        generated = metadata.get("generateName") and f"{metadata['generateName']}{next(self._serials):05x}"
        target = target._replace(name=metadata.get("name") or generated or "")
        if self.find(target):
            raise RefusedError(409, "AlreadyExists", f'{target.served.plural} "{target.name}" already exists')
        if metadata.get("resourceVersion"):
            raise RefusedError(500, "", "resourceVersion should not be set on objects to be created")
        return self._store(target, None, body, Manager(manager, "Update", ""))

    def update(self, target: Target, body: Json, manager: str) -> Stored:
        old, new = self.require(target), Object(body)
        if new.uid not in ("", old.obj.uid):
            raise conflict(f"Precondition failed: UID in precondition: {new.uid}, UID in object meta: {old.obj.uid}")
        if target.served.custom and not new.resource_version:
            raise invalid("metadata.resourceVersion", "must be specified for an update")
        return self._store(target, old, body, Manager(manager, "Update", target.subresource))

    def merge_patch(self, target: Target, patch: Json, manager: str) -> Stored:
        old = self.require(target)
        return self._store(target, old, merge_patched(old.obj, patch), Manager(manager, "Update", target.subresource))

    def apply(self, target: Target, body: Json, manager: str) -> Stored:
        schema, writer = target.served.schema, Manager(manager, "Apply", target.subresource)
        old = self.require(target) if target.subresource else self.find(target)
        check_applicable(body, schema)
        claimed = frozenset(ownership.fields_of(_writable(target, {}, body), schema))
        if old is None:
            if uid := Object(body).uid:
                raise conflict(f"uid mismatch: the provided object specified UID {uid}, and none was found")
            return self._store(target, None, body, writer, claimed)
        kept = claimed.union(*(paths for owner, paths in old.owners.items() if owner != writer))
        merged = ownership.merged(old.obj, body, schema)
        result = ownership.without(merged, schema, old.owners.get(writer, frozenset()) - kept, kept)
        return self._store(target, old, result, writer, claimed)

    def delete(self, target: Target, options: Json) -> Stored | None:
        """The object, if finalizers keep it."""
        old = self.require(target)
        if options.get("propagationPolicy") not in (None, "Background"):
            raise NotModelledError(f"the fake deletes only in the background, not as {options['propagationPolicy']}")
        for name, wanted in (options.get("preconditions") or {}).items():
            if wanted not in (None, old.obj.metadata[name]):
                raise conflict(f"the {name} in the precondition ({wanted}) does not match ({old.obj.metadata[name]})")
        return self._delete(old)

    def collect_garbage(self) -> None:
        """Delete each object whose owners are all gone."""
        while True:
            everything = self._storage.everything()
            alive = {stored.obj.uid for stored in everything}
            orphans = [
                stored
                for stored in everything
                if stored.obj.owner_references
                and not stored.obj.deleting
                and not any(reference["uid"] in alive for reference in stored.obj.owner_references)
            ]
            if not orphans:
                return
            for orphan in orphans:
                self._delete(orphan)

    def _delete(self, old: Stored) -> Stored | None:
        if not old.obj.metadata.get("finalizers"):
            self._storage.remove(old.obj)
            return None
        if old.obj.deleting:
            return old
        marks = {"deletionTimestamp": timestamp(self._clock.time()), "deletionGracePeriodSeconds": 0}
        generation = {"generation": old.obj.generation + 1} if old.obj.generation else {}
        return self._storage.put(old._replace(obj=Object(old.obj, metadata=old.obj.metadata | marks | generation)))

    def _store(
        self, target: Target, old: Stored | None, body: Json, writer: Manager, claimed: frozenset[Path] | None = None
    ) -> Stored:
        served, given, before = target.served, Object(body), old.obj if old else Object()
        if old and given.resource_version not in ("", before.resource_version):
            raise conflict("the object has been modified; please apply your changes to the latest version")
        if old and given.uid not in ("", before.uid):
            raise invalid("metadata.uid", "field is immutable")
        if before.deleting and set(given.metadata.get("finalizers") or ()) - set(before.metadata["finalizers"]):
            raise invalid("metadata.finalizers", "no new finalizers can be added if the object is being deleted")
        if "stringData" in body:
            raise NotModelledError("the fake does not turn stringData into data; use data, or Client.apply")

        written = Object(_writable(target, before, body))
        metadata = {name: value for name, value in written.metadata.items() if name not in _SET_BY_SERVER}
        metadata |= {name: before.metadata[name] for name in _SET_BY_SERVER if name in before.metadata}
        metadata |= {"name": target.name, "namespace": target.namespace}
        new = admit(written | served.kind.new(target.name, metadata=metadata), served.schema)
        if old is None:
            uid = f"00000000-0000-4000-8000-{next(self._serials):012x}"
            new.metadata.update(uid=uid, creationTimestamp=timestamp(self._clock.time()))
        if served.custom and (old is None or not same(_counted(served, before), _counted(served, new))):
            new.metadata["generation"] = before.generation + 1

        stored = Stored(
            new, ownership.after_write(old.owners if old else {}, writer, before, new, served.schema, claimed)
        )
        if old and stored.owners == old.owners and same(new, before):
            return old
        if new.deleting and not new.metadata.get("finalizers"):
            self._storage.remove(new)
            return stored
        return self._storage.put(stored)


def _writable(target: Target, old: Json, body: Json) -> Json:
    """With a status subresource, each of the two paths writes only its own part."""
    if not target.served.has_status:
        return body
    rest, with_status = (old, body) if target.subresource else (body, old)
    status = {"status": with_status["status"]} if "status" in with_status else {}
    return {name: value for name, value in rest.items() if name != "status"} | status


def _counted(served: Served, obj: Json) -> Json:
    """The part whose changes raise the generation."""
    ignored = ("metadata", "status") if served.has_status else ("metadata",)
    return {name: value for name, value in obj.items() if name not in ignored}
