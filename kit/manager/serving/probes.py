"""Serves `/healthz` and `/readyz`, in the same format as the API server's own health endpoints."""

import functools
import logging
import re
from collections.abc import Callable, Mapping

from kit.manager.serving.calls import LimitedCalls
from kit.manager.serving.server import NOT_FOUND, HttpReply
from kit.runtime import Clock

log = logging.getLogger(__name__)

MOST_CALLS = 16  # of one check at a time


class Probe:
    def __init__(self, name: str, clock: Clock) -> None:
        self._name = name
        self._clock = clock
        self._checks: dict[str, Callable[[], object]] = {}

    def add(self, name: str, check: Callable[[], object]) -> None:
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            raise ValueError(f"the name of a check must be letters, digits, '-', '_' or '.', not {name!r}")
        if name in self._checks:
            raise ValueError(f"/{self._name} already has a check named {name!r}")
        self._checks = self._checks | {name: check}

    def add_limited(self, name: str, check: Callable[[], object]) -> None:
        """Add a user's check, which may hang or raise anything."""
        calls = LimitedCalls(f"the check {name} of /{self._name}", self._clock, MOST_CALLS)
        self.add(name, functools.partial(calls.call, check))

    def answer(self, only: str, query: Mapping[str, list[str]]) -> HttpReply:
        if only and only not in self._checks:
            return NOT_FOUND
        excluded = {name for given in query.get("exclude", ()) for name in given.split(",")}
        lines, passed = [], True
        for name in [only] if only else self._checks:
            if name in excluded:
                lines.append(f"[+]{name} excluded: ok")
            elif self._passes(name):
                lines.append(f"[+]{name} ok")
            else:
                lines.append(f"[-]{name} failed: reason withheld")
                passed = False
        if passed and "verbose" not in query:
            return HttpReply(200, b"ok")
        lines.append(f"{self._name} check {'passed' if passed else 'failed'}\n")
        return HttpReply(200 if passed else 500, "\n".join(lines).encode())

    def _passes(self, name: str) -> bool:
        try:
            return self._checks[name]() is not False
        except Exception as error:
            log.warning("the check %s of /%s failed: %r", name, self._name, error)
            return False
