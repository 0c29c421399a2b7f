import gc
import itertools

import pytest
from hypothesis import HealthCheck, settings

from kit.testing import FakeClock, FakeCluster
from kit.testing.binaries import KUBERNETES, wanted_version
from tests.support.kinds import all_crds
from tests.support.worlds import SteppedWorld, ThreadedWorld

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

gc.set_threshold(50_000)  # or the simulations would spend much of their time collecting

_namespaces = (f"test-{number}" for number in itertools.count())

# Each file runs in one process. These take long, and would keep the other processes waiting if they started last.
START_FIRST = (
    "tests/known_bugs/",
    "tests/examples/test_explored.py",
    "tests/kit/testing/explorer/",
    "tests/kit/testing/test_simulation.py",
)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(START_FIRST))


def pytest_runtest_setup(item):
    if (needs := item.get_closest_marker("needs_kubernetes")) and item.get_closest_marker("cluster"):
        oldest, why = needs.args
        if minor(wanted_version() or KUBERNETES) < minor(oldest):
            pytest.skip(f"needs Kubernetes {oldest}: {why}")


def minor(version):
    return int(version.split(".")[1])


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def cluster(clock):
    return FakeCluster(*all_crds(), clock=clock)


@pytest.fixture(scope="session")
def control_plane(control_plane):
    control_plane.install(*all_crds())
    control_plane.start_controllers()
    return control_plane


@pytest.fixture
def fake(cluster):
    return SteppedWorld(cluster)


@pytest.fixture
def real(control_plane):
    with ThreadedWorld(control_plane, next(_namespaces)) as world:
        yield world


@pytest.fixture(params=["fake", pytest.param("real", marks=pytest.mark.cluster)])
def world(request):
    """Runs a test on both clusters, which holds the fake to what the real one does."""
    return request.getfixturevalue(request.param)
