"""The kit's own errors, and the rule for whether a failed sync is tried again."""

import inspect
import re
import traceback
from collections.abc import Iterable
from pathlib import Path

from events import Event, EventfulError
from events.event import WrappingError, causes
from kit.runtime.api_errors import ApiError
from kit.runtime.exec_result import ExecError, OutputLimitError

_SHORT = 8


class TransientError(WrappingError):
    """The sync is retried with backoff, whatever else is on the chain of causes."""


class PermanentError(WrappingError):
    """Trying again cannot help: the sync waits for the next change."""


class MisuseError(PermanentError):
    """A controller has used the kit wrongly. The message says what to write, and a test raises the error."""


class TransportError(ConnectionError):
    """No complete answer came. A write may or may not have taken effect.

    `dropped` says that a connection was there and broke, as opposed to being refused or timing out.
    """

    def __init__(self, message: str, *, dropped: bool = False) -> None:
        super().__init__(message)
        self.dropped = dropped


class ConfigError(Exception):
    """A kubeconfig, service account, source or target cannot be used. The message is one line, with no credentials."""


class KindNotServedError(Exception):
    """Discovery does not list the kind."""


class CacheSyncError(Exception):
    """An informer has not got its first full list."""


class RunError(Exception):
    """A run ended badly: a thread died, the Lease was lost, a port was taken, or work outlasted the grace period."""


class EscapedError(Exception):
    """Stands for something that is no `Exception`, such as `SystemExit` or `CancelledError`, which is its cause."""


class NotLeaderError(TransientError):
    """A write was not sent, since this replica does not hold the Lease."""


class DryRunError(NotLeaderError):
    """A dry run has reached a step that could change something and cannot be tried out. The sync ends there."""

    def __init__(self, step: str) -> None:
        super().__init__(f"a dry run stops before {step}")


class NotOwnedError(EventfulError):
    """`apply` found an object of that name which is not the owner's.

    It is retried, since the owner is not told when that object goes away.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message, Event("Warning", "NotOwned", message))
        self.permanent = False


def is_transient(error: BaseException) -> bool:
    """Whether the same attempt may well succeed soon. That is so unless a cause is permanent and none is transient.

    A sync that raises a transient error is retried with backoff. A request that the server refuses as invalid is not
    transient, and its sync is retried slowly.
    """
    chain = list(causes(error))
    return any(isinstance(cause, TransientError) for cause in chain) or not any(map(_is_permanent, chain))


def _is_permanent(error: BaseException) -> bool:
    return isinstance(error, PermanentError) or (isinstance(error, ApiError | EventfulError) and error.permanent)


def is_terminal(error: BaseException) -> bool:
    """Whether the handler itself has declared the error permanent, so that the sync waits for the next change."""
    declared = (cause for cause in causes(error) if not isinstance(cause, ApiError))
    return not is_transient(error) and any(map(_is_permanent, declared))


def text_for_users(error: BaseException) -> str:
    """What an Event may say of an error. The text of an unexpected exception may quote a Secret, so it is left out."""
    if isinstance(error, EscapedError) and error.__cause__:
        return text_for_users(error.__cause__)
    if not is_expected(error):
        return _without_text(error)
    text = str(error)
    for cause in causes(error):
        if not is_expected(cause):
            # A short text, such as the `0` of a KeyError, counts as quoted only where it ends the message.
            quoted = re.escape(str(cause))
            quotation = quoted if len(str(cause)) >= _SHORT else rf"(?:^|(?<=: )){quoted}$"
            text = _without_text(cause).join(re.split(rf"{re.escape(repr(cause))}|{quotation}", text))
    return text


def _without_text(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}{place}; the controller's log has the details"


def is_expected(error: BaseException) -> bool:
    """Whether the error's message says it all. Any other error may be a bug, and is logged with its traceback."""
    return isinstance(
        error,
        WrappingError | ApiError | TransportError | ConfigError | KindNotServedError | ExecError | OutputLimitError,
    )


def is_bug(error: BaseException) -> bool:
    """Whether a test should fail when a sync raises this error."""
    return isinstance(error, MisuseError) or not is_expected(error)


def leaves(error: BaseException) -> list[BaseException]:
    """The errors in an exception group, at any depth. Any other error is its own."""
    if not isinstance(error, BaseExceptionGroup):
        return [error]
    return [leaf for each in error.exceptions for leaf in leaves(each)]


def dry_run_stop(errors: Iterable[BaseException]) -> DryRunError | None:
    """The error at which a dry run has stopped, if that is what all of these errors stem from."""
    found = [next((each for each in causes(error) if isinstance(each, DryRunError)), None) for error in errors]
    return found[0] if found and all(found) else None


def refuse_async(function: object, who: str) -> None:
    """Its body would never run, and the coroutine would pass for its answer."""
    if inspect.iscoroutinefunction(function):
        raise TypeError(f"{who} must be a plain function: only sync, on_gone and a reconciler may be async")
