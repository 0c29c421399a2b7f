"""Makes the scenarios, the most telling ones first. What it makes next depends on how the earlier ones went."""

import dataclasses
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kit.testing.explorer.case import Case
from kit.testing.explorer.effects import behave_differently, generates_anew, moved, with_switches_on
from kit.testing.explorer.fields import Field, Value
from kit.testing.explorer.health import Health
from kit.testing.explorer.inputs import Inputs
from kit.testing.explorer.samples import Samples
from kit.testing.explorer.snapshot import Snapshot
from kit.testing.explorer.steps import Create, Delete, Modify, Recreate, Script, signature
from kit.testing.explorer.tampering import tamperings
from kit.testing.explorer.walker import Walker

_EDITS_AT_FIRST = 2  # of each child
_MOST_BAD_CHANGES = 3


class Ignored(NamedTuple):
    """No value of the case's field has made a difference."""

    case: Case


class Planner:
    """`is_waived` says whether the rule `ignored` is waived for a field."""

    def __init__(self, samples: Samples, walker: Walker, health: Health, is_waived: Callable[[Field], bool]) -> None:
        self.varied: dict[Field, dict[Inputs, Value]] = {}
        self.not_varied: dict[Field, str] = {}  # with the reason
        self.waiting: deque[Field] = deque(samples.top_fields())
        self.finished: set[Field] = set()  # the fields to which each rule has been applied
        self.unjudged: dict[Field, str] = {}  # fields that had no effect while the controller was not ready
        self._samples = samples
        self._walker = walker
        self._health = health
        self._is_waived = is_waived
        self._probes: list[Case] = []  # events in which a field that has no effect by itself may have one
        self._tampered: set[str] = set()  # the titles of children
        self._later: list[Case] = []

    def cases(self) -> Iterator[Case | Ignored | None]:
        """`None` only gives the caller a chance to stop."""
        yield from self._lives()
        yield from self._tamperings(self._samples.inputs)
        while self.waiting:
            yield from self._first_change(self.waiting.popleft())
        yield from self._bad_changes()
        for field, variants in self.varied.items():
            for inputs, value in list(variants.items())[1:]:
                yield from self._change(field, inputs, value)
        yield from self._counts_with_switches()
        for variants in self.varied.values():
            for inputs in variants:
                yield from self._tamperings(inputs)
        for field in self.varied:
            yield from self._effect(field)
            self.finished.add(field)
        for field, variants in self.varied.items():
            yield from self._changes_from_another_value(field, variants)
        yield from self._with_features_on()
        yield from self._later

    def _lives(self) -> Iterator[Case]:
        inputs, primary = self._samples.inputs, self._samples.primary
        create = Create(inputs)
        yield Case(self._walker.life(inputs))
        yield Case((create, Delete(inputs, primary), create))
        yield Case((create, Delete(inputs, primary, "Foreground"), create))
        for index in range(len(inputs.objects)):
            if primary == (index,):
                yield Case((create, Recreate(inputs, index)))
            else:
                self._probes.append(case := Case((create, Delete(inputs, (index,)), create)))
                yield case

    def _tamperings(self, inputs: Inputs) -> Iterator[Case]:
        """Of the children that no earlier variant had."""
        if (snapshot := self._clear(inputs)) is None or self._samples.is_paused(inputs):
            return
        for child in (each for each in snapshot.objects if each.uid in snapshot.children):
            if (title := snapshot.title(child)) not in self._tampered:
                self._tampered.add(title)
                self._walker.learn_noise(self._walker.walk(self._walker.life(inputs)))
                cases = [Case((Create(inputs), it)) for it in tamperings(inputs, snapshot, child, self._walker.noise)]
                self._probes += cases[:2] if inputs == self._samples.inputs else []
                self._later += cases[1 + _EDITS_AT_FIRST :]
                yield from cases[: 1 + _EDITS_AT_FIRST]

    def _first_change(self, field: Field) -> Iterator[Case]:
        variants = self._samples.variants(field)
        if variants:
            self.varied[field] = variants
            yield from self._change(field, *next(iter(variants.items())))
        # The fields inside an absent object or an empty list are reached through a value that was made up.
        is_there = field.current or (field.current == {} and field.schema.fields) or not variants
        present = field.base if is_there else next(filter(self._clear, variants), None)
        inner = list(dataclasses.replace(field, base=present).inner_fields()) if present else []
        self.waiting += inner
        if not (variants or inner):
            is_given = field.name in self._samples.given
            why = "values= has no other value" if is_given else "no value that the CRD accepts could be made up"
            self.not_varied[field] = f"{why} for it"
        elif present is None and (field.schema.fields or (field.schema.items and field.schema.items.fields)):
            why = "the controller has accepted no made-up value for the object that holds them"
            self.not_varied[dataclasses.replace(field, path=(*field.path, "*"))] = why

    def _change(self, field: Field, inputs: Inputs, value: Value) -> Iterator[Case]:
        """Create the objects with the value. Then change to it, change back, and delete."""
        base, facts = field.base, (field, value.is_invented)
        yield Case(self._walker.life(inputs), *facts)
        yield Case(script := self._there_and_back(base, inputs), *facts)
        back = self._walker.walk(script).snapshots.get(3)
        if back and self._health.is_turned_down(back):
            yield Case((*script[:3], Modify(base, inputs, is_undo=True)), *facts)

    def _there_and_back(self, base: Inputs, other: Inputs) -> Script:
        undo = Modify(other, base, is_undo=True)
        return Create(base), Modify(base, other), undo, Delete(base, self._samples.primary)

    def _changes(self, field: Field) -> Iterator[Case]:
        for inputs, value in self._samples.variants(field).items() if self._clear(field.base) else ():
            yield from self._change(field, inputs, value)

    def _bad_changes(self) -> Iterator[Case]:
        """A change of an image is the most natural one."""
        candidates = []
        for field, variants in self.varied.items():
            inputs = next(iter(variants))
            before, after = self._containers(field.base), self._containers(inputs)
            if before and not field.is_count and (broken := frozenset(after.keys() - before.keys())):
                keeps_images = set(after.values()) <= set(before.values())
                candidates.append((keeps_images, field, Modify(field.base, inputs, broken=broken)))
        for _, field, change in sorted(candidates, key=lambda each: each[0])[:_MOST_BAD_CHANGES]:
            start, undo = Create(field.base), Modify(change.inputs, field.base, is_undo=True)
            self._probes.append(case := Case((start, change, undo), field, is_invented=True))
            yield case
            yield Case((start, change, Delete(change.inputs, self._samples.primary)), field, is_invented=True)

    def _counts_with_switches(self) -> Iterator[Case]:
        """What happens to the members that go often depends on a policy."""
        switches = [(each, it) for each in self.varied if each.is_switch for it in self.varied[each].items()]
        for count in [each for each in self.varied if each.is_count]:
            for switch, (inputs, value) in switches:
                if not switch.pauses(value) and self._clear(inputs):
                    field = count.on(inputs)
                    for variant in list(self._samples.variants(field).items())[:2]:
                        yield from self._change(field, *variant)

    def _changes_from_another_value(self, field: Field, variants: dict[Inputs, Value]) -> Iterator[Case]:
        """Start with the first value, and change to the sample's value and to the second one."""
        (first, value), *others = variants.items()
        if self._clear(first):
            start = field.on(first)
            yield from self._change(start, field.base, Value(field.current, is_invented=False))
            for inputs, other in others[: field.current is None]:
                yield from self._change(start, inputs, Value(other.content, value.is_invented or other.is_invented))

    def _with_features_on(self) -> Iterator[Case | None]:
        """Each field once more, while all the children exist that the sample does not ask for."""
        inputs = self._samples.inputs
        for field, variants in self.varied.items():
            for variant, value in variants.items():
                before, after = self._clear(field.base), self._clear(variant)
                adds_children = before and after and after.entries.keys() > before.entries.keys()
                if adds_children and not (field.is_count or field.pauses(value)):
                    more = self._samples.accepted(field.on(inputs).set(value), field.index)
                    inputs = more if more and self._clear(more) else inputs
                    yield None
                    break
        for field in self.varied if inputs != self._samples.inputs else ():
            if self._clear((there := field.on(inputs)).base):
                for variant, value in itertools.islice(self._samples.variants(there).items(), 1):
                    yield from self._change(there, variant, value)

    def _effect(self, field: Field) -> Iterator[Case | Ignored | None]:
        """Look for an effect of the field. If it has one only in some setting, try its changes there too."""
        has_choice = len(field.schema.source.get("enum", ())) != 1
        if not (field.is_open and field.holds_only_values and has_choice) or self._has_effect(field):
            return
        if (why := self._why_not_ready(field.base)) or self._is_waived(field):
            self.unjudged |= {field: why} if why else {}
            return
        for there in with_switches_on(field, self._samples.root(field.index, field.base)):
            if self._samples.accepted(there.base, field.index) and self._has_effect(there):
                yield from self._changes(there)
                return
            yield None
        values = list(self.varied[field].values())[: None if field.is_switch else 1]
        for probe, value in itertools.product(self._probes_for(field), values):
            plain, varied = moved(probe.script, field, Value(field.current)), moved(probe.script, field, value)
            if behave_differently(self._walker, plain, varied):
                yield probe._replace(script=varied, is_invented=True)
                yield from self._changes(field.on(plain[1].inputs))
                return
            yield None
        inputs = next(iter(self.varied[field]))
        yield Ignored(Case((Create(field.base), Modify(field.base, inputs)), field))

    def _has_effect(self, field: Field) -> bool:
        walker, base = self._walker, field.base
        for inputs in self._samples.variants(field):
            if behave_differently(walker, walker.life(base), walker.life(inputs)):
                return True
            walk = walker.walk(self._there_and_back(base, inputs))
            if generates_anew(walker, walk) or any(map(self._health.is_turned_down, walk.snapshots.values())):
                return True
        return False

    def _probes_for(self, field: Field) -> list[Case]:
        """The changes of the other fields, those beside this field first, and then the other events."""
        found = []
        for other, variants in sorted(self.varied.items(), key=lambda each: each[0].path[:-1] != field.path[:-1]):
            shared = min(len(other.path), len(field.path))
            if (other.index, other.path[:shared]) != (field.index, field.path[:shared]):
                for inputs in list(variants)[: None if other.is_switch or other.is_count else 1]:
                    found.append(Case(self._there_and_back(other.base, inputs), other, is_invented=True))
        return found + self._probes

    def _clear(self, inputs: Inputs) -> Snapshot | None:
        """These objects just after they were created, if the controller has no complaint about them."""
        fresh = self._walker.fresh(inputs)
        return fresh.snapshot if fresh and self._health.is_clear(fresh.snapshot) else None

    def _why_not_ready(self, inputs: Inputs) -> str | None:
        fresh = self._walker.fresh(inputs)
        return self._health.why_not_ready(fresh.snapshot) if fresh else "the sync fails"

    def _containers(self, inputs: Inputs) -> dict[bytes, str]:
        """The image of each container that runs, by the container's signature."""
        pods = (each for each in snapshot.objects if each["kind"] == "Pod") if (snapshot := self._clear(inputs)) else ()
        return {signature(each): each.get("image", "") for pod in pods for each in pod["spec"]["containers"]}
