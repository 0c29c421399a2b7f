"""A kind with conversion functions behaves on the fake cluster as it does on the real API server."""

import itertools

import pytest

from kit import Context, CustomResource, Operator
from kit.kinds import CONFIG_MAP
from kit.testing import SETTLE, FakeCluster, Simulation, explore
from tests.support.twins import Side, Twins
from tests.support.versions import SiteSpec, SiteSpecV1, SiteStatus, SiteStatusV1, disk, in_v1, site

MARK = "controller-kit/unconverted"
BAD_DISK = {"size": "10Gi", "image": "mine", "replicas": 7}

_names = (f"site-{number}" for number in itertools.count())


class SiteTwins(Twins):
    def __init__(self, control_plane, stored):
        self.v2 = site(f"stored-in-{stored}.test.example", storage_version=stored)
        self.v1 = in_v1(self.v2)
        self.disk = disk(self.v2.group, storage_version=stored)
        control_plane.install(self.v2.crd, self.disk.crd)
        namespace = f"sites-in-{stored}"
        self.fake, self.real = (
            Side(FakeCluster(self.v2.crd, self.disk.crd).client(), namespace),
            Side(control_plane.client(), namespace),
        )
        self.name = ""

    def apply(self, kind, manager, **fields):
        options = {"field_manager": manager, "subresource": "status" if "status" in fields else None}
        self.same(lambda side: side.client.apply(side.new(kind, self.name, **fields), **options).object)

    def patch(self, kind, **spec):
        self.same(lambda side: side.client.patch(side.new(kind, self.name), {"spec": spec}, field_manager="patcher"))

    def get(self, kind):
        return self.same(lambda side: side.get(kind, self.name))


@pytest.fixture(scope="module", params=["v1", "v2"])
def installed(control_plane, request):
    return SiteTwins(control_plane, request.param)


@pytest.fixture
def twins(installed):
    installed.name = next(_names)
    return installed


def test_an_edit_in_the_old_version_keeps_what_only_the_new_one_has(twins):
    ports = [{"name": "a", "port": 1, "protocol": "UDP"}, {"name": "b", "port": 2}]
    twins.apply(twins.v2, "user", spec={"hosts": ["a", "b"], "tls": {"secretName": "s"}, "ports": ports})
    twins.apply(twins.v2, "controller", status={"url": "u", "visits": 3})
    assert twins.get(twins.v1)["status"] == {"address": "u"}

    twins.patch(twins.v1, size=4, ports=[{"name": "c", "port": 3}, {"name": "a", "port": 9}])

    new = twins.get(twins.v2)
    ports = [{"name": "c", "port": 3}, {"name": "a", "port": 9, "protocol": "UDP"}]
    assert new["spec"] == {"hosts": ["a", "b"], "replicas": 4, "tls": {"secretName": "s"}, "ports": ports}
    assert (new["status"], new["metadata"].get("annotations")) == ({"url": "u", "visits": 3}, None)


def test_an_apply_removes_what_it_drops_while_others_write_in_the_other_version(twins):
    twins.apply(twins.v1, "user", spec={"host": "a", "size": 3, "legacy": "x"})
    twins.apply(twins.v2, "controller", status={"url": "u", "visits": 3})

    twins.apply(twins.v1, "user", spec={"host": "a"})

    assert twins.get(twins.v1)["spec"] == {"host": "a", "size": 1}
    assert twins.get(twins.v2)["status"] == {"url": "u", "visits": 3}


def test_an_applier_can_move_to_the_new_version_and_back(twins):
    twins.apply(twins.v1, "user", spec={"host": "a", "legacy": "x", "ports": [{"name": "a", "port": 1}]})
    twins.patch(twins.v1, size=7)

    twins.apply(twins.v2, "user", spec={"hosts": ["b", "c"], "tls": {"secretName": "s", "strict": True}})
    assert twins.get(twins.v1)["spec"] == {"host": "b", "size": 7}

    twins.apply(twins.v2, "user", spec={"hosts": ["b", "c"], "tls": {"secretName": "s"}})
    assert twins.get(twins.v2)["spec"] == {"hosts": ["b", "c"], "replicas": 7, "tls": {"secretName": "s"}}

    twins.apply(twins.v1, "user", spec={"host": "d"})
    assert twins.get(twins.v2)["spec"] == {"hosts": ["d", "c"], "replicas": 7}


def test_a_required_field_that_is_owned_in_the_other_version_does_not_cost_the_applier_its_own(twins):
    twins.apply(twins.v1, "user", spec={"host": "a", "size": 3})
    twins.apply(twins.v2, "other", spec={"hosts": ["a"]})

    twins.apply(twins.v1, "user", spec={"size": 3})

    assert twins.get(twins.v2)["spec"] == {"hosts": ["a"], "replicas": 3}


def test_a_spec_that_cannot_be_converted_fails_no_request_and_can_be_corrected(twins):
    twins.apply(twins.v1, "user", spec={"host": "broken"})
    twins.apply(twins.v2, "controller", status={"url": "u"})

    shown, original = twins.get(twins.v2), twins.get(twins.v1)
    assert shown["spec"] == {"replicas": 1}
    assert "to_v2 failed on the spec: ValueError" in shown["metadata"]["annotations"][MARK]
    assert (original["spec"], original["status"]) == ({"host": "broken", "size": 1}, {"address": "u"})

    twins.apply(twins.v1, "user", spec={"host": "a"})
    assert "annotations" not in twins.get(twins.v2)["metadata"]


def test_an_edit_in_the_hub_keeps_the_original_until_the_annotation_is_removed(twins):
    new, old = twins.disk, in_v1(twins.disk)
    twins.apply(old, "user", spec=BAD_DISK)

    for side in twins.fake, twins.real:
        obj = side.new(new, twins.name)
        side.client.patch(obj, {"spec": {"replicas": 3}}, subresource="scale")
        assert MARK in side.client.patch(obj, {"spec": {"size": 10}}).annotations
        assert side.get(old, twins.name)["spec"] == BAD_DISK

        assert not side.client.patch(obj, {"metadata": {"annotations": {MARK: None}}}).annotations
        assert side.get(old, twins.name)["spec"] == {"size": "10", "image": "mine", "replicas": 3}


def test_an_applier_that_moves_an_unconverted_object_to_the_hub_loses_neither_spec(twins):
    new, old = twins.disk, in_v1(twins.disk)
    twins.apply(old, "user", spec=BAD_DISK)
    twins.apply(new, "controller", status={"url": "u"})

    twins.apply(new, "user", spec={"size": 10, "image": "mine", "replicas": 7, "tier": "fast"})

    assert twins.get(new)["spec"] == {"size": 10, "image": "mine", "replicas": 7, "tier": "fast"}
    assert twins.get(old)["spec"] == BAD_DISK


def test_an_apply_that_drops_the_field_that_fails_keeps_the_others(twins):
    new, old = twins.disk, in_v1(twins.disk)
    twins.apply(old, "user", spec=BAD_DISK)
    twins.apply(new, "controller", status={"url": "u"})

    twins.apply(old, "user", spec={"image": "mine", "replicas": 7})

    shown = twins.get(new)
    assert (shown["spec"], shown["metadata"].get("annotations")) == ({"size": 1, "image": "mine", "replicas": 7}, None)


def test_a_status_that_cannot_be_converted_leaves_the_spec_alone_and_can_be_replaced(twins):
    twins.apply(twins.v1, "user", spec={"host": "a"})
    twins.apply(twins.v1, "old", status={"address": "broken"})
    twins.apply(twins.v2, "controller", status={"visits": 1})

    shown = twins.get(twins.v2)
    assert (shown["spec"], shown["status"]) == ({"hosts": ["a"], "replicas": 1}, {"visits": 1})
    assert shown["metadata"]["annotations"].keys() & {MARK, f"{MARK}-status"} == {f"{MARK}-status"}
    assert twins.get(twins.v1)["status"] == {"address": "broken"}

    twins.apply(twins.v2, "controller", status={"url": "u"})
    assert twins.get(twins.v1)["status"] == {"address": "u"}


def site_operator(kind):
    operator = Operator("sites")

    @operator.controller(kind, owns=[CONFIG_MAP])
    def sync(ctx: Context[SiteSpec, SiteStatus]) -> None:
        ctx.apply(CONFIG_MAP.new(ctx.obj.name, data={"spec": str(ctx.spec)}))
        ctx.status.visits = ctx.spec.replicas

    return operator


def test_a_release_in_the_new_version_keeps_the_status_and_the_children_of_the_old_release(any_world):
    new = site("released.test.example", storage_version="v1")
    first = Operator("sites")

    @first.controller(
        CustomResource(f"{new.group}/v1", "Site", spec=SiteSpecV1, status=SiteStatusV1), owns=[CONFIG_MAP]
    )
    def sync(ctx):
        ctx.apply(CONFIG_MAP.new(ctx.obj.name))
        ctx.status.address = "set only once"

    releases = [first]
    any_world.install(*first.crds)
    any_world.add(lambda informers: releases[-1](informers))
    any_world.create(in_v1(new), "a", spec={"host": "a"})
    any_world.create(in_v1(new), "b", spec={"host": "broken"})
    any_world.settle()
    child = any_world.assert_has(CONFIG_MAP, "a")

    any_world.install(new.crd)
    releases.append(site_operator(new))
    any_world.restart()
    any_world.settle()

    any_world.assert_has(new, "a", status={"url": "set only once", "visits": 1})
    any_world.assert_has(new, "b", status={"url": "set only once", "conditions": [{"reason": "InvalidSpec"}]})
    owner = {"apiVersion": new.api_version}
    any_world.assert_has(CONFIG_MAP, "a", metadata={"uid": child.uid, "ownerReferences": [owner]})


@pytest.fixture(params=["fake_world", pytest.param("real_world", marks=pytest.mark.cluster)])
def any_world(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("stored", ["v1", "v2"])
def test_the_simulation_converts(stored):
    kind = site(storage_version=stored)

    def scenario(world):
        world.create(in_v1(kind), "a", spec={"host": "a", "legacy": "x"})
        yield SETTLE
        world.patch(kind, "a", spec={"replicas": 2})
        yield SETTLE
        world.assert_has(in_v1(kind), "a", spec={"size": 2, "legacy": "x"})
        world.assert_has(kind, "a", status={"visits": 2})

    assert Simulation(site_operator(kind), scenario).run(seeds=3) > 3


@pytest.mark.filterwarnings("ignore:explore has not finished")
def test_the_explorer_takes_a_sample_in_another_version():
    kind = site()

    found = explore(
        site_operator(kind), in_v1(kind).new("a", spec={"host": "a"}), waive=["ignored:spec.legacy"], budget=25
    )

    assert {"spec.host", "spec.size"} <= set(found.varied)
