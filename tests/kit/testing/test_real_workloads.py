"""Holds the fake's stand-ins to the real controllers: each scenario runs on both, and is compared at each `yield`."""

import pytest

from kit.kinds import (
    CONFIG_MAP,
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    NAMESPACE,
    NODE,
    POD,
    REPLICA_SET,
    STATEFUL_SET,
    STORAGE_CLASS,
)
from kit.testing import FakeWorld, RealWorld
from kit.testing.scene import require_equal
from tests.support.workloads import (
    CLAIM,
    claim_spec,
    condition,
    daemon_set,
    deployment,
    images,
    is_ready,
    job,
    mounting,
    names,
    pod_spec,
    set_image,
    stateful_set,
    template,
)

KINDS = DEPLOYMENT, REPLICA_SET, STATEFUL_SET, DAEMON_SET, JOB, POD, CLAIM


def rolling_update(world, workloads):
    web = deployment(world, replicas=3, revisionHistoryLimit=1)
    yield
    workloads.never_ready(image="bad")
    set_image(world, web, "bad")
    yield
    assert images(world) == [("app:1", True)] * 3 + [("bad", False)]
    set_image(world, web, "app:1")
    yield
    world.assert_has(DEPLOYMENT, "web", metadata={"annotations": {"deployment.kubernetes.io/revision": "3"}})
    set_image(world, web, "app:2")
    yield
    assert images(world) == [("app:2", True)] * 3
    assert len(world.list(REPLICA_SET)) == 2
    world.user.delete(web, propagation="Foreground")
    yield
    assert names(world, DEPLOYMENT) == names(world, POD) == []


def recreate_and_pause(world, workloads):
    web = deployment(world, replicas=2, strategy={"type": "Recreate"})
    yield
    world.patch(DEPLOYMENT, "web", spec={"paused": True, "replicas": 1, "template": template("web", "bad")})
    yield
    assert images(world) == [("app:1", True)]
    workloads.crash(image="bad")
    world.patch(DEPLOYMENT, web.name, spec={"paused": False})
    yield
    assert images(world) == [("bad", False)]
    workloads.heal()
    yield
    assert images(world) == [("bad", True)]


def stuck_stateful_set(world, workloads):
    db = stateful_set(world, replicas=2)
    yield
    workloads.never_ready(image="bad")
    set_image(world, db, "bad")
    yield
    set_image(world, db, "app:1")
    yield
    assert images(world) == [("app:1", True), ("bad", False)]
    world.delete(POD, "db-1")
    yield
    assert images(world) == [("app:1", True)] * 2


def partition_and_on_delete(world, workloads):
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"partition": 1}}
    db = stateful_set(world, replicas=2, podManagementPolicy="Parallel", updateStrategy=strategy)
    yield
    set_image(world, db, "app:2")
    yield
    world.delete(POD, "db-0")
    yield
    assert images(world) == [("app:1", True), ("app:2", True)]
    world.patch(STATEFUL_SET, "db", spec={"updateStrategy": {"type": "OnDelete", "rollingUpdate": None}})
    yield
    assert images(world) == [("app:1", True), ("app:2", True)]
    world.delete(POD, "db-0")
    yield
    assert images(world) == [("app:2", True)] * 2


def retention_policy(world, workloads):
    stateful_set(world, replicas=3, ordinals={"start": 5})
    yield
    world.patch(STATEFUL_SET, "db", spec={"replicas": 2})
    yield
    assert names(world, CLAIM) == ["data-db-5", "data-db-6", "data-db-7"]
    policy = {"whenScaled": "Delete", "whenDeleted": "Delete"}
    world.patch(STATEFUL_SET, "db", spec={"replicas": 1, "persistentVolumeClaimRetentionPolicy": policy})
    yield
    assert names(world, CLAIM) == ["data-db-5", "data-db-7"]
    world.delete(STATEFUL_SET, "db")
    yield
    assert names(world, CLAIM) == ["data-db-7"]


def growth_and_adoption(world, workloads):
    db = stateful_set(world)
    world.create(CLAIM, "named", spec=claim_spec() | {"storageClassName": "not-made-by-the-test"})
    yield
    uid = world.find(POD, "db-0").uid
    world.patch(CLAIM, "named", spec=claim_spec("2Gi"))
    world.patch(CLAIM, "data-db-0", spec=claim_spec("2Gi"))
    world.user.delete(db, propagation="Orphan")
    yield
    world.assert_has(CLAIM, "data-db-0", status={"phase": "Bound", "capacity": {"storage": "2Gi"}})
    db = stateful_set(world, volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": claim_spec("2Gi")}])
    yield
    world.assert_has(POD, "db-0", metadata={"uid": uid, "ownerReferences": [{"uid": db.uid}]})


def claim_protection(world, workloads):
    world.create(POD, "user", spec=mounting("data"))
    yield
    assert condition(world.find(POD, "user"), "PodScheduled") == ("False", "Unschedulable")
    world.create(CLAIM, "data", spec=claim_spec())
    yield
    world.delete(CLAIM, "data")
    world.create(POD, "late", spec=mounting("data"))
    yield
    assert world.find(CLAIM, "data").deleting
    assert images(world) == [("app:1", False), ("app:1", True)]
    world.delete(POD, "user")
    yield
    world.assert_absent(CLAIM, "data")


def missing_key_and_new_image(world, workloads):
    env = [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "a"}}}]
    world.create(CONFIG_MAP, "settings", data={"b": "1"})
    world.create(POD, "a", spec=pod_spec(container={"env": env}))
    yield
    waiting = {"state": {"waiting": {"reason": "CreateContainerConfigError"}}}
    world.assert_has(POD, "a", status={"phase": "Pending", "containerStatuses": [waiting]})
    world.patch(CONFIG_MAP, "settings", data={"a": "1"})
    yield
    pod = world.find(POD, "a")
    assert is_ready(pod)
    world.user.patch(pod, [{"op": "replace", "path": "/spec/containers/0/image", "value": "app:2"}], type="json")
    yield
    world.assert_has(POD, "a", status={"containerStatuses": [{"image": "app:2", "restartCount": 1, "ready": True}]})


def daemon_set_rollout(world, workloads):
    agent = daemon_set(world)
    daemon_set(world, "nowhere", template=template("nowhere", nodeSelector={"gpu": "yes"}))
    yield
    workloads.never_ready(image="bad")
    set_image(world, agent, "bad")
    yield
    assert images(world) == [("bad", False)]
    set_image(world, agent, "app:2")
    yield
    assert images(world) == [("app:2", True)]


def jobs(world, workloads):
    workloads.fail(image="bad")
    workloads.crash(name="crashing")
    job(world, "good", completions=3, parallelism=2)
    job(world, "failing", "bad", backoffLimit=0)
    job(world, "crashing", restart="OnFailure", backoffLimit=1)
    job(world, "suspended", suspend=True)
    job(world, "short-lived", ttlSecondsAfterFinished=0)
    yield
    world.assert_has(JOB, "good", status={"succeeded": 3})
    world.assert_absent(JOB, "short-lived")
    assert condition(world.find(JOB, "failing"), "Failed") == ("True", "BackoffLimitExceeded")
    world.patch(JOB, "suspended", spec={"suspend": False})
    world.advance(10)
    yield
    assert condition(world.find(JOB, "crashing"), "Failed") == ("True", "BackoffLimitExceeded")
    world.assert_has(JOB, "suspended", status={"succeeded": 1})


SCENARIOS = [
    rolling_update,
    recreate_and_pause,
    stuck_stateful_set,
    partition_and_on_delete,
    retention_policy,
    growth_and_adoption,
    claim_protection,
    missing_key_and_new_image,
    daemon_set_rollout,
    jobs,
]


def reason(found):
    """Which of its reasons for a rollout under way the real controller writes last depends on timing."""
    under_way = "NewReplicaSetCreated", "FoundNewReplicaSet", "ReplicaSetUpdated"
    return "under way" if found.get("reason") in under_way else found.get("reason")


def outline(obj):
    """What does not depend on times, hashes or generated names."""
    status = obj["status"]
    is_generated = obj.kind == REPLICA_SET or (
        obj.kind == POD and obj.owner_references and "hostname" not in obj["spec"]
    )
    return {
        "object": f"{obj['kind']} {'' if is_generated else obj.name}",
        "labels": sorted(obj.labels),
        "owners": [each["kind"] for each in obj.owner_references],
        "revision": obj.annotations.get("deployment.kubernetes.io/revision"),
        "deleting": obj.deleting,
        "is observed": status.get("observedGeneration", obj.generation) == obj.generation,
        "is at one revision": status.get("currentRevision") == status.get("updateRevision"),
        "counts": sorted(
            (name, value) for name, value in status.items() if type(value) is int and value and "observed" not in name
        ),
        "phase": status.get("phase"),
        "conditions": sorted((each["type"], each["status"], reason(each)) for each in status.get("conditions", ())),
    }


def play(scenario, world):
    seen = []
    for _ in scenario(world, world.run_workloads()):
        world.settle()
        seen.append(sorted((outline(obj) for kind in KINDS for obj in world.list(kind)), key=str))
    return seen


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_scenario_comes_to_rest_on_the_fake_without_the_clock(scenario, fake_world):
    assert play(scenario, fake_world)


@pytest.fixture(scope="class")
def running_controllers(control_plane):
    """They start once for all the tests of a class."""
    with RealWorld(control_plane) as world:
        world.run_workloads()
        yield


@pytest.mark.usefixtures("running_controllers")
class TestWhileTheControllersRun:
    @pytest.mark.needs_kubernetes("1.32", "older controllers write other conditions and labels")
    @pytest.mark.parametrize("scenario", SCENARIOS)
    def test_the_stand_ins_do_what_the_real_controllers_do(self, scenario, real_world, caplog):
        require_equal(play(scenario, real_world), play(scenario, FakeWorld()), "the fake differs")
        assert "no progress" not in caplog.text

    def test_a_world_that_did_not_ask_is_left_alone(self, real_world, control_plane):
        untouched = deployment(real_world)
        with RealWorld(control_plane) as other:
            other.run_workloads()
            deployment(other)
            other.settle()
            assert images(other) == [("app:1", True)]
        assert real_world.find(DEPLOYMENT, "web").resource_version == untouched.resource_version
        assert names(real_world, REPLICA_SET) == []

    def test_a_namespace_of_the_test_gets_workloads_and_can_be_deleted(self, real_world):
        name = f"{real_world.namespace}-more"
        real_world.run_workloads().never_ready()
        real_world.create(NAMESPACE, name)
        real_world.create(CLAIM, "data", namespace=name, spec=claim_spec())
        real_world.create(JOB, "task", namespace=name, spec={"template": template("task", restartPolicy="Never")})
        real_world.settle()
        real_world.assert_has(JOB, "task", namespace=name, status={"active": 1})

        real_world.delete(NAMESPACE, name)
        real_world.settle()

        real_world.assert_absent(NAMESPACE, name)


def test_the_last_world_leaves_nothing_behind(control_plane):
    with RealWorld(control_plane) as world:
        assert world.run_workloads() is world.run_workloads()
        stateful_set(world)
        world.settle()
        node = world.find(POD, "db-0")["spec"]["nodeName"]
    admin = control_plane.client()
    assert [obj for kind in KINDS for obj in admin.list(kind, namespace=world.namespace)] == []
    assert node not in [each.name for each in admin.list(NODE)]
    assert "stand-in" not in [each.name for each in admin.list(STORAGE_CLASS)]


def test_without_workloads_a_claim_goes_once_no_pod_on_a_node_uses_it(any_world):
    any_world.create(CLAIM, "data", spec=claim_spec())
    any_world.create(POD, "unscheduled", spec=mounting("data"))
    pod = any_world.create(POD, "user", spec=mounting("data") | {"nodeName": "somewhere"})
    any_world.delete(CLAIM, "data")
    any_world.settle()
    assert any_world.find(CLAIM, "data").deleting

    any_world.user.delete(pod, grace_period=0)
    any_world.settle()

    any_world.assert_absent(CLAIM, "data")


def test_a_pod_on_a_node_stays_for_a_grace_period_that_can_only_shrink(any_world):
    pod = any_world.create(POD, "a", spec=pod_spec(nodeName="somewhere"), metadata={"finalizers": ["example.com/a"]})
    periods = []
    for asked in (None, 60, 10, None):
        any_world.user.delete(pod, grace_period=asked)
        periods.append(any_world.patch(POD, "a", metadata={"finalizers": None}).metadata["deletionGracePeriodSeconds"])
    assert periods == [30, 30, 10, 10]

    any_world.user.delete(pod, grace_period=0)

    any_world.assert_absent(POD, "a")


@pytest.mark.parametrize(("spec", "phase"), [({}, "Pending"), ({"nodeName": "somewhere"}, "Succeeded")])
def test_a_pod_that_no_kubelet_has_to_stop_goes_at_once(any_world, spec, phase):
    any_world.create(POD, "a", spec=pod_spec(**spec))
    any_world.patch(POD, "a", status={"phase": phase})

    any_world.delete(POD, "a")

    any_world.assert_absent(POD, "a")
