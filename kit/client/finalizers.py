"""`Client.add_finalizer` and `Client.remove_finalizer`.

Both send a merge patch of the whole list, with the object's version as a precondition. An apply could neither remove
an entry that another manager wrote, nor keep an entry that nobody owns.
"""

from kit.client.core import ClientCore
from kit.client.editing import Editor, ObjectGoneError, without_finalizers
from kit.objects import Object, label_problem
from kit.objects.object import finalizers_of
from kit.objects.patches import merge_patched
from kit.runtime import ConflictError
from kit.runtime.api_errors import DeletedMeanwhileError


def add(client: ClientCore, obj: Object, name: str, field_manager: str | None) -> Object:
    check_finalizer(name)
    try:
        editor = Editor.of_live(client, obj, field_manager)
        editor.add_finalizer(name)
    except ObjectGoneError:
        raise DeletedMeanwhileError(obj, f"it cannot get the finalizer {name}") from None
    client.finalizers_added.add(name)
    if name not in finalizers_of(editor.obj):
        # The caller is about to make something that the finalizer was to clean up, and must not go on.
        raise ConflictError(409, "Conflict", f"{obj} is being deleted, so it cannot get the finalizer {name}")
    return editor.obj


def remove(client: ClientCore, obj: Object, name: str, field_manager: str | None) -> Object:
    check_finalizer(name)
    try:
        editor = Editor.of_live(client, obj, field_manager)
        editor.remove_finalizers([name])
    except ObjectGoneError:
        last = obj.copy()
        last["metadata"] = merge_patched(last.metadata, without_finalizers(last, [name]) or {})
        return last
    return editor.obj


def check_finalizer(name: str) -> None:
    if not isinstance(name, str) or label_problem(name):
        raise ValueError(f"finalizer must be a name such as example.com/bucket, not {name!r}")
