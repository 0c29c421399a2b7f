import pytest

from tests.support.lifecycle import Rig


@pytest.fixture
def rig(fake_world):
    return Rig(fake_world)


@pytest.fixture
def either(any_world):
    """On the fake cluster and on the real one."""
    return Rig(any_world)
