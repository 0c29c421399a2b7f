import pytest

from kit.testing import FakeWorld
from tests.support.components import Owner


@pytest.fixture
def owner(cluster):
    with FakeWorld(cluster) as world:
        yield Owner(world)


@pytest.fixture(params=["fake", pytest.param("real", marks=pytest.mark.cluster)])
def any_owner(request):
    return request.getfixturevalue("owner") if request.param == "fake" else Owner(request.getfixturevalue("real_world"))
