"""A handler that is just a function, and what it leaves on an object."""

from kit import ControllerHandler
from tests.support.kinds import THING


class Calling(ControllerHandler):
    def __init__(self, function, kind=THING, agent_name="ours"):
        self.function, self.kind, self.agent_name = function, kind, agent_name

    def sync(self, obj):
        return self.function(obj)


def warnings(world, kind, name):
    return [(each.reason, each.message) for each in world.events(world.new(kind, name)) if each.type == "Warning"]
