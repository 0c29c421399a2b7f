import pytest

from kit.testing import ControlPlane
from tests.support.processes import Process


@pytest.fixture
def spawn(tmp_path):
    started = []

    def spawn(*arguments, env=None):
        started.append(Process(tmp_path / f"{len(started)}.log", *arguments, env=env))
        return started[-1]

    yield spawn
    for process in started:
        process.kill()
        print(process.log)


@pytest.fixture
def own_plane(control_plane):
    """An empty one that the test may break. The shared one has already settled whether to skip."""
    with ControlPlane() as plane:
        yield plane
