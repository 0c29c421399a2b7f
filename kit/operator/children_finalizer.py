"""The finalizer that lets an owner delete the children that have no owner reference, unless they are to be orphaned.

The server marks an orphaning deletion with the finalizer `orphan`. The garbage collector removes that within moments,
so a controller that is slow or down never sees it. To keep a trace, an entry in the owner's `managedFields` claims
`orphan` in advance, next to our own finalizer. The server drops a claim when its field is removed, so the claim is gone
exactly if the owner has had that finalizer.
"""

from kit.client import Client
from kit.client.editing import Editor, ObjectGoneError
from kit.objects import Object
from kit.objects.codec import Json, encode
from kit.objects.managed_fields import applied_fields, owned_finalizers
from kit.objects.object import finalizers_of
from kit.operator.marks import children_finalizer, orphan_check_manager
from kit.runtime.api_errors import DeletedMeanwhileError
from kit.runtime.facade import core_of

ORPHAN = "orphan"


def store_children_finalizer(client: Client, owner: Object, operator: str) -> None:
    """It sends nothing if the finalizer and the claim are both there."""
    names, manager = [children_finalizer(operator), ORPHAN], orphan_check_manager(operator)

    def is_needless(live: Object) -> bool:
        return live.deleting or set(_claimed(live, operator)) == set(names)

    def with_claim(live: Object) -> Json | None:
        if is_needless(live):
            return None
        fields: Json = {"f:metadata": {"f:finalizers": {f"v:{encode(each).decode()}": {} for each in names}}}
        entry = {"manager": manager, "operation": "Apply", "apiVersion": live["apiVersion"], "fieldsType": "FieldsV1"}
        others = [each for each in live.metadata.get("managedFields") or () if each.get("manager") != manager]
        return {"managedFields": [*others, entry | {"fieldsV1": fields}]}

    live = core_of(client).caches.latest(owner)
    if names[0] not in finalizers_of(live):
        live = client.add_finalizer(live, names[0], field_manager=operator)
    if is_needless(live):
        return
    editor = Editor(client, live, operator)
    try:
        if "managedFields" not in live.metadata:  # a cache does not keep them
            editor.refresh()
        editor.patch_metadata(with_claim)
    except ObjectGoneError:
        raise DeletedMeanwhileError(owner, "it gets no more children") from None


def is_orphaning(owner: Object, operator: str) -> bool:
    """For an owner that is being deleted."""
    return ORPHAN in finalizers_of(owner) or _claimed(owner, operator) == [children_finalizer(operator)]


def _claimed(owner: Object, operator: str) -> list[str]:
    return owned_finalizers(applied_fields(owner, orphan_check_manager(operator), ""))
