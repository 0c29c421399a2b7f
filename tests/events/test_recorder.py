import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from events import Event, EventRecorder
from kit.objects import name_problem
from kit.testing import FakeClock
from tests.support.kinds import GLOBAL_THING, THING

WEB = THING.new("web", namespace="shop", metadata={"uid": "1"})
FAILED = Event("Warning", "Failed", "it failed")


class Sink:
    def __init__(self):
        self.stored, self.errors, self.attempts = {}, [], 0

    def create(self, event):
        self.attempts += 1
        if self.errors:
            raise self.errors.pop(0)
        self.stored[event["metadata"]["name"]] = event

    def patch(self, event):
        if found := event["metadata"]["name"] in self.stored:
            self.create(event)
        return found

    @property
    def counts(self):
        return [(each["message"], each["count"]) for each in self.stored.values()]


@pytest.fixture
def sink():
    return Sink()


@pytest.fixture
def recorder(sink, clock):
    return EventRecorder("tester", sink, clock)


def send(recorder, *events, about=WEB):
    for event in events:
        recorder.record(about, event)
    while recorder.step():
        pass


def numbered(count):
    return [Event("Warning", "Failed", f"cause {number}") for number in range(count)]


def test_an_event_names_its_object_and_its_source(sink, clock, mocker):
    mocker.patch.object(clock, "random", return_value=0)

    send(EventRecorder("tester", sink, clock), FAILED)

    [event] = sink.stored.values()
    assert event == {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": "web.18867251edfa0000", "namespace": "shop"},
        "involvedObject": {
            "apiVersion": "test.example/v1",
            "kind": "Thing",
            "namespace": "shop",
            "name": "web",
            "uid": "1",
        },
        "type": "Warning",
        "reason": "Failed",
        "message": "it failed",
        "count": 1,
        "firstTimestamp": "2026-01-01T00:00:00Z",
        "lastTimestamp": "2026-01-01T00:00:00Z",
        "source": {"component": "tester"},
        "reportingComponent": "tester",
    }


def test_an_event_about_a_cluster_scoped_object_goes_to_default(recorder, sink):
    send(recorder, FAILED, about=GLOBAL_THING.new("all"))

    assert [each["metadata"]["namespace"] for each in sink.stored.values()] == ["default"]


def test_a_repeat_raises_the_count_and_the_last_time(recorder, sink, clock):
    send(recorder, FAILED)
    clock.advance(61)
    send(recorder, FAILED)

    [event] = sink.stored.values()
    assert (event["count"], event["firstTimestamp"][-9:], event["lastTimestamp"][-9:]) == (2, "00:00:00Z", "00:01:01Z")


def test_a_new_object_of_the_same_name_gets_its_own_event(recorder, sink):
    send(recorder, FAILED)
    send(recorder, FAILED, about=THING.new("web", namespace="shop", metadata={"uid": "2"}))

    assert sink.counts == [("it failed", 1), ("it failed", 1)]


def test_a_restart_under_a_frozen_clock_reuses_no_name(sink, clock):
    for _ in range(2):
        send(EventRecorder("tester", sink, clock), FAILED)

    assert sink.counts == [("it failed", 1), ("it failed", 1)]


def test_a_repeat_of_an_expired_event_is_created_again(recorder, sink):
    send(recorder, FAILED)
    sink.stored.clear()
    send(recorder, FAILED)

    assert sink.counts == [("it failed", 2)]


def test_from_the_tenth_distinct_message_all_go_to_one_event_until_a_gap(recorder, sink, clock):
    send(recorder, *numbered(12))
    assert sink.counts[8:] == [("cause 8", 1), ("(combined from similar events): cause 11", 3)]

    clock.advance(601)
    send(recorder, FAILED)
    assert sink.counts[10:] == [("it failed", 1)]


def test_spam_is_dropped_but_still_counted(recorder, sink, clock):
    send(recorder, *[FAILED] * 30)
    assert sink.counts == [("it failed", 25)]

    clock.advance(300)
    send(recorder, FAILED, FAILED)
    assert sink.counts == [("it failed", 31)]


def test_normal_events_cannot_crowd_out_a_warning(recorder, sink):
    send(recorder, *[Event("Normal", "Synced", "fine")] * 30, FAILED)

    assert sink.counts == [("fine", 25), ("it failed", 1)]


def test_a_long_message_is_cut_on_a_character_boundary(recorder, sink):
    send(recorder, Event("Normal", "Long", "a" + "é" * 600))

    assert sink.counts == [("a" + "é" * 511, 1)]


@given(st.text(min_size=1) | st.sampled_from(["a" * 253, "a." * 126 + "a", "a-" * 126 + "a", "system:admin"]))
def test_any_objects_name_gives_a_legal_event_name(name):
    sink = Sink()

    send(EventRecorder("tester", sink, FakeClock()), FAILED, about=GLOBAL_THING.new(name))

    assert [name_problem(each) for each in sink.stored] == [None]


def test_a_connection_error_is_tried_twelve_times_and_then_the_next_event_goes(recorder, sink, clock):
    sink.errors = [ConnectionError()] * 12
    send(recorder, *numbered(2))
    assert sink.attempts == 1

    for _ in range(11):
        clock.advance(10.001)
        send(recorder)

    assert (sink.attempts, sink.counts) == (13, [("cause 1", 1)])


def test_a_refusal_drops_the_event_with_a_log_line(recorder, sink, caplog):
    sink.errors = [RuntimeError("forbidden")]

    send(recorder, *numbered(2))

    assert sink.counts == [("cause 1", 1)]
    assert caplog.messages == ["dropped Event Failed on Thing 'web': forbidden"]


def test_a_full_queue_drops_new_events_and_says_so_once(recorder, sink, caplog):
    for number in range(1005):
        recorder.record(THING.new(f"t{number}", namespace="shop"), FAILED)
    send(recorder)

    assert (len(sink.stored), len(caplog.messages)) == (1000, 1)


def test_recording_does_not_wait_for_a_stuck_sink_and_stopping_flushes(recorder, sink, mocker):
    stuck, release, create = threading.Event(), threading.Event(), sink.create
    mocker.patch.object(sink, "create", lambda event: (stuck.set(), release.wait(), create(event)))
    recorder.start()
    recorder.record(WEB, FAILED)
    assert stuck.wait(60)

    recorder.record(WEB, Event("Normal", "Later", "later"))
    release.set()
    recorder.stop(timeout=60)

    assert sink.counts == [("it failed", 1), ("later", 1)]


def test_stopping_gives_a_waiting_retry_one_last_try(recorder, sink):
    sink.errors = [ConnectionError()]
    send(recorder, FAILED)

    recorder.start()
    recorder.stop(timeout=60)

    assert sink.counts == [("it failed", 1)]


def test_what_is_not_an_event_is_logged_and_stops_no_other(recorder, sink, caplog):
    send(recorder, "Failed", FAILED)

    assert sink.counts == [("it failed", 1)]
    assert caplog.messages == ["record takes an object and an Event, not Object and str"]


def test_a_stop_that_runs_out_of_time_drops_what_is_left_in_one_log_line(sink, caplog):
    recorder, inside, release = EventRecorder("c", sink, FakeClock()), threading.Event(), threading.Event()
    sink.create = lambda event: (inside.set(), release.wait(60))
    for name in "abc":
        recorder.record(THING.new(name, namespace="shop"), FAILED)
    recorder.start()
    inside.wait(60)

    recorder.stop(timeout=0)
    release.set()

    assert caplog.messages == ["dropped 2 Events that were not sent in time"]
