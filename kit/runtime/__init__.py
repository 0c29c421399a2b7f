"""What every layer shares: the clock, the errors and the sync that is running."""

from kit.runtime.api_errors import (
    AlreadyExistsError,
    ApiError,
    ConflictError,
    ForbiddenError,
    GoneError,
    InvalidError,
    NotFoundError,
    UnauthorizedError,
)
from kit.runtime.clock import Clock
from kit.runtime.current import Sync, current_sync
from kit.runtime.errors import (
    CacheSyncError,
    ConfigError,
    KindNotServedError,
    NotLeaderError,
    NotOwnedError,
    PermanentError,
    RunError,
    TransientError,
    TransportError,
    is_transient,
)
from kit.runtime.exec_result import ExecError, OutputLimitError
from kit.runtime.text import one_line, shortened
from kit.runtime.version import VERSION

__all__ = [
    "VERSION",
    "AlreadyExistsError",
    "ApiError",
    "CacheSyncError",
    "Clock",
    "ConfigError",
    "ConflictError",
    "ExecError",
    "ForbiddenError",
    "GoneError",
    "InvalidError",
    "KindNotServedError",
    "NotFoundError",
    "NotLeaderError",
    "NotOwnedError",
    "OutputLimitError",
    "PermanentError",
    "RunError",
    "Sync",
    "TransientError",
    "TransportError",
    "UnauthorizedError",
    "current_sync",
    "is_transient",
    "one_line",
    "shortened",
]
