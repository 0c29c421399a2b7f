"""Read-your-writes across a change of leader.

A standby's watches may lag, and a watch cannot tell whether it is current. A new list would be current, but is slow.
So a leader that releases the Lease writes a mark on it for each cache: the version which that cache had reached, with
the leader's own writes. The next leader lists again only for a cache that has no mark, or has not reached its mark.
"""

import hashlib
from collections.abc import Collection, Mapping, Sequence

import msgspec

from kit.client import Client
from kit.controller.supervisor import Supervisor
from kit.informers.reflector import Reflector
from kit.objects import Object

ANNOTATION = "controller-kit/handover"

MARK_PATIENCE = 0.5  # the seconds that a lagging watch gets to reach its mark, before a new list

Marks = Mapping[str, int]


class _Note(msgspec.Struct, rename="camel"):
    renew_time: str  # ties the note to one release, because other candidates leave the annotation in place
    marks: dict[str, int]


def note(marks: Marks, renew_time: str) -> str:
    return msgspec.json.encode(_Note(renew_time, dict(marks))).decode()


def marks_on(lease: Object) -> Marks:
    """The marks on this Lease. There are none unless its last holder has just released it with a readable note."""
    try:
        found = msgspec.json.decode(lease.annotations.get(ANNOTATION, ""), type=_Note)
    except msgspec.DecodeError:
        return {}
    spec = lease.get("spec") or {}
    return found.marks if not spec.get("holderIdentity") and spec.get("renewTime") == found.renew_time else {}


class Handover:
    """One manager's side of a change of leader: catching up at the start of a term, and the marks at its end."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._run: Supervisor | None = None  # set once this replica's caches have caught up

    def catch_up(self, run: Supervisor, marks: Marks | None, incomplete: Collection[Reflector] = ()) -> bool:
        """Wait until no cache is older than the last leader's writes. Returns `False` if the run must stop first.

        `marks` is `None` if there was no earlier leader. The `incomplete` caches are listed again in any case.
        """
        ours = [each for each in self._reflectors(run) if each not in incomplete]
        give_up_at = run.clock.monotonic() + MARK_PATIENCE

        def is_lagging(reflector: Reflector) -> bool:
            return _has_reached(reflector, marks or {}) is False

        def needs_list(reflector: Reflector) -> bool:
            is_stale = marks is not None and not (reflector in ours and _has_reached(reflector, marks))
            return is_stale or reflector in incomplete

        run.wait_until(lambda: not any(map(is_lagging, ours)) or run.clock.monotonic() >= give_up_at)
        for informers in run.informer_sets:
            informers.relist(needs_list)
        return all(each.wait_for_relists(run.cache_sync_timeout, run.must_stop) for each in run.informer_sets)

    def begin_term(self, run: Supervisor) -> None:
        """The caches have caught up, so their versions can be handed on to the next leader."""
        self._run = run

    def marks(self) -> Marks:
        found: dict[str, list[int | None]] = {}
        for reflector in self._reflectors(self._run) if self._run else ():
            found.setdefault(_name(reflector), []).append(reflector.store.mark())
        return {name: max(filter(None, marks)) for name, marks in found.items() if all(marks)}

    def _reflectors(self, run: Supervisor) -> list[Reflector]:
        """Only those on the manager's own client. Another client may be of another cluster, with other versions."""
        informers = (it for each in run.informer_sets if each.client is self._client for it in each.informers())
        return [reflector for informer in informers for reflector in informer.reflectors if not reflector.ended]


def furthest(several: Sequence[Marks]) -> Marks:
    """The highest mark of each cache, for the caches that have a mark in all of these."""
    return {name: max(each[name] for each in several) for name in several[0] if all(name in each for each in several)}


def _has_reached(reflector: Reflector, marks: Marks) -> bool | None:
    """`None` if there is no mark for this cache, or if the cache has no watch that could reach one."""
    mark = marks.get(_name(reflector))
    return None if mark is None or reflector.store.absent else reflector.store.has_reached(mark)


def _name(reflector: Reflector) -> str:
    """Watches that get the same events have the same name, in every process."""
    return hashlib.sha256(" ".join(reflector.store.selection.scope).encode()).hexdigest()[:16]
