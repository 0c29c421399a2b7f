"""Clears the way for an apply that the server has refused because of what the object already holds."""

import logging
from collections.abc import Mapping
from typing import Any

from events import Event
from kit.client.core import ClientCore
from kit.client.intent import Intent
from kit.client.witness import current_witness
from kit.objects import Object
from kit.objects.clashes import clashes
from kit.objects.codec import Json
from kit.objects.emptied import emptied
from kit.objects.field_walk import Place, managers_at, root_place
from kit.objects.managed_fields import applied_fields, fields_of_others
from kit.objects.patches import json_patch_between, json_pointer
from kit.objects.paths import FieldPath, path_text
from kit.objects.prediction import after_apply
from kit.objects.takeover import with_sole_owner
from kit.runtime import ApiError, ConflictError, ForbiddenError, InvalidError

log = logging.getLogger(__name__)

DRY_RUNS = 3  # the server may name a further cause only once the first has been removed
# A Service's node ports are allocated before it is validated, so two ports that clash can be answered with this 500.
_DUPLICATE_NODE_PORT = "duplicate nodePort"


def causes_of(refusal: ApiError) -> list[Mapping[str, Any]]:
    """The causes of a refusal that a repair might remove. Each is about a field."""
    if refusal.status == 500 and refusal.message.startswith(_DUPLICATE_NODE_PORT):
        return [{"reason": "FieldValueDuplicate", "field": f"spec.ports[0].{name}"} for name in ("name", "nodePort")]
    causes = refusal.causes if isinstance(refusal, InvalidError) else []
    return [each for each in causes if each.get("field") not in (None, "", "<nil>")]


class Repair:
    """`live` must have its `managedFields`. Nothing is written unless a dry run shows that the apply will succeed."""

    def __init__(self, client: ClientCore, intent: Intent, content: Json, live: Object) -> None:
        self._client = client
        self._intent = intent
        self._live = live
        trees = applied_fields(live, intent.manager, intent.subresource), fields_of_others(live, intent.manager)
        self._root = root_place(content, live, *trees)
        with_nulls = {name: intent.obj.get(name, value) for name, value in content.items()}
        self._root_with_nulls = root_place(with_nulls, live, *trees)
        self._in_the_way: dict[FieldPath, Place] = {}
        self._to_empty: dict[FieldPath, Place] = {}

    def make(self, refusal: ApiError) -> Object:
        """Returns the object after the repair. If no repair helps, it raises the refusal that remains.

        In a `--dry-run`, it returns the object as the repair and the apply together would leave it.
        """
        for _ in range(DRY_RUNS):
            if not self._find_more(causes_of(refusal)):
                break
            try:
                self._client.try_json_patch(self._live, self._intent.subresource, self._whole_patch(self._live))
            except ConflictError:
                raise
            except ApiError as error:
                refusal = error
                continue
            if self._client.sender.is_dry_run:  # the steps below would each be tried against the unrepaired object
                return self._patch(self._live, self._whole_patch(self._live))
            try:
                live = self._take_over() if self._in_the_way else self._live
            except ForbiddenError as error:  # the right to write a status does not include its `managedFields`
                log.warning("could not remove the fields of %s that block an apply: %s", self._live, error)
                break
            return self._empty(live) if self._to_empty else live
        raise refusal

    def _find_more(self, causes: list[Mapping[str, Any]]) -> bool:
        known = len(self._in_the_way) + len(self._to_empty)
        found = clashes(causes, self._root_with_nulls, is_owned=self._intent.owner is not None)
        self._in_the_way |= {each.path: each for each in found if each.ours is None or each.others}
        self._to_empty |= {each.path: each for each in emptied(causes, self._root)}
        return len(self._in_the_way) + len(self._to_empty) > known

    def _whole_patch(self, live: Object) -> list[Json]:
        """The JSON patch that gives the values that the apply will give."""
        return _pinned(live, json_patch_between(self._root.live, after_apply(self._root, self._in_the_way.keys())))

    def _take_over(self) -> Object:
        """This changes no value. The next apply removes these places and sets its own values, in one step."""
        live, manager = self._live, self._intent.manager
        entries = with_sole_owner(live, self._in_the_way.values(), manager, self._intent.subresource)
        metadata = {"resourceVersion": live.resource_version, "managedFields": entries}
        reply = self._client.verbs.patch(live, {"metadata": metadata}, field_manager=manager)
        for path in self._in_the_way:
            if editors := [each for each in managers_at(live, path) if each != manager]:
                edit = f"{path_text(path)} of {live}, which {' and '.join(editors)} set"
                message = f"removing {edit}, because it clashes with what {manager} applies"
                if witness := current_witness.get():
                    witness.warn(Event("Warning", "EditUndone", message))
                else:
                    log.warning("%s", message)
        return reply

    def _empty(self, live: Object) -> Object:
        """A later apply could not remove a value that a patch has set, so the first attempt sets none."""
        emptying = [
            {"op": "replace", "path": json_pointer(path), "value": type(place.live)()}
            for path, place in self._to_empty.items()
        ]
        try:
            return self._patch(live, _pinned(live, emptying))
        except InvalidError:  # a rule of the CRD ties the entries to another field
            return self._patch(live, self._whole_patch(live))

    def _patch(self, live: Object, patch: list[Json]) -> Object:
        subresource, manager = self._intent.subresource or None, self._intent.manager
        return self._client.verbs.patch(live, patch, type="json", subresource=subresource, field_manager=manager)


def _pinned(live: Object, patch: list[Json]) -> list[Json]:
    return [{"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version}, *patch]
