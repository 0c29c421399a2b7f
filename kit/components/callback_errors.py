"""Adds to an error which callback raised it, without changing whether it is retried or logged with a traceback."""

from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

from events.event import WrappingError, causes
from kit.runtime import PermanentError, TransientError, is_transient
from kit.runtime.containment import contained
from kit.runtime.errors import EscapedError, is_expected, is_terminal, text_for_users

P = ParamSpec("P")
T = TypeVar("T")


class CallbackError(Exception):
    """A callback raised an unexpected error, probably a bug. The message is safe to show; the cause has the details."""


def describe(error: Exception) -> str:
    """Return a message for the owner's condition.

    An unexpected error is shown only by its type, because its message may quote anything, even a Secret's data.
    """
    if isinstance(error, CallbackError):
        return str(error)
    if is_expected(error):
        return text_for_users(error)
    raised = error.__cause__ if isinstance(error, EscapedError) else error
    return f"{type(raised).__name__}; see the controller's log"


def call(who: str, function: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
    try:
        return function(*arguments, **options)
    except BaseException as raised:
        error = contained(raised)
        raise (WrappingError if is_expected(error) else CallbackError)(f"{who}: {describe(error)}") from error


def without_texts(error: Exception) -> CallbackError:
    """Return an error that is safe to log when the component has a Secret.

    It has the traceback of the original error, but no message that a callback produced.
    """
    *_, origin = causes(error)
    if isinstance(origin, ExceptionGroup):
        *_, origin = causes(next((each for each in origin.exceptions if not is_expected(each)), origin))
    return CallbackError(describe(error)).with_traceback(origin.__traceback__)


def together(errors: Sequence[Exception]) -> Exception:
    """Combine the errors into one error, which is retried if any of them would be."""
    if len(errors) == 1:
        return errors[0]
    text = "; ".join(map(describe, errors))
    cause: Exception = ExceptionGroup("several resources failed", errors)
    if not all(map(is_expected, errors)):
        combined: Exception = CallbackError(text)
    elif any(map(is_transient, errors)):
        combined = TransientError(text)
    elif refusals := [each for each in errors if not is_terminal(each)]:
        combined, cause = WrappingError(text), refusals[0]  # the worker looks for the refusal among the causes
    else:
        combined = PermanentError(text)
    combined.__cause__ = cause
    return combined
