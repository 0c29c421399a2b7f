"""What an operator stores in the cluster to recognise its children and to delay deletions. None of it may change."""

from kit.objects import Object, is_owned_by
from kit.objects.managed_fields import applied_fields
from kit.objects.owners import MADE_FOR, has_other_controller, made_for_stamp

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
    return is_owned_by(obj, owner) if can_own(owner, obj) else obj.annotations.get(MADE_FOR) == made_for_stamp(owner)


def has_no_owner(obj: Object) -> bool:
    return not obj.owner_references and MADE_FOR not in obj.annotations


def is_made_by(obj: Object, operator: str) -> bool:
    """Labels alone do not tell, because other controllers copy them, as from a Service to its Endpoints."""
    return CREATED_ONCE in obj.annotations or bool(applied_fields(obj, operator, ""))


def parents_of(obj: Object) -> list[str]:
    """An index function. A child is found by its owner's UID, or else by the stamp that names its owner."""
    stamp = obj.annotations.get(MADE_FOR)
    return [reference["uid"] for reference in obj.owner_references] + ([stamp] if stamp else [])
