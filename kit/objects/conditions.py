"""The standard `status.conditions` list."""

from collections.abc import Mapping
from typing import Any

from events.correlator import timestamp
from kit.objects.codec import Json

__all__ = ["find_condition", "set_condition", "timestamp"]

MESSAGE_LENGTH = 32768


def find_condition(status: Mapping[str, Any] | None, type: str) -> Json | None:
    """Return the condition of this type from the status's `conditions`, or `None`."""
    return next((found for found in (status or {}).get("conditions") or () if found.get("type") == type), None)


def set_condition(
    status: Json, type: str, holds: bool | None, reason: str, message: str = "", *, generation: int, now: float
) -> None:
    """Add or replace one condition. `None` is `Unknown`. `lastTransitionTime` moves only when `holds` does."""
    value = "Unknown" if holds is None else str(holds)
    condition = find_condition(status, type)
    if condition is None:
        condition = {"type": type}
        status["conditions"] = [*(status.get("conditions") or ()), condition]
    if condition.get("status") != value:
        condition["lastTransitionTime"] = timestamp(now)
    condition.update(status=value, reason=reason, message=message[:MESSAGE_LENGTH], observedGeneration=generation)
