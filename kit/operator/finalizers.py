"""Stores an object's finalizers before its sync, and removes them at the end of its deletion."""

from contextlib import suppress

from kit.client import Client
from kit.client.editing import Editor, ObjectGoneError
from kit.objects import Object
from kit.objects.codec import Json
from kit.objects.object import finalizers_of
from kit.operator.children import Children
from kit.operator.children_finalizer import is_orphaning, store_children_finalizer
from kit.operator.declaration import Declaration
from kit.operator.marks import children_finalizer
from kit.runtime.api_errors import DeletedMeanwhileError


class Finalizers:
    def __init__(self, client: Client, declaration: Declaration) -> None:
        self._client = client
        self._declaration = declaration
        self._operator = declaration.operator
        self._for_function = declaration.finalizer_name
        self._for_children = children_finalizer(self._operator)
        self._replaced = declaration.replaced_finalizers

    def store(self, obj: Object, children: Children) -> Object:
        """Swap the replaced operator's finalizers for ours, in one write. Returns the object that is to be synced."""
        self._release_old_children(obj, children)
        editor = Editor(self._client, obj, self._operator)
        try:
            editor.patch_metadata(self._swapped)
        except ObjectGoneError:
            raise DeletedMeanwhileError(obj, "it is not synced") from None
        if self._for_children in finalizers_of(obj) or children.has_made_for:
            # `kubectl replace` drops this finalizer, and a restore from a backup drops the claim that goes with it.
            store_children_finalizer(self._client, obj, self._operator)
        if editor.obj.generation != obj.generation:
            return obj  # the spec has been read already, and its change causes another sync
        editor.obj.metadata.pop("managedFields", None)
        return editor.obj

    def awaits_function(self, obj: Object) -> bool:
        """Whether the deletion waits for the finalizer function, or for the replaced operator's."""
        return not {self._for_function, *self._replaced}.isdisjoint(finalizers_of(obj))

    def remove(self, obj: Object, children: Children) -> None:
        """Do the kit's own part of a deletion, once the finalizer function has returned."""
        self._release_old_children(obj, children)
        # Once our finalizers are gone, any children that are left have been orphaned.
        has_made_for = self._for_children in finalizers_of(obj) or (self.awaits_function(obj) and children.has_made_for)
        if has_made_for and not is_orphaning(obj, self._operator):
            children.delete_made_for()
        with suppress(ObjectGoneError):
            editor = Editor(self._client, obj, self._operator)
            editor.remove_finalizers([self._for_function, self._for_children, *self._replaced])

    def _swapped(self, live: Object) -> Json | None:
        if live.deleting:
            raise ObjectGoneError
        wanted = [each for each in finalizers_of(live) if each not in self._replaced]
        if self._declaration.finalizer is not None and self._for_function not in wanted:
            wanted.append(self._for_function)
        return None if wanted == finalizers_of(live) else {"finalizers": wanted or None}

    def _release_old_children(self, obj: Object, children: Children) -> None:
        """A child that our function never applies would otherwise keep the replaced operator's finalizer for good."""
        if set(self._replaced).isdisjoint(finalizers_of(obj)):
            return
        for child in children.from_server(obj.namespace):
            with suppress(ObjectGoneError):
                Editor(self._client, child, self._operator).remove_finalizers(self._replaced)
