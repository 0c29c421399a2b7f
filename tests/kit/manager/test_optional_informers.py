import pytest

from kit import Kind
from kit.objects import custom_resource_definition
from kit.testing import wait_for
from tests.support.kinds import THING, ThingSpec

EXTRA = Kind("extra.example/v1", "Extra")


@pytest.mark.parametrize("options", [{}, {"elect": True}, {"elect": True, "shards": 2}], ids=str)
def test_an_absent_optional_kind_delays_neither_readiness_nor_the_first_sync(new_rig, cluster, options):
    cluster.client().create(THING.new("a", namespace="default", spec={}))
    rig, synced = new_rig(**options), []
    rig.manager.informers.informer(EXTRA, optional=True)
    rig.add(synced.append)

    rig.start()

    wait_for(lambda: synced)
    assert rig.get("/readyz")[0] == 200


def test_a_new_leader_asks_again_about_an_absent_kind_before_its_first_sync(new_rig, cluster, mocker):
    mocker.patch("kit.informers.reflector.ABSENT_WAITS", (3000, 3000))
    cluster.client().create(THING.new("a", namespace="default", spec={}))
    leader, standby, led, seen = new_rig(elect=True), new_rig(elect=True, identity="standby"), [], []
    leader.add(led.append)
    leader.start()
    wait_for(lambda: led)
    extras = standby.manager.informers.informer(EXTRA, optional=True)
    standby.add(lambda thing: seen.append(extras.is_served))
    standby.start()
    wait_for(lambda: extras.has_synced)

    cluster.install(custom_resource_definition(EXTRA, plural="extras", spec=ThingSpec))
    leader.manager.stop()

    assert wait_for(lambda: seen)[0] is True
