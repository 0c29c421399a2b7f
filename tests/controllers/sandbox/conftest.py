import pytest

from controllers.sandbox.handler import sandbox_kit
from tests.support.sandbox import Sandboxes


def started(world):
    world.start(sandbox_kit(world.informers))
    return Sandboxes(world)


@pytest.fixture
def boxes(world):
    """The controller, running on each of the two clusters."""
    return started(world)


@pytest.fixture
def stepped(fake):
    """The controller on the fake cluster only, for tests that decide what happens between its steps."""
    return started(fake)
