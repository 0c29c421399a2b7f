"""The status of a custom resource: the typed fields that the function edits, and the conditions."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from kit.client import Client
from kit.client.editing import Editor, ObjectGoneError
from kit.objects import Object, merge_patch_between, set_condition, without_nulls
from kit.objects.codec import Json, decode, encode
from kit.objects.managed_fields import applied_fields, has_applied_in_other_version, owned_part
from kit.objects.patches import merge_patched
from kit.operator.custom_resource import READY
from kit.operator.status_shape import StatusShape
from kit.runtime.errors import MisuseError
from kit.runtime.facade import core_of

# The reasons that the kit gives its conditions.
SYNCED, WAITING, MET, NOT_MET, NOT_REACHED = "Synced", "Waiting", "Met", "NotMet", "NotReached"

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]{0,127}")
_TYPE = re.compile(r"([a-z0-9.-]{1,187}/)?" + _NAME.pattern)


class Verdict(NamedTuple):
    """One condition, without its type."""

    holds: bool | None
    reason: str
    message: str = ""


def check_condition(type: str, verdict: Verdict) -> None:
    if type == READY:
        raise MisuseError("the kit sets Ready itself; give the condition another type, such as ServerReady")
    for what, text, pattern in (("type", type, _TYPE), ("reason", verdict.reason, _NAME)):
        if not (isinstance(text, str) and pattern.fullmatch(text)):
            raise MisuseError(f"a condition's {what} is one word in UpperCamelCase, such as SettingsFound")
    if not isinstance(verdict.message, str) or not isinstance(verdict.holds, bool | None):
        raise MisuseError(f"the condition {type} takes True, False or None, and a message that is text")


class StatusReport:
    """The status of one object during one sync. `typed` is what the function edits."""

    def __init__(self, client: Client, shape: StatusShape, obj: Object, manager: str) -> None:
        self._client = client
        self._shape = shape
        self._obj = obj
        self._manager = manager
        self._stored: Json = obj.get("status") or {}
        self._owned = applied_fields(obj, manager, "status").get("f:status", {})
        self.typed, self._read = shape.read(obj)
        if has_applied_in_other_version(obj, manager, "status"):
            # Its fields had other names there. The next apply would remove each one that it does not repeat.
            self._owned = self._owned | {f"f:{name}": {} for name in self._read}
        self._unedited = _as_json(self.typed)

    def write(
        self, conditions: dict[str, Verdict], *, is_complete: bool, with_edits: bool, redact: Callable[[str], str]
    ) -> None:
        """`is_complete` says that the function has returned, so that any condition which it did not set is obsolete.

        Of the typed fields, we apply those that we own already, that the function has changed, or that are not stored.
        """
        edited = _as_json(self.typed) if with_edits else self._unedited
        edits = merge_patch_between(self._unedited, edited)
        status = merge_patched(owned_part(self._read, self._owned), edits)
        status |= {name: value for name, value in edited.items() if name not in self._read}
        status["observedGeneration"] = generation = self._obj.generation
        for type, (holds, reason, message) in self._with_unreached(conditions, is_complete).items():
            now = self._client.clock.time()
            set_condition(status, type, holds, reason, redact(message), generation=generation, now=now)
        live = core_of(self._client).caches.latest(self._obj)
        reply = self._client.apply_status(live, self._shape.declared(status), field_manager=self._manager).object
        if edits:
            self._remove_others(reply, edits)

    def _with_unreached(self, conditions: dict[str, Verdict], is_complete: bool) -> dict[str, Verdict]:
        """They keep their stored order, because another order would be another status, and so a needless write."""
        if not self._shape.merges_conditions:
            self._shape.condition_types.update(conditions)
        wanted = dict.fromkeys(self._earlier_types(is_complete), Verdict(None, NOT_REACHED)) | conditions
        stored = (each.get("type") for each in self._stored.get("conditions") or ())
        return {type: wanted[type] for type in stored if type in wanted} | wanted

    def _earlier_types(self, is_complete: bool) -> list[str]:
        """The conditions of earlier syncs that stay, and become Unknown unless this sync has set them."""
        if self._shape.merges_conditions:
            keys = [key[2:] for key in self._owned.get("f:conditions", ()) if key.startswith("k:")]
            return [] if is_complete else [decode(key.encode()).get("type") for key in keys]
        # No condition can be withdrawn from this list, and the server does not record who wrote which.
        reasons, types = (MET, NOT_MET, NOT_REACHED), self._shape.condition_types
        stored = self._stored.get("conditions") or ()
        return [each["type"] for each in stored if each.get("reason") in reasons or each.get("type") in types]

    def _remove_others(self, live: Object, edits: Json) -> None:
        """An apply cannot remove a field that another manager wrote, but the function has cleared these."""

        def remove(latest: Object) -> Object | None:
            if not (nulls := _nulls_for(edits, self._stored, latest.get("status"))):
                return None
            patch = {"metadata": {"resourceVersion": latest.resource_version}, "status": nulls}
            return self._client.patch(latest, patch, subresource="status", field_manager=self._manager)

        with suppress(ObjectGoneError):
            Editor(self._client, live, self._manager).edit(remove)


def _as_json(typed: object) -> Json:
    """Sorted, since the order of a set differs from process to process."""
    fields: Json = without_nulls(decode(encode(typed, sort=True)))
    return fields


def _nulls_for(patch: Json, seen: Any, target: Any) -> Json:
    """The removals in a merge patch that would remove something from `target`.

    `seen` is what the function was shown. Keys that another writer has since added to a cleared map are kept.
    """
    if not (isinstance(seen, dict) and isinstance(target, dict)):
        return {}
    nulls: Json = {}
    for name in (name for name in patch if name in target):
        edit, before, now = patch[name], seen.get(name), target[name]
        if edit is None and isinstance(before, dict) and isinstance(now, dict) and now.keys() - before.keys():
            edit = dict.fromkeys(before)
        if edit is None:
            nulls[name] = None
        elif isinstance(edit, dict) and (inner := _nulls_for(edit, before, now)):
            nulls[name] = inner
    return nulls
