"""Tells the two kinds of error that are not transient apart: a declared one, and a refusal by the API server."""

from events.event import EventfulError, causes
from kit.runtime.errors import PermanentError, is_transient


def waits_for_change(error: BaseException) -> bool:
    """Whether the error declares that no retry can help. The API server's refusals are retried slowly instead."""
    return not is_transient(error) and any(
        isinstance(each, PermanentError) or (isinstance(each, EventfulError) and each.permanent)
        for each in causes(error)
    )
