"""What a resource manager answers."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar, Self


class VerifyResult(StrEnum):
    """What a resource manager's `verify` found outside the cluster."""

    MISSING = "Missing"
    RECREATE_REQUIRED = "RecreateRequired"
    UPDATE_REQUIRED = "UpdateRequired"
    IN_PROGRESS = "InProgress"
    DELETING = "Deleting"
    READY = "Ready"
    ERROR = "Error"


class ApplyResult(StrEnum):
    """The outcome of a resource manager's `create` or `update`."""

    AWAITING_VERIFICATION = "AwaitingVerification"
    SUCCEEDED = "Succeeded"
    ERROR = "Error"


class DeleteResult(StrEnum):
    """The outcome of a resource manager's `delete`."""

    ALREADY_DELETED = "AlreadyDeleted"
    SUCCEEDED = "Succeeded"
    AWAITING_VERIFICATION = "AwaitingVerification"
    ERROR = "Error"


@dataclass(frozen=True)
class VerifyResponse:
    """`payload` is any JSON value, to be stored. `None` leaves the stored one."""

    result: VerifyResult
    payload: Any = None

    MISSING: ClassVar["VerifyResponse"]
    RECREATE_REQUIRED: ClassVar["VerifyResponse"]
    UPDATE_REQUIRED: ClassVar["VerifyResponse"]
    IN_PROGRESS: ClassVar["VerifyResponse"]
    DELETING: ClassVar["VerifyResponse"]
    READY: ClassVar["VerifyResponse"]
    ERROR: ClassVar["VerifyResponse"]

    @classmethod
    def ready(cls, payload: Any = None) -> Self:
        return cls(VerifyResult.READY, payload)


@dataclass(frozen=True)
class ApplyResponse:
    """Of `create` or `update`. `payload` is as for `verify`."""

    result: ApplyResult
    payload: Any = None

    AWAITING_VERIFICATION: ClassVar["ApplyResponse"]
    SUCCEEDED: ClassVar["ApplyResponse"]
    ERROR: ClassVar["ApplyResponse"]

    @classmethod
    def succeeded(cls, payload: Any = None) -> Self:
        return cls(ApplyResult.SUCCEEDED, payload)

    @classmethod
    def awaiting_verification(cls, payload: Any = None) -> Self:
        return cls(ApplyResult.AWAITING_VERIFICATION, payload)


for _verified in VerifyResult:
    setattr(VerifyResponse, _verified.name, VerifyResponse(_verified))
for _applied in ApplyResult:
    setattr(ApplyResponse, _applied.name, ApplyResponse(_applied))
