"""Builds the messages that say why an env is not ready, and limits their length."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from kit.runtime import ApiError, shortened

RENDER_FAILED = "RenderFailed"
# Stands in for a member's name when a problem is about the whole env. No pool can have this name.
WHOLE_ENV = "\0"

_SHOWN = 3
_CAUSE_LENGTH = 600


class Problem(NamedTuple):
    """A failure that the env's status reports."""

    reason: str
    message: str


def summarise(failures: Iterable[tuple[str, Problem]]) -> list[Problem]:
    """Merge pairs of a member's name and its problem into one problem for each reason, in the order of the members.

    One Warning for each member would use up what the Event spam filter allows, and so hide the next mistake.
    """
    names: dict[str, dict[str, list[str]]] = {}
    for name, (reason, cause) in failures:
        names.setdefault(reason, {}).setdefault(cause, []).append(name)
    return [
        Problem(reason, some([_sentence(members, cause) for cause, members in causes.items()], "; "))
        for reason, causes in names.items()
    ]


def _sentence(members: list[str], cause: str) -> str:
    if members == [WHOLE_ENV]:
        return cause
    listed = some([f'"{shortened(name, 253)}"' for name in members], ", ")
    return f"member{'s' * (len(members) > 1)} {listed}: {shortened(cause, _CAUSE_LENGTH)}"


def explanation(error: Exception) -> str:
    if not isinstance(error, ApiError):
        return str(error)
    # The API server lists causes in a random order. Without sorting, each sync could produce a different message, and
    # so write the status and record an Event again.
    causes = sorted(
        f"{each['field']}: {each['message']}" for each in error.causes if each.get("field") and "message" in each
    )
    return "; ".join(causes) or error.message


def some(parts: list[str], separator: str, most: int = _SHOWN) -> str:
    rest = [f"and {len(parts) - most} more"] if len(parts) > most else []
    return separator.join(parts[:most] + rest)


def override_of(problem: Problem) -> str | None:
    """Return the field of `spec.overrides` that the problem is about, or `None`."""
    return found[1] if (found := re.match(r"overrides\.(\w+)", problem.message)) else None
