import pytest

from controllers.sandbox.env.controller import env_kit
from controllers.sandbox.settings import Settings
from tests.support.sandbox import Sandboxes


def started(world):
    world.start(env_kit(world.informers, Settings(), sharded=True))
    return Sandboxes(world)


@pytest.fixture
def boxes(world):
    """The controller, running on each of the two clusters."""
    return started(world)


@pytest.fixture
def stepped(fake):
    """The controller on the fake cluster only, for tests that decide what happens between its steps."""
    return started(fake)
