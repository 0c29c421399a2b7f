"""Keeps what a user's function raises from ending the thread that called it, even if it is no `Exception`."""

from kit.runtime.errors import EscapedError, leaves


class Interruption(BaseException):
    """It must end the caller, as `KeyboardInterrupt` does. A simulated crash is one."""


def contained(raised: BaseException) -> Exception:
    """Call it in `except BaseException`. It returns the failure to handle, and raises what must end the caller."""
    if isinstance(raised, Exception):
        return raised
    if interruption := next(filter(_must_pass, leaves(raised)), None):
        raise interruption
    if isinstance(raised, BaseExceptionGroup):
        return ExceptionGroup(raised.message, [contained(each) for each in raised.exceptions])
    error = EscapedError(f"{raised!r} was raised")
    error.__cause__ = raised
    return error


def _must_pass(raised: BaseException) -> bool:
    # `pytest.fail`, `pytest.skip` and a test's timeout raise an `OutcomeException`. The kit does not import pytest.
    is_outcome_of_test = any(base.__name__ == "OutcomeException" for base in type(raised).__mro__)
    return is_outcome_of_test or isinstance(raised, KeyboardInterrupt | Interruption)
