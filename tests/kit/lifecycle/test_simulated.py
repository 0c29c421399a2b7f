"""A cloud whose creates and deletes take time, and whose create is not idempotent."""

import pytest

from kit import ControllerKit
from kit.lifecycle import (
    ApplyResponse,
    DeleteResult,
    LifecycleHandler,
    ReconcileParameters,
    VerifyResponse,
)
from kit.testing import Simulation, SimulationError
from tests.support.lifecycle import CRATE, FINALIZER, crds


class Cloud:
    def __init__(self):
        self.things = []

    def state(self):
        return [each[1:] for each in self.things]

    def find(self, tag):
        """Each look moves it on by one phase."""
        for thing in [each for each in self.things if each[0] == tag]:
            phase, thing[2] = thing[2], "up"
            if phase == "going":
                self.things.remove(thing)
            return thing[1], phase
        return None, None

    def order(self, tag, text):
        self.things.append([tag, text, "coming"])

    def cancel(self, tag):
        for thing in self.things:
            thing[2] = "going" if thing[0] == tag else thing[2]


class Crates:
    def __init__(self, cloud):
        self.cloud = cloud

    def tag(self, spec):
        return spec.instance.uid

    def verify(self, spec):
        text, phase = self.cloud.find(self.tag(spec))
        if phase != "up":
            return {
                None: VerifyResponse.MISSING,
                "coming": VerifyResponse.IN_PROGRESS,
                "going": VerifyResponse.DELETING,
            }[phase]
        return VerifyResponse.READY if text == spec.instance["spec"]["text"] else VerifyResponse.RECREATE_REQUIRED

    def create(self, spec):
        self.cloud.order(spec.instance.uid, spec.instance["spec"]["text"])
        return ApplyResponse.awaiting_verification(spec.instance.uid)

    update = create

    def delete(self, spec):
        self.cloud.cancel(spec.instance.uid)
        return DeleteResult.AWAITING_VERIFICATION


class ByPayload(Crates):
    def tag(self, spec):
        return spec.payload


def scenario(world):
    world.create(CRATE, "c", spec={"text": "a"})
    yield
    world.patch(CRATE, "c", spec={"text": "b"})
    yield
    world.delete(CRATE, "c")


def one_thing_for_each_object_at_most(world):
    tags = [tag for tag, *_ in world.outside.things]
    return len(tags) == len(set(tags)) and set(tags) <= {each.uid for each in world.list(CRATE)}


def simulation(manager):
    def build(informers, cloud):
        timers = ReconcileParameters(requeue_after=1, missing_grace=3)
        handler = LifecycleHandler(informers.client, CRATE, manager(cloud), FINALIZER, parameters=timers, completion=id)
        return ControllerKit(handler, informers.client, informers.informer(CRATE))

    return Simulation(
        build,
        scenario,
        crds=crds()[:1],
        outside=Cloud,
        invariants=[one_thing_for_each_object_at_most],
        end_check=lambda world: not world.outside.things and not world.list(CRATE),
    )


def test_create_recreate_and_delete_survive_faults_at_writes_and_calls():
    assert "Recreating" in str(simulation(Crates).trace(0))
    assert simulation(Crates).run(seeds=50) > 200


def test_but_not_if_verify_needs_the_payload():
    with pytest.raises(SimulationError, match="one_thing_for_each_object_at_most"):
        simulation(ByPayload).run(seeds=0)
