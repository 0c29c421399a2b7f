"""What follows a failed sync: when the key is tried again, and which Warning is recorded."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from events import Event, has_event
from kit.runtime import Clock, NotLeaderError, is_transient
from kit.runtime.errors import is_terminal, text_for_users
from kit.workqueue import WorkQueue

SLOW_RETRIES = (5.0, 600.0)  # the first wait and the longest
LASTING = 5.0  # a transient failure that goes on for so many seconds is shown in a Warning
REPEAT_PERIOD = 60.0  # the first retries come so fast that an Event for each would use up what the spam filter allows


@dataclass(slots=True)
class _Outage:
    """The failures of one key since its last successful sync."""

    since: float
    recorded_at: dict[Event, float]


class Retries:
    def __init__(self, queue: WorkQueue, clock: Clock) -> None:
        self.lasting = LASTING
        self._queue = queue
        self._clock = clock
        self._outages: dict[str, _Outage] = {}

    def forget(self, key: str) -> None:
        self._queue.forget(key)
        self._outages.pop(key, None)

    def failing_since(self, key: str) -> float | None:
        """When the key's syncs began to fail, if they are still being retried."""
        return outage.since if (outage := self._outages.get(key)) else None

    def handle(self, key: str, errors: list[Exception], redact: Callable[[str], str]) -> list[Event]:
        """Schedule the retry that the first error asks for, and return the Events to record."""
        now = self._clock.monotonic()
        outage = self._outages.setdefault(key, _Outage(now, {}))
        delay = self._retry(key, errors[0], outage)
        is_lasting = delay is None or now + delay - outage.since >= self.lasting
        events = [replace(each, message=redact(each.message)) for each in _events(errors, is_lasting=is_lasting)]
        if delay is None:
            return events
        recent = {each: at for each, at in outage.recorded_at.items() if each in events and now - at < REPEAT_PERIOD}
        outage.recorded_at = dict.fromkeys(events, now) | recent
        return [each for each in events if each not in recent]

    def _retry(self, key: str, error: Exception, outage: _Outage) -> float | None:
        if is_transient(error):
            return self._queue.add_rate_limited(key)
        if is_terminal(error):
            self.forget(key)
            return None
        # The server has refused a request. The cause may lie elsewhere in the cluster, and its end triggers no sync.
        self._queue.forget(key)
        # The wait grows with the outage's age. So it doubles at each retry, but not when a change triggers a sync.
        first, longest = SLOW_RETRIES
        delay = min(first + self._clock.monotonic() - outage.since, longest)
        self._queue.add_after(key, delay)
        return delay


def by_urgency(errors: list[Exception]) -> list[Exception]:
    """Of a TaskGroup's errors, the one that asks for the soonest retry comes first."""
    return sorted(errors, key=lambda error: (not is_transient(error), is_terminal(error)))


def _events(errors: list[Exception], *, is_lasting: bool) -> Iterator[Event]:
    for error in errors:
        if has_event(error) or ((is_lasting or not is_transient(error)) and not isinstance(error, NotLeaderError)):
            yield event_of_failure(error)


def event_of_failure(error: Exception) -> Event:
    """What users are told about the error."""
    return has_event(error) or Event("Warning", "SyncFailed", text_for_users(error))
