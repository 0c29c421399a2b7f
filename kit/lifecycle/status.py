"""The states, and where an object keeps its own."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

import msgspec

from kit.objects import Condition, Object, Time, list_by, timestamp


class ReconcileState(StrEnum):
    """An object's stage in its lifecycle. By default, the handler records it in `status.state`."""

    PENDING = "Pending"
    CREATING = "Creating"
    UPDATING = "Updating"
    VERIFYING = "Verifying"
    COMPLETING = "Completing"
    SUCCEEDED = "Succeeded"
    RECREATING = "Recreating"
    FAILED = "Failed"
    TERMINATING = "Terminating"


class _Is:
    def __init__(self, state: ReconcileState) -> None:
        self._state = state

    def __get__(self, status: "Status | None", owner: type) -> bool:
        return status is not None and status.state == self._state


@dataclass(frozen=True)
class Status:
    """`state` was reached for `observed_generation`, and entered at `since`. It is `None` before the first sync."""

    state: ReconcileState | None = None
    message: str = ""
    payload: Any = None
    observed_generation: int | None = None
    since: datetime | None = None

    is_pending = _Is(ReconcileState.PENDING)
    is_creating = _Is(ReconcileState.CREATING)
    is_updating = _Is(ReconcileState.UPDATING)
    is_verifying = _Is(ReconcileState.VERIFYING)
    is_completing = _Is(ReconcileState.COMPLETING)
    is_succeeded = _Is(ReconcileState.SUCCEEDED)
    is_recreating = _Is(ReconcileState.RECREATING)
    is_failed = _Is(ReconcileState.FAILED)
    is_terminating = _Is(ReconcileState.TERMINATING)


class LifecycleStatus(msgspec.Struct, rename="camel", kw_only=True):
    """How the thing outside the cluster stands."""

    state: str | None = None
    message: str | None = None
    payload: Any = None
    observed_generation: int | None = None
    since: Time | None = None
    conditions: Annotated[list[Condition], list_by("type")] | None = None


def known_state(state: object) -> ReconcileState | None:
    return next((each for each in ReconcileState if each == state), None)


def is_current(status: Status, obj: Object) -> bool:
    return status.observed_generation in (None, obj.generation)


def _read(obj: Object) -> Status:
    stored, since = obj.get("status") or {}, None
    with contextlib.suppress(TypeError, ValueError):
        since = datetime.fromisoformat(stored.get("since", ""))
    state, message = known_state(stored.get("state")), stored.get("message") or ""
    return Status(state, message, stored.get("payload"), stored.get("observedGeneration"), since)


def _write(obj: Object, status: Status) -> None:
    fields = {
        "state": status.state and status.state.value,
        "message": status.message or None,
        "payload": status.payload,
        "observedGeneration": status.observed_generation,
        "since": status.since and timestamp(status.since.timestamp()),
    }
    others = {name: value for name, value in (obj.get("status") or {}).items() if name not in fields}
    obj["status"] = others | {name: value for name, value in fields.items() if value is not None}


@dataclass(frozen=True)
class ResourceDefinition:
    """How a `Status` is read from an object, and put into it in place. By default, as in `LifecycleStatus`."""

    status_accessor: Callable[[Object], Status] = _read
    status_updater: Callable[[Object, Status], None] = _write


DEFAULT_DEFINITION = ResourceDefinition()


def as_success_accessor(accessor: Callable[[Object], Status]) -> Callable[[Object], bool]:
    """The test that an object is `Succeeded`, and for its present generation if it records one."""

    def succeeded(obj: Object) -> bool:
        status = accessor(obj)
        return status.is_succeeded and is_current(status, obj)

    return succeeded
