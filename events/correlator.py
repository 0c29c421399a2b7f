"""Decides what an occurrence becomes: a new Event, a higher count on an old one, or nothing.

The steps, their order (aggregate, count, filter) and the numbers are client-go's. Unlike there, Events that are
being combined stay so until the next gap, even if one message keeps repeating.
"""

import hashlib
import json
import re
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Generic, NamedTuple, TypeVar

from events.event import Event

REMEMBERED = 4096
AGGREGATE_FROM = 10
AGGREGATE_GAP = 600.0
AGGREGATE_PREFIX = "(combined from similar events): "
SPAM_BURST = 25
SPAM_REFILL = 300.0
MESSAGE_BYTES = 1024
REASON_BYTES = 128
NAME_LENGTH = 253

T = TypeVar("T")


class Subject(NamedTuple):
    """The object that an Event is about. The fields are those of `involvedObject`."""

    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str


class Occurrence(NamedTuple):
    subject: Subject
    event: Event
    time: float


@dataclass(slots=True)
class _Similar:
    messages: tuple[bytes, ...] = ()  # their digests
    last_time: float = 0.0

    def has_ended(self, time: float) -> bool:
        return time - self.last_time > AGGREGATE_GAP


@dataclass(slots=True)
class _Series:
    name: str
    first_time: float
    count: int = 0


@dataclass(slots=True)
class _Allowance:
    tokens: float
    time: float

    def tokens_at(self, time: float) -> float:
        return min(SPAM_BURST, self.tokens + max(0.0, time - self.time) / SPAM_REFILL)


class _Recent(Generic[T]):
    """Keeps the values of the keys that were used last. Of a key it keeps only a digest, which is much smaller."""

    def __init__(self) -> None:
        self._values: OrderedDict[bytes, T] = OrderedDict()

    def use(self, key: tuple[str | None, ...], new: Callable[[], T]) -> T:
        digest = _digest(key)
        if digest not in self._values:
            self._values[digest] = new()
            if len(self._values) > REMEMBERED:
                self._values.popitem(last=False)
        self._values.move_to_end(digest)
        return self._values[digest]

    def drop_oldest_while(self, is_needless: Callable[[T], bool]) -> None:
        while self._values and is_needless(next(iter(self._values.values()))):
            self._values.popitem(last=False)


class Correlator:
    """For one source component and one thread."""

    def __init__(self, component: str, random: Callable[[], float]) -> None:
        self._component = component
        self._random = random
        self._similar: _Recent[_Similar] = _Recent()
        self._series: _Recent[_Series] = _Recent()
        self._allowances: _Recent[_Allowance] = _Recent()
        self._last_suffix = 0

    def correlate(self, occurrence: Occurrence) -> dict[str, Any] | None:
        """The Event object as it should now stand in the cluster, or `None` for spam."""
        subject, event, time = occurrence
        # These entries would have the same effect as new ones.
        self._similar.drop_oldest_while(lambda similar: similar.has_ended(time))
        self._allowances.drop_oldest_while(lambda allowance: allowance.tokens_at(time) == SPAM_BURST)
        message = _cut(event.message, MESSAGE_BYTES)
        combined = self._is_one_of_many(occurrence, message)
        series = self._series.use(
            (*subject, event.type, event.reason, None if combined else message),
            lambda: _Series(self._new_name(occurrence), time),
        )
        series.count += 1
        if self._is_spam(occurrence):
            return None
        involved = dict(zip(("apiVersion", "kind", "namespace", "name", "uid"), subject, strict=True))
        return {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": series.name, "namespace": subject.namespace or "default"},
            "involvedObject": {name: value for name, value in involved.items() if value},
            "type": event.type,
            "reason": _cut(event.reason, REASON_BYTES),
            "message": _cut(AGGREGATE_PREFIX + message, MESSAGE_BYTES) if combined else message,
            "count": series.count,
            "firstTimestamp": timestamp(series.first_time),
            "lastTimestamp": timestamp(time),
            "source": {"component": self._component},
            "reportingComponent": self._component,
        }

    def _is_one_of_many(self, occurrence: Occurrence, message: str) -> bool:
        subject, event, time = occurrence
        similar = self._similar.use((*subject, event.type, event.reason), _Similar)
        if similar.has_ended(time):
            similar.messages = ()
        similar.last_time = time
        if len(similar.messages) < AGGREGATE_FROM and (digest := _digest(message)) not in similar.messages:
            similar.messages += (digest,)
        return len(similar.messages) == AGGREGATE_FROM

    def _is_spam(self, occurrence: Occurrence) -> bool:
        subject, event, time = occurrence
        # The type is part of the key, so that Normal Events cannot crowd out Warnings.
        allowance = self._allowances.use((*subject, event.type), lambda: _Allowance(SPAM_BURST, time))
        allowance.tokens, allowance.time = allowance.tokens_at(time), time
        if allowance.tokens < 1:
            return True
        allowance.tokens -= 1
        return False

    def _new_name(self, occurrence: Occurrence) -> str:
        # Counting up, and chance below the millisecond, keep names distinct when the clock stands still.
        nanoseconds = int(occurrence.time * 1000) * 10**6 + int(self._random() * 10**6)
        self._last_suffix = max(self._last_suffix + 1, nanoseconds)
        suffix = f".{self._last_suffix:x}"
        # An Event's name is a DNS subdomain, which `system:admin`, say, is not.
        stem = re.sub(r"[^a-z0-9.]", "-", occurrence.subject.name.lower())[: NAME_LENGTH - len(suffix)]
        labels = [label.strip("-") for label in stem.split(".")]
        return (".".join(filter(None, labels)) or "event") + suffix


def timestamp(time: float) -> str:
    """Seconds since the epoch, as Kubernetes writes a time."""
    return datetime.fromtimestamp(time // 1, UTC).isoformat().replace("+00:00", "Z")


def _digest(value: object) -> bytes:
    return hashlib.blake2b(json.dumps(value, default=repr).encode(), digest_size=16).digest()


def _cut(text: str, limit: int) -> str:
    return text.encode(errors="replace")[:limit].decode(errors="ignore")
