import pytest

from events import Event, EventfulError
from kit import PermanentError, Result, TransientError
from kit.runtime import current_sync
from kit.workqueue import ExponentialBackoff
from tests.support.kinds import CONFIG_MAP, THING
from tests.support.transports import about, intercept, status

SYNCED = Event("Normal", "Synced", "Thing synced successfully")
BROKEN = Event("Warning", "Broken", "it broke")


@pytest.fixture
def thing(fake):
    return fake.create(THING, "a", spec={})


@pytest.fixture
def syncs_after(fake, handler, clock):
    def syncs_after(*pauses):
        counts = []
        for pause in pauses:
            handler.take()
            clock.advance(pause)
            fake.settle()
            counts.append(len(handler.take()))
        return counts

    return syncs_after


def buried(error):
    for _ in range(2):
        error, cause = TransientError("wrapper"), error
        error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("outcome", "events", "retried"),
    [
        (True, [SYNCED], False),
        (False, [], False),
        (None, [], False),
        (Result(True), [SYNCED], False),
        (Result(True, event=None), [], False),
        (Result(True, event=BROKEN), [BROKEN], False),
        (TransientError("x"), [], True),
        (PermanentError("x"), [Event("Warning", "SyncFailed", "x")], False),
        (EventfulError("x", BROKEN), [BROKEN], False),
        (EventfulError(TransientError("x"), BROKEN), [BROKEN], True),
        (TransientError(EventfulError("x", BROKEN)), [BROKEN], True),
        (buried(EventfulError("x", BROKEN)), [BROKEN], True),
    ],
    ids=repr,
)
def test_an_outcome_decides_the_event_and_the_retry(fake, handler, build, thing, syncs_after, outcome, events, retried):
    handler.outcomes = [outcome]

    fake.start(build())

    assert (fake.cluster.events(thing), syncs_after(5000)) == (events, [int(retried)])


def test_the_default_backoff_starts_at_five_milliseconds_and_doubles(fake, handler, build, thing, syncs_after):
    handler.outcomes = [TransientError("x")] * 3
    fake.start(build())

    assert syncs_after(0.004, 0.002, 0.009, 0.002, 0.019, 0.002, 5000) == [0, 1, 0, 1, 0, 1, 0]


@pytest.mark.parametrize("between", [None, PermanentError("x"), "gone"], ids=repr)
def test_anything_but_a_transient_error_resets_the_backoff(fake, handler, build, thing, syncs_after, between):
    handler.outcomes = [TransientError("x"), TransientError("x")] + ([] if between == "gone" else [between])
    kit = build(rate_limiter=ExponentialBackoff(first=1))
    fake.start(kit)
    assert syncs_after(1) == [1]
    if between == "gone":
        fake.user.delete(thing)
        fake.settle()
        fake.create(THING, "a", spec={})
    else:
        assert syncs_after(2) == [1]

    handler.outcomes = [TransientError("x")]
    kit.enqueue(thing)

    assert syncs_after(0, 1) == [1, 1]


def test_a_change_does_not_wait_for_the_backoff(fake, handler, build, thing, syncs_after):
    handler.outcomes = [TransientError("x")]
    fake.start(build(rate_limiter=ExponentialBackoff(first=100)))

    fake.user.patch(thing, {"spec": {"number": 1}})

    assert syncs_after(0, 100) == [1, 0]


def test_requeue_after_brings_one_more_sync(fake, handler, build, thing, syncs_after):
    handler.outcomes = [Result(requeue_after=30)]
    fake.start(build())

    assert syncs_after(29, 1, 5000) == [0, 1, 0]


def test_changes_during_a_sync_cause_exactly_one_more(fake, handler, build, thing):
    def sync(obj):
        handler.synced.append(obj["spec"].get("number"))
        for number in (1, 2) if len(handler.synced) == 1 else ():
            fake.user.patch(thing, {"spec": {"number": number}})
            fake.informers.deliver()

    handler.sync = sync
    fake.start(build())

    assert handler.synced == [None, 2]


def test_an_overridden_lookup_gives_the_object_and_its_errors_are_retried(
    fake, handler, build, thing, syncs_after, mocker
):
    answers = [EventfulError(TransientError("x"), BROKEN), THING.new("looked-up")]
    handler.custom_resource_instance = mocker.Mock(side_effect=answers)
    fake.start(build())
    assert (handler.synced, fake.cluster.events(thing)) == ([], [BROKEN])

    fake.cluster.clock.advance(1)
    fake.settle()

    assert handler.synced == ["looked-up"]
    handler.custom_resource_instance.assert_called_with("default", "a")


def test_an_event_is_about_the_object_even_if_the_handler_empties_its_copy(fake, handler, build, thing):
    handler.sync = lambda obj: obj.clear() or True

    fake.start(build())

    assert fake.cluster.events(thing) == [SYNCED]


def test_a_failing_event_write_does_not_fail_the_sync(fake, handler, build, thing, syncs_after, mocker):
    sent = intercept(mocker, fake.client, about("events"), status(403))
    handler.outcomes = [True]

    fake.start(build())

    assert (syncs_after(5000), len(sent)) == ([0], 1)


def test_a_sync_writes_under_its_agents_name(fake, handler, build, thing):
    handler.sync = lambda obj: (
        fake.client.apply(CONFIG_MAP.new("c", data={"key": current_sync().key}), owner=obj).changed
    )

    fake.start(build())

    made = fake.find(CONFIG_MAP, "c")
    assert (made["data"], made.metadata["managedFields"][0]["manager"]) == ({"key": "default/a"}, "thing-controller")
    assert current_sync() is None


def test_a_wrong_return_value_is_named(fake, handler, build, thing, caplog):
    handler.outcomes = ["done"]

    fake.start(build())

    assert "must return True, False, None or a Result, not a str" in caplog.text


def test_only_an_unexpected_error_is_logged_with_its_traceback(fake, handler, build, thing, caplog, clock):
    handler.outcomes = [KeyError("colour"), PermanentError("no colour")]
    kit = build()
    fake.informers.deliver()

    kit.step()
    clock.advance(1)
    kit.step()

    assert [(record.message, bool(record.exc_info)) for record in caplog.records] == [
        ("Thing default/a: KeyError('colour'). Trying again in 5ms. Triggered by start-up; took 0ms", True),
        ("Thing default/a: no colour. Waiting for the next change. Triggered by a retry; took 0ms", False),
    ]
