"""An owner whose components a test sets, and resources whose statuses it dictates."""

from kit import ControllerHandler, ControllerKit
from kit.components import ReconcileContext, Static, Workload
from kit.objects import find_condition
from tests.support.kinds import CONFIG_MAP
from tests.support.pipelines import APART, FREE


def config(name, namespace="default", **data):
    return CONFIG_MAP.new(name, namespace=namespace, data=data)


def free(name, namespace="default", **fields):
    return FREE.new(name, namespace=namespace, **fields)


def saying(status, name="w", *, of=Workload, grace=None, namespace="default", **options):
    """Its reason is its name."""
    graceful = {"grace_status": lambda live: (grace, f"{name} is {grace}")} if grace else {}
    return of(free(name, namespace), converge_status=lambda operation, live: (status, name), **graceful, **options)


def static(name, **options):
    return Static(config(name), **options)


class Owner(ControllerHandler):
    """`build` returns the component for each sync of the object `owner`."""

    agent_name = "owner"
    kind = APART

    def __init__(self, world):
        self.world, self.build, self.metrics = world, None, None
        self.object = world.create(APART, "owner")
        world.add(self._kit)

    def _kit(self, informers):
        self.client = informers.client
        return ControllerKit(self, self.client, informers.informer(APART), [CONFIG_MAP, FREE])

    def sync(self, obj):
        with ReconcileContext(self.client, obj, recorder=self.recorder, metrics=self.metrics) as context:
            self.result = self.build().reconcile(context)
        return self.result

    def run(self, component):
        """One sync. Returns the reason and the message."""
        self.build = component if callable(component) else lambda: component
        self.world.sync(APART, "owner")
        return self.condition["reason"], self.condition["message"]

    @property
    def condition(self):
        return find_condition(self.world.find(APART, "owner").get("status"), "Ready")

    def names(self):
        return sorted(each.name for kind in (CONFIG_MAP, FREE) for each in self.world.list(kind))

    def writes(self):
        """Since the last time, apart from Events and the owner's status."""
        calls, self.world._asserted = self.world.calls()[self.world._asserted :], len(self.world.calls())
        return [str(each) for each in calls if each.is_write and each.resource not in ("events", "aparts/status")]
