"""The runs of a simulation share the results of their writes to the fake cluster."""

import pytest

from benchmarks.scenarios import simulations
from kit.kinds import CONFIG_MAP, NAMESPACE, SERVICE
from kit.runtime import ApiError
from kit.runtime.facade import core_of
from kit.testing import FakeCluster
from kit.testing.fake import writes
from kit.testing.fake.writes import KnownWrites

SETTINGS = CONFIG_MAP.new("settings", namespace="shop", data={"size": "1"})


@pytest.fixture
def known():
    return KnownWrites()


@pytest.fixture
def new_client(known):
    """Each client has a cluster of its own, and the clusters share what is known."""

    def make():
        cluster = FakeCluster()
        core_of(cluster).writes.known = known
        return cluster.client()

    return make


def histories(scenario):
    simulation = simulations()[scenario]
    storages = (simulation._outcome(seed).run.environment.storage for seed in range(-5, 15))
    return [[each.new and each.new.shown() for each in storage.since(1)] for storage in storages]


@pytest.mark.parametrize("scenario", ["a_member_moves_to_another_env", "others_write_to_the_pools"])
def test_each_run_stores_the_same_bytes_as_if_nothing_were_known(scenario, mocker):
    prepared = mocker.spy(writes.Writes, "_prepared")
    found, prepared_when_shared = histories(scenario), prepared.call_count

    mocker.patch.object(writes, "REMEMBERED", 0)

    assert found == histories(scenario)
    assert prepared_when_shared < prepared.call_count - prepared_when_shared


def test_only_the_latest_writes_are_kept(new_client, known, mocker):
    mocker.patch.object(writes, "REMEMBERED", 3)
    client = new_client()

    for number in range(5):
        client.create(CONFIG_MAP.new(f"map-{number}", namespace="shop"))

    assert [stored.obj.name for stored, _ in known.values()] == ["map-2", "map-3", "map-4"]


def test_what_one_run_does_to_an_object_does_not_reach_the_next(new_client):
    first = new_client()
    reply = first.create(SETTINGS)
    expected = reply.copy()
    reply["data"]["size"] = "2"
    first.update(reply)
    first.delete(reply)

    assert new_client().create(SETTINGS) == expected


def test_a_known_create_gets_the_time_and_the_uid_of_its_own_run(new_client):
    first, later, busier = new_client(), new_client(), new_client()
    later.clock.advance(60)
    busier.create(CONFIG_MAP.new("other", namespace="shop"))

    usual = first.create(SETTINGS)

    assert later.create(SETTINGS).metadata["creationTimestamp"] > usual.metadata["creationTimestamp"]
    assert busier.create(SETTINGS).uid != usual.uid


@pytest.mark.parametrize(("obstacle", "status"), [(SETTINGS, 409), (NAMESPACE.new("shop"), 404)])
def test_a_known_create_is_refused_if_its_name_is_taken_or_its_namespace_is_gone(new_client, obstacle, status):
    first, second = new_client(), new_client()
    first.create(CONFIG_MAP.new("other", namespace="shop"))
    first.create(SETTINGS)
    second.create(obstacle)
    if obstacle.kind == NAMESPACE:
        second.delete(obstacle)

    with pytest.raises(ApiError) as caught:
        second.create(SETTINGS)

    assert caught.value.status == status


def test_a_write_that_depends_on_other_objects_is_worked_out_each_time(new_client):
    def service(name, **port):
        return SERVICE.new(name, namespace="shop", spec={"type": "NodePort", "ports": [{"port": 80, **port}]})

    first, second = new_client(), new_client()
    first.create(service("other", nodePort=30001))
    first.create(service("web", nodePort=30002))
    second.create(service("other", nodePort=30002))

    with pytest.raises(ApiError, match="already allocated"):
        second.create(service("web", nodePort=30002))
