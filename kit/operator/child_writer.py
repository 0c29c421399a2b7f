"""Writes one child for its owner, and never an object that is somebody else's."""

from collections.abc import Callable
from typing import Literal

from kit.client import Client
from kit.client.apply import Applier
from kit.client.core import fetch
from kit.client.dry_run import stop_dry_run
from kit.client.editing import edit_by_name, patch_metadata, without_finalizers
from kit.client.intent import Intent
from kit.kinds import SECRET
from kit.objects import LabelSelector, Object, owner_reference
from kit.objects.codec import Json
from kit.objects.owners import MADE_FOR, set_controller
from kit.objects.takeover import reassigned_managed_fields
from kit.operator.declaration import Declaration
from kit.operator.marks import (
    CREATED_ONCE,
    MANAGED_BY,
    OWNER_UID,
    can_own,
    is_child_of,
    is_made_by,
    may_adopt,
    why_not_ours,
)
from kit.runtime import AlreadyExistsError, ApiError, InvalidError, NotOwnedError
from kit.runtime.api_errors import DeletedMeanwhileError
from kit.runtime.facade import core_of

Recreate = Literal["keep-dependents", "delete-dependents"]
Propagation = Literal["Orphan", "Background"]
PROPAGATIONS: dict[Recreate, Propagation] = {"keep-dependents": "Orphan", "delete-dependents": "Background"}


class ChildWriter:
    """`child` already has the operator's marks. `report` records a Normal Event from a reason and a message."""

    def __init__(
        self,
        client: Client,
        applier: Applier,
        declaration: Declaration,
        owner: Object,
        child: Object,
        *,
        adopt: bool,
        report: Callable[[str, str], None],
    ) -> None:
        self._client = client
        self._applier = applier
        self._declaration = declaration
        self._manager = declaration.operator
        self._owner = owner
        self._child = child
        self._adopt = adopt
        self._report = report

    def current(self, obj: Object, *, fresh: bool = False) -> Object | None:
        """The cache has only the operator's children. For any other object, the attempt to create it is a conflict."""
        if not fresh:
            return core_of(self._client).caches.read(obj)
        if obj.kind == SECRET:  # the data of somebody else's Secret is none of our business
            name = {"metadata.name": obj.name}
            found = self._client.list(SECRET, namespace=obj.namespace, field_selector=name, metadata_only=True)
            if not found or not self._may_write(found[0]):
                return found[0] if found else None
        return fetch(self._client, obj)

    def once(self) -> Object:
        return edit_by_name(self, self._child, self._once)

    def apply(self, recreate: Recreate | None, delete: Callable[[Object, Propagation], bool]) -> Object:
        """`delete` returns whether the object is gone. If finalizers hold the old object, that object is returned."""

        def attempt(live: Object | None) -> Object:
            try:
                return self._apply(live)
            except InvalidError as refusal:
                if live is None or recreate is None or not self._would_be_created():
                    raise
                fields = ", ".join(dict.fromkeys(each.get("field") or "a field" for each in refusal.causes))
            if live.deleting:
                return live
            is_gone = delete(live, PROPAGATIONS[recreate])
            if self._client.is_dry_run:
                stop_dry_run(f"creating {live} again, which is needed because {fields} cannot be changed")
            self._report("Recreating", f"Deleted {live} to create it again, because {fields} cannot be changed")
            return (None if is_gone else self.current(live)) or self._apply(None)

        return edit_by_name(self, self._child, attempt)

    def _once(self, live: Object | None) -> Object:
        if live is None:
            return self._send(None)
        if self._is_orphaned(live):
            return live
        is_adoption, wanted = self._require_ours(live), self._child
        # Without the labels that the entry's selector asks for, the child would not be watched.
        is_selected = LabelSelector(self._declaration.owns[wanted.kind].label_selector).matches(live.labels)
        labels = (MANAGED_BY, OWNER_UID) if is_selected else tuple(wanted.labels)
        patch: Json = without_finalizers(live, self._declaration.replaced_finalizers) or {}
        for field, names in {"labels": labels, "annotations": (MADE_FOR, CREATED_ONCE)}.items():
            ours, present = wanted.metadata[field], live.metadata.get(field) or {}
            if missing := {name: ours[name] for name in names if name in ours and ours[name] != present.get(name)}:
                patch[field] = missing
        if is_adoption and can_own(self._owner, live):
            patch["ownerReferences"] = [owner_reference(self._owner)]
        reply = patch_metadata(self._client, live, patch or None, self._manager) or live
        if is_adoption:
            self._report("Adopted", f"Adopted {live}")
        return reply

    def _apply(self, live: Object | None) -> Object:
        if live is None:
            return self._send(None)
        if self._is_orphaned(live):
            return live
        is_adoption = self._require_ours(live)
        if self._client.is_dry_run:
            return self._try_apply(live)
        reply = self._send(self._taken_over(live))
        # A cache does not show the other managers, so this reply may be the first sign of a replaced one.
        if (taken := self._taken_over(reply)) is not reply:
            reply = self._send(taken)
        if is_adoption:
            self._report("Adopted", f"Adopted {live}")
        return reply

    def _try_apply(self, live: Object) -> Object:
        """A dry run stores no takeover, so it predicts which of the replaced managers' fields would be removed."""
        self._without_old_marks(live)
        is_cached = "managedFields" not in live.metadata  # then only a reply shows the other managers
        shown = self._send(live) if is_cached else live
        managers = self._declaration.replaced_managers
        if entries := reassigned_managed_fields(shown, from_managers=managers, to_manager=self._manager):
            taken = shown | {"metadata": shown.metadata | {"managedFields": entries}}
            return self._applier.predict(self._intent(live), taken)
        return shown if is_cached else self._send(live)

    def _send(self, live: Object | None) -> Object:
        return self._applier.apply_once(self._intent(live), live).object

    def _intent(self, live: Object | None) -> Intent:
        obj, owner = self._child.copy(), self._owner
        if live is not None:
            obj.metadata.update(uid=live.uid, resourceVersion=live.resource_version)
        is_owned = can_own(owner, obj) and (live is None or is_child_of(live, owner))
        if can_own(owner, obj) and not is_owned:
            set_controller(obj, owner)
        return Intent(obj, self._client.resource(obj.kind), self._manager, "", owner if is_owned else None, False)

    def _without_old_marks(self, live: Object) -> Object:
        patch = without_finalizers(live, self._declaration.replaced_finalizers) or {}
        if CREATED_ONCE in live.annotations:
            patch["annotations"] = {CREATED_ONCE: None}
        return patch_metadata(self._client, live, patch or None, self._manager) or live

    def _taken_over(self, live: Object) -> Object:
        """Gives us the replaced managers' fields, so that our next apply removes those that it does not set."""
        # The server would not record this patch's own changes properly beside new `managedFields`.
        live = self._without_old_marks(live)
        managers = self._declaration.replaced_managers
        if managers and (entries := reassigned_managed_fields(live, from_managers=managers, to_manager=self._manager)):
            return patch_metadata(self._client, live, {"managedFields": entries}, self._manager) or live
        return live

    def _is_orphaned(self, live: Object) -> bool:
        """Whether the owner's orphaning deletion has let this child go. A finalizer function gets it as it is."""
        is_loose = may_adopt(live, self._owner) and not is_child_of(live, self._owner)
        return self._owner.deleting and is_loose and is_made_by(live, self._manager)

    def _may_write(self, live: Object) -> bool:
        return is_child_of(live, self._owner) or (self._adopt and may_adopt(live, self._owner))

    def _require_ours(self, live: Object) -> bool:
        """Returns whether the object is being adopted."""
        if is_child_of(live, self._owner):
            return False
        if not self._may_write(live):
            raise NotOwnedError(f"{live} exists and is left alone, because {why_not_ours(live, self._owner)}")
        # An orphaning deletion, which the cache may not show yet, leaves children without an owner on purpose.
        owner = fetch(self._client, self._owner)
        if owner is None or owner.uid != self._owner.uid or owner.deleting:
            raise DeletedMeanwhileError(self._owner, f"it cannot adopt {live}")
        return True

    def _would_be_created(self) -> bool:
        """Whether the child is valid in itself, so that only the old object is in its way."""
        obj = self._child.copy()
        content = Intent(obj, self._client.resource(obj.kind), self._manager, "", None, False).content()
        try:
            self._client.create(obj.kind.new(obj.name, namespace=obj.namespace, **content), dry_run=True)
        except AlreadyExistsError:  # the server validates an object before it looks at its name
            return True
        except ApiError as error:
            if error.status >= 429:
                raise
            return False
        return True
