"""A CRD with several versions is served by the fake as by the real API server."""

import json

import pytest

from kit import ControllerHandler, ControllerKit, Kind
from kit.objects import owner_reference
from kit.runtime import KindNotServedError
from kit.testing import SETTLE, FakeCluster, NotModelledError, Simulation, wait_for
from tests.support.crd_twins import CrdTwins, crd_of, record, version
from tests.support.kinds import CONFIG_MAP

INT = {"type": "integer"}
STATUS = record(seen=INT)
NEW = record(spec=record(a=INT, b=INT, new=INT, size=INT | {"default": 1}, late=INT), status=STATUS)
OLD = record(spec=record(a=INT | {"maximum": 9}, b=INT, old=INT, size=INT, late=INT | {"default": 2}), status=STATUS)
VERSIONS = (
    version("v1alpha1", OLD, served=False),
    version("v1beta1", OLD),
    version("v1", NEW, storage=True),
    version("v2beta1", NEW),
    version("other", NEW),
)


@pytest.fixture(scope="module")
def twins(control_plane):
    return CrdTwins(control_plane, *VERSIONS)


def in_both(twins, name):
    """The object in the storage version and in the older one, and the version in which each manager wrote."""

    def managers(side):
        entries = side.get(twins.kind("v1beta1"), name).metadata["managedFields"]
        return sorted([each["manager"], each["apiVersion"].partition("/")[2]] for each in entries)

    new, old = (twins.same(lambda side, it=it: side.get(twins.kind(it), name)) for it in ("v1", "v1beta1"))
    return new["spec"], old["spec"], twins.same(managers)


def test_each_version_prunes_defaults_and_validates_by_its_own_schema(twins):
    def create(name, in_version, **spec):
        return twins.same(
            lambda side: side.client.create(side.new(twins.kind(in_version), name, spec=spec), field_manager="m")
        )

    create("new", "v1", a=10, new=1, old=1)
    create("old", "v1beta1", a=1, new=1, old=1)

    assert in_both(twins, "new") == ({"a": 10, "new": 1, "size": 1}, {"a": 10, "size": 1}, [["m", "v1"]])
    assert in_both(twins, "old") == (*[{"a": 1, "size": 1, "late": 2}] * 2, [["m", "v1beta1"]])
    assert create("large", "v1beta1", a=10)["refused"] == 422
    assert create("new", "v1beta1")["refused"] == 409
    listed = twins.same(lambda side: side.list(twins.kind("v1beta1"), field_selector={"metadata.name": "new"}))
    assert [each["apiVersion"] for each in listed] == [f"{twins.group}/v1beta1"]


def test_an_applier_is_one_manager_in_all_versions_and_an_updater_is_one_in_each(twins):
    def obj(side, in_version, **fields):
        return side.new(twins.kind(in_version), "shared", **fields)

    def apply(in_version, **spec):
        twins.same(lambda side: side.client.apply(obj(side, in_version, spec=spec), field_manager="applier").object)

    def patch(in_version, change, **options):
        twins.same(lambda side: side.client.patch(obj(side, in_version), change, field_manager="updater", **options))

    apply("v1", a=1, b=1, late=3)
    apply("v1beta1", a=2, late=3)
    assert in_both(twins, "shared")[::2] == ({"a": 2, "size": 1, "late": 3}, [["applier", "v1beta1"]])

    patch("v1beta1", {"status": {"seen": 1}}, subresource="status")
    patch("v1", {"spec": {"b": 5}})
    twins.same(lambda side: side.client.update(side.get(twins.kind("v2beta1"), "shared"), field_manager="updater"))
    assert in_both(twins, "shared")[2] == [["applier", "v1beta1"], ["updater", "v1"], ["updater", "v1beta1"]]

    for side in (twins.fake, twins.real):
        side.client.patch(obj(side, "v2beta1"), {"spec": {"size": 5}}, field_manager="updater")
        entries = side.get(twins.kind(), "shared").metadata["managedFields"]
        assert {each["apiVersion"]: each["fieldsV1"] for each in entries}[f"{twins.group}/v2beta1"] == {
            "f:spec": {"f:size": {}}
        }
        assert len(entries) == 4


def test_discovery_lists_the_served_versions_with_the_preferred_one_first(twins):
    def group(side):
        groups = json.loads(side.client.request("GET", "/apis"))["groups"]
        return next(each for each in groups if each["name"] == twins.group)

    found = twins.same_soon(group)

    assert [each["version"] for each in found["versions"]] == ["v1", "v2beta1", "v1beta1", "other"]
    assert found["preferredVersion"]["version"] == "v1"


def test_a_watch_of_one_version_shows_writes_to_another(twins):
    def watched(side):
        old = twins.kind("v1beta1")
        with side.client.watch(
            old, namespace=side.namespace, resource_version=side.list(old).resource_version
        ) as watch:
            side.client.delete(side.client.create(side.new(twins.kind(), "watched", spec={"a": 1, "new": 1})))
            events = [wait_for(watch.poll), wait_for(watch.poll)]
        return [[each.type, each.object["apiVersion"], each.object["spec"]] for each in events]

    shown = [f"{twins.group}/v1beta1", {"a": 1, "size": 1}]
    assert twins.same(watched) == [["ADDED", *shown], ["DELETED", *shown]]


def test_a_controller_of_a_version_that_is_not_stored_passes_a_simulation():
    old, new = Kind("a.example/v1beta1", "Case"), Kind("a.example/v1", "Case")

    class Noting(ControllerHandler):
        agent_name, kind = "noting", old

        def __init__(self, client):
            self.client = client

        def sync(self, obj):
            # With no owner, the ConfigMap is an orphan unless the simulation finds the object that it was made for.
            self.client.apply(CONFIG_MAP.new(obj.name, namespace=obj.namespace, data={"a": str(obj["spec"]["a"])}))

    def scenario(world):
        world.create(new, "a", spec={"a": 1})
        yield SETTLE
        world.patch(new, "a", spec={"a": 2})
        yield SETTLE
        world.assert_has(CONFIG_MAP, "a", data={"a": "2"})

    def build(informers):
        return ControllerKit(Noting(informers.client), informers.client, informers.informer(old))

    assert Simulation(build, scenario, crds=[crd_of("a.example", *VERSIONS)]).run(seeds=5) > 5


def test_an_owner_in_any_version_takes_its_dependents_along(fake):
    fake.install(crd_of("a.example", *VERSIONS))
    owner = fake.create(Kind("a.example/v1beta1", "Case"), "owner")
    fake.create(Kind("a.example/v2beta1", "Case"), "child", metadata={"ownerReferences": [owner_reference(owner)]})
    assert len(fake.list(Kind("a.example/v1", "Case"))) == 2

    fake.delete(Kind("a.example/other", "Case"), "owner")

    assert fake.list(Kind("a.example/v1", "Case")) == []


def test_with_a_conversion_webhook_only_the_storage_version_works(fake):
    fake.install(crd_of("a.example", *VERSIONS, conversion={"strategy": "Webhook"}))
    old, new = Kind("a.example/v1beta1", "Case"), Kind("a.example/v1", "Case")
    assert fake.list(old) == []
    made = fake.create(new, "a", spec={})

    for call in (lambda: fake.list(old), lambda: fake.find(old, "a"), lambda: fake.create(old, "b")):
        with pytest.raises(NotModelledError, match="calls no conversion webhook"):
            call()
    assert fake.list(new) == [made]


def test_a_new_crd_can_move_the_storage_and_stop_serving_a_version():
    cluster = FakeCluster(crd_of("a.example", version("v1beta1", OLD, storage=True)))
    cluster.client().create(Kind("a.example/v1beta1", "Case").new("a", namespace="default", spec={"old": 1}))

    cluster.install(crd_of("a.example", version("v1beta1", OLD, served=False), version("v1", NEW, storage=True)))

    assert cluster.client().get(Kind("a.example/v1", "Case"), "a", namespace="default")["spec"] == {"late": 2}
    with pytest.raises(KindNotServedError):
        cluster.client().list(Kind("a.example/v1beta1", "Case"))


def test_a_crd_needs_one_storage_version():
    with pytest.raises(ValueError, match=r"cases\.a\.example must have exactly one version with storage: true"):
        FakeCluster(crd_of("a.example", version("v1beta1", OLD), version("v1", NEW)))
