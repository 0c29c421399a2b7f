"""What a resource can say of itself, and the reasons of a component's condition."""

import functools
from enum import StrEnum
from typing import NamedTuple, Self, TypeAlias

from kit.runtime import PermanentError


class Operation(StrEnum):
    """What this pass did to the object. `None` stands for nothing."""

    CREATED = "Created"
    UPDATED = "Updated"


class AliveStatus(StrEnum):
    """How far a resource that keeps running, such as a Deployment, is from being healthy."""

    HEALTHY = "Healthy"
    CREATING = "Creating"
    UPDATING = "Updating"
    SCALING = "Scaling"
    FAILING = "Failing"


class TaskStatus(StrEnum):
    """The progress of a resource that runs to completion, such as a Job."""

    COMPLETED = "Completed"
    PENDING = "TaskPending"
    RUNNING = "TaskRunning"
    FAILING = "TaskFailing"


class IntegrationStatus(StrEnum):
    """Whether another system has acted on a resource, such as a load balancer."""

    OPERATIONAL = "Operational"
    PENDING = "OperationPending"
    FAILING = "OperationFailing"


class GraceStatus(StrEnum):
    """How unhealthy a resource is once its component's grace period has passed."""

    HEALTHY = "Healthy"
    DEGRADED = "Degraded"
    DOWN = "Down"


class SuspensionStatus(StrEnum):
    """How far a resource has got with being suspended."""

    PENDING = "PendingSuspension"
    SUSPENDING = "Suspending"
    SUSPENDED = "Suspended"


class GuardStatus(StrEnum):
    """Whether a resource's guard allows the resource to be applied."""

    BLOCKED = "Blocked"
    UNBLOCKED = "Unblocked"


class Report(NamedTuple):
    """A status, and the text that tells a user why."""

    status: StrEnum
    message: str = ""


# What a status callback may return: a `Report`, a plain (status, message) pair, or a status alone.
StatusLike: TypeAlias = tuple[str, str] | str


class Reason(StrEnum):
    """The reason of a component's condition.

    Of two reasons, the one with the higher `priority` is shown. `holds` is the condition's status.
    """

    priority: int
    holds: bool

    def __new__(cls, text: str, priority: int = 0, holds: bool = False) -> Self:
        member = str.__new__(cls, text)
        member._value_, member.priority, member.holds = text, priority, holds
        return member

    ERROR = "Error", 20
    FEATURE_GATE_ERROR = "FeatureGateError", 20
    DOWN = "Down", 19
    DEGRADED = "Degraded", 18
    PENDING_SUSPENSION = "PendingSuspension", 17, True
    SUSPENDING = "Suspending", 16, True
    SUSPENDED = "Suspended", 15, True
    DISABLED = "Disabled", 14, True
    FAILING = "Failing", 13
    OPERATION_FAILING = "OperationFailing", 12
    TASK_FAILING = "TaskFailing", 11
    BLOCKED = "Blocked", 10
    PREREQUISITE_NOT_MET = "PrerequisiteNotMet", 10
    SCALING = "Scaling", 9
    TASK_RUNNING = "TaskRunning", 8
    UPDATING = "Updating", 7
    CREATING = "Creating", 6
    OPERATION_PENDING = "OperationPending", 5
    TASK_PENDING = "TaskPending", 4
    HEALTHY = "Healthy", 3, True
    OPERATIONAL = "Operational", 2, True
    COMPLETED = "Completed", 1, True
    UNKNOWN = "Unknown", 0


_REASONS: dict[object, Reason] = {each.value: each for each in Reason}


def reason_of(text: object) -> Reason:
    """Any foreign one is `UNKNOWN`."""
    return _REASONS.get(text, Reason.UNKNOWN)


@functools.cache
def _members(enums: tuple[type[StrEnum], ...]) -> dict[str, StrEnum]:
    return {member.value: member for enum in enums for member in enum}


def checked(answer: object, who: str, *enums: type[StrEnum]) -> Report:
    status, reason = answer if isinstance(answer, tuple) and len(answer) == 2 else (answer, "")
    allowed = _members(enums)
    if isinstance(status, str) and status in allowed and isinstance(reason, str):
        return Report(allowed[status], reason)
    shown = repr(str(status)) if isinstance(status, str) else f"a {type(status).__name__}"
    raise PermanentError(
        f"{who} must return one of {', '.join(allowed)} with a text, not {shown} with a {type(reason).__name__}"
    )
