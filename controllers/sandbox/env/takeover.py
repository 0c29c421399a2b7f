"""Takes a pool's spec fields over from the field managers that wrote the pool earlier. This module does no I/O.

Server-side apply removes a field only if no other manager owns it. A pool that another controller created, or that was
restored from a backup, would otherwise keep each field that its env drops.
"""

import functools
from collections.abc import Iterator
from typing import Any

from controllers.sandbox.env.spec import RENDERED_FIELDS
from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import AGENT_NAME, POOL, Json, schemas
from kit import Object
from kit.objects import reassigned_managed_fields

_FIELDS = [("spec", name) for name in RENDERED_FIELDS]


def dropped_fields(live: Object, planned: Object) -> tuple[tuple[str, ...], ...]:
    """Return the paths of the spec fields that `live` has and `planned` lacks, apart from the CRD's defaults."""
    have, want = live.get("spec") or {}, planned["spec"]
    stored = _default_spec() | want
    if not (names := [name for name in RENDERED_FIELDS if name in have and have[name] != stored.get(name)]):
        return ()
    defaulted = schemas()[POOL.name].with_defaults({"spec": {name: want[name] for name in names if name in want}})
    return tuple(_dropped(_comparable(have, names), _comparable(want, names), _comparable(defaulted["spec"], names)))


def managed_fields_after_takeover(live: Object, env: Object) -> list[Json] | None:
    """Return the `managedFields` that give the controller the earlier writers' fields, or `None` if there are none.

    `live` must have its `managedFields`. An earlier writer has created the pool, has set its owner reference, or owns a
    spec field together with the controller. A manager that has only added a field of its own keeps that field.
    """
    entries = live.metadata.get("managedFields") or []
    ours = next((each for each in entries if _is_ours(each)), None)
    earlier = {
        each.get("manager", "")
        for each in entries
        if dig(each, "fieldsV1", "f:spec", ".") is not None
        or dig(each, "fieldsV1", "f:metadata", "f:ownerReferences", f'k:{{"uid":"{env.uid}"}}') is not None
        or any(
            _overlap(*(dig(it, "fieldsV1", "f:spec", f"f:{name}") for it in (each, ours))) for name in RENDERED_FIELDS
        )
    }
    return reassigned_managed_fields(live, from_managers=earlier, to_manager=AGENT_NAME, within=_FIELDS)


@functools.cache
def _default_spec() -> Json:
    """Return the fields that the API server adds to a pool's spec if they are missing."""
    return dict(schemas()[POOL.name].with_defaults({"spec": {}})["spec"])


def _is_ours(entry: Json) -> bool:
    return (entry.get("manager"), entry.get("operation"), entry.get("subresource")) == (AGENT_NAME, "Apply", None)


def _overlap(one: Json | None, other: Json | None) -> bool:
    """Return whether two `fieldsV1` trees cover a common value. A node with no children covers all that is in it."""
    if one is None or other is None:
        return False
    return not (one and other) or any(_overlap(one[step], other.get(step)) for step in one if step != ".")


def _comparable(spec: Json, names: list[str]) -> Json:
    """Return these fields of `spec`, with `runtimes` as a map, because the API server merges that list by name."""
    fields = {name: spec[name] for name in names if name in spec}
    if isinstance(runtimes := fields.get("runtimes"), list):
        fields["runtimes"] = {dig(each, "name"): each for each in runtimes}
    return fields


def _dropped(have: Any, want: Any, defaulted: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if isinstance(have, dict) and isinstance(want, dict):
        for name, value in have.items():
            if name in want:
                yield from _dropped(value, want[name], dig(defaulted, name), (*path, name))
            elif value != dig(defaulted, name):
                yield (*path, name)
