"""`Client.apply_status`: an apply of only our own part of a status."""

import functools
import logging

from kit.client.apply import Applier, ApplyOutcome, Intent
from kit.client.core import ClientCore
from kit.client.editing import Editor, ObjectGoneError
from kit.objects import Kind, Object, find_condition
from kit.objects.codec import Json
from kit.objects.managed_fields import applied_fields, fields_of_others, sparing_others
from kit.objects.object import identity_of
from kit.runtime import NotFoundError

log = logging.getLogger(__name__)


class StatusWriter:
    def __init__(self, client: ClientCore, applier: Applier) -> None:
        self._client = client
        self._applier = applier
        self._warn_once = functools.cache(_warn_of_atomic_conditions)

    def write(self, obj: Object, status: Json, manager: str) -> ApplyOutcome:
        """`status` is a private copy."""

        def write(live: Object) -> Object | None:
            if "managedFields" not in live.metadata and _needs_all_managers(live, status, manager):
                live = editor.refresh()
            wanted = self._wanted(live, status, manager)
            # The server ignores the uid in a write to a custom resource's status, so only the version protects an
            # object that has taken this one's name.
            pinned = live.kind.new(live.name, metadata=identity_of(live), **wanted)
            intent = Intent(pinned, self._client.discovery.resource(live.kind), manager, "status", None, False)
            outcome = self._applier.apply_once(intent, live)
            return outcome.object if outcome.changed else None

        try:
            editor = Editor.of_live(self._client, obj, manager)
            return ApplyOutcome("updated" if editor.edit(write) else "unchanged", editor.obj)
        except ObjectGoneError:
            raise NotFoundError(404, "NotFound", f"{obj} no longer exists, so its status cannot be written") from None

    def _wanted(self, live: Object, status: Json, manager: str) -> Json:
        stored, fields = live.get("status") or {}, applied_fields(live, manager, "status")
        conditions = [_with_transition_time(each, stored) for each in status.get("conditions") or ()]
        if _touches_list_with_others(live, status, fields) and _is_atomic(live, fields, manager):
            self._warn_once(live.kind)
            conditions = list({each.get("type"): each for each in (*stored["conditions"], *conditions)}.values())
        part = {name: value for name, value in status.items() if name != "conditions"}
        part |= {"conditions": conditions} if conditions else {}
        return sparing_others({"status": part} if part else {}, fields, fields_of_others(live, manager))


def _needs_all_managers(live: Object, status: Json, manager: str) -> bool:
    """Whether it matters what the other managers own, which a cache does not keep."""
    fields, wanted = applied_fields(live, manager, "status"), {"status": status}
    gives_up_a_map = sparing_others(wanted, fields, None) != wanted
    return gives_up_a_map or (_conditions_in(fields) is None and _touches_list_with_others(live, status, fields))


def _touches_list_with_others(live: Object, status: Json, fields: Json) -> bool:
    """Whether the apply sets or gives up `conditions`, while the object has conditions that `status` does not name."""
    ours = {each.get("type") for each in status.get("conditions") or ()}
    stored = {each.get("type") for each in (live.get("status") or {}).get("conditions") or ()}
    return bool(stored - ours) and (bool(ours) or _conditions_in(fields) is not None)


def _with_transition_time(condition: Json, stored: Json) -> Json:
    """A condition's `lastTransitionTime` moves only when its `status` does."""
    earlier = find_condition(stored, condition.get("type", "")) or {}
    if earlier.get("status") == condition.get("status") and earlier.get("lastTransitionTime"):
        return condition | {"lastTransitionTime": earlier["lastTransitionTime"]}
    return condition


def _conditions_in(fields: Json) -> Json | None:
    """The node of `status.conditions` in a `fieldsV1` tree. It is empty for a list that is owned whole."""
    node: Json | None = fields.get("f:status", {}).get("f:conditions")
    return node


def _is_atomic(live: Object, fields: Json, manager: str) -> bool:
    """Whether an apply would replace the whole list of conditions, instead of merging it by type."""
    if (owned := _conditions_in(fields)) is not None:
        return not owned
    others = fields_of_others(live, manager)
    return not others or {} in map(_conditions_in, others)


def _warn_of_atomic_conditions(kind: Kind) -> None:
    log.warning(
        "the schema of %s does not merge status.conditions by type, so nothing shows who wrote a condition, and a "
        "condition that is no longer set stays. To fix that, declare the list with list_by('type'), which is "
        "x-kubernetes-list-type: map in a CRD",
        kind,
    )
