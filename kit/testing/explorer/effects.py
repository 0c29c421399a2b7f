"""Whether a field makes any difference to what the controller does."""

import dataclasses
import itertools
import re
from collections.abc import Iterator

from kit.testing.explorer.fields import Field, Value
from kit.testing.explorer.inputs import Inputs
from kit.testing.explorer.snapshot import Snapshot
from kit.testing.explorer.steps import Modify, Script
from kit.testing.explorer.walk import Walk
from kit.testing.explorer.walker import Moment, Walker
from kit.testing.simulation.strict_rules import conditions_of

_MOST_MIXES = 27
_WORD = re.compile(r"[\w+=-]+")


def behave_differently(walker: Walker, one: Script, other: Script) -> bool:
    """The two scripts take the same steps, with other values."""
    first, second = walker.walk(one), walker.walk(other)
    if first.snapshots.keys() != second.snapshots.keys():
        return True
    for number in first.snapshots:
        these, those = first.snapshots[number], second.snapshots[number]
        if _reports(these) != _reports(those) or _act_differently(
            walker, Moment(first, number), Moment(second, number)
        ):
            return True
        if walker.differences(Moment(first, number), Moment(second, number), of_all=True):
            return True
        # The length of a password can be compared, although the password cannot.
        if [len(str(each)) for each in _generated(walker, these)] != [len(str(it)) for it in _generated(walker, those)]:
            return True
    return False


def generates_anew(walker: Walker, walk: Walk) -> bool:
    """Whether the walk's second step has replaced a generated value, as a new password does."""
    if 2 not in walk.snapshots:
        return False
    return _generated(walker, walk.snapshots[1]) != _generated(walker, walk.snapshots[2])


def with_switches_on(field: Field, root: Field) -> Iterator[Field]:
    """The field where each boolean beside it and above it is true, with each mix of the enums in those places."""
    near = [it for it in root.switches() if it.path[:-1] == field.path[: len(it.path) - 1] and it.path != field.path]
    choices = [
        [each.current, *(it for it in each.schema.source.get("enum", ()) if it != each.current)]
        if each.schema.type != "boolean"
        else [not each.pauses(Value(True))]
        for each in near
    ]
    for mix in itertools.islice(itertools.product(*choices), _MOST_MIXES):
        inputs = field.base
        for each, value in zip(near, mix, strict=True):
            inputs = inputs.with_value(each.index, each.path, value)
        yield field.on(inputs)


def moved(script: Script, field: Field, value: Value) -> Script:
    """The same steps, while the field has this value throughout."""

    def vary(inputs: Inputs) -> Inputs:
        return field.on(inputs).set(value)

    steps = [dataclasses.replace(step, inputs=vary(step.inputs)) for step in script]
    return tuple(dataclasses.replace(it, before=vary(it.before)) if isinstance(it, Modify) else it for it in steps)


def _reports(snapshot: Snapshot) -> object:
    conditions = [conditions_of(each.obj) for each in snapshot.stored if each.served.custom]
    return conditions, [repr(each.error) for each in snapshot.syncs]


def _act_differently(walker: Walker, one: Moment, other: Moment) -> bool:
    """A word that differs when a walk is merely repeated, such as a password in an outside call, is left out."""
    if one.snapshot.activity == other.snapshot.activity:
        return False
    if not (random := _random_words(walker, one)):
        return True
    random |= _random_words(walker, other)
    these, those = (
        {tuple(word for word in _WORD.findall(each) if word not in random) for each in moment.snapshot.activity}
        for moment in (one, other)
    )
    return these != those


def _random_words(walker: Walker, moment: Moment) -> set[str]:
    again = walker.repeated(moment.walk).snapshots.get(moment.step, moment.snapshot)
    return set(_WORD.findall(" ".join(moment.snapshot.activity))) - set(_WORD.findall(" ".join(again.activity)))


def _generated(walker: Walker, snapshot: Snapshot) -> list[object]:
    entries = walker.noise.entries(snapshot)
    places = (each for each in sorted(walker.noise.leaves) if each[0] in entries and each[1][:1] != ("status",))
    return [entries[title].leaves.get(path) for title, path in places]
