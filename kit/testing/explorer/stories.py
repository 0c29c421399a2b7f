"""How a finding came about, in as few lines as it takes."""

import itertools
from collections.abc import Sequence

from kit.objects.codec import encode
from kit.objects.patches import edits
from kit.objects.paths import path_text
from kit.testing.explorer.inputs import Inputs
from kit.testing.explorer.walk import BREAKING
from kit.testing.explorer.walker import Moment
from kit.testing.scene import USER
from kit.testing.simulation.story import Line, Write, cut, numbered

_LONGEST_VALUE = 200


def story_of(moment: Moment, samples: Inputs, *, whole: bool = False, users_only: bool = False) -> str:
    """Unless it is to be `whole`, what merely follows an earlier step is summed up, and so is Kubernetes' own part."""
    walk = moment.walk
    lines = walk.environment.story[: moment.snapshot.story_length if moment.step in walk.snapshots else None]
    told = lines if whole else _by_user(lines) if users_only else _summed_up(lines, moment)
    return "\n".join([*_unlike(walk.route.script[0].inputs, samples), numbered(told)])


def _unlike(inputs: Inputs, samples: Inputs) -> list[str]:
    found = []
    for sample, obj in zip(samples.objects, inputs.objects, strict=True):
        for operation, path, value in edits(dict(sample), dict(obj)):
            text = "…" if obj["kind"] == "Secret" else cut(encode(value).decode(), _LONGEST_VALUE)
            setting = f"no {path_text(path)}" if operation == "remove" else f"{path_text(path)} = {text}"
            found.append(f"Unlike the sample, {obj['kind']} {obj.name} starts with {setting}.")
    return found


def _summed_up(lines: Sequence[Line], moment: Moment) -> list[Line]:
    walk = moment.walk
    first = min([moment.step, walk.route.hurried or moment.step, *(walk.points[each.point] for each in walk.plan)])
    told: list[Line] = []
    start = 0
    for end in (snapshot.story_length for number, snapshot in walk.snapshots.items() if number < first):
        told += [*_by_user(lines[start:end]), "everything comes to rest"]
        start = end
    return [*told, *_folded(_without_retries(lines[start:]))]


def _by_user(lines: Sequence[Line]) -> list[Line]:
    return [each for each in lines if each is BREAKING or (isinstance(each, Write) and each.who == USER)]


def _without_retries(lines: Sequence[Line]) -> list[Line]:
    """A failure that has been told is not told again."""
    told: dict[object, Line] = {}
    for number, line in enumerate(lines):
        is_failure = line.status >= 400 if isinstance(line, Write) else " fails with " in line
        told.setdefault(str(line) if is_failure else number, line)
    return list(told.values())


def _folded(lines: Sequence[Line]) -> list[Line]:
    told: list[Line] = []
    for is_kubernetes, group in itertools.groupby(lines, lambda each: isinstance(each, Write) and each.call is None):
        run = list(group)
        told += [f"Kubernetes' own controllers make {len(run)} changes"] if is_kubernetes and run[1:] else run
    return told
