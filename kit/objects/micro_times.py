"""Writes the `MicroTime` fields of the built-in kinds as the API server does: in UTC, with six decimal places.

The server refuses any other number of decimal places there, and Python writes none for a whole second. The fields are
found by kind and path, because a `datetime` may have become text long before it is sent.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from kit.objects.codec import Json, decode, encode
from kit.runtime import PermanentError

_OF_EVENTS = ("/eventTime", "/series/lastObservedTime")
# JSON pointers, by group and kind.
_FIELDS = {
    ("coordination.k8s.io", "Lease"): ("/spec/acquireTime", "/spec/renewTime"),
    ("coordination.k8s.io", "LeaseCandidate"): ("/spec/pingTime", "/spec/renewTime"),
    ("events.k8s.io", "Event"): _OF_EVENTS,
    ("", "Event"): _OF_EVENTS,
}
_KINDS = tuple({kind for _, kind in _FIELDS})


def normalise_micro_times(obj: Json) -> None:
    """Edit the object in place, so that it compares equal to what the server will store."""
    if obj.get("kind") in _KINDS:
        group = str(obj.get("apiVersion")).rpartition("/")[0]
        for _, holder, key, time in _times(obj, _FIELDS.get((group, obj["kind"]), ())):
            if time.tzinfo:
                holder[key] = _text(time)


def with_micro_times(body: bytes, group: str, kind: str, name: str) -> bytes:
    """Return the body of a write to the object `name`. The body is the whole object, or a patch of any type."""
    pointers = _FIELDS.get((group, kind))
    if pointers is None:
        return body
    content, changed = decode(body), False
    for pointer, holder, key, time in _times(content, pointers):
        if not time.tzinfo:
            field = pointer[1:].replace("/", ".")
            raise PermanentError(f"{kind} {name}: {field} has no time zone; give it one, as datetime.now(UTC) does")
        changed |= holder[key] != _text(time)
        holder[key] = _text(time)
    return encode(content) if changed else body


def _times(content: Any, pointers: tuple[str, ...]) -> Iterator[tuple[str, Json, str, datetime]]:
    """Yield each time's pointer, the dict and key that hold it, and its value. The server judges what is no time."""
    is_json_patch = isinstance(content, list)
    for operation in content if is_json_patch else [{"path": "", "value": content}]:
        start = f"{operation.get('path')}/" if isinstance(operation, dict) else None
        for pointer in pointers:
            if start is None or not f"{pointer}/".startswith(start):
                continue
            holder, key = operation, "value"
            for step in pointer.split("/")[start.count("/") :]:
                holder, key = holder.get(key) if isinstance(holder, dict) else None, step
            try:
                time = datetime.fromisoformat(holder[key])
                time = time.astimezone(UTC) if time.tzinfo else time
            except (KeyError, TypeError, ValueError, OverflowError):
                continue
            yield pointer, holder, key, time


def _text(time: datetime) -> str:
    return time.isoformat(timespec="microseconds").replace("+00:00", "Z")
