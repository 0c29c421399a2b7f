"""Works out the values that a server-side apply leads to, so that a dry run can check them."""

from collections.abc import Container
from typing import Any

from kit.objects.field_walk import Place
from kit.objects.paths import FieldPath


def after_apply(place: Place, removed: Container[FieldPath]) -> Any:
    """The value of `place` after the apply, without the places in `removed`.

    New items come last in a list, although the server may order them otherwise.
    """
    wanted, inner = place.wanted, list(place.inner())
    nodes = [each for each in (place.ours, *place.others) if each is not None]
    is_owned_whole = bool(nodes) and not any(nodes) and wanted != {}
    if not inner or is_owned_whole or not isinstance(wanted, type(place.live) | None):
        return place.live if wanted is None else wanted
    kept = [each for each in inner if each.path not in removed and not _is_given_up(each)]
    if isinstance(place.live, dict):
        return (wanted or {}) | {each.path[-1]: after_apply(each, removed) for each in kept}
    new = [item for item in wanted or () if not any(item is each.wanted for each in kept)]
    return [*(after_apply(each, removed) for each in kept), *new]


def _is_given_up(place: Place) -> bool:
    is_metadata = place.path == ("metadata",)  # the object's name is in there
    return place.wanted is None and place.ours is not None and not place.others and not is_metadata
