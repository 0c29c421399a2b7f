import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit import Client
from kit.manager import LeaderElection
from kit.manager.election.elector import LEASE, Elector
from kit.runtime import TransportError
from kit.testing import FakeClock, FakeCluster
from tests.support.transports import about, intercept, status


class Skewed(FakeClock):
    """Runs with another clock, at its own rate and time of day."""

    def __init__(self, true, offset=0, rate=1):
        super().__init__()
        self.time = lambda: true.time() + offset
        self.monotonic = lambda: true.monotonic() * rate + abs(offset)


@pytest.fixture
def join(world, clock):
    def join(identity, offset=0, **timing):
        client = Client(world.client.transport, clock=Skewed(clock, offset))
        return Elector(client, LeaderElection("lock", identity=identity, **timing), world.namespace)

    return join


@pytest.fixture
def leader(join):
    leader = join("a")
    leader.step()
    return leader


def spec(world):
    return world.find(LEASE, "lock")["spec"]


def test_the_first_candidate_creates_the_lease_and_renews_it_in_one_request(world, leader, clock):
    since = len(world.calls())
    clock.advance(2)

    assert (leader.step(), leader.is_leading, world.requests(since)) == (2, True, ["update leases"])
    assert spec(world) == {
        "holderIdentity": "a",
        "leaseDurationSeconds": 15,
        "acquireTime": "2026-01-01T00:00:00.000000Z",
        "renewTime": "2026-01-01T00:00:02.000000Z",
        "leaseTransitions": 0,
    }


@pytest.mark.parametrize("offset", [-86400, 86400])
def test_a_newcomer_waits_the_records_whole_duration_whatever_its_clock_says(world, leader, join, clock, offset):
    clock.advance(1000)
    standby = join("b", offset, lease_duration=5, renew_deadline=4)

    while delay := standby.step():
        if standby.is_leading:
            break
        clock.advance(delay)

    assert clock.monotonic() == pytest.approx(1015)
    assert (spec(world)["holderIdentity"], spec(world)["leaseTransitions"]) == ("b", 1)


def test_a_released_lease_is_taken_at_once_with_its_marks_and_keeps_others_fields(world, leader, join):
    world.user.patch(world.new(LEASE, "lock"), {"metadata": {"annotations": {"owner": "ops"}}})
    leader.finish()
    assert (leader.is_leading, leader.release({"pools": 7}), leader.loss) == (False, True, None)
    assert (spec(world)["holderIdentity"], spec(world)["leaseDurationSeconds"]) == ("", 1)

    standby = join("b")
    standby.step()

    assert (standby.is_leading, standby.inherited) == (True, {"pools": 7})
    assert world.find(LEASE, "lock").annotations == {"owner": "ops"}


@pytest.mark.parametrize(
    "patch",
    [
        {"spec": {"renewTime": "2026-01-01T00:05:00.000000Z"}},
        {"metadata": {"annotations": {"controller-kit/handover": '{"marks": []}'}}},
    ],
    ids=["from before a client-go candidate led", "unreadable"],
)
def test_other_marks_are_not_trusted(world, leader, join, patch):
    leader.finish()
    leader.release({"pools": 7})
    world.user.patch(world.new(LEASE, "lock"), patch)

    standby = join("b")
    standby.step()

    assert (standby.is_leading, standby.inherited) == (True, {})


@pytest.mark.parametrize(("holder", "loss"), [("thief", "thief has taken it"), ("", "its holder was cleared")])
def test_a_leader_that_finds_the_lease_is_not_its_own_stops_at_once_and_for_good(world, leader, holder, loss):
    world.user.patch(world.new(LEASE, "lock"), {"spec": {"holderIdentity": holder}})

    leader.step()
    leader.step()

    assert (leader.is_leading, leader.loss, leader.release({}), spec(world)["holderIdentity"]) == (
        False,
        loss,
        False,
        holder,
    )


def test_a_deleted_lease_stays_its_holders_until_it_would_have_expired(world, leader, join, clock):
    standby = join("b")
    standby.step()
    world.user.delete(world.new(LEASE, "lock"))

    standby.step()
    leader.step()

    assert (leader.is_leading, standby.is_leading, spec(world)["holderIdentity"]) == (True, False, "a")


def test_the_deadline_counts_from_when_the_last_good_renewal_was_sent(world, leader, clock, mocker, caplog):
    def slowly(request, real):
        clock.advance(4)
        return real(request)

    sent = intercept(mocker, world.client, about("leases"), slowly, *[status(503, message="busy")] * 20)
    leader.step()
    while leader.is_leading:
        clock.advance(leader.step())
    leader.step()

    assert (clock.monotonic(), len(sent)) == (10, 13)
    assert leader.loss == "it was not renewed within 10s (busy (HTTP 503))"
    assert caplog.text.count("cannot renew") == 1


def test_a_renewal_that_succeeds_too_late_does_not_revive_the_leader(world, leader, clock, mocker):
    clock.advance(9)
    intercept(mocker, world.client, about("leases"), lambda request, real: (clock.advance(2), real(request))[1])

    leader.step()

    assert not leader.is_leading


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_claim_whose_reply_was_lost_is_taken_up_or_released(world, join, mocker, goes_on):
    def lose(request, real):
        real(request)
        raise TransportError("lost")

    intercept(mocker, world.client, about("leases", "POST"), lose)
    candidate = join("a")
    candidate.step()
    assert not candidate.is_leading

    candidate.step() if goes_on else candidate.release({})

    assert (candidate.is_leading, spec(world)["holderIdentity"]) == (goes_on, "a" * goes_on)


def test_it_knows_whether_another_may_have_led_since_it_first_looked(join):
    first, second = join("a"), join("b")
    first.look()
    second.look()
    first.step()
    assert (first.is_leading, first.contested) == (True, False)
    first.finish()
    first.release({})

    second.step()

    assert (second.is_leading, second.contested) == (True, True)


FAULTS = st.sampled_from([None, None, None, "refused", "lost", "late"])


@given(st.lists(st.tuples(st.integers(0, 2), st.floats(0, 6), FAULTS, st.integers(0, 15)), min_size=40, max_size=80))
def test_no_two_ever_lead_under_skew_drift_pauses_and_faults(steps):
    true = FakeClock()
    transport, fault = FakeCluster(clock=true).client().transport, None

    class Faulty:
        def request(self, request):
            if fault == "refused":
                raise TransportError("refused")
            response = transport.request(request)
            if fault == "lost" and request.method != "GET":
                raise TransportError("lost")
            true.advance(4 * (fault == "late"))
            return response

    def start(number):
        clock = Skewed(true, (number - 1) * 3600, (0.85, 1, 1.15)[number])
        return Elector(Client(Faulty(), clock=clock), LeaderElection("lock"), "default")

    electors = [start(number) for number in range(3)]
    for number, pause, fault, dice in steps:  # noqa: B007 (the transport reads it)
        true.advance(pause)
        if dice == 0:
            electors[number].finish()
            electors[number].release({})
        if dice == 0 or electors[number].loss:
            electors[number] = start(number)
        electors[number].step()

        assert sum(each.is_leading for each in electors) <= 1
