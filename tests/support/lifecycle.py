"""A lifecycle handler whose manager answers as the test says."""

from msgspec import Struct

from kit import ControllerKit, Kind
from kit.lifecycle import (
    ApplyResponse,
    DeleteResult,
    Dependency,
    DependencyDefinitions,
    LifecycleHandler,
    LifecycleStatus,
    ReconcileParameters,
    VerifyResponse,
)
from kit.objects import custom_resource_definition, timestamp

CRATE, SHELF = Kind("outside.example/v1", "Crate"), Kind("outside.example/v1", "Shelf")
FLAT = Kind("outside.example/v1", "Flat")  # its status is no subresource
FINALIZER = "outside.example/crate"
PERMISSIONS, LAST_APPLIED = "outside.example/access-permissions", "outside.example/last-applied-spec"
POLL, SUCCESS, FAILURE, GRACE = 30, 600, 300, 60


class Spec(Struct):
    text: str | None = None
    owner: str | None = None
    needs: list[str] | None = None


def crds():
    found = [
        custom_resource_definition(kind, plural=f"{kind.name.lower()}s", spec=Spec, status=LifecycleStatus)
        for kind in (CRATE, SHELF, FLAT)
    ]
    del found[-1]["spec"]["versions"][0]["subresources"]
    return found


def needs(obj):
    """Each is written as `Kind name` or `Kind namespace/name`."""

    def dependency(text):
        kind, key = text.split()
        return Dependency(Kind(CRATE.api_version, kind), *reversed(key.split("/")))

    spec = obj["spec"]
    return DependencyDefinitions(
        spec.get("owner") and dependency(spec["owner"]), [*map(dependency, spec.get("needs", ()))]
    )


class Manager:
    """An answer is a value, an error to raise, or a function of the spec. With none, it is an honest store."""

    def __init__(self):
        self.calls, self.specs, self.answers, self.things = [], [], {}, {}

    def _answer(self, name, spec, honest):
        self.calls.append(name)
        self.specs.append(spec)
        answer = self.answers.get(name, honest)
        answer = answer(spec) if callable(answer) else answer
        if isinstance(answer, Exception):
            raise answer
        return answer

    def look(self, spec):
        if (found := self.things.get(spec.instance.uid)) is None:
            return VerifyResponse.MISSING
        return VerifyResponse.READY if found == spec.instance["spec"] else VerifyResponse.UPDATE_REQUIRED

    def put(self, spec):
        self.things[spec.instance.uid] = spec.instance["spec"]
        return ApplyResponse.SUCCEEDED

    def drop(self, spec):
        self.things.pop(spec.instance.uid, None)
        return DeleteResult.SUCCEEDED

    def verify(self, spec):
        return self._answer("verify", spec, self.look)

    def create(self, spec):
        return self._answer("create", spec, self.put)

    def update(self, spec):
        return self._answer("update", spec, self.put)

    def delete(self, spec):
        return self._answer("delete", spec, self.drop)

    def run(self, obj):
        return self._answer("completion", obj, None)


class Rig:
    def __init__(self, world):
        self.world, self.manager, self.kind = world, Manager(), CRATE
        world.install(*crds())

    def start(self, kind=CRATE, **options):
        timers = ReconcileParameters(
            requeue_after=POLL, requeue_after_success=SUCCESS, requeue_after_failure=FAILURE, missing_grace=GRACE
        )
        options = {"parameters": timers, "completion": self.manager.run, "dependencies": needs} | options

        def build(informers):
            self.handler = LifecycleHandler(informers.client, kind, self.manager, FINALIZER, **options)
            return ControllerKit(self.handler, informers.client, informers.informer(kind))

        self.kind = kind
        self.world.add(build)
        return self

    def answer(self, **answers):
        self.manager.answers = answers
        return self

    def create(self, name="c", permissions=None, **spec):
        annotations = {} if permissions is None else {PERMISSIONS: permissions}
        self.world.create(self.kind, name, spec=spec, metadata={"annotations": annotations})
        self.world.settle()
        return self.obj(name)

    def place(self, state, permissions="", age=0, **status):
        """An object that was left in this state, and has not been synced since."""
        metadata = {"finalizers": [FINALIZER], "annotations": {PERMISSIONS: permissions}}
        self.world.create(self.kind, "c", spec={}, metadata=metadata)
        status = {"state": state, "observedGeneration": 1, "since": timestamp(self.world.clock.time() - age)} | status
        self.world.patch(self.kind, "c", status=status)

    def sync(self):
        """Once, by itself. Gives the calls, the state, the delay and the Events."""
        self.world.informers.deliver()
        before = self.obj()
        try:
            delay = self.handler.sync(self.handler.informer.get("c", namespace=self.world.namespace)).requeue_after
        except Exception as error:
            delay = type(error)
        while self.handler.recorder.step():
            pass
        events = [f"{'!' * (each.type == 'Warning')}{each.reason}" for each in self.world.events(before)]
        return " ".join(self.calls()), self.obj() and self.state(), delay, " ".join(events)

    def edit(self, name="c", **fields):
        self.world.patch(self.kind, name, **fields)
        self.world.settle()

    def calls(self):
        """Since it was last asked."""
        calls, self.manager.calls = self.manager.calls, []
        return calls

    def obj(self, name="c"):
        return self.world.find(self.kind, name)

    def status(self, name="c"):
        return self.obj(name)["status"]

    def state(self, name="c"):
        return self.status(name)["state"]
