"""Several namespaces and restricted rights. All tests use the same names, and so also test each other's clean-up."""

import pytest

from kit import ControllerHandler, ControllerKit, Kind
from kit.controller import Watch
from kit.objects import Access, cluster_role
from kit.runtime import ConflictError, ForbiddenError
from kit.testing import FakeWorld, RealWorld
from tests.support.kinds import CONFIG_MAP, GLOBAL_THING, SECRET, THING, all_crds

NAMESPACE = Kind("v1", "Namespace")
HELD = {"finalizers": ["test.example/hold"]}
READS = [Access.informer(each) for each in (GLOBAL_THING, NAMESPACE, SECRET)]


class Replicator(ControllerHandler):
    """Copies the Secret `s` from the namespace in its spec into each namespace that has the label `copy`."""

    agent_name, kind = "replicator", GLOBAL_THING

    def __init__(self, informers):
        self.client, self.namespaces, self.secrets = informers.client, *map(informers.informer, (NAMESPACE, SECRET))

    def watches(self):
        return [Watch(each, lambda obj: "copier") for each in (self.namespaces, self.secrets)]

    def sync(self, thing):
        if thing.name != "copier":  # other tests leave objects of this kind on the shared server
            return False
        source = self.secrets.get("s", namespace=thing["spec"]["text"])
        for namespace in self.namespaces.list(label_selector="copy"):
            if not namespace.deleting:
                self.client.apply(SECRET.new("s", namespace=namespace.name, data=source["data"]))
        return False


def add_replicator(world):
    world.add(
        lambda informers: ControllerKit(Replicator(informers), informers.client, informers.informer(GLOBAL_THING))
    )
    world.create(NAMESPACE, "source")
    world.create(SECRET, "s", namespace="source", data={"key": "b25l"})
    world.create(GLOBAL_THING, "copier", spec={"text": "source"})
    world.create(NAMESPACE, "team-a", metadata={"labels": {"copy": "yes"}})


@pytest.fixture
def world(any_world):
    if isinstance(any_world, FakeWorld):
        any_world.install(*all_crds())
    return any_world


def test_a_replicator_follows_namespaces_that_come_and_go_also_after_a_restart(world, caplog):
    add_replicator(world)
    world.settle()
    world.assert_has(SECRET, "s", namespace="team-a", data={"key": "b25l"})

    world.create(NAMESPACE, "team-b", metadata={"labels": {"copy": "yes"}})
    world.settle()
    world.delete(NAMESPACE, "team-a")
    world.settle()
    world.assert_absent(NAMESPACE, "team-a")
    assert [each.key for each in world.informers.informer(SECRET).list()] == ["source/s", "team-b/s"]

    world.restart()
    world.create(NAMESPACE, "team-a", metadata={"labels": {"copy": "yes"}})
    world.patch(SECRET, "s", namespace="source", data={"key": "dHdv"})
    world.settle()
    for namespace in ("team-a", "team-b"):
        world.assert_has(SECRET, "s", namespace=namespace, data={"key": "dHdv"})
    assert caplog.text == ""


def test_a_deleted_namespace_stays_until_its_objects_have_lost_their_finalizers(world):
    world.create(NAMESPACE, "team-a")
    world.create(THING, "held", namespace="team-a", spec={}, metadata=HELD)
    world.create(SECRET, "s", namespace="team-a")

    world.delete(NAMESPACE, "team-a")
    world.settle()
    assert world.find(NAMESPACE, "team-a").deleting
    assert world.find(THING, "held", namespace="team-a").deleting
    world.assert_absent(SECRET, "s", namespace="team-a")
    with pytest.raises(ForbiddenError):
        world.create(SECRET, "late", namespace="team-a")

    world.patch(THING, "held", namespace="team-a", metadata={"finalizers": None})
    world.settle()
    world.assert_absent(NAMESPACE, "team-a")


def test_the_controller_can_make_and_delete_a_namespace_with_a_precondition(world):
    stale = world.client.apply(NAMESPACE.new("team-a")).object
    world.create(SECRET, "s", namespace="team-a")
    secrets = world.informers.informer(SECRET)
    world.settle()
    assert secrets.get("s", namespace="team-a")

    world.patch(NAMESPACE, "team-a", metadata={"labels": {"a": "b"}})
    with pytest.raises(ConflictError):
        world.client.delete(stale, resource_version=stale.resource_version)
    world.client.delete(stale, resource_version=world.find(NAMESPACE, "team-a").resource_version)
    world.settle()

    assert secrets.list() == []


def test_a_namespace_goes_with_its_owner(world):
    owner = world.create(GLOBAL_THING, "tenant", spec={})
    world.client.apply(NAMESPACE.new("team-a"), owner=owner)
    world.create(SECRET, "s", namespace="team-a")

    world.delete(GLOBAL_THING, "tenant")
    world.settle()

    world.assert_absent(NAMESPACE, "team-a")
    world.assert_absent(SECRET, "s", namespace="team-a")


def test_a_dry_run_of_a_deletion_leaves_the_namespace_as_it_is(real_world):
    made = real_world.create(NAMESPACE, "team-a")

    real_world.user.request("DELETE", "/api/v1/namespaces/team-a", query={"dryRun": "All"})

    assert real_world.find(NAMESPACE, "team-a") == made


def test_the_controller_sees_nothing_of_other_tests_or_of_the_system(real_world, control_plane):
    with RealWorld(control_plane) as other:
        other.create(CONFIG_MAP, "earlier")
        real_world.create(NAMESPACE, "team-a")
        assert real_world.list(SECRET, namespace="team-a") == []
        config_maps, namespaces = map(real_world.informers.informer, (CONFIG_MAP, NAMESPACE))
        real_world.settle()
        other.create(NAMESPACE, "team-b")
        other.create(CONFIG_MAP, "later", namespace="team-b")
        real_world.create(CONFIG_MAP, "ours")
        real_world.settle()

        assert [each.name for each in config_maps.list()] == ["ours"]
        assert [each.name for each in real_world.client.list(CONFIG_MAP)] == ["ours"]
        assert [each.name for each in namespaces.list()] == ["team-a", real_world.namespace]
        with pytest.raises(ValueError, match="ConfigMap team-b/a: the namespace team-b was not made through this"):
            real_world.create(CONFIG_MAP, "a", namespace="team-b")


def test_a_test_in_one_namespace_can_still_ask_for_all_of_them(real_world):
    ours, everywhere = (real_world.informers.informer(CONFIG_MAP, namespace=each) for each in (None, ""))
    real_world.settle()

    assert ours.list() == []
    assert "kube-system" in {each.namespace for each in everywhere.list()}


def test_with_several_namespaces_default_also_stands_for_the_worlds_namespace_object(real_world):
    add_replicator(real_world)

    assert real_world.patch(NAMESPACE, "default", metadata={"labels": {"a": "b"}}).name == real_world.namespace


@pytest.mark.parametrize("deleted", [False, True])
def test_the_next_world_finds_the_name_free_and_the_namespace_empty(control_plane, deleted):
    pod, claim = Kind("v1", "Pod"), Kind("v1", "PersistentVolumeClaim")
    with RealWorld(control_plane) as world:
        world.create(NAMESPACE, "team-a", metadata=HELD)
        world.create(pod, "p", namespace="team-a", spec={"nodeName": "n", "containers": [{"name": "c", "image": "i"}]})
        size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        world.create(claim, "c", namespace="team-a", spec=size)
        control_plane.client().create(THING.new("behind-its-back", namespace="team-a", spec={}, metadata=HELD))
        if deleted:
            world.delete(NAMESPACE, "team-a")

    with RealWorld(control_plane) as world:
        world.create(NAMESPACE, "team-a")
        assert [world.list(each, namespace="team-a") for each in (pod, claim, THING)] == [[], [], []]


def test_a_restricted_controller_works_with_just_the_rights_that_it_needs(real_world):
    real_world.restrict_to(cluster_role("replicator", [*READS, Access.apply(SECRET)]))
    add_replicator(real_world)

    real_world.settle()

    real_world.assert_has(SECRET, "s", namespace="team-a")
    with pytest.raises(ForbiddenError):
        real_world.client.list(CONFIG_MAP)


def test_a_missing_right_is_refused_also_after_a_restart_but_not_to_the_test(real_world):
    real_world.restrict_to(cluster_role("replicator", READS))
    add_replicator(real_world)
    real_world.restart()

    with pytest.raises(ForbiddenError, match="cannot patch"):
        real_world.sync(GLOBAL_THING, "copier")

    real_world.restrict_to(cluster_role("replicator", READS[:2]))
    real_world.restart()
    with pytest.raises(AssertionError, match=r"no list of Secret.*forbidden"):
        real_world.settle()
    assert real_world.delete(NAMESPACE, "team-a")


def test_a_restriction_takes_only_a_cluster_role_and_leaves_nothing_behind(control_plane):
    with RealWorld(control_plane) as world:
        with pytest.raises(ValueError, match="takes a ClusterRole, but the kind of this object is 'Role'"):
            world.restrict_to(cluster_role("a", []) | {"kind": "Role"})
        world.restrict_to(cluster_role("a", []))

    assert world.namespace not in control_plane.kubectl("get", "clusterroles,clusterrolebindings,serviceaccounts")
