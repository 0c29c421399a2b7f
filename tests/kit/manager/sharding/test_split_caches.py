"""Managers with their real threads on the fake cluster, whose caches are split by two shards."""

import threading

import pytest

from benchmarks.deployment import total
from kit import Context, ControllerKit, Operator
from kit.manager.election.elector import LEASE
from kit.manager.sharding.shard import shard_of
from kit.runtime.facade import core_of
from kit.testing import wait_for
from tests.kit.manager.conftest import Scripted
from tests.support.kinds import CONFIG_MAP, SECRET, THING
from tests.support.transports import about, intercept

NAMES = [f"thing-{number}" for number in range(8)]
OF_SHARD = [[name for name in NAMES if shard_of(f"default/{name}", 2) == shard] for shard in (0, 1)]


@pytest.fixture
def things(fake):
    return {name: fake.create(THING, name, spec={}) for name in NAMES}


def add_kit(rig, script=lambda thing: None, *, sharded=True):
    informer = rig.manager.informers.informer(THING, sharded=sharded)
    rig.manager.add(kit := ControllerKit(Scripted("things", script), rig.client, informer))
    return kit


def cached(rig, kind):
    return total(rig.manager.registry, "controller_kit_informer_objects", kind=kind.name)


def shard_held_by(fake, identity):
    """Waits until the two shards have two holders."""

    def holders():
        found = [(fake.find(LEASE, f"lock.shard-{n}") or {}).get("spec", {}).get("holderIdentity") for n in (0, 1)]
        return all(found) and found[0] != found[1] and found

    return wait_for(holders).index(identity)


def test_a_replica_frees_the_shard_that_it_gives_up_and_loads_it_when_it_comes_back(fake, new_rig, things):
    a, b = (new_rig(elect=True, identity=name, shards=2) for name in "ab")
    by_a, by_b, gone = [], [], []
    add_kit(a, lambda thing: by_a.append(thing.name)).handler.on_gone = lambda namespace, name: gone.append(name)
    add_kit(b, lambda thing: by_b.append(thing.name))
    a.start()
    wait_for(lambda: set(by_a) == set(NAMES))

    b.start()
    moved = OF_SHARD[shard_held_by(fake, "b")]
    wait_for(lambda: (cached(a, THING), cached(b, THING)) == (len(NAMES) - len(moved), len(moved)))
    wait_for(lambda: set(by_b) == set(moved))
    assert gone == []

    fake.user.delete(things[moved[0]])
    wait_for(lambda: gone == moved[:1])
    by_a.clear()
    b.manager.stop()
    wait_for(lambda: set(by_a) >= set(moved[1:]))
    assert cached(a, THING) == len(NAMES) - 1


@pytest.mark.parametrize("sharded", [True, False], ids=["split cache", "whole cache"])
def test_its_own_shard_hears_of_changes_while_it_lists_for_a_dead_replicas_shard(
    fake, new_rig, things, mocker, sharded
):
    lease = LEASE.new("lock.shard-1", namespace="default", metadata={"labels": {"controller-kit/election": "lock"}})
    fake.user.create(lease | {"spec": {"holderIdentity": "dead", "leaseDurationSeconds": 9000, "leaseTransitions": 0}})
    rig, texts, is_listing = new_rig(elect=True, shards=2), {}, threading.Event()
    add_kit(rig, lambda thing: texts.update({thing.name: thing["spec"].get("text")}), sharded=sharded)
    rig.start()
    wait_for(lambda: sorted(texts) == OF_SHARD[0])

    def slow_list(request, real):
        response = real(request)
        is_listing.set()
        rig.release.wait(120)
        return response

    intercept(mocker, rig.client, about("things", "GET"), slow_list)
    fake.user.patch(lease, {"spec": {"holderIdentity": ""}})
    assert is_listing.wait(60)
    for name in (OF_SHARD[1][0], OF_SHARD[0][0]):
        fake.user.patch(things[name], {"spec": {"text": "new"}})

    wait_for(lambda: texts[OF_SHARD[0][0]] == "new")
    assert sorted(texts) == OF_SHARD[0]
    rig.release.set()
    wait_for(lambda: sorted(texts) == NAMES)
    assert sorted(name for name, text in texts.items() if text) == sorted(each[0] for each in OF_SHARD)


def test_a_key_of_another_shard_that_is_enqueued_is_neither_fetched_nor_taken_for_gone(fake, new_rig, things):
    a, b = (new_rig(elect=True, identity=name, shards=2) for name in "ab")
    synced, gone = [], []
    kit = add_kit(a, lambda thing: synced.append(thing.name))
    kit.handler.on_gone = lambda namespace, name: gone.append(name)
    add_kit(b)
    a.start()
    wait_for(lambda: set(synced) == set(NAMES))
    b.start()
    ours = shard_held_by(fake, "a")
    wait_for(lambda: (cached(a, THING), cached(b, THING)) == (len(OF_SHARD[ours]), len(OF_SHARD[1 - ours])))
    before = fake.requests().count("list things")
    synced.clear()

    kit.enqueue([things[OF_SHARD[1 - ours][0]], things[OF_SHARD[ours][0]]])

    wait_for(lambda: OF_SHARD[ours][0] in synced)
    assert (gone, fake.requests().count("list things")) == ([], before)


def test_an_operator_splits_its_own_kind_and_its_children_and_keeps_what_it_reads_whole(fake, new_rig, things, caplog):
    operator = Operator("copier")

    @operator.controller(THING, owns=[CONFIG_MAP], reads=[SECRET])
    def copy(ctx: Context) -> None:
        ctx.apply(CONFIG_MAP.new(ctx.obj.name, data={"secrets": str(len(ctx.list(SECRET, metadata_only=True)))}))

    for name in NAMES:
        fake.create(SECRET, name)
    rigs = {name: new_rig(elect=True, identity=name, shards=2, debug_address="127.0.0.1:0") for name in "ab"}
    for rig in rigs.values():
        rig.manager.add(operator(rig.manager.informers))
        rig.start()

    for name, rig in rigs.items():
        own = len(OF_SHARD[shard_held_by(fake, name)])
        wait_for(lambda rig=rig, own=own: [cached(rig, kind) for kind in (THING, CONFIG_MAP, SECRET)] == [own, own, 8])
    assert [each["data"] for each in fake.user.list(CONFIG_MAP)] == [{"secrets": "8"}] * 8
    assert "its own shards for: ConfigMap with controller-kit/managed-by=copier, Thing\n" in caplog.text
    assert "caches every object for: Secret. " in caplog.text
    fake.user.delete(CONFIG_MAP.new(NAMES[0], namespace="default"))
    wait_for(lambda: fake.find(CONFIG_MAP, NAMES[0]))
    report = rigs["a"].manager._inquiry().about("thing", OF_SHARD[shard_held_by(fake, "b")][0], "")
    assert [(each.state, each.ask) for each in report.controllers] == [("other-replica", "b")]
    assert report.tree.note == "only another replica caches it and its children"


def test_what_the_syncs_of_a_shard_have_read_is_forgotten_when_the_shard_moves(fake, new_rig, things):
    operator = Operator("reader")

    @operator.controller(THING, reads=[SECRET])
    def read(ctx: Context) -> None:
        ctx.get(SECRET, ctx.obj.name)

    a, b = (new_rig(elect=True, identity=name, shards=2) for name in "ab")
    [kit] = operator(a.manager.informers)
    a.manager.add(kit)
    b.manager.add(operator(b.manager.informers))
    readers = core_of(kit).read_tracker._by_reader
    a.start()
    wait_for(lambda: len(readers) == len(NAMES))

    b.start()

    kept = [f"default/{name}" for name in OF_SHARD[shard_held_by(fake, "a")]]
    wait_for(lambda: sorted(readers.copy()) == kept)
