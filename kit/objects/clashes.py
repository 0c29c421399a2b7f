"""Finds what stands in the way of an apply that the server has refused.

An apply merges with what the object already holds. The result is invalid if a list gets two entries with one name, or
if a union gets two of its members, such as a probe with both `httpGet` and `tcpSocket`.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from kit.objects.codec import same
from kit.objects.field_walk import Place, field_of
from kit.objects.paths import FieldPath

# How the server's validation words a clash between the members of a union. The first sort names no member, and all
# members of such a union are maps.
_ONE_OF_THE_MAPS = re.compile(r"may not specify more than 1|may not have more than one field")
_EXCLUDED = re.compile(
    r"(may|must) not be (specified|set) when|only allowed for|(can|may) only be (set|used) when|cannot be both set"
    r"|cannot set both|mutually exclusive|(only|exactly|at most) one of",
    re.IGNORECASE,
)
_QUOTED_OBJECT = re.compile(r"^Invalid value: \{.*\}: ", re.DOTALL)


def clashes(causes: Sequence[Mapping[str, Any]], places: Iterable[Place], *, is_owned: bool) -> list[Place]:
    """The list entries and union members that the causes name, and that the apply does not set.

    What the places want still has its nulls. Unless the object `is_owned`, only members that are set to `None` count.
    A cause does not say which item of a list it is about, so each rule also looks for the clash itself.
    """
    by_field: dict[str, list[Place]] = {}
    for place in places:
        if place.wanted is not None:
            by_field.setdefault(place.field, []).append(place)
    found: dict[FieldPath, Place] = {}
    for cause in causes:
        field = field_of(cause)
        parent, _, name = field.rpartition(".")
        if cause.get("reason") in ("FieldValueDuplicate", "FieldValueRequired") and parent.endswith("[]") and is_owned:
            for place in by_field.get(parent.removesuffix("[]"), ()):
                found |= {each.path: each for each in _entries_alike(place, name)}
        message = _QUOTED_OBJECT.sub("", cause.get("message") or "")
        for union, named in ((parent, name), (field, None)):
            for place in by_field.get(union, ()):
                found |= {each.path: each for each in _rival_members(place, named, message, is_owned=is_owned)}
    return list(found.values())


def _entries_alike(entries: Place, name: str) -> Iterator[Place]:
    """The entries that are not wanted, and whose field `name` is the same as that of a wanted entry."""
    taken = [each.get(name) for each in entries.wanted if isinstance(each, dict)]
    for entry in entries.inner():
        if entry.wanted is None and isinstance(entry.live, dict) and entry.live.get(name) in taken:
            yield entry


def _rival_members(union: Place, named: str | None, message: str, *, is_owned: bool) -> list[Place]:
    """`named` is the member that the cause is about, if it is not about the whole union."""
    if not (isinstance(union.wanted, dict) and isinstance(union.live, dict)):
        return []
    # The live object is valid, so there is a clash only where the apply changes something.
    changing = {name: it for name, it in union.wanted.items() if it is not None and not same(it, union.live.get(name))}
    unwanted = {str(each.path[-1]): each for each in union.inner() if each.wanted is None} if changing else {}
    if _ONE_OF_THE_MAPS.search(message):
        adds_a_map = any(isinstance(value, dict) and name not in union.live for name, value in changing.items())
        rivals = [name for name, each in unwanted.items() if adds_a_map and isinstance(each.live, dict)]
    elif named in unwanted:
        rivals = [str(named)]
    else:
        rivals = [name for name in unwanted if name in re.findall(r"\w+", message)]
    may_remove_any = is_owned and (_ONE_OF_THE_MAPS.search(message) or _EXCLUDED.search(message))
    return [unwanted[name] for name in rivals if may_remove_any or name in union.wanted]
