"""The stand-ins on the fake: their timers, their faults, and the states that a controller sees on the way."""

import pytest

from kit import ControllerHandler, ControllerKit
from kit.kinds import CONFIG_MAP, DEPLOYMENT, JOB, POD, SECRET, STATEFUL_SET
from kit.runtime.facade import core_of
from kit.testing import FakeWorld
from kit.testing import world as world_module
from kit.testing.workloads.on_fake import stand_ins_of
from tests.support.workloads import (
    CLAIM,
    condition,
    daemon_set,
    deployment,
    images,
    is_ready,
    job,
    names,
    pod_spec,
    set_image,
    stateful_set,
    template,
)


@pytest.fixture
def world(fake_world):
    fake_world.run_workloads()
    return fake_world


@pytest.fixture
def workloads(world):
    return world.run_workloads()


def container(world, pod="a"):
    return world.find(POD, pod)["status"]["containerStatuses"][0]


def steps(world):
    return iter(stand_ins_of(world.cluster).step, None)


def on_each_pod(world, function):
    class Handler(ControllerHandler):
        agent_name, kind = "pods", POD

        def sync(self, obj):
            function(obj)

    world.add(lambda informers: ControllerKit(Handler(), informers.client, informers.informer(POD)))


def test_they_are_off_until_asked_for_and_then_take_up_what_exists(fake_world):
    deployment(fake_world)
    fake_world.settle()
    assert images(fake_world) == []

    fake_world.run_workloads()
    fake_world.settle()

    assert images(fake_world) == [("app:1", True)]


def test_a_step_is_one_write_and_says_who_made_it(world):
    storage, stand_ins, db = core_of(world.cluster).storage, stand_ins_of(world.cluster), stateful_set(world)
    version = storage.version

    writers = list(steps(world))

    assert storage.version - version == len(writers)
    assert set(writers) == {"the StatefulSet controller", "the volume binder", "the kubelet"}
    assert [stand_ins.has_made(each.uid) for each in (db, *world.list(POD), *world.list(CLAIM))] == [False, True, True]


def test_two_runs_end_with_the_same_objects():
    def run():
        world = FakeWorld()
        world.run_workloads()
        set_image(world, deployment(world, replicas=3), "app:2")
        world.settle()
        return world.list(POD)

    assert run() == run() != []


def test_a_controller_sees_a_pod_pending_ready_and_terminating(world):
    seen = []
    on_each_pod(world, lambda pod: seen.append((pod["status"]["phase"], is_ready(pod), pod.deleting)))
    stateful_set(world)
    world.settle()
    world.patch(STATEFUL_SET, "db", spec={"replicas": 0})
    world.settle()

    assert list(dict.fromkeys(seen)) == [("Pending", False, False), ("Running", True, False), ("Running", True, True)]
    assert names(world, POD) == []


def test_a_controller_that_fights_the_workloads_fails_the_settle(world, monkeypatch):
    monkeypatch.setattr(world_module, "MOST_STAND_IN_WRITES", 20)
    on_each_pod(world, world.client.delete)
    stateful_set(world)

    with pytest.raises(AssertionError, match=r"the workloads do not settle.*delete pods db-0"):
        world.settle()


@pytest.mark.parametrize(("surge", "unavailable"), [(1, 0), (0, 1), (2, 2)])
def test_a_rolling_update_uses_its_limits_and_keeps_within_them(world, surge, unavailable):
    strategy = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
    web = deployment(world, replicas=4, strategy=strategy)
    world.settle()
    set_image(world, web, "app:2")

    states = [[is_ready(pod) for pod in world.list(POD) if not pod.deleting] for _ in steps(world)]

    assert max(map(len, states)) == 4 + surge
    assert min(map(sum, states)) >= 4 - unavailable
    assert images(world) == [("app:2", True)] * 4


def test_recreate_never_runs_two_versions(world):
    web = deployment(world, replicas=2, strategy={"type": "Recreate"})
    world.settle()
    set_image(world, web, "app:2")

    assert {len({image for image, _ in images(world)}) for _ in steps(world)} == {0, 1}


def test_a_daemon_set_that_surges_keeps_its_old_pod_until_the_new_one_is_ready(world, workloads):
    agent = daemon_set(world, updateStrategy={"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}})
    world.settle()
    workloads.never_ready(image="app:2")
    set_image(world, agent, "app:2")
    world.settle()
    assert images(world) == [("app:1", True), ("app:2", False)]

    workloads.heal()
    world.settle()

    assert images(world) == [("app:2", True)]


def test_a_rollout_exceeds_its_deadline_by_the_clock_and_recovers(world, workloads):
    workloads.never_ready(name="web")
    deployment(world, progressDeadlineSeconds=60)
    world.advance(59)
    assert condition(world.find(DEPLOYMENT, "web"), "Progressing") == ("True", "ReplicaSetUpdated")
    world.advance(1)
    assert condition(world.find(DEPLOYMENT, "web"), "Progressing") == ("False", "ProgressDeadlineExceeded")

    workloads.heal(name="web")
    world.settle()

    assert condition(world.find(DEPLOYMENT, "web"), "Progressing") == ("True", "NewReplicaSetAvailable")


def test_min_ready_seconds_hold_back_the_next_pod(world):
    stateful_set(world, replicas=2, minReadySeconds=10)
    world.advance(9)
    assert names(world, POD) == ["db-0"]
    world.advance(1)
    assert names(world, POD) == ["db-0", "db-1"]


def test_a_crashing_container_backs_off_and_the_restarts_end(world, workloads):
    workloads.crash(image="app:1")
    world.create(POD, "a", spec=pod_spec())
    counts = []
    for seconds in (9, 1, 19, 1, 40, 86400):
        world.advance(seconds)
        counts.append(container(world)["restartCount"])

    assert counts == [0, 1, 1, 2, 3, 6]
    assert container(world)["state"]["waiting"]["reason"] == "CrashLoopBackOff"
    assert stand_ins_of(world.cluster).due_times() == []


def test_a_failed_pod_is_replaced_only_once(world, workloads):
    stateful_set(world)
    world.settle()
    first = world.find(POD, "db-0")

    workloads.fail(name="db-0")
    world.settle()

    assert world.find(POD, "db-0").uid != first.uid
    assert container(world, "db-0")["state"]["waiting"]["reason"] == "CrashLoopBackOff"


def test_the_last_call_that_selects_a_pod_decides(world, workloads):
    stateful_set(world, replicas=2, podManagementPolicy="Parallel")
    workloads.never_ready(image="app:1")
    workloads.heal(name="db-1")
    world.settle()

    assert [is_ready(pod) for pod in world.list(POD)] == [False, True]


def test_a_selector_that_is_no_string_is_refused(workloads):
    with pytest.raises(TypeError, match=r"image must be a string that is not empty, not \['a'\]"):
        workloads.crash(image=["a"])


def test_an_init_container_that_does_not_finish_keeps_the_pod_pending(world, workloads):
    workloads.never_ready(image="migrate")
    world.create(POD, "a", spec=pod_spec(initContainers=[{"name": "init", "image": "migrate"}]))
    world.settle()
    world.assert_has(POD, "a", status={"phase": "Pending"})
    assert condition(world.find(POD, "a"), "Initialized") == ("False", "ContainersNotInitialized")

    workloads.heal()
    world.settle()

    assert is_ready(world.find(POD, "a"))


@pytest.mark.parametrize(
    ("kind", "spec", "reason"),
    [
        (SECRET, pod_spec(container={"envFrom": [{"secretRef": {"name": "x"}}]}), "CreateContainerConfigError"),
        (SECRET, pod_spec(volumes=[{"name": "v", "secret": {"secretName": "x"}}]), "ContainerCreating"),
        (
            CONFIG_MAP,
            pod_spec(volumes=[{"name": "v", "projected": {"sources": [{"configMap": {"name": "x"}}]}}]),
            "ContainerCreating",
        ),
    ],
)
def test_a_container_waits_for_what_it_needs_but_only_to_start(world, kind, spec, reason):
    world.create(POD, "a", spec=spec)
    world.settle()
    assert container(world)["state"]["waiting"]["reason"] == reason

    for change in (world.create, world.delete):
        change(kind, "x")
        world.settle()
        assert container(world)["ready"]


def test_an_optional_reference_holds_nothing_up(world):
    world.create(POD, "a", spec=pod_spec(container={"envFrom": [{"secretRef": {"name": "x", "optional": True}}]}))
    world.settle()
    assert container(world)["ready"]


def test_a_pod_that_a_stand_in_made_can_be_edited(world):
    limits = {"resources": {"limits": {"cpu": "1"}}}
    stateful_set(world, template=template("db", container=limits, priorityClassName="unknown"))
    world.settle()

    assert world.patch(POD, "db-0", metadata={"labels": {"role": "primary"}}).generation == 1


def test_a_job_replaces_a_failed_pod_after_a_delay_that_doubles(world, workloads):
    workloads.fail(name="task")
    job(world, backoffLimit=2)
    failed = []
    for seconds in (9, 1, 19, 1, 86400):
        world.advance(seconds)
        failed.append(world.find(JOB, "task")["status"]["failed"])

    assert failed == [1, 2, 2, 3, 3]
    assert condition(world.find(JOB, "task"), "Failed") == ("True", "BackoffLimitExceeded")


def test_a_job_ends_at_its_deadline_and_goes_after_its_ttl(world, workloads):
    workloads.never_ready()
    job(world, activeDeadlineSeconds=30, ttlSecondsAfterFinished=60)
    world.advance(29)
    world.assert_has(JOB, "task", status={"active": 1})
    world.advance(60)
    assert condition(world.find(JOB, "task"), "Failed") == ("True", "DeadlineExceeded")
    assert names(world, POD) == []

    world.advance(1)

    world.assert_absent(JOB, "task")


def test_suspending_a_job_removes_its_pod_without_counting_a_failure(world, workloads):
    workloads.never_ready()
    job(world, backoffLimit=0)
    world.settle()

    world.patch(JOB, "task", spec={"suspend": True})
    world.settle()

    assert names(world, POD) == []
    assert [each["type"] for each in world.find(JOB, "task")["status"]["conditions"]] == ["Suspended"]
