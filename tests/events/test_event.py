import dataclasses

import pytest

from events import Event, EventfulError, has_event

OUTER, INNER = Event("Warning", "Outer", "a"), Event("Normal", "Inner", "b")


def caused(error, cause):
    error.__cause__ = cause
    return error


def test_an_event_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        OUTER.reason = "Other"


@pytest.mark.parametrize(
    ("fields", "problem"),
    [(("Error", "A", ""), "'Normal' or 'Warning'"), (("Normal", "", ""), "reason"), (("Normal", "A", 1), "message")],
)
def test_a_wrong_event_is_refused_where_it_is_made(fields, problem):
    with pytest.raises((ValueError, TypeError), match=problem):
        Event(*fields)


def test_a_wrapped_error_keeps_its_text_and_becomes_the_cause():
    cause = OSError("disk full")

    error = EventfulError(cause, OUTER)

    assert (str(error), error.__cause__, error.event) == ("disk full", cause, OUTER)


def test_the_outermost_event_wins():
    assert has_event(EventfulError(EventfulError("x", INNER), OUTER)) == OUTER


def test_an_event_is_found_under_two_plain_wrappers():
    assert has_event(caused(RuntimeError(), caused(ValueError(), EventfulError("x", INNER)))) == INNER


def test_a_cyclic_chain_without_an_event_ends():
    first = ValueError()
    first.__cause__ = caused(RuntimeError(), first)

    assert has_event(first) is None


def test_an_eventful_error_needs_an_event():
    with pytest.raises(TypeError, match="takes an Event"):
        EventfulError("no", "InvalidSpec")
