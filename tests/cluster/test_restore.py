"""A real etcd goes back to a backup under running informers that write nothing."""

import threading

import pytest

from kit import InformerFactory
from kit.runtime import TransportError
from kit.testing import wait_for
from tests.support.backups import back_up, restore
from tests.support.kinds import CONFIG_MAP, SECRET


class Follower:
    """Informers of their own client, which can be kept from opening new connections."""

    def __init__(self, plane, stack, mocker):
        self.connected, client = threading.Event(), plane.client()
        self.connected.set()
        for method in ("request", "stream"):
            mocker.patch.object(client.transport, method, self._gated(getattr(client.transport, method)))
        self.informers = InformerFactory(client, namespace="default")
        self.informer, self.heard = self.informers.informer(CONFIG_MAP), set()
        self.informer.subscribe(lambda change: self.heard.add((change.type, change.object.name)))
        stack.enter_context(self.informers)

    def _gated(self, send):
        def gated(request):
            if not self.connected.is_set():
                raise TransportError("refused")
            return send(request)

        return gated

    def shows(self, **expected):
        wait_for(lambda: {each.name: each["data"]["k"] for each in self.informer.list()} == expected)


@pytest.fixture(autouse=True)
def _short_waits(mocker):
    mocker.patch("kit.informers.reflector.LONGEST_WAIT", 0.2)
    mocker.patch("kit.informers.reflector.REPLAY_SECONDS", 1)


def test_caches_follow_a_restore_whether_or_not_the_server_has_passed_them_again(own_plane, stack, mocker, tmp_path):
    def write(name, value):
        return user.apply(CONFIG_MAP.new(name, namespace="default", data={"k": value})).object

    def churn():
        return int(user.create(SECRET.new("", namespace="default", metadata={"generateName": "s"})).resource_version)

    user = own_plane.client()
    write("changed", "old")
    doomed = write("deleted", "old")
    early, late = Follower(own_plane, stack, mocker), Follower(own_plane, stack, mocker)
    back_up(own_plane, tmp_path / "backup")
    for _ in range(60):  # more than the API server writes as it starts
        churn()
    user.delete(doomed)
    write("changed", "lost")
    reached = int(write("lost", "lost").resource_version)
    for each in (early, late):
        each.shows(changed="lost", lost="lost")
        each.heard.clear()

    late.connected.clear()
    restore(own_plane, tmp_path / "backup")
    user = own_plane.client()
    assert int(write("new", "new").resource_version) < reached
    early.shows(changed="old", deleted="old", new="new")
    while churn() < reached + 10:
        pass
    late.connected.set()
    late.shows(changed="old", deleted="old", new="new")

    expected = {("updated", "changed"), ("added", "deleted"), ("deleted", "lost"), ("added", "new")}
    wait_for(lambda: early.heard == late.heard == expected)


def test_the_real_servers_history_confirms_a_cache_after_an_outage(real, mocker, caplog):
    real.create(CONFIG_MAP, "listed", data={"k": "<&>"})
    real.user.delete(real.create(CONFIG_MAP, "brief"))
    informer = real.informers.informer(CONFIG_MAP)
    informer.step()
    lists = mocker.spy(informer._store.parts[0], "replace")
    real.create(CONFIG_MAP, "meanwhile")
    mocker.patch.object(real.client.transport, "stream", side_effect=TransportError("refused"))
    informer.step()
    mocker.stop(real.client.transport.stream)

    wait_for(lambda: informer.step() and informer.get("meanwhile", namespace=real.namespace))

    assert (lists.call_count, "restored" in caplog.text) == (0, False)
