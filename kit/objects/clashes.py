"""Finds what stands in the way of an apply that the server has refused.

An apply merges with what the object already holds. The result is invalid if a list gets two entries with one name, or
if a union gets two of its members, such as a probe with both `httpGet` and `tcpSocket`.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from kit.objects.codec import encode, same
from kit.objects.field_walk import Place, field_of

# How the server's validation words a clash between the members of a union. The first two name no rival member, and all
# members of those unions are maps. The first is about one member, and the second is about the union itself.
_ONE_MAP_BESIDE = "may not specify more than 1"
_ONE_MAP_WITHIN = "may not have more than one field"
_EXCLUDED = re.compile(
    r"(may|must) not be (specified|set) when|only allowed for|(can|may) only be (set|used) when|cannot be both set"
    r"|cannot set both|mutually exclusive|(only|exactly|at most) one of",
    re.IGNORECASE,
)
_PORT_NEEDS_A_NAME = ("Service", "FieldValueRequired", "spec.ports[].name")
_QUOTED_OBJECT = re.compile(r"^Invalid value: \{.*\}: ", re.DOTALL)


def clashes(causes: Sequence[Mapping[str, Any]], root: Place, *, is_owned: bool) -> list[Place]:
    """The list entries and union members that the causes name, and that the apply does not set.

    What `root` wants still has its nulls. Unless the object `is_owned`, only members that are set to `None` count.
    A cause does not say which item of a list it is about, so each rule also looks for the clash itself.
    """
    by_field: dict[str, list[Place]] = {}
    for place in root.walk():
        if place.wanted is not None:
            by_field.setdefault(place.field, []).append(place)
    found: list[Place] = []
    for cause in causes:
        field, message = field_of(cause), _QUOTED_OBJECT.sub("", cause.get("message") or "")
        parent, _, name = field.rpartition(".")
        for entries in by_field.get(parent.removesuffix("[]"), ()) if is_owned and parent.endswith("[]") else ():
            if cause.get("reason") == "FieldValueDuplicate":
                found += _duplicates(entries, name, message)
            elif (root.live.get("kind"), cause.get("reason"), field) == _PORT_NEEDS_A_NAME:
                found += _unnamed(entries)
        is_union = _ONE_MAP_BESIDE in message or _ONE_MAP_WITHIN in message or bool(_EXCLUDED.search(message))
        for union, member in ((parent, name), (field, None)):
            for place in by_field.get(union, ()):
                rivals = _rival_members(place, member, message)
                found += [each for each in rivals if (is_owned and is_union) or each.path[-1] in place.wanted]
    return found


def _duplicates(entries: Place, name: str, message: str) -> list[Place]:
    """The entries that are not wanted, and whose field `name` has the value that a wanted entry has too."""
    values = [each[name] for each in entries.wanted if isinstance(each, dict) and each.get(name) is not None]
    taken = [each for each in values if not message or encode(each).decode() in message]
    return [
        it for it in entries.inner() if it.wanted is None and isinstance(it.live, dict) and it.live.get(name) in taken
    ]


def _unnamed(ports: Place) -> list[Place]:
    """Only a Service's sole port may lack a name. So an unnamed port that is not ours has taken the place of ours."""
    return [each for each in ports.inner() if each.wanted is None and not each.live.get("name")]


def _rival_members(union: Place, member: str | None, message: str) -> list[Place]:
    """`member` is the one that the cause is about, or `None` if the cause is about the union itself."""
    if not (isinstance(union.wanted, dict) and isinstance(union.live, dict)):
        return []
    # The live object is valid, so there is a clash only where the apply changes something.
    changing = {name: it for name, it in union.wanted.items() if it is not None and not same(it, union.live.get(name))}
    unwanted = {each.path[-1]: each for each in union.inner() if each.wanted is None} if changing else {}
    if (_ONE_MAP_BESIDE if member else _ONE_MAP_WITHIN) in message:
        adds_a_map = any(isinstance(value, dict) and name not in union.live for name, value in changing.items())
        return [each for each in unwanted.values() if adds_a_map and isinstance(each.live, dict)]
    if member in unwanted:
        return [unwanted[member]]
    # A message about one member puts its rival in backticks. Its other words may be about that member's own fields.
    mentioned = re.findall(r"`(\w+)`" if member else r"\w+", message)
    return [each for name, each in unwanted.items() if name in mentioned]
