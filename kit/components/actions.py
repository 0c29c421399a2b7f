"""What a component does to the cluster, one object at a time, and which objects it may touch."""

import logging
from collections.abc import Callable
from contextlib import suppress

from events import Event
from kit.client import ApplyOutcome
from kit.client.core import fetch
from kit.client.editing import edit_by_name, patch_metadata
from kit.components.context import ReconcileContext
from kit.components.entry import Entry
from kit.components.part import Part
from kit.components.sharing import has_content
from kit.components.statuses import Operation
from kit.objects import Object, is_owned_by
from kit.objects.managed_fields import applied_fields
from kit.objects.object import qualified_name, split_key
from kit.objects.owners import MADE_FOR, has_other_controller, made_for_stamp, set_controller
from kit.runtime import ForbiddenError, KindNotServedError, NotFoundError, NotOwnedError, PermanentError
from kit.runtime.containment import contained
from kit.runtime.facade import core_of

log = logging.getLogger(__name__)

_OPERATIONS = {"created": Operation.CREATED, "updated": Operation.UPDATED, "unchanged": None}


class Actions:
    def __init__(self, context: ReconcileContext, component: str) -> None:
        self.changed = False
        self._context = context
        self._client, self._owner = context.client, context.owner
        self._component = component
        self._manager = f"{self._owner['kind']}/{component}"
        self._stamp = made_for_stamp(self._owner)

    def fetch(self, part: Part) -> Object | None:
        self._check_scope(part)
        return core_of(self._client).current(core_of(part).reference)

    def as_applied(self, part: Part) -> Object | None:
        """What this component has set of the object, if it is the owner's."""
        if (live := self.fetch(part)) is None or not self._is_ours(live):
            return None
        obj = self._client.extract(live, field_manager=self._manager)
        del obj["metadata"]["resourceVersion"]
        return obj

    def apply(self, entry: Entry, obj: Object | None = None, *, uid: str = "") -> Operation | None:
        """Apply the mutated base, or `obj`, and let the resource observe the result.

        Somebody else's object raises `NotOwnedError`. With `uid`, an absent object raises `NotFoundError`.
        """
        part, metrics = entry.resource, self._context.metrics
        try:
            self._check_scope(part)
            if obj is None:
                part.mutate(obj := part.object())
            if uid:
                obj["metadata"]["uid"] = uid
            result = self._apply(entry, obj)
        except BaseException as raised:
            contained(raised)  # an interruption is no failed apply
            if metrics is not None:
                core_of(metrics).count_error(self._owner, self._component, part)
            raise
        operation = _OPERATIONS[result.operation]
        if metrics is not None:
            core_of(metrics).count_apply(self._owner, self._component, part, operation)
        if operation is not None:
            self._did(f"{operation}{part.kind.name}", f"{operation} {result.object}")
        part.record_observation(result.object)
        return operation

    def delete(self, entry: Entry) -> None:
        """`delete=True` spares only what another controls. A gate or a suspension removes only what is the owner's."""

        def attempt(live: Object) -> None:
            may = not (live.deleting or has_other_controller(live, self._owner)) and (
                entry.delete or self._is_ours(live)
            )
            if may and self._client.delete(live, resource_version=live.resource_version):
                self._did("ResourceDeleted", f"Deleted {live}")

        self._on_latest(entry.resource, attempt)

    def orphan(self, entry: Entry) -> None:
        def attempt(live: Object) -> None:
            if is_owned_by(live, self._owner):
                others = [each for each in live.owner_references if each.get("uid") != self._owner.uid]
                metadata = {"ownerReferences": others or None, "annotations": {MADE_FOR: self._stamp}}
                patch_metadata(self._client, live, metadata, self._manager)
                self.changed = True

        self._on_latest(entry.resource, attempt)

    def _on_latest(self, part: Part, attempt: Callable[[Object], None]) -> None:
        """`attempt` writes with the version as a precondition, since the object may find another owner meanwhile."""
        with suppress(KindNotServedError, NotFoundError):
            self._check_scope(part)
            reference = core_of(part).reference
            edit_by_name(core_of(self._client), reference, lambda live: None if live is None else attempt(live))

    def _apply(self, entry: Entry, obj: Object) -> ApplyOutcome:
        owner, client = self._owner, self._client
        can_own = owner.namespace in ("", obj.namespace)
        if not (can_own or entry.unowned or entry.resource.cluster_scoped):
            raise PermanentError(f"{obj} is not in the namespace of {owner}, so its Entry needs unowned=True")
        if entry.unowned or not can_own:
            result = edit_by_name(core_of(client), obj, lambda live: self._apply_unowned(obj, live))
            if result.operation == "created" and not entry.unowned:
                log.warning("%s is cluster-scoped, so %s cannot own it, and it will outlive that", obj, owner)
            return result
        try:
            return client.apply(obj, owner=owner, field_manager=self._manager)
        except NotOwnedError:
            live = fetch(client, obj)
            if live is None or has_other_controller(live, owner) or not self._is_ours(live):
                raise
        # It was orphaned or unowned, and is taken back.
        set_controller(obj, owner)
        obj["metadata"]["resourceVersion"] = live.resource_version
        return client.apply(obj, field_manager=self._manager)

    def _apply_unowned(self, obj: Object, live: Object | None) -> ApplyOutcome:
        """Make one attempt, which fails if `live` is out of date. The object stays that of whoever made it."""
        version = live and live.resource_version
        if live is None:
            if not obj.uid and self._is_owner_deleting():  # with a uid, the apply creates nothing
                raise NotOwnedError(f"{obj} is not created, because {self._owner} is being deleted")
            outcome = self._client.apply(_stamped(obj, self._stamp), field_manager=self._manager, create_only=True)
            if outcome.changed:
                return outcome
            live = outcome.object  # it is very new, or else the cache still shows an object that is gone
        stamp = self._stamp if self._is_ours(live) else live.annotations.get(MADE_FOR)
        if has_other_controller(live, self._owner):
            raise NotOwnedError(f"{live} is controlled by another owner, so it is left alone")
        if not self._may_write_unowned(live):
            if stamp and has_content(live, obj):
                return ApplyOutcome("unchanged", live)  # several owners share it
            whose = f"was made for {stamp}" if stamp else f"was not made for {self._owner}"
            advice = f"to hand it over, set its annotation {MADE_FOR} to {self._stamp}"
            raise NotOwnedError(f"{live} {whose}, so it is left alone; {advice}")
        obj = _stamped(obj, stamp)
        if version:
            obj["metadata"]["resourceVersion"] = version
        return self._client.apply(obj, field_manager=self._manager)

    def _is_owner_deleting(self) -> bool:
        """The deletion may have begun after this sync read the owner."""
        cache = core_of(self._client).caches.answering(self._owner)
        cached = cache.read(self._owner.key) if cache else None
        return cached is not None and cached.uid == self._owner.uid and cached.deleting

    def _may_write_unowned(self, live: Object) -> bool:
        """Outside the owner's namespace, a name must not be enough: the owner's author could pick any object's name."""
        if self._owner.namespace in ("", live.namespace) or self._is_ours(live):
            return True
        # This component has applied the object before, for some owner, and no other owner has a claim to it.
        stamp = live.annotations.get(MADE_FOR)
        return bool(applied_fields(live, self._manager, "")) and not (stamp and self._may_exist(stamp))

    def _may_exist(self, stamp: str) -> bool:
        """Return false only if the owner that the annotation names is known to be gone."""
        kind, _, key = stamp.partition("/")
        if kind != qualified_name(self._owner.kind):
            return True
        try:
            namespace, name = split_key(key)
            return core_of(self._client).current(self._owner.kind.new(name, namespace=namespace)) is not None
        except (ForbiddenError, PermanentError, ValueError):
            return True

    def _is_ours(self, live: Object) -> bool:
        return is_owned_by(live, self._owner) or live.annotations.get(MADE_FOR) == self._stamp

    def _check_scope(self, part: Part) -> None:
        if self._client.resource(part.kind).namespaced == part.cluster_scoped:
            scope = "namespaced" if part.cluster_scoped else "cluster-scoped"
            raise PermanentError(f"{part.identity} has cluster_scoped={part.cluster_scoped}, but its kind is {scope}")

    def _did(self, reason: str, message: str) -> None:
        self.changed = True
        if self._context.recorder is not None:
            self._context.recorder.record(self._owner, Event("Normal", reason, message))


def _stamped(obj: Object, stamp: str | None) -> Object:
    obj = obj.copy()
    if stamp:
        obj["metadata"]["annotations"] = {**obj.annotations, MADE_FOR: stamp}
    return obj
