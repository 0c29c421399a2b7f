"""The stand-in for volume binding and growth. Every claim gets what it asks for, and no PersistentVolume is made."""

from kit.kinds import STORAGE_CLASS
from kit.objects import Object
from kit.testing.workloads.changes import Change, Creation, Edit, without_zeros
from kit.testing.workloads.stand_ins import StandIn
from kit.testing.workloads.templates import spec_of, status_of
from kit.testing.workloads.view import ClusterView

PROVISIONER = "controller-kit/stand-in"
_CLASS = "stand-in"  # for a claim that names none


def sync_claim(view: ClusterView, claim: Object) -> Change | None:
    if claim.deleting:
        return None
    spec, status = spec_of(claim), status_of(claim)
    size = ((spec.get("resources") or {}).get("requests") or {}).get("storage")
    capacity = without_zeros(capacity=size and {"storage": size})
    if status.get("phase") != "Bound":
        # The API server lets a claim grow only if the claim is bound and its StorageClass allows that.
        class_name = spec.get("storageClassName", _CLASS)
        if class_name and view.find(STORAGE_CLASS.name, "", class_name) is None:
            return Creation(STORAGE_CLASS.new(class_name, provisioner=PROVISIONER, allowVolumeExpansion=True))
        chosen = {"volumeName": f"pvc-{claim.uid}", "storageClassName": class_name}
        bound = {"phase": "Bound"} | without_zeros(accessModes=spec.get("accessModes")) | capacity
        return Edit(claim, spec={name: value for name, value in chosen.items() if name not in spec}, status=bound)
    if size and status.get("capacity") != capacity["capacity"]:
        return Edit(claim, status=status | capacity, who="the volume resizer")
    return None


BINDER = StandIn("the volume binder", sync_claim)
