"""After etcd is restored from a backup, caches become right again. Short of that, the checks cause no new list."""

import json
import logging

import pytest

from kit import Client
from kit.client import Response
from kit.runtime import TransportError
from kit.testing import FakeCluster, FakeInformers
from tests.support.kinds import CONFIG_MAP, SECRET
from tests.support.transports import Chunks, intercept


class Restorable:
    """A transport to a fake cluster. A second fake cluster gets the same writes, until it is taken as the backup."""

    def __init__(self, clock):
        self.cluster, self._mirror = FakeCluster(clock=clock), FakeCluster(clock=clock)
        self.is_down, self.requests, self._streams = False, [], []
        self.user = Client(self, clock=clock)

    def back_up(self):
        backup, self._mirror = self._mirror, None
        return backup

    def cut(self):
        for stream in self._streams:
            stream.read = Chunks(TransportError("reset", dropped=True)).read

    def request(self, request):
        if self.is_down:
            raise TransportError("refused")
        self.requests.append(request)
        if self._mirror and request.method != "GET":
            self._mirror.client().transport.request(request)
        response = self.cluster.client().transport.request(request)
        self._streams += filter(None, [response.stream])
        return response

    stream = request


class Rig:
    def __init__(self, clock):
        self.clock, self.server, self.heard = clock, Restorable(clock), []
        self.user, self.client = self.server.user, Client(self.server, clock=clock)
        self.informers = FakeInformers(self.client)
        self.informer = self.informers.informer(CONFIG_MAP)
        self.informer.subscribe(self._hear)

    def _hear(self, change):
        assert not change.resync
        self.heard.append(f"{change.type} {change.object.name}")

    def write(self, name, value, client=None):
        return (client or self.user).apply(CONFIG_MAP.new(name, namespace="n", data={"k": value})).object

    def churn(self, writes):
        for _ in range(writes):
            self.user.create(SECRET.new("", namespace="n", metadata={"generateName": "s"}))

    def run(self, seconds):
        for _ in range(seconds):
            self.informers.deliver()
            self.clock.advance(1)

    def outage(self, seconds):
        self.server.cut()
        self.server.is_down = True
        self.run(seconds)
        self.server.is_down = False

    def restore(self, backup):
        """A restarted API server has no history from before its start."""
        self.server.cluster = backup
        backup.compact()
        self.heard.clear()

    def cached(self):
        return {each.name: each["data"]["k"] for each in self.informer.list()}

    def count(self, **query):
        return sum(query.items() <= each.query.items() for each in self.server.requests)


@pytest.fixture
def rig(clock):
    rig = Rig(clock)
    for name in ("changed", "deleted", "same"):
        rig.write(name, "old")
    rig.churn(3)
    rig.run(1)
    return rig


OLD = {"changed": "old", "deleted": "old", "same": "old"}


@pytest.mark.parametrize("writes_since", [0, 50], ids=["behind us", "past us again"])
@pytest.mark.parametrize("down_for", [0, 600], ids=["outage unseen", "long outage"])
def test_within_two_minutes_the_cache_is_right_and_subscribers_know(rig, caplog, down_for, writes_since):
    backup = rig.server.back_up()
    rig.churn(10)
    rig.write("changed", "lost")
    rig.write("lost", "lost")
    rig.client.delete(CONFIG_MAP.new("deleted", namespace="n"))
    rig.run(100)

    rig.outage(down_for)
    rig.restore(backup)
    rig.write("new", "new")
    rig.churn(writes_since)
    rig.run(120)

    assert rig.cached() == OLD | {"new": "new"}
    assert sorted(rig.heard) == ["added deleted", "added new", "deleted lost", "updated changed"]
    assert "may have been restored from a backup" in caplog.text


def test_a_restore_is_noticed_under_a_watch_that_stays_open(rig):
    backup = rig.server.back_up()
    rig.write("changed", "lost")
    rig.run(1)

    rig.restore(backup)
    rig.run(120)

    assert rig.cached() == OLD


def test_an_object_made_while_the_server_passes_our_bookmark_is_not_missed(rig):
    backup = rig.server.back_up()
    rig.churn(10)
    rig.run(100)

    rig.outage(5)
    rig.restore(backup)
    rig.write("new", "new")
    rig.churn(50)
    rig.run(120)

    assert rig.heard == ["added new"]


def test_a_version_that_is_given_out_twice_does_not_hide_a_change(rig):
    backup = rig.server.back_up()
    lost = rig.write("changed", "lost")
    rig.run(1)

    rig.outage(5)
    rig.restore(backup)
    assert rig.write("changed", "other").resource_version == lost.resource_version
    rig.run(120)

    assert (rig.cached()["changed"], rig.heard) == ("other", ["updated changed"])


def test_our_lost_writes_that_the_watch_never_showed_are_undone_and_told(rig):
    backup = rig.server.back_up()
    rig.server.cut()
    rig.write("changed", "lost", rig.client)
    rig.write("lost", "lost", rig.client)
    rig.client.delete(CONFIG_MAP.new("deleted", namespace="n"))

    rig.restore(backup)
    rig.run(120)

    assert rig.cached() == OLD
    assert rig.heard == ["deleted lost", "updated changed", "deleted deleted", "added deleted"]


def test_a_lost_deletion_is_undone_on_a_server_that_keeps_its_history(rig):
    backup = rig.server.back_up()
    rig.server.cut()
    rig.client.delete(CONFIG_MAP.new("deleted", namespace="n"))

    rig.outage(5)
    rig.server.cluster = backup
    rig.run(120)

    assert rig.cached() == OLD


def test_a_write_during_the_new_list_is_read_although_its_version_is_lower(rig, mocker):
    def slow_list(request, real):
        response = real(request)
        rig.write("changed", "new", rig.client)
        return response

    backup = rig.server.back_up()
    rig.churn(10)
    rig.write("changed", "lost", rig.client)
    rig.server.cut()
    rig.restore(backup)
    listed = intercept(mocker, rig.client, lambda request: request.query.get("limit") == "500", slow_list)

    for _ in range(20):
        rig.clock.advance(1)
        listed or rig.informer.step()

    assert (len(listed), rig.cached()["changed"]) == (1, "new")


def test_a_bookmark_from_the_past_does_not_hide_a_restore(rig, mocker):
    backup = rig.server.back_up()
    rig.write("changed", "lost")
    bookmark = json.dumps({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "2"}}}).encode() + b"\n"
    opened = intercept(mocker, rig.client, bool, Response(200, stream=Chunks(bookmark, None)), method="stream")
    while not opened:
        rig.run(1)

    rig.server.cluster = backup
    rig.run(120)

    assert rig.cached() == OLD


def test_each_renewed_watch_costs_one_list_of_one_object(rig):
    for number in range(10):
        rig.write("changed", str(number), rig.client)
        rig.run(75)

    assert rig.count(limit="500") == 1
    assert rig.count(limit="1") == rig.count(watch="true") - 1 >= 10


@pytest.mark.parametrize("down_for", [0, 100], ids=["cut", "outage"])
@pytest.mark.parametrize("since_the_list", ["nothing", "a change", "a deletion"])
def test_a_broken_connection_causes_no_list_and_repeats_no_change(rig, down_for, since_the_list):
    if since_the_list == "a change":
        rig.write("changed", "new")
    elif since_the_list == "a deletion":
        rig.user.delete(CONFIG_MAP.new("deleted", namespace="n"))
    rig.churn(3)
    rig.run(100)
    rig.heard.clear()

    rig.outage(down_for)
    rig.write("changed", "meanwhile")
    rig.run(120)

    assert (rig.heard, rig.count(limit="500")) == (["updated changed"], 1)


def test_a_cut_causes_no_list_when_the_last_change_has_been_compacted(rig):
    rig.run(100)
    rig.server.cluster.compact()

    rig.outage(0)
    rig.write("new", "new")
    rig.run(1)

    assert (rig.heard[-1], rig.count(limit="500")) == ("added new", 1)


def test_an_object_that_came_and_went_before_the_list_is_no_sign_of_a_restore(clock):
    rig = Rig(clock)
    rig.write("same", "old")
    rig.user.delete(rig.write("brief", "old"))
    rig.run(5)

    rig.outage(5)
    rig.run(120)

    assert (rig.heard, rig.count(limit="500")) == (["added same"], 1)


def test_a_server_that_lags_for_a_moment_causes_no_list(rig, mocker, caplog):
    lagging = Response(200, b'{"metadata": {"resourceVersion": "2"}, "items": []}')
    checks = intercept(mocker, rig.client, lambda request: request.query.get("limit") == "1", lagging)

    rig.run(120)

    assert (len(checks) > 1, rig.count(limit="500")) == (True, 1)
    assert not [record for record in caplog.records if record.levelno > logging.INFO]
