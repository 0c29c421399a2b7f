"""`Client.apply_status`: an apply of only our own part of a status."""

import functools
import logging
from typing import Any

from kit.client.apply import Applier, ApplyOutcome
from kit.client.core import ClientCore
from kit.client.editing import Editor, ObjectGoneError
from kit.client.intent import Intent
from kit.objects import Kind, Object, deep_copy, find_condition, without_nulls
from kit.objects.codec import Json, decode
from kit.objects.managed_fields import applied_fields, fields_of_others, sparing_others
from kit.objects.object import identity_of
from kit.runtime.api_errors import DeletedMeanwhileError

log = logging.getLogger(__name__)


class StatusWriter:
    def __init__(self, client: ClientCore, applier: Applier) -> None:
        self._client = client
        self._applier = applier
        self._warn_once = functools.cache(_warn_of_atomic_conditions)

    def write(self, obj: Object, given: Any, manager: str) -> ApplyOutcome:
        status = _checked(obj, given)

        def write(live: Object) -> Object | None:
            if "managedFields" not in live.metadata and _needs_all_managers(live, status, manager):
                live = editor.refresh()
            if stranded := _half_owned_withdrawn(live, status, manager):
                live = editor.obj = self._remove_conditions(live, stranded, manager)
                editor.changed = True
            stored = live.get("status") or {}
            outcome = self._apply(live, status, stored, manager)
            if outcome.changed and _conditions_in(applied_fields(outcome.object, manager, "status")) == {}:
                # If nobody owned a condition, such as a CRD's default, only this reply shows that the list is atomic.
                return self._apply(outcome.object, status, stored, manager).object
            return outcome.object if outcome.changed else None

        try:
            editor = Editor.of_live(self._client, obj, manager)
            editor.edit(write)
        except ObjectGoneError:
            raise DeletedMeanwhileError(obj, "its status cannot be written") from None
        return ApplyOutcome("updated" if editor.changed else "unchanged", editor.obj)

    def _remove_conditions(self, live: Object, types: set[str], manager: str) -> Object:
        kept = [each for each in live["status"]["conditions"] if each.get("type") not in types]
        patch = {"metadata": {"resourceVersion": live.resource_version}, "status": {"conditions": kept or None}}
        return self._client.verbs.patch(live, patch, subresource="status", field_manager=manager)

    def _apply(self, live: Object, status: Json, stored: Json, manager: str) -> ApplyOutcome:
        """`stored` is the status whose conditions must survive."""
        # The server ignores the uid in a write to a custom resource's status, so only the version protects an object
        # that has taken this one's name.
        pinned = live.kind.new(live.name, metadata=identity_of(live), **self._wanted(live, status, stored, manager))
        intent = Intent(pinned, self._client.discovery.resource(live.kind), manager, "status", None, False)
        return self._applier.apply_once(intent, live)

    def _wanted(self, live: Object, status: Json, stored: Json, manager: str) -> Json:
        fields = applied_fields(live, manager, "status")
        conditions = [_with_transition_time(each, stored) for each in status.get("conditions") or ()]
        if _touches_list_with_others(stored, status, fields) and _is_atomic(live, fields, manager):
            self._warn_once(live.kind)
            conditions = list({each.get("type"): each for each in (*stored["conditions"], *conditions)}.values())
        part = {name: value for name, value in status.items() if name != "conditions"}
        part |= {"conditions": conditions} if conditions else {}
        return sparing_others({"status": part} if part else {}, fields, fields_of_others(live, manager))


def _checked(obj: Object, given: Any) -> Json:
    """A private copy of what the caller has passed, without its null fields."""
    if given is not None and given is obj.get("status"):
        raise ValueError(
            f"apply_status was given the whole status of {obj}, which would claim other managers' fields too; "
            "build a new dict with only the fields and conditions that this controller reports"
        )
    status = without_nulls(deep_copy(given))
    if not isinstance(status, dict):
        raise TypeError(f"the status of {obj} must be a dict or a Struct, not a {type(given).__name__}")
    conditions = status.get("conditions", [])
    if not (isinstance(conditions, list) and all(isinstance(it, dict) and "type" in it for it in conditions)):
        raise TypeError(f"{obj}: status.conditions must be a list of dicts that each have a type; see set_condition")
    return status


def _needs_all_managers(live: Object, status: Json, manager: str) -> bool:
    """Whether it matters what the other managers own, which a cache does not keep."""
    fields, wanted = applied_fields(live, manager, "status"), {"status": status}
    gives_up_a_map = sparing_others(wanted, fields, None) != wanted
    stored = live.get("status") or {}
    may_be_atomic = _conditions_in(fields) is None and _touches_list_with_others(stored, status, fields)
    return gives_up_a_map or may_be_atomic or bool(_withdrawn(fields, status))


def _withdrawn(fields: Json, status: Json) -> dict[str, str]:
    """The conditions that we own and no longer set: each one's key in `fieldsV1`, with its type."""
    owned = {key: decode(key[2:].encode()).get("type") for key in _conditions_in(fields) or () if key.startswith("k:")}
    still_set = {each.get("type") for each in status.get("conditions") or ()}
    return {key: type for key, type in owned.items() if type not in still_set}


def _half_owned_withdrawn(live: Object, status: Json, manager: str) -> set[str]:
    """The types of withdrawn conditions that another manager wrote first and we have changed since.

    That manager still owns the fields that we left as they were, such as `type`. An apply would remove only the other
    fields, and the server refuses a condition without its `status`.
    """
    fields, found = applied_fields(live, manager, "status"), set()
    ours, others = _conditions_in(fields) or {}, [_conditions_in(it) or {} for it in fields_of_others(live, manager)]
    for key, type in _withdrawn(fields, status).items():
        theirs = {name for each in others for name in each.get(key, ())}
        if theirs and ours[key].keys() - theirs:
            found.add(type)
    return found


def _touches_list_with_others(stored: Json, status: Json, fields: Json) -> bool:
    """Whether the apply sets or gives up `conditions`, while the object has conditions that `status` does not name."""
    ours = {each.get("type") for each in status.get("conditions") or ()}
    present = {each.get("type") for each in stored.get("conditions") or ()}
    return bool(present - ours) and (bool(ours) or _conditions_in(fields) is not None)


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
