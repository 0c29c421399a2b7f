import asyncio
import collections
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kit import Client, Manager
from kit.manager import LeaderElection
from kit.manager.election.elector import LEASE, Elector
from kit.manager.sharding.balancer import ShardBalancer
from kit.manager.sharding.membership import fair_share
from kit.manager.sharding.shard import shard_of
from kit.pipeline import Pipeline, Source, SourceKit, Target
from kit.runtime import ConfigError, ForbiddenError, NotLeaderError, RunError, Sync, TransportError
from kit.runtime.current import Syncing
from kit.testing import FakeClock, FakeCluster, wait_for
from tests.support.kinds import CONFIG_MAP, THING
from tests.support.transports import about, intercept, status


class Stepped(ShardBalancer):
    """A replica with no threads."""

    def __init__(self, client, identity, count, namespace="default"):
        super().__init__(client, LeaderElection("lock", identity=identity, shards=count, namespace=namespace), dict)

    def turn(self):
        while self._leases.step():
            pass
        self.elector.step()
        if self.elector.is_leading and self._leases.has_synced and not self.lost:
            self.step_membership()
            for shard in self.all:
                self.step_shard(shard)
            self.begin_caching(gained := self.gained())
            self.open(gained)

    @property
    def working(self):
        """The shards in which a sync may start, or runs. A replica that has lost a Lease has exited."""
        return {number for number, each in enumerate(self.all) if (each.is_open or each.running) and not self.lost}


@pytest.fixture
def join(cluster):
    return lambda identity, count=6: Stepped(cluster.client(identity), identity, count)


@pytest.fixture
def run(clock):
    def run(*replicas, seconds=0):
        """Returns how many shards each then works on."""
        for moment in range(4 + seconds):
            clock.advance(moment >= 4)
            for each in replicas:
                each.turn()
        return [len(each.working) for each in replicas]

    return run


def test_a_keys_shard_is_the_same_in_every_release():
    assert [shard_of(key, 12) for key in ("default/web", "default/web-1", "node-a", "é/ü")] == [8, 4, 8, 11]


def test_keys_that_differ_in_one_digit_spread_evenly():
    counts = collections.Counter(shard_of(f"default/env-{number}", 8) for number in range(8000))

    assert 900 < min(counts.values()) <= max(counts.values()) < 1100


@given(st.integers(2, 64), st.sets(st.text(max_size=2), min_size=1, max_size=70))
def test_shares_add_up_and_differ_by_one_at_most(count, members):
    shares = [fair_share(count, members - {each}, each) for each in members]

    assert (sum(shares), max(shares) - min(shares) <= 1) == (count, True)


def test_what_is_stored_names_the_count_once_and_each_shard_and_replica_by_a_lease(fake, join, run):
    run(join("a", 2))

    leases = {each.name: (each["spec"]["holderIdentity"], each.labels) for each in fake.user.list(LEASE)}
    label = {"controller-kit/election": "lock"}
    assert leases == {
        "lock": ("2-shards", {}),
        "lock.replica-ca978112ca1bbdca": ("a", label),
        "lock.shard-0": ("a", label),
        "lock.shard-1": ("a", label),
    }


def test_replicas_that_join_get_a_fair_share_with_no_wait_and_no_more_moves_than_that_takes(join, run):
    a, b, c = map(join, "abc")

    assert run(a) == [6]
    assert run(a, b) == [3, 3]
    before = a.working, b.working
    assert run(a, b, c) == [2, 2, 2]
    assert (a.working < before[0], b.working < before[1]) == (True, True)
    assert a.working | b.working | c.working == set(range(6))


def test_replicas_beyond_the_count_stand_by(join, run):
    assert sorted(run(*(join(name, 2) for name in "abc"), seconds=30)) == [0, 1, 1]


def test_a_replica_that_dies_loses_its_shards_at_the_lease_duration_and_its_own_lease_is_deleted(fake, join, run):
    a, b = map(join, "ab")
    run(a, b)
    run(a)

    assert run(a, seconds=14) == [3]
    assert run(a, seconds=1) == [6]
    assert [each["spec"]["holderIdentity"] for each in fake.user.list(LEASE) if ".replica-" in each.name] == ["a"]


def test_a_replica_whose_watch_has_gone_silent_takes_nobody_for_dead(fake, join, run, mocker):
    a, b = map(join, "ab")
    run(a, b)
    mocker.patch.object(a._leases, "step", return_value=False)

    assert run(a, b, seconds=60) == [3, 3]
    assert sum(".replica-" in each.name for each in fake.user.list(LEASE)) == 2


def test_a_shard_is_renewed_until_its_sync_has_ended_and_an_idle_one_goes_first(join, run):
    a, b = join("a", 2), join("b", 2)
    run(a)
    first, second = a.all
    assert second.enter()

    assert (run(a, b), a.working) == ([1, 1], {1})
    a.leave()
    assert (run(a, b, seconds=60), second.enter(), first.enter()) == ([1, 1], False, False)
    second.leave()
    assert run(a, b) == [0, 2]


def test_a_write_needs_the_lease_of_its_own_shard_and_one_outside_a_sync_needs_all(join, run, mocker):
    a, b = join("a", 2), join("b", 2)
    run(a, b)
    ours, theirs = sorted(("default/a", "default/b", "default/c", "default/d"), key=lambda it: a.of(it).is_open)[::-3]

    a.require_lead()
    with Syncing(Sync("things", ours, "")):
        a.require_lead()
    with Syncing(Sync("things", theirs, "")), pytest.raises(NotLeaderError, match=r"default/lock\.shard-"):
        a.require_lead()
    intercept(mocker, a.client, lambda request: ".shard-" in request.path, *[status(500)] * 99)
    run(a, seconds=10)
    with pytest.raises(NotLeaderError, match=r"default/lock\.shard-"):
        a.require_lead()


def test_a_lease_that_cannot_be_had_leaves_no_other_shard_closed_or_unowned(join, run, mocker):
    replicas = [join(name) for name in "abc"]
    for each in replicas:
        intercept(mocker, each.client, lambda request: request.path.endswith(".shard-2"), *[status(500)] * 999)

    run(*replicas, seconds=5)

    assert sorted(number for each in replicas for number in each.working) == [0, 1, 3, 4, 5]


def test_slow_deletes_of_dead_replicas_leases_do_not_cost_the_survivor_its_own(join, run, mocker, clock):
    survivor, *dead = map(join, "abcde")
    run(survivor, *dead)

    def slowly(request, real):
        clock.advance(2.5)
        return real(request)

    deletes = intercept(mocker, survivor.client, lambda request: request.method == "DELETE", *[slowly] * 4)

    assert (run(survivor, seconds=25), survivor.lost, len(deletes)) == ([6], None, 4)


def test_another_count_waits_until_the_last_replica_has_gone_for_a_lease_duration(join, run, caplog):
    old, new = join("a", 2), join("b", 3)

    assert run(old, new, seconds=60) == [2, 0]
    assert caplog.text.count("has --shards=3, but the Lease default/lock is held with --shards=2") == 1
    old.leave()
    assert run(old, new) + run(new, seconds=14) == [0, 0, 0]
    run(new, seconds=1)
    assert (run(new), new.elector.contested) == ([3], True)


def test_replicas_renew_the_shared_lease_in_one_request_each_and_never_over_another_holder(world, clock):
    def elector(count):
        client = Client(world.client.transport, clock=clock)
        return Elector(client, LeaderElection("lock", shards=count), world.namespace)

    a, b = elector(2), elector(2)
    a.step()
    b.look()
    b.step()
    since = len(world.calls())
    for each in (a, b, a):
        clock.advance(1)
        each.step()
    assert (world.requests(since), b.contested) == (["patch leases"] * 3, False)

    world.user.patch(a.lease, {"spec": {"holderIdentity": "3-shards"}})
    b.step()

    assert (b.loss, world.find(LEASE, "lock")["spec"]["holderIdentity"]) == ("3-shards has taken it", "3-shards")


FAULTS = st.sampled_from([None] * 5 + ["refused", "lost", "late"])


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 2), st.floats(0, 3), FAULTS, st.integers(0, 19)), min_size=50, max_size=70))
def test_no_two_replicas_ever_work_on_one_key_and_in_calm_every_key_has_one(steps):
    clock = FakeClock()
    transport, fault = FakeCluster(clock=clock).client().transport, None

    class Faulty:
        stream = transport.stream

        def request(self, request):
            if fault == "refused":
                raise TransportError("refused")
            response = transport.request(request)
            if fault == "lost" and request.method != "GET":
                raise TransportError("lost")
            clock.advance(fault == "late")
            return response

    def start(count=3):
        return Stepped(Client(Faulty(), clock=clock), None, count)

    def check():
        working = [(len(each.all), number) for each in replicas for number in each.working]
        assert len(working) == len(set(working))
        assert len({count for count, _ in working}) <= 1
        return len(working)

    replicas = [start() for _ in range(3)]
    for number, pause, fault, dice in steps:  # noqa: B007 (the transport reads it)
        clock.advance(pause)
        replica, shard = replicas[number], replicas[number].all[dice % 2]
        if dice < 2 or replica.lost:
            replicas[number] = start(2 if dice == 0 else 3)
        elif dice == 2:
            replica.leave()
        elif dice < 8:
            shard.leave() if shard.running else shard.enter()
        replicas[number].turn()
        check()

    fault = None
    for shard in (shard for each in replicas for shard in each.all):
        while shard.running:
            shard.leave()
    for _ in range(25):
        clock.advance(2)
        replicas = [start() if each.lost or each._leaving or len(each.all) != 3 else each for each in replicas]
        for each in replicas:
            each.turn()
    assert check() == 3


@pytest.fixture
def things(fake):
    """One name in each of two shards."""
    names = {shard_of(f"default/{name}", 2): name for name in "abcdef"}
    for name in names.values():
        fake.create(THING, name, spec={})
    return names[0], names[1]


def holders(fake):
    return [(fake.find(LEASE, f"lock.shard-{number}") or {}).get("spec", {}).get("holderIdentity") for number in (0, 1)]


def test_a_stop_hands_over_each_shard_as_its_syncs_end_and_the_next_holder_does_not_list_again(fake, new_rig, things):
    a, b = (new_rig(elect=True, identity=name, shards=2, workers=2) for name in "ab")
    began, taken = threading.Semaphore(0), []
    a.add(lambda thing: began.release() or (thing.name == things[1] and a.hang(thing)))
    b.add(lambda thing: taken.append(thing.name))
    a.start()
    assert began.acquire(timeout=60) and began.acquire(timeout=60)  # noqa: PT018

    a.manager.stop()
    b.start()

    wait_for(lambda: taken)
    assert (taken, holders(fake)) == ([things[0]], ["b", "a"])
    a.release.set()
    a.running.result(60)
    wait_for(lambda: len(taken) == 2)
    assert (taken, fake.requests().count("list things")) == (list(things), 2)


def test_a_shard_that_comes_back_is_synced_again_and_what_was_deleted_meanwhile_is_told_as_gone(fake, new_rig, things):
    a, b = (new_rig(elect=True, identity=name, shards=2) for name in "ab")
    synced, gone = [], []
    kit = a.add(lambda thing: synced.append(thing.name))
    kit.handler.on_gone = lambda namespace, name: asyncio.to_thread(gone.append, name)
    b.add()
    a.start()
    wait_for(lambda: len(synced) == 2)
    b.start()
    moved = things[wait_for(lambda: "b" in (now := holders(fake)) and now).index("b")]
    extra = next(name for name in "uvwxyz" if shard_of(f"default/{name}", 2) == things.index(moved))

    fake.create(THING, extra, spec={})
    fake.user.delete(THING.new(moved, namespace="default"))

    wait_for(lambda: gone)
    assert (gone, len(synced)) == ([moved], 2)
    b.manager.stop()
    wait_for(lambda: synced[2:] == [extra])


def test_a_shard_whose_holder_left_no_marks_is_opened_only_after_a_new_list(fake, new_rig, things):
    lease = LEASE.new("lock.shard-1", namespace="default", metadata={"labels": {"controller-kit/election": "lock"}})
    fake.user.create(lease | {"spec": {"holderIdentity": "other", "leaseDurationSeconds": 9000, "leaseTransitions": 0}})
    rig, lists = new_rig(elect=True, shards=2), {}
    rig.add(lambda thing: lists.update({thing.name: fake.requests().count("list things")}))
    rig.start()
    wait_for(lambda: lists)

    fake.user.patch(lease, {"spec": {"holderIdentity": ""}})

    wait_for(lambda: len(lists) == 2)
    assert lists[things[1]] == lists[things[0]] + 1


def test_an_informer_that_a_handler_adds_and_that_never_fills_keeps_no_shard_closed(fake, new_rig, things, mocker):
    a, b = (new_rig(elect=True, identity=name, shards=2) for name in "ab")
    intercept(mocker, b.client, about("configmaps"), *[status(403)] * 99)
    synced = set()
    a.add()
    b.add(lambda thing: b.manager.informers.informer(CONFIG_MAP) and synced.add(thing.name))
    a.start()
    wait_for(lambda: holders(fake) == ["a", "a"])
    b.start()
    wait_for(lambda: synced)

    a.manager.stop()

    wait_for(lambda: synced == set(things))


def test_a_replica_that_loses_a_shard_stops_so_that_its_syncs_end(fake, new_rig, things):
    rig = new_rig(elect=True, shards=2)
    rig.add(rig.hang)
    rig.start()
    wait_for(lambda: holders(fake) == ["me", "me"])

    fake.user.patch(LEASE.new("lock.shard-1", namespace="default"), {"spec": {"holderIdentity": "other"}})

    with pytest.raises(RunError, match=r"lost the Lease default/lock\.shard-1: other has taken it"):
        rig.running.result(60)
    with pytest.raises(NotLeaderError):
        rig.client.create(CONFIG_MAP.new("late", namespace="default"))


def test_a_lost_lease_is_the_only_error_however_late_the_shards_threads_notice(fake, new_rig, mocker, caplog):
    rig, step = new_rig(elect=True, shards=12), ShardBalancer.step_shard

    def late_step(balancer, shard):
        if balancer._stopping:
            rig.release.wait(60)
        return step(balancer, shard)

    mocker.patch.object(ShardBalancer, "step_shard", late_step)
    rig.start()
    wait_for(lambda: caplog.text.count("acquired the Lease default/lock.shard-") == 12)
    fake.user.patch(LEASE.new("lock.shard-1", namespace="default"), {"spec": {"holderIdentity": "other"}})
    with pytest.raises(RunError, match="lost the Lease"):
        rig.running.result(60)

    rig.release.set()
    for thread in rig.manager._leadership.candidacy._keepers:
        thread.join(60)

    assert [each.message for each in caplog.records if each.levelname == "ERROR"] == []


def test_a_hook_that_exits_for_a_key_of_another_replica_does_not_end_the_run(fake, new_rig, things, mocker, caplog):
    (a, b), synced = (new_rig(elect=True, identity=name, shards=2) for name in "ab"), []
    kit = a.add(lambda thing: synced.append(thing.name))
    kit.handler.on_gone = mocker.Mock(side_effect=SystemExit(3))
    b.add()
    a.start()
    wait_for(lambda: len(synced) == 2)
    b.start()
    moved = things[wait_for(lambda: "b" in (now := holders(fake)) and now).index("b")]

    fake.user.delete(THING.new(moved, namespace="default"))
    wait_for(lambda: f"on_gone failed for default/{moved}" in caplog.text or a.running.done())
    read = kit.handler.custom_resource_instance = mocker.Mock(side_effect=SystemExit(3))
    kit.enqueue(f"default/{moved}")
    wait_for(lambda: read.called or a.running.done())

    a.manager.stop()
    a.running.result(60)


def test_a_replica_that_may_not_list_the_leases_is_not_ready(new_rig, mocker):
    rig = new_rig(elect=True, shards=2)
    refusal = ForbiddenError(403, "Forbidden", "no")
    asked = intercept(mocker, rig.client, lambda request: "labelSelector" in request.query, *[refusal] * 99)
    rig.start()

    wait_for(lambda: asked and rig.manager.is_leader)
    assert "[-]lease" in rig.get("/readyz")[1]


def test_what_must_see_every_key_or_be_the_only_one_is_refused(fake):
    manager = Manager(fake.informers, leader_election=LeaderElection("lock", shards=2))

    with pytest.raises(ConfigError, match="copy cannot run with shards: a Pipeline must see all"):
        manager.add(Pipeline("copy", [Source(THING)], dict, Target(CONFIG_MAP), informers=fake.informers))
    with pytest.raises(ConfigError, match="a SourceKit must see all"):
        manager.add(SourceKit("log", [Source(THING)], print, informers=fake.informers))
    with pytest.raises(ConfigError, match="With needs_lease=False, it runs in each replica"):
        manager.add_task(print)


@pytest.mark.parametrize(
    ("name", "count", "problem"),
    [("lock", 0, "from 1 to 64, not 0"), ("lock", 65, "not 65"), ("lock", "2", "not '2'"), ("x" * 64, 2, "63 char")],
)
def test_settings_that_cannot_work_are_refused(name, count, problem):
    with pytest.raises(ValueError, match=problem):
        LeaderElection(name, shards=count)
