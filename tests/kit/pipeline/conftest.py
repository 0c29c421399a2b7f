import pytest

from tests.support.kinds import all_crds
from tests.support.pipelines import Rig


@pytest.fixture
def fake_world(fake_world):
    fake_world.install(*all_crds())
    return fake_world


def rig_on(request):
    world = request.getfixturevalue("real_world" if request.param == "real" else "fake_world")
    return Rig(world, of_views=request.param == "views")


@pytest.fixture(params=["views", "fake", pytest.param("real", marks=pytest.mark.cluster)])
def rig(request):
    return rig_on(request)


@pytest.fixture(params=["fake", pytest.param("real", marks=pytest.mark.cluster)])
def native(request):
    return rig_on(request)


@pytest.fixture
def in_memory(fake_world):
    return Rig(fake_world, of_views=True)
