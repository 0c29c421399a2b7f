import pytest

from kit import ControllerHandler, ControllerKit
from tests.support.kinds import CONFIG_MAP, THING


class Recording(ControllerHandler):
    """Notes what it syncs, and ends each sync with the next of `outcomes`: an error to raise or a value to return."""

    agent_name, kind = "thing-controller", THING

    def __init__(self):
        self.synced, self.outcomes = [], []

    def sync(self, thing):
        self.synced.append(thing.name)
        outcome = self.outcomes.pop(0) if self.outcomes else None
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def take(self):
        taken, self.synced = self.synced, []
        return taken


@pytest.fixture
def handler():
    return Recording()


@pytest.fixture
def build(fake, handler):
    def build(**options):
        informer = fake.informers.informer
        return ControllerKit(handler, fake.client, informer(handler.kind), [CONFIG_MAP], **options)

    return build
