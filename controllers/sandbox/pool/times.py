"""Reads the times and the numbers of seconds in annotations. Anyone can edit those, so an invalid value is ignored."""

from datetime import datetime

from kit import Object

LONGEST_TIMEOUT = 10**9  # seconds, which is over 30 years


def time_in(text: object) -> float | None:
    """Return an RFC 3339 time as seconds since the epoch, or `None` if it is not one."""
    try:
        time = datetime.fromisoformat(str(text))
    except ValueError:
        return None
    return time.timestamp() if time.tzinfo else None


def seconds_in(text: str | None) -> int | None:
    """Return a whole number of seconds, or `None` if it is not one or is 0."""
    return (int(text) or None) if text and text.isdecimal() and len(text) <= len(str(LONGEST_TIMEOUT)) else None


def latest_time(obj: Object, *annotations: str) -> float:
    """Return the latest of the object's creation and the valid times in these annotations."""
    texts = (obj.metadata.get("creationTimestamp"), *map(obj.annotations.get, annotations))
    return max(filter(None, map(time_in, texts)), default=0.0)
