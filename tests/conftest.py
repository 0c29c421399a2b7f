import itertools
import os

import pytest
from hypothesis import HealthCheck, settings

from kit.testing import BinariesUnavailableError, ControlPlane, FakeClock, FakeCluster
from tests.support.kinds import all_crds
from tests.support.worlds import FakeWorld, RealWorld

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_namespaces = (f"test-{number}" for number in itertools.count())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "control_plane" in item.fixturenames:
            item.add_marker(pytest.mark.cluster)


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def cluster(clock):
    return FakeCluster(*all_crds(), clock=clock)


@pytest.fixture(scope="session")
def control_plane():
    try:
        plane = ControlPlane()
    except BinariesUnavailableError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no real API server: {error}")
    with plane:
        plane.install(*all_crds())
        plane.start_controllers()
        yield plane


@pytest.fixture
def fake(cluster):
    return FakeWorld(cluster)


@pytest.fixture
def real(control_plane):
    with RealWorld(control_plane, next(_namespaces)) as world:
        yield world


@pytest.fixture(params=["fake", pytest.param("real", marks=pytest.mark.cluster)])
def world(request):
    """Runs a test on both clusters, which holds the fake to what the real one does."""
    return request.getfixturevalue(request.param)
