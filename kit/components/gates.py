"""Switches for a mutation, an entry or a component."""

import copy
import re
from collections.abc import Callable, Iterable
from typing import Protocol, Self

from kit.components.callback_errors import call
from kit.runtime import PermanentError, shortened

Constraint = Callable[[str], bool]

_VERSION = re.compile(r"v?([0-9]{1,18}(?:\.[0-9]{1,18})*)(?:-([0-9A-Za-z.-]{1,200}))?(?:\+[0-9A-Za-z.-]+)?")


class Gate(Protocol):
    """A switch for a mutation, an entry or a component. Any object with the method `enabled` is a gate."""

    def enabled(self) -> bool:
        """It may raise."""


class VersionGate:
    """On when every flag is true and then every constraint, a function of the version, accepts it."""

    def __init__(self, version: str, constraints: Iterable[Constraint | None] = ()) -> None:
        self._version = version
        self._constraints = [each for each in constraints if each is not None]
        self._flags = True

    def when(self, flag: bool) -> Self:
        """A new gate, which needs this flag too."""
        gate: Self = copy.copy(self)
        gate._flags = self._flags and bool(flag)
        return gate

    def enabled(self) -> bool:
        return self._flags and all(accepts(self._version) for accepts in self._constraints)


class BooleanGate:
    """A gate that is enabled if `flag` is true."""

    def __init__(self, flag: bool) -> None:
        self._flag = bool(flag)

    def enabled(self) -> bool:
        return self._flag


def at_least(minimum: str) -> Constraint:
    """Return a constraint for a `VersionGate` that accepts `minimum` and later versions.

    The order is that of semantic versions, so `2.1.0-rc.1` comes before `2.1`. A version that cannot be read raises
    `PermanentError`.
    """
    bound = _ordered(minimum)
    return lambda version: _ordered(version) >= bound


def below(limit: str) -> Constraint:
    """The opposite of `at_least`."""
    bound = _ordered(limit)
    return lambda version: _ordered(version) < bound


def is_enabled(gate: Gate | None, subject: str) -> bool:
    """A missing gate counts as enabled. If the gate raises, the error names `subject`."""
    return gate is None or call(f"the gate of {subject}", gate.enabled)


def check_gate(gate: object) -> str | None:
    if gate is None or callable(getattr(gate, "enabled", None)):
        return None
    return f"a gate has a method enabled, unlike a {type(gate).__name__}; for a flag, use BooleanGate"


def _ordered(version: str) -> tuple[list[int], bool, list[tuple[bool, int, str]]]:
    found = _VERSION.fullmatch(version) if isinstance(version, str) else None
    if found is None:
        raise PermanentError(f"{shortened(repr(version), 80)} is not a version such as '2', '2.1' or 'v2.1.0-rc.1'")
    numbers = [int(each) for each in found[1].split(".")]
    while numbers and not numbers[-1]:
        numbers.pop()
    labels = found[2].split(".") if found[2] else []
    return numbers, not labels, [(False, int(each), "") if each.isdigit() else (True, 0, each) for each in labels]
