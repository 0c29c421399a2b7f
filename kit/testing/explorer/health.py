"""Whether a controller at rest says that all is well, and whether it has turned a change down on purpose."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from events import has_event
from kit.objects import Object
from kit.runtime.errors import NotOwnedError, is_terminal
from kit.testing.explorer.snapshot import Snapshot
from kit.testing.simulation.strict_rules import conditions_of, is_bad, lasting_refusals
from kit.testing.sync_log import SyncOutcome


class BadCondition(NamedTuple):
    """The message has no digits, so that two conditions which count different things are the same."""

    title: str
    type: str
    status: str
    reason: str
    message: str

    def __str__(self) -> str:
        return f"the condition {self.type} of {self.title} is {self.status} ({self.reason})"


class Health:
    """It judges by comparison with the `sample`, since a controller may wait for something that no stand-in does."""

    def __init__(self, sample: Snapshot, titles: Iterable[str]) -> None:
        self._titles = set(titles)  # of the samples that are custom resources
        self._usual = {each[:4] for each in self._bad_conditions(sample.objects)}
        self._usual_warnings = sample.own_warnings
        self._passing: set[BadCondition] = set()  # those that have been seen on the way to a healthy state

    def learn(self, snapshot: Snapshot, since: Snapshot | None) -> None:
        """Note the conditions that have led to this snapshot, if all was well before and after."""
        if not (self.trouble(snapshot) or (since and self.trouble(since))):
            revisions = snapshot.history[len(since.history) if since else 0 :]
            self._passing.update(self._bad_conditions(each.new.obj for each in revisions if each.new))

    def trouble(self, snapshot: Snapshot) -> str | None:
        """What is wrong that was not wrong with the sample."""
        for outcome in snapshot.syncs:
            if outcome.error:
                return f"the sync of {outcome.title} fails with {outcome.error!r}"
        return next(map(str, self._unusual(snapshot)), None)

    def is_turned_down(self, snapshot: Snapshot) -> bool:
        """Whether the controller has chosen to stop, and says so. Its usual way of waiting does not count."""
        if failed := [each for each in snapshot.syncs if each.error]:
            return all(map(_fails_on_purpose, failed))
        has_own_warning = bool(snapshot.own_warnings - self._usual_warnings)
        return has_own_warning or any(each not in self._passing for each in self._unusual(snapshot))

    def is_clear(self, snapshot: Snapshot) -> bool:
        return not (self.trouble(snapshot) or self.is_turned_down(snapshot))

    def why_not_ready(self, snapshot: Snapshot) -> str | None:
        """A controller that is not ready may not have reached the code that uses a field."""
        has_done_nothing = not snapshot.children and snapshot.outside is None
        bad = self._bad_conditions(snapshot.objects)
        waiting = (each for each in bad if each.type in ("Ready", "Available") or has_done_nothing)
        return self.trouble(snapshot) or next(map(str, waiting), None)

    def _unusual(self, snapshot: Snapshot) -> list[BadCondition]:
        return [each for each in self._bad_conditions(snapshot.objects) if each[:4] not in self._usual]

    def _bad_conditions(self, objects: Iterable[Object]) -> Iterator[BadCondition]:
        for obj in objects:
            for condition in conditions_of(obj) if str(obj) in self._titles else ():
                name, status, reason, message = (
                    str(condition.get(each, "")) for each in ("type", "status", "reason", "message")
                )
                if is_bad(condition):
                    yield BadCondition(str(obj), name, status, reason, re.sub(r"\d+", "", message))


def _fails_on_purpose(outcome: SyncOutcome) -> bool:
    error = outcome.error
    assert error is not None
    has_own_event = has_event(error) is not None and not isinstance(error, NotOwnedError)
    return is_terminal(error) or (has_own_event and not lasting_refusals(outcome))
