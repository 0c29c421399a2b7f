"""Read-your-writes across a change of leader.

A standby's watches may lag, and a watch cannot tell that it is current: only a new list would, which is slow. So a
leader that releases the Lease notes on it which version each of its caches had reached, its own writes included. The
next leader lists again only where it has no such mark, or has not reached it.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from kit.informers import InformerFactory
from kit.informers.reflector import Reflector
from kit.objects import Object

ANNOTATION = "controller-kit/handover"

Marks = Mapping[str, int]


class _Note(msgspec.Struct, rename="camel"):
    renew_time: str  # ties it to one release, since other candidates leave the annotation in place
    marks: dict[str, int]


def note(marks: Marks, renew_time: str) -> str:
    return msgspec.json.encode(_Note(renew_time, dict(marks))).decode()


def marks_on(lease: Object) -> Marks:
    """Empty, unless its last holder has just released it with a note that can be read."""
    try:
        found = msgspec.json.decode(lease.annotations.get(ANNOTATION, ""), type=_Note)
    except msgspec.DecodeError:
        return {}
    spec = lease.get("spec") or {}
    return found.marks if not spec.get("holderIdentity") and spec.get("renewTime") == found.renew_time else {}


def marks_of(factories: Iterable[InformerFactory]) -> Marks:
    found: dict[str, list[int | None]] = {}
    for reflector in reflectors(factories):
        found.setdefault(_name(reflector), []).append(reflector.store.mark())
    return {name: max(filter(None, marks)) for name, marks in found.items() if all(marks)}


def furthest(several: Sequence[Marks]) -> Marks:
    """Marks that cover all of these."""
    return {name: max(each[name] for each in several) for name in several[0] if all(name in each for each in several)}


def has_reached(reflector: Reflector, marks: Marks) -> bool | None:
    """`None` if there is no mark for it."""
    mark = marks.get(_name(reflector))
    return None if mark is None else reflector.store.has_reached(mark)


def reflectors(factories: Iterable[InformerFactory]) -> list[Reflector]:
    informers = (informer for factory in factories for informer in factory._all())
    return [reflector for informer in informers for reflector in informer._reflectors if not reflector.ended]


def _name(reflector: Reflector) -> str:
    """The same in every process for watches that get the same events."""
    return hashlib.sha256(" ".join(reflector.store.selection.scope).encode()).hexdigest()[:16]
