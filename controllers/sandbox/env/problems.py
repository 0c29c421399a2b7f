"""Why an env is not ready, in words of a bounded length."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from kit.runtime import shortened

_SHOWN = 3
_CAUSE_LENGTH = 600


class Problem(NamedTuple):
    """It waits for a change, and is not retried."""

    reason: str
    message: str


def summarise(failures: Iterable[tuple[str, Problem]]) -> list[Problem]:
    """From members' names and problems to one problem for each reason, the first member's first.

    A Warning for each member would use up the spam filter's allowance, and hide the next mistake.
    """
    names: dict[str, dict[str, list[str]]] = {}
    for name, (reason, cause) in failures:
        names.setdefault(reason, {}).setdefault(cause, []).append(name)
    return [
        Problem(reason, some([_sentence(members, cause) for cause, members in causes.items()], "; "))
        for reason, causes in names.items()
    ]


def _sentence(members: list[str], cause: str) -> str:
    listed = some([f'"{shortened(name, 253)}"' for name in members], ", ")
    return f"member{'s' * (len(members) > 1)} {listed}: {shortened(cause, _CAUSE_LENGTH)}"


def some(parts: list[str], separator: str, most: int = _SHOWN) -> str:
    rest = [f"and {len(parts) - most} more"] if len(parts) > most else []
    return separator.join(parts[:most] + rest)


def override_of(problem: Problem) -> str | None:
    """The field of `spec.overrides` that it is about, if any."""
    return found[1] if (found := re.match(r"overrides\.(\w+)", problem.message)) else None
