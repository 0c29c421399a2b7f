import pickle

import pytest

from events import Event, EventfulError
from kit import PermanentError, TransientError
from kit.runtime import ApiError, NotOwnedError, TransportError, is_transient
from kit.runtime.errors import text_for_users

EVENT = Event("Warning", "Broken", "")


def raised_from(cause):
    error = RuntimeError("wrapper")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    "error",
    [
        KeyError("a bug"),
        TransportError("no answer"),
        NotOwnedError("taken"),
        *[ApiError(status) for status in (401, 403, 404, 409, 429, 500, 503)],
        EventfulError(OSError(), EVENT),
        EventfulError(TransientError("x"), EVENT),
        TransientError(EventfulError("x", EVENT)),
        PermanentError(TransientError("x")),
        TransientError(ApiError(422)),
    ],
    ids=repr,
)
def test_these_are_retried(error):
    assert is_transient(error)


@pytest.mark.parametrize(
    "error",
    [
        PermanentError("x"),
        PermanentError(OSError()),
        *[ApiError(status) for status in (400, 413, 422)],
        ApiError(500, "", "failed to create typed patch object: .spec.x: field not declared in schema"),
        EventfulError("from a message", EVENT),
        EventfulError(ApiError(422), EVENT),
        raised_from(raised_from(PermanentError("x"))),
    ],
    ids=repr,
)
def test_these_wait_for_a_change(error):
    assert not is_transient(error)


@pytest.mark.parametrize("error", [ApiError(422), EventfulError("x", EVENT), NotOwnedError("taken")], ids=repr)
def test_an_error_comes_back_whole_from_another_process(error):
    copy = pickle.loads(pickle.dumps(error))

    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
    assert is_transient(copy) == is_transient(error)


@pytest.mark.parametrize(
    ("cause", "message", "shown"),
    [
        (KeyError(0), "port 8080 is closed", "port 8080 is closed"),
        (KeyError("pw"), "lookup failed: {}", "lookup failed: KeyError; the controller's log has the details"),
        (
            ValueError("hunter2 is no number"),
            "bad ({}), sorry",
            "bad (ValueError; the controller's log has the details), sorry",
        ),
        (
            UnicodeDecodeError("utf-8", b"hunter2", 0, 1, "no"),
            "bad: {!r}",
            "bad: UnicodeDecodeError; the controller's log has the details",
        ),
    ],
)
def test_an_events_text_leaves_out_what_it_quotes_of_an_unexpected_exception(cause, message, shown):
    error = TransientError(message.format(cause))
    error.__cause__ = cause

    assert text_for_users(error) == shown
