"""Warns about an object that leaves the primary informer's selector while it still has the controller's finalizer."""

from collections import OrderedDict

from events import Event
from kit.informers import Change, Informer
from kit.objects import Object
from kit.objects.managed_fields import owned_finalizers
from kit.objects.object import finalizers_of, split_key
from kit.runtime.facade import core_of

REMEMBERED = 10_000  # a standby notes objects that it never gets to check


class LeftBehind:
    """A watch reports such an object as deleted, so only the server can tell that it still exists."""

    def __init__(self, informer: Informer, manager: str) -> None:
        self._informer = informer
        self._manager = manager
        self._selection = core_of(informer).store.parts[0].selection
        self._selectors = " and ".join(
            filter(None, map(self._selection.options.get, ("label_selector", "field_selector")))
        )
        self._suspects: OrderedDict[str, None] = OrderedDict()

    def note(self, change: Change) -> None:
        if self._selectors and change.type == "deleted" and (finalizers_of(change.object) or not self._selection.whole):
            self._suspects[change.key] = None
            if len(self._suspects) > REMEMBERED:
                self._suspects.popitem(last=False)

    def check(self, key: str) -> tuple[Object, Event] | None:
        """For a key whose object is not in the cache. Returns the object and its Warning, if it needs one."""
        if key not in self._suspects:
            return None
        namespace, name = split_key(key)
        # It lists, because an informer's rights do not include get.
        found = self._informer.factory.client.list(
            self._informer.kind, namespace=namespace, field_selector={"metadata.name": name}
        )
        self._suspects.pop(key, None)
        if not found or self._selection.matches(obj := found[0]):
            return None
        entries = [each for each in obj.metadata.get("managedFields", ()) if each.get("manager") == self._manager]
        written = {name for each in entries for name in owned_finalizers(each.get("fieldsV1") or {})}
        added = core_of(self._informer.factory.client).finalizers_added  # perhaps under another field manager
        ours = [name for name in finalizers_of(obj) if name in written or name in added]
        message = (
            f"this object no longer matches the selector {self._selectors} of {self._manager}, but still has the "
            f"finalizer {', '.join(ours)}. Unless another controller handles that finalizer, the object's deletion "
            "cannot finish. Make the object match again, or remove the finalizer"
        )
        return (obj, Event("Warning", "LeftSelector", message)) if ours else None
