"""Pipelines under crashes, lost replies and stale caches."""

import pytest

from kit.pipeline import Pipeline, Source, Target, ViewStore
from kit.pipeline.views.readiness import ViewParticipant
from kit.testing import SETTLE, Simulation, SimulationError
from tests.support.kinds import CONFIG_MAP
from tests.support.pipelines import APART, FREE, free_crds, named


def build(informers):
    """Each Free names its outputs, which also say what the ConfigMap of the Free's name holds."""
    views = ViewStore()
    wanted, configs = views.kind("test", "Wanted"), Source(CONFIG_MAP)

    def join(obj):
        config = configs.get(obj.name, namespace=obj.namespace) or {}
        return [
            named(obj, name, spec={"by": obj.name}, status=config.get("data", {"n": "0"})) for name in obj["outputs"]
        ]

    def note(view):
        return named(view, view["spec"]["by"], metadata={"labels": {"produces": "yes"}})

    shared = {"informers": informers, "views": views}
    return [
        Pipeline("store", [Source(wanted)], lambda view: view, Target(APART), **shared),
        Pipeline("note", [Source(wanted)], note, Target(FREE, "Patcher"), **shared),
        Pipeline("join", [Source(FREE)], join, Target(wanted), lookups=[configs], **shared),
    ]


def scenario(user):
    user.create(FREE, "a", outputs=["shared", "old"])
    user.create(FREE, "b", outputs=["shared"])
    yield
    user.create(CONFIG_MAP, "b", data={"n": "1"})
    user.patch(FREE, "a", outputs=["new"])
    yield SETTLE
    user.create(FREE, "c", outputs=["brief"])
    yield
    user.delete(FREE, "c")
    user.patch(FREE, "a", outputs=[])


@pytest.mark.parametrize("workers", [1, 3])
def test_a_chain_with_a_join_an_updater_and_a_patcher_survives_faults(workers):
    assert Simulation(build, scenario, crds=free_crds(), workers=workers).run(seeds=30) > 100


def test_it_would_not_if_it_wrote_from_a_view_that_is_still_filling(mocker):
    mocker.patch.object(ViewParticipant, "awaited", return_value=[])

    with pytest.raises(SimulationError, match="A restart writes"):
        Simulation(build, scenario, crds=free_crds()).replay(0)
