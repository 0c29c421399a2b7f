"""The API server's refusals.

ApiError                any other status, such as 400, 429 or 500
  UnauthorizedError     401
  ForbiddenError        403
  NotFoundError         404
  ConflictError         409: a precondition failed
    AlreadyExistsError  409: the name is taken
  GoneError             410: a version or a continue token is too old
  InvalidError          422
  ForeignRefusalError   404, 409 or 410 with no Status, as a gateway sends them
"""

from collections.abc import Mapping, Sequence
from typing import Any

from events.event import PortableError

# A server-side apply is answered with 500 and one of these texts: the first for a field that the schema lacks or of a
# wrong type, the second for a value that cannot be parsed, such as a quantity.
UNTYPEABLE = "failed to create typed patch object"
UNCONVERTIBLE = "failed to convert new object"


class ApiError(PortableError):
    """`status` is the HTTP code; `reason`, `message` and `causes` come from the server's Status."""

    def __init__(
        self,
        status: int,
        reason: str = "",
        message: str = "",
        *,
        causes: Sequence[Mapping[str, Any]] = (),
        retry_after: float | None = None,
    ) -> None:
        super().__init__(f"{message or reason} (HTTP {status}){_remedy(status, message)}")
        self.status = status
        self.reason = reason
        self.message = message
        self.causes = list(causes)
        self.retry_after = retry_after

    @property
    def permanent(self) -> bool:
        """Whether the request itself is wrong. 403 and 404 are retried, because fixing them triggers no sync."""
        if self.status == 500:
            return UNTYPEABLE in self.message or UNCONVERTIBLE in self.message
        return self.status in (400, 413, 422)


class UnauthorizedError(ApiError):
    """The server does not accept the credentials."""


class ForbiddenError(ApiError):
    """RBAC, a quota or an admission rule says no."""


class NotFoundError(ApiError):
    """The object, or its namespace, does not exist."""


class DeletedMeanwhileError(NotFoundError):
    """An object that was read has been deleted since. That is routine: the cache was only a moment behind."""

    def __init__(self, obj: object, consequence: str) -> None:
        super().__init__(404, "NotFound", f"{obj} no longer exists, so {consequence}")


class ConflictError(ApiError):
    """The object is not at the version, or does not have the UID, that the request demanded."""


class AlreadyExistsError(ConflictError):
    """An object of that name exists."""


class GoneError(ApiError):
    """The server no longer has the history that was asked for."""


class InvalidError(ApiError):
    """The object failed validation."""


class ForeignRefusalError(ApiError):
    """The answer is not the API server's own Status, so its code says nothing about the object."""


_BY_STATUS = {
    401: UnauthorizedError,
    403: ForbiddenError,
    404: NotFoundError,
    409: ConflictError,
    410: GoneError,
    422: InvalidError,
}


def error_class(status: int, reason: str) -> type[ApiError]:
    return AlreadyExistsError if reason == "AlreadyExists" else _BY_STATUS.get(status, ApiError)


def is_from_rbac(message: str) -> bool:
    """Whether the message of a 403 says that a permission is missing."""
    return " cannot " in message and " in API group " in message


def _remedy(status: int, message: str) -> str:
    if status == 401:
        return "; the server does not accept these credentials: renew them in the kubeconfig"
    if status == 500 and UNTYPEABLE in message and "field not declared in schema" in message:
        return "; check the field's spelling, and that the cluster has the newest CRD"
    if status == 403 and "cannot set blockOwnerDeletion" in message:
        return "; grant update on the finalizers subresource of the owner's kind"
    if status == 403 and "attempting to grant RBAC permissions" in message:
        return "; to hand out rights that it lacks, the controller needs the verb bind or escalate on that role"
    if status == 403 and is_from_rbac(message):
        return "; grant that permission with a Role or ClusterRole and a binding"
    return ""
