"""How a component treats each resource, and what is wrong with a list of them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any

from kit.components.data import Data
from kit.components.gates import Gate, check_gate, is_enabled
from kit.components.part import Part
from kit.runtime.facade import core_of


@dataclass(frozen=True)
class Entry:
    """With no option, the resource is applied with the owner as its controller, and counts for health."""

    resource: Part
    _: KW_ONLY
    read_only: bool = False
    block_on_absence: bool = False
    ignore_if_absent: bool = False
    delete: bool = False
    gate: Gate | None = None
    orphan: bool = False
    unowned: bool = False
    auxiliary: bool = False
    suppress_grace_warning: bool = False


def is_active(entry: Entry) -> bool:
    """Whether the entry's resource is to be applied or fetched. An error from its gate is raised."""
    return not (entry.delete or entry.orphan) and is_enabled(entry.gate, entry.resource.identity)


_EXCLUSIVE = [
    ("read_only", "delete"),
    ("read_only", "gate"),
    ("read_only", "orphan"),
    ("orphan", "delete"),
    ("orphan", "gate"),
    ("block_on_absence", "ignore_if_absent"),
]


def faults(entries: Sequence[Entry]) -> Iterator[str]:
    seen = set()
    for entry in entries:
        part = entry.resource
        # Two versions of a kind are one object.
        if (place := (part.kind.group, part.kind.name, core_of(part).reference.key)) in seen:
            yield f"{part.identity} is listed twice"
        seen.add(place)
        yield from (f"{part.identity}: {problem}" for problem in _of_options(entry))
    yield from _of_data(entries)


def _of_options(entry: Entry) -> Iterator[str]:
    given = {name for name, value in vars(entry).items() if value}
    if len(given) > 1:
        yield from (f"{one} cannot be combined with {other}" for one, other in _EXCLUSIVE if {one, other} <= given)
    if not entry.read_only:
        yield from (f"{name} needs read_only" for name in _EXCLUSIVE[-1] if name in given)
    if problem := check_gate(entry.gate):
        yield problem


def _of_data(entries: Sequence[Entry]) -> Iterator[str]:
    produced: set[Data[Any]] = set()
    cells: dict[str, set[Data[Any]]] = {}
    for entry in entries:
        with suppress(Exception):  # a gate's error belongs to the pass, which can report it on the owner
            if not is_active(entry):
                continue
        part = entry.resource
        read, extracted = [each.cell for each in part.consumed_data()], part.produced_data()
        for cell in dict.fromkeys(read):
            if cell not in produced:
                yield f'{part.identity} reads the data "{cell.name}", which no earlier resource that is on extracts'
        produced.update(extracted)
        for cell in (*read, *extracted):
            if cell not in (named := cells.setdefault(cell.name, set())):
                named.add(cell)
                if len(named) == 2:
                    yield f'{part.identity} uses a second data cell named "{cell.name}"'
