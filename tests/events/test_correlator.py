from enum import StrEnum
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from events import Event, correlator
from events.correlator import Correlator, Occurrence, Subject


def occurrence(number, time, message="it failed"):
    subject = Subject("v1", "Pod", "shop", f"web-{number}", str(number))
    return Occurrence(subject, Event("Warning", "Failed", message), time)


def correlated(bursts):
    subject, time, results = Correlator("tester", lambda: 0), 0, []
    for number, pause, messages in bursts:
        time += pause
        results += [subject.correlate(occurrence(number, time, f"cause {each}")) for each in range(messages)]
    return results


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from([0, 299, 300, 600, 601, 7500]), st.integers(1, 30))))
def test_dropping_old_entries_changes_no_event(bursts):
    with mock.patch.object(correlator._Recent, "drop_oldest_while"):
        expected = correlated(bursts)

    assert correlated(bursts) == expected


def test_after_a_quiet_time_only_the_counts_of_old_events_are_kept():
    subject = Correlator("tester", lambda: 0)
    for number in range(100):
        subject.correlate(occurrence(number, 0))

    repeat = subject.correlate(occurrence(0, 601))

    assert repeat["count"] == 2
    assert (len(subject._similar._values), len(subject._allowances._values)) == (1, 1)


def test_only_the_events_that_occurred_last_are_counted_on(mocker):
    mocker.patch.object(correlator, "REMEMBERED", 2)
    subject = Correlator("tester", lambda: 0)

    counts = [subject.correlate(occurrence(number, 0))["count"] for number in (1, 2, 1, 3, 1, 2)]

    assert counts == [1, 1, 2, 1, 3, 1]


def test_a_reason_from_an_enum_counts_as_the_same_reason():
    reason, subject = StrEnum("Reason", {"FAILED": "Failed"}).FAILED, Correlator("tester", lambda: 0)
    subject.correlate(first := occurrence(0, 0))

    assert subject.correlate(Occurrence(first.subject, Event("Warning", reason, "it failed"), 1))["count"] == 2
