"""An Event, and an error that carries one."""

import copyreg
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Event:
    """Something that a user should see in `kubectl describe`. `reason` is UpperCamelCase."""

    type: Literal["Normal", "Warning"]
    reason: str
    message: str

    def __post_init__(self) -> None:
        if self.type not in ("Normal", "Warning"):
            raise ValueError(f"an Event's type is 'Normal' or 'Warning', not {self.type!r}")
        if not isinstance(self.reason, str) or not self.reason:
            raise ValueError(f"an Event's reason must be a non-empty string, not {self.reason!r}")
        if not isinstance(self.message, str):
            raise TypeError(f"an Event's message must be a string, not {type(self.message).__name__}")


class PortableError(Exception):
    """It can be copied and pickled, as a process pool does, whatever arguments its class takes."""

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self), *self.args), vars(self)  # type: ignore[attr-defined]


class WrappingError(PortableError):
    """Made from a message, or from another error, whose text it keeps and which becomes its cause."""

    def __init__(self, message_or_error: str | BaseException) -> None:
        super().__init__(str(message_or_error))
        if isinstance(message_or_error, BaseException):
            self.__cause__ = message_or_error


class EventfulError(WrappingError):
    """Fails a sync and records `event` on its object.

    Made from a message it is permanent: the sync waits for the next change. Made from another error, it is retried
    if that error would be.
    """

    def __init__(self, message_or_error: str | BaseException, event: Event) -> None:
        if not isinstance(event, Event):
            raise TypeError(f"an EventfulError takes an Event(type, reason, message), not {event!r}")
        super().__init__(message_or_error)
        self.event = event
        self.permanent = not isinstance(message_or_error, BaseException)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """`error` and its `__cause__` chain, outermost first. A chain that loops ends before it repeats."""
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__


def has_event(error: BaseException | None) -> Event | None:
    """The outermost Event on the error's `__cause__` chain."""
    return next((cause.event for cause in causes(error) if isinstance(cause, EventfulError)), None)
