"""A failure is retried unless the handler declares it permanent, and one that lasts shows on the object."""

import asyncio

import pytest

from events import Event, EventfulError
from kit import ControllerKit, Kind, PermanentError, TransientError
from kit.runtime import ApiError, ConflictError, ForbiddenError, InvalidError, is_transient
from kit.runtime.api_errors import UNTYPEABLE
from tests.support.handlers import Calling, warnings
from tests.support.kinds import CONFIG_MAP, EVENT, THING

SERVICE = Kind("v1", "Service")
REFUSED = InvalidError(422, "Invalid", "port is taken")


@pytest.fixture
def fail_with(fake, clock):
    """Starts a kit whose every sync raises these errors in turn, the last for good. Returns the times of its syncs."""

    def fail_with(*errors):
        began, times, left = clock.monotonic(), [], list(errors)

        def sync(thing):
            times.append(round(clock.monotonic() - began))
            if error := left.pop(0) if left[1:] else left[0]:
                raise error

        fake.create(THING, "a", spec={})
        fake.start(ControllerKit(Calling(sync), fake.client, fake.informers.informer(THING)))
        return times

    return fail_with


@pytest.mark.parametrize(
    "error",
    [
        REFUSED,
        ApiError(400),
        ApiError(413),
        ApiError(500, message=UNTYPEABLE),
        EventfulError(REFUSED, Event("Warning", "No", "")),
    ],
    ids=str,
)
def test_a_refusal_is_retried_slowly_although_it_is_not_transient(fake, fail_with, error):
    times = fail_with(error)

    fake.advance(2000)

    assert (times, is_transient(error)) == ([0, 5, 15, 35, 75, 155, 315, 635, 1235, 1835], False)


def test_syncs_that_changes_trigger_do_not_lengthen_the_slow_retry(fake, fail_with):
    times = fail_with(REFUSED)
    for number in range(3):
        fake.patch(THING, "a", spec={"number": number})
        fake.settle()

    fake.advance(6)

    assert times == [0, 0, 0, 0, 5]


def test_a_success_resets_the_slow_retry(fake, fail_with):
    times = fail_with(REFUSED, REFUSED, None, REFUSED, None)
    fake.advance(100)

    fake.patch(THING, "a", spec={"number": 1})
    fake.advance(1000)

    assert times == [0, 5, 15, 100, 105]


def test_a_refusal_that_the_handler_declares_permanent_waits_for_a_change(fake, fail_with):
    times = fail_with(PermanentError(REFUSED))

    fake.advance(5000)

    assert (times, warnings(fake, THING, "a")) == ([0], [("SyncFailed", "port is taken (HTTP 422)")])


def test_of_several_errors_a_refusal_is_retried_despite_a_permanent_one(fake, fail_with):
    times = fail_with(ExceptionGroup("two", [PermanentError("no"), REFUSED]), None)

    fake.advance(5000)

    assert times == [0, 5]


def test_a_refusal_shows_at_once(fake, fail_with):
    fail_with(REFUSED)

    assert warnings(fake, THING, "a") == [("SyncFailed", "port is taken (HTTP 422)")]


@pytest.mark.parametrize(
    "error",
    [ForbiddenError(403, message="no rights"), ConflictError(409), ApiError(503), TransientError("later")],
    ids=str,
)
def test_a_transient_failure_shows_only_when_it_lasts(fake, fail_with, error):
    fail_with(error)
    fake.advance(2)
    early = warnings(fake, THING, "a")

    fake.advance(4)

    assert (early, warnings(fake, THING, "a")) == ([], [("SyncFailed", str(error))])


def test_the_retries_of_a_day_neither_use_up_the_spam_filter_nor_let_the_warning_expire(fake, fail_with):
    times = fail_with(EventfulError(TransientError("x"), Event("Warning", "Waiting", "for x")))
    fake.advance(59)
    early = len(times), [each["count"] for each in fake.list(EVENT)]

    fake.advance(86_400)

    assert early == (14, [1])
    assert [each["count"] for each in fake.list(EVENT)] == [len(times) - 13]


@pytest.mark.parametrize("wrap", [lambda it: it, TransientError, lambda it: PermanentError(TransientError(it))])
@pytest.mark.parametrize("raised", [KeyError, SystemExit, asyncio.CancelledError])
def test_an_unexpected_exception_is_named_but_not_quoted(fake, clock, wrap, raised):
    def sync(thing):
        try:
            raise raised("hunter2")
        except BaseException as error:
            raise wrap(error)  # noqa: B904

    fake.create(THING, "a", spec={})
    kit = ControllerKit(Calling(sync), fake.client, fake.informers.informer(THING))
    fake.informers.deliver()
    for _ in range(2):
        assert kit.step()
        clock.advance(10)
    kit.event_recorder.step()

    ((reason, message),) = warnings(fake, THING, "a")
    assert (reason, "hunter2" in message) == ("SyncFailed", False)
    assert message.startswith(f"{raised.__name__} at test_failures.py:")


@pytest.mark.cluster
def test_a_node_port_that_is_freed_is_taken_at_the_next_retry(real_world):
    def service(name):
        return SERVICE.new(
            name, namespace=real_world.namespace, spec={"type": "NodePort", "ports": [{"port": 80, "nodePort": 30777}]}
        )

    handler = Calling(lambda site: real_world.client.apply(service(site.name), owner=site).changed, CONFIG_MAP)
    real_world.add(
        lambda informers: ControllerKit(handler, informers.client, informers.informer(CONFIG_MAP), [SERVICE])
    )
    theirs = real_world.user.create(service("theirs"))
    real_world.create(CONFIG_MAP, "site")
    real_world.settle()
    ((_, message),) = warnings(real_world, CONFIG_MAP, "site")

    real_world.user.delete(theirs)
    real_world.advance(6)

    assert "provided port is already allocated" in message
    assert real_world.user.delete(service("site"))
