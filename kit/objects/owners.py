"""Owner references, and the annotation that stands in for one."""

from kit.objects.codec import Json
from kit.objects.object import Object, finalizers_of, qualified_name
from kit.runtime import PermanentError

# The annotation on an object that has no reference to the owner that made it.
MADE_FOR = "controller-kit/made-for"


def made_for_stamp(owner: Object) -> str:
    """The value of `MADE_FOR` that names this owner: `<kind>.<group>/<namespace>/<name>`."""
    return f"{qualified_name(owner.kind)}/{owner.key}"


def owner_reference(owner: Object) -> Json:
    """The reference that makes `owner` an object's controller."""
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner.name,
        "uid": owner.uid,
        "controller": True,
        "blockOwnerDeletion": True,
    }


def is_owned_by(obj: Object, owner: Object) -> bool:
    """Whether `obj` refers to this very owner, and not to an earlier one of its name."""
    uid = owner.uid
    for ref in obj.owner_references:
        if ref.get("uid") == uid and ref.get("name") == owner.name and ref.get("kind") == owner["kind"]:
            return owner.namespace in ("", obj.namespace)
    return False


def controller_of(obj: Object) -> Json | None:
    for ref in obj.owner_references:
        if ref.get("controller"):
            return ref
    return None


def has_other_controller(obj: Object, owner: Object) -> bool:
    for ref in obj.owner_references:  # noqa: SIM110 (a generator takes twice as long, at every apply)
        if ref.get("controller") and ref.get("uid") != owner.uid:
            return True
    return False


def deleting_in_foreground(owner: Object) -> bool:
    """Whether the garbage collector is deleting the object's dependents, and the object waits for that."""
    return owner.deleting and "foregroundDeletion" in finalizers_of(owner)


def set_controller(obj: Object, owner: Object) -> None:
    if not (uid := owner.uid):
        raise PermanentError(f"{owner} cannot own {obj}: it has no uid, so it was not read from the cluster")
    if owner.namespace not in ("", obj.namespace):
        # The garbage collector looks for an owner in the dependent's own namespace only.
        raise PermanentError(f"{owner} cannot own {obj}, which is not in its namespace")
    others = [ref for ref in obj.owner_references if ref.get("uid") != uid]
    obj["metadata"]["ownerReferences"] = [*others, owner_reference(owner)]
