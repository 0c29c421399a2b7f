"""What a resource manager answers."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar, Self


class VerifyResult(StrEnum):
    MISSING = "Missing"
    RECREATE_REQUIRED = "RecreateRequired"
    UPDATE_REQUIRED = "UpdateRequired"
    IN_PROGRESS = "InProgress"
    DELETING = "Deleting"
    READY = "Ready"
    ERROR = "Error"


class ApplyResult(StrEnum):
    AWAITING_VERIFICATION = "AwaitingVerification"
    SUCCEEDED = "Succeeded"
    ERROR = "Error"


class DeleteResult(StrEnum):
    ALREADY_DELETED = "AlreadyDeleted"
    SUCCEEDED = "Succeeded"
    AWAITING_VERIFICATION = "AwaitingVerification"
    ERROR = "Error"


@dataclass(frozen=True)
class VerifyResponse:
    """`status` is the payload: any JSON value, to be stored. `None` leaves the stored one."""

    result: VerifyResult
    status: Any = None

    MISSING: ClassVar["VerifyResponse"]
    RECREATE_REQUIRED: ClassVar["VerifyResponse"]
    UPDATE_REQUIRED: ClassVar["VerifyResponse"]
    IN_PROGRESS: ClassVar["VerifyResponse"]
    DELETING: ClassVar["VerifyResponse"]
    READY: ClassVar["VerifyResponse"]
    ERROR: ClassVar["VerifyResponse"]

    @classmethod
    def ready(cls, status: Any = None) -> Self:
        return cls(VerifyResult.READY, status)


@dataclass(frozen=True)
class ApplyResponse:
    """Of `create` or `update`. `status` is the payload, as for `verify`."""

    result: ApplyResult
    status: Any = None

    AWAITING_VERIFICATION: ClassVar["ApplyResponse"]
    SUCCEEDED: ClassVar["ApplyResponse"]
    ERROR: ClassVar["ApplyResponse"]

    @classmethod
    def succeeded(cls, status: Any = None) -> Self:
        return cls(ApplyResult.SUCCEEDED, status)

    @classmethod
    def awaiting_verification(cls, status: Any = None) -> Self:
        return cls(ApplyResult.AWAITING_VERIFICATION, status)


for _verified in VerifyResult:
    setattr(VerifyResponse, _verified.name, VerifyResponse(_verified))
for _applied in ApplyResult:
    setattr(ApplyResponse, _applied.name, ApplyResponse(_applied))
