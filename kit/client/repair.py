"""Clears the way for an apply that the server has refused because of what the object already holds."""

import logging
from collections.abc import Mapping
from typing import Any

from events import Event
from kit.client.core import Verbs
from kit.client.intent import Intent
from kit.client.witness import current_witness
from kit.objects import Object
from kit.objects.clashes import clashes
from kit.objects.codec import Json
from kit.objects.emptied import emptied
from kit.objects.field_walk import Place, managers_at, walk
from kit.objects.managed_fields import applied_fields, fields_of_others
from kit.objects.patches import json_pointer
from kit.objects.paths import path_text
from kit.objects.takeover import with_sole_owner
from kit.runtime import ApiError, ForbiddenError, InvalidError

log = logging.getLogger(__name__)

# A Service's node ports are allocated before it is validated, so two ports that clash can be answered with this 500.
_DUPLICATE_NODE_PORT = "duplicate nodePort"


def causes_of(refusal: ApiError) -> list[Mapping[str, Any]]:
    """The causes of a refusal that a repair might remove. Each is about a field."""
    if refusal.status == 500 and refusal.message.startswith(_DUPLICATE_NODE_PORT):
        return [{"reason": "FieldValueDuplicate", "field": f"spec.ports[0].{name}"} for name in ("name", "nodePort")]
    causes = refusal.causes if isinstance(refusal, InvalidError) else []
    return [each for each in causes if each.get("field") not in (None, "", "<nil>")]


def repaired(client: Verbs, intent: Intent, content: Json, live: Object, refusal: ApiError) -> Object | None:
    """Returns the object after the repair, or `None` if there is nothing to repair. `live` has its `managedFields`."""
    ours, others = applied_fields(live, intent.manager, intent.subresource), fields_of_others(live, intent.manager)
    with_nulls = {name: intent.obj.get(name, value) for name, value in content.items()}
    causes, places = causes_of(refusal), list(walk(with_nulls, live, ours, others))
    try:
        in_the_way = clashes(causes, places, is_owned=intent.owner is not None)
        if foreign := [each for each in in_the_way if each.ours is None or each.others]:
            return _take_over(client, intent, live, foreign)
        if to_empty := emptied(causes, walk(content, live, ours, others)):
            return _empty(client, intent, live, to_empty)
    except (InvalidError, ForbiddenError) as error:
        log.warning("%s cannot be prepared for an apply: %s", live, error)
    return None


def _take_over(client: Verbs, intent: Intent, live: Object, places: list[Place]) -> Object:
    """This changes no value. The next apply removes these places and sets its own values, in one step."""
    entries = with_sole_owner(live, places, intent.manager, intent.subresource)
    metadata = {"resourceVersion": live.resource_version, "managedFields": entries}
    reply = client.patch(live, {"metadata": metadata}, field_manager=intent.manager)
    for place in places:
        if editors := [each for each in managers_at(live, place.path) if each != intent.manager]:
            edit = f"{path_text(place.path)} of {live}, which {' and '.join(editors)} set"
            message = f"removing {edit}, because it clashes with what {intent.manager} applies"
            if witness := current_witness.get():
                witness.warn(Event("Warning", "EditUndone", message))
            else:
                log.warning("%s", message)
    return reply


def _empty(client: Verbs, intent: Intent, live: Object, places: list[Place]) -> Object:
    """The patch only removes entries, so it comes to own nothing that a later apply could not remove."""
    patch: list[Json] = [{"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version}]
    patch += [{"op": "replace", "path": json_pointer(each.path), "value": type(each.live)()} for each in places]
    return client.patch(live, patch, type="json", subresource=intent.subresource or None, field_manager=intent.manager)
