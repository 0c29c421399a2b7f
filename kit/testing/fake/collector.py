"""What kube-controller-manager does after a deletion: garbage collection, emptying a namespace, releasing a claim."""

from collections.abc import Iterable

from kit.client.client import PATCH_TYPES
from kit.objects import Object
from kit.objects.codec import Json
from kit.testing.fake.built_ins.admission import CLAIM_PROTECTION
from kit.testing.fake.kinds import Catalogue, namespace_kind
from kit.testing.fake.storage import Storage, Stored
from kit.testing.fake.writes import GC_FINALIZERS, Writes, target_of

_ORPHAN, _FOREGROUND = GC_FINALIZERS["Orphan"], GC_FINALIZERS["Foreground"]


def is_in_use(claim: Object, pods: Iterable[Object]) -> bool:
    """Whether one of these Pods keeps the claim from being deleted. A Pod that is on no node does not."""
    specs = (pod.get("spec") or {} for pod in pods if pod.namespace == claim.namespace)
    volumes = (volume for spec in specs if spec.get("nodeName") for volume in spec.get("volumes") or ())
    return any((volume.get("persistentVolumeClaim") or {}).get("claimName") == claim.name for volume in volumes)


class Collector:
    def __init__(self, storage: Storage, writes: Writes, catalogue: Catalogue) -> None:
        self._storage = storage
        self._writes = writes
        self._catalogue = catalogue
        self._seen = storage.version
        self._suspects: dict[str, None] = {}  # UIDs, in the order in which they are looked at

    def step(self) -> bool:
        """Deal with one object. `False` if none needs it."""
        if self._seen != self._storage.version:
            self._note_changes()
        while self._suspects:
            del self._suspects[uid := next(iter(self._suspects))]
            if stored := self._storage.by_uid.get(uid):
                self._attend(stored)
                if self._seen != self._storage.version:
                    return True
        return False

    def _note_changes(self) -> None:
        for _, _, old, new in self._storage.since(self._seen):
            is_reowned = new is not None and new.obj.owner_references != (old.obj.owner_references if old else [])
            if new is None or new.obj.deleting or (is_reowned and old):
                self._suspects |= dict.fromkeys(self._storage.by_uid)
            elif is_reowned:
                self._suspects[new.obj.uid] = None
        self._seen = self._storage.version

    def _attend(self, stored: Stored) -> None:
        obj = stored.obj
        finalizers = obj.metadata.get("finalizers", ())
        if not obj.deleting:
            self._follow_owners(stored)
        elif CLAIM_PROTECTION in finalizers and self._is_unused_claim(stored):
            self._edit(stored, finalizers=[each for each in finalizers if each != CLAIM_PROTECTION])
        elif _ORPHAN in finalizers:
            for dependent in self._dependents(stored):
                self._edit(
                    dependent,
                    ownerReferences=[each for each in dependent.obj.owner_references if each["uid"] != obj.uid],
                )
            self._edit(stored, finalizers=[each for each in finalizers if each != _ORPHAN])
        elif _FOREGROUND in finalizers:
            for dependent in self._dependents(stored):
                if not dependent.obj.deleting:
                    self._follow_owners(dependent)
            references = (each for other in self._dependents(stored) for each in other.obj.owner_references)
            if not any(each["uid"] == obj.uid and each.get("blockOwnerDeletion") for each in references):
                self._edit(stored, finalizers=[each for each in finalizers if each != _FOREGROUND])
        elif stored.served is namespace_kind():
            contents = [each for each in self._storage.by_uid.values() if each.obj.namespace == obj.name]
            for each in contents:
                self._writes.delete(target_of(each), {"gracePeriodSeconds": 0})
            if not contents and not finalizers:
                self._storage.remove(stored)
            elif not contents and obj["spec"]:
                self._storage.put(Stored(stored.served, Object(obj, spec={}), stored.owners))

    def _is_unused_claim(self, stored: Stored) -> bool:
        pods = (each.obj for each in self._storage.by_uid.values() if each.served.place == "/pods")
        return stored.served.place == "/persistentvolumeclaims" and not is_in_use(stored.obj, pods)

    def _follow_owners(self, stored: Stored) -> None:
        references, solid, awaited = stored.obj.owner_references, [], False
        for reference in references:
            owner = self._owner(stored, reference)
            if owner is None:
                namespaced = self._catalogue.is_namespaced(reference["apiVersion"], reference["kind"])
                if namespaced is None or (namespaced and not stored.served.namespaced):
                    return  # an owner that cannot be looked up is not known to be gone
            elif owner.deleting and _FOREGROUND in owner.metadata.get("finalizers", ()):
                awaited = True
            else:
                solid.append(reference)
        if solid and solid != references:
            self._edit(stored, ownerReferences=solid)
        elif references and not solid:
            policy = "Foreground" if awaited and self._dependents(stored) else None
            self._writes.delete(target_of(stored), {"propagationPolicy": policy})

    def _owner(self, stored: Stored, reference: Json) -> Object | None:
        found = self._storage.by_uid.get(reference["uid"])
        if found is None or found.obj.namespace not in ("", stored.obj.namespace):
            return None
        return found.obj if (found.obj["kind"], found.obj.name) == (reference["kind"], reference["name"]) else None

    def _dependents(self, owner: Stored) -> list[Stored]:
        everything = self._storage.by_uid.values()
        return [each for each in everything if any(ref["uid"] == owner.obj.uid for ref in each.obj.owner_references)]

    def _edit(self, stored: Stored, **metadata: object) -> None:
        self._writes.patch(target_of(stored), {"metadata": metadata}, PATCH_TYPES["merge"], "kube-controller-manager")
