import functools

import pytest

from examples.postgres.kinds import DATABASE, ROLE, crds
from examples.postgres.managers import postgres_kits
from kit.testing import SETTLE, Simulation
from tests.support.kinds import SECRET
from tests.support.postgres import FakeServer
from tests.support.sampling import run_a_sample


def a_whole_life(world):
    world.create(DATABASE, "d", spec={"role": "r"})
    world.create(ROLE, "r", spec={})
    yield
    world.patch(DATABASE, "d", spec={"encoding": "LATIN1"})
    world.patch(ROLE, "r", spec={"name": "renamed", "passwordVersion": 2})
    yield
    world.delete(ROLE, "r")
    world.delete(DATABASE, "d")


def a_name_is_handed_on(world):
    world.create(ROLE, "r", spec={})
    world.create(DATABASE, "first", spec={"role": "r", "name": "one"})
    yield SETTLE
    world.create(DATABASE, "second", spec={"role": "r", "name": "one"})
    yield
    world.delete(DATABASE, "first")


def nothing_is_made_twice(world):
    return set(world.outside.made.values()) <= {1}


def nothing_is_leaked(world):
    uids = {each.uid for kind in (ROLE, DATABASE) for each in world.list(kind)}
    return world.outside.roles.keys() | world.outside.databases.keys() <= uids


def nothing_is_left(world):
    return (world.outside.state(), world.list(SECRET)) == ({"roles": [], "databases": []}, [])


@pytest.fixture
def simulation(mocker):
    mocker.patch("examples.postgres.passwords._ROUNDS", 1)
    build, invariants = (
        functools.partial(postgres_kits, key=b"k", host="db"),
        [nothing_is_made_twice, nothing_is_leaked],
    )
    return functools.partial(Simulation, build, crds=crds(), outside=FakeServer, invariants=invariants, quiet_period=70)


def test_faults_at_writes_and_calls_leak_nothing_and_make_nothing_twice(simulation):
    assert run_a_sample(simulation(a_whole_life, end_check=nothing_is_left), every=5, seeds=10) > 60


def test_under_random_faults_a_name_ends_up_with_the_object_that_waits_for_it(simulation):
    # A password comes from a UID, and a crash just after a call loses the note of it.
    masks = ["Secret:data.password", "Secret:data.uri", "metadata.annotations[postgres.example.com/last-applied-spec]"]
    # A role that is deleted while its database stays waits for it, and is meant to.
    handing_on = simulation(a_name_is_handed_on, masks=masks, without_faults=["recreate"])

    for seed in range(1, 40):
        handing_on.replay(seed)

    assert "creates Secret second-postgres" in str(handing_on.trace(0))
