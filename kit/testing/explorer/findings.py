"""The distinct findings of an exploration, the waivers that silence some of them, and their report."""

import json
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from kit.objects.paths import nearest
from kit.testing.explorer.fields import Field
from kit.testing.explorer.walk import Walk
from kit.testing.simulation.search import SimulationError
from kit.testing.simulation.strict_rules import Violation

RULES = ("crash", "refused", "ignored", "history", "stuck", "drift", "leak", "destroyed", "stale Pod", "false Ready")


class Waivers:
    """Each is a rule, a colon, and a kind or a path. A path also covers the fields inside it."""

    def __init__(self, texts: Iterable[str]) -> None:
        if isinstance(texts, str):
            raise TypeError(f"waive takes a list, even of one, as in waive=[{texts!r}]")
        self._texts = list(texts)
        self.unused = dict.fromkeys(self._texts)
        for text in self._texts:
            rule, _, target = text.partition(":")
            if rule not in RULES:
                hint = f"did you mean {guess}?" if (guess := nearest(rule, RULES)) else f"they are {', '.join(RULES)}"
                raise ValueError(f"the waiver {text!r} does not begin with a rule; {hint}")
            if not target.strip():
                raise ValueError(
                    f"the waiver {text!r} needs a path or a kind, as in '{rule}:spec.note' or '{rule}:Job'"
                )

    def covers(self, rule: str, *targets: str) -> bool:
        for text in self._texts:
            name, _, wanted = text.partition(":")
            if name == rule and any(re.match(rf"{re.escape(wanted.strip())}($|[.\[])", each) for each in targets):
                self.unused.pop(text, None)
                return True
        return False


class Finding(NamedTuple):
    violation: Violation
    waiver: str
    story: str
    seed: int

    def __str__(self) -> str:
        rule, about, text = self.violation[:3]
        advice = [f"To see all of this run: replay={self.seed}"] * bool(self.seed)
        advice.append(f"If this is intended: waive={json.dumps([self.waiver])}")
        return "\n\n".join([f"{rule}: {about}", self.story, text, "\n".join(advice)])


class Findings:
    """`kind` is that of the first primary sample. It is waived for a finding that names no other kind or path."""

    def __init__(self, waivers: Waivers, kind: str, redacted: Callable[[str, Walk], str]) -> None:
        self._waivers = waivers
        self._kind = kind
        self._redacted = redacted
        self._found: dict[tuple[str, str], Finding] = {}

    def unwaived(self, violations: Iterable[Violation], field: Field | None) -> list[Violation]:
        return [each for each in violations if not self._waivers.covers(each.rule, *self._targets(each, field))]

    def clear(self) -> None:
        self._found.clear()

    def is_new(self, violation: Violation) -> bool:
        return violation[:2] not in self._found

    def add(self, violation: Violation, field: Field | None, story: str, seed: int, walk: Walk) -> None:
        """Of two stories for the same finding, the shorter one is kept."""
        earlier = self._found.get(violation[:2])
        if earlier is None or story.count("\n") < earlier.story.count("\n"):
            text, story = (self._redacted(each, walk) for each in (violation.text, story))
            waiver = f"{violation.rule}:{self._targets(violation, field)[0]}"
            self._found[violation[:2]] = Finding(violation._replace(text=text), waiver, story, seed)

    def _targets(self, violation: Violation, field: Field | None) -> list[str]:
        """What a waiver can name. The one that a report quotes comes first."""
        paths = [violation.path, field.name if field else ""]
        is_about_object = violation.rule in ("drift", "leak", "destroyed", "stale Pod")
        targets = [violation.kind, *paths] if is_about_object else [*paths, violation.kind]
        return [each for each in targets if each] or [self._kind]

    def raise_if_any(self, runs: int) -> None:
        __tracebackhide__ = True
        if found := list(self._found.values()):
            title = f"{len(found)} finding{'s' * (len(found) > 1)} in {runs} run{'s' * (runs > 1)}"
            if unused := ", ".join(self._waivers.unused):
                title += f". These waivers have matched nothing: {unused}"
            parts = (f"--- {number}. {each}" for number, each in enumerate(found, 1))
            cause = next((each.violation.cause for each in found if each.violation.cause), None)
            raise SimulationError("\n\n".join([title, *parts]), found[0].seed) from cause
