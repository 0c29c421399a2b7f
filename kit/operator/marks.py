"""What an operator stores in the cluster to recognise its children and to delay deletions. None of it may change."""

from kit.objects import Object, is_owned_by
from kit.objects.managed_fields import applied_fields
from kit.objects.owners import MADE_FOR, controller_of, has_other_controller, made_for_stamp

MANAGED_BY = "controller-kit/managed-by"  # a label with the operator's name; the caches of children select by it
OWNER_UID = "controller-kit/owner-uid"  # a label in place of an owner reference, by which the server can list
CREATED_ONCE = "controller-kit/created-once"  # an annotation on what `once` has made, which is never pruned


def function_finalizer(operator: str) -> str:
    return f"{operator}.controller-kit/finalizer"


def children_finalizer(operator: str) -> str:
    return f"{operator}.controller-kit/children"


def orphan_check_manager(operator: str) -> str:
    return f"{operator}/orphan-check"


def can_own(owner: Object, child: Object) -> bool:
    """Whether the garbage collector would follow an owner reference from this child."""
    return owner.namespace in ("", child.namespace)


def is_child_of(obj: Object, owner: Object) -> bool:
    if has_other_controller(obj, owner):
        return False
    if can_own(owner, obj):
        return is_owned_by(obj, owner)
    # As with an owner reference, what an earlier owner of the same name has left behind is not this one's.
    uid = obj.labels.get(OWNER_UID)
    return uid == owner.uid if uid else obj.annotations.get(MADE_FOR) == made_for_stamp(owner)


def may_adopt(obj: Object, owner: Object) -> bool:
    """Whether the object has no owner. One that was made for an earlier owner of the same name has none any more."""
    if MADE_FOR in obj.annotations:
        return not obj.owner_references and obj.annotations[MADE_FOR] == made_for_stamp(owner)
    return not obj.owner_references


def why_not_ours(obj: Object, owner: Object) -> str:
    if may_adopt(obj, owner):
        return "it has no owner; to take it over, pass adopt=True"
    if not obj.owner_references:
        return f"it was made for {obj.annotations[MADE_FOR]}"
    reference = controller_of(obj) or obj.owner_references[0]
    earlier = "an earlier " * ((reference["kind"], reference["name"]) == (owner["kind"], owner.name))
    return f"it belongs to {earlier}{reference['kind']} {reference['name']}"


def is_made_by(obj: Object, operator: str) -> bool:
    """Labels alone do not tell, because other controllers copy them, as from a Service to its Endpoints."""
    return CREATED_ONCE in obj.annotations or bool(applied_fields(obj, operator, ""))


def parents_of(obj: Object) -> list[str]:
    """An index function. A child is found by its owner's UID, or else by the stamp that names its owner."""
    marks = filter(None, (obj.labels.get(OWNER_UID), obj.annotations.get(MADE_FOR)))
    return [*(reference["uid"] for reference in obj.owner_references), *marks]
