"""The ready-made workloads, held to the real kubectl."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from kit import Kind, PermanentError
from kit.components import DaemonSet, Deployment, Job, Operation, StatefulSet, rollout_status
from kit.runtime.facade import core_of
from tests.support.components import config

DEADLINE = [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]
ROLLED = [{"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"}]
QUOTA = [{"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate"}]
REVISING = {"currentRevision": "a", "updateRevision": "b"}
PARTITION = {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 1}}}
NO_PARTITION = {"updateStrategy": {"type": "RollingUpdate"}}
ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}


def pods(total, updated, available, **rest):
    return {
        "replicas": total,
        "updatedReplicas": updated,
        "readyReplicas": available,
        "availableReplicas": available,
    } | rest


def daemons(wanted, updated, available, **rest):
    counts = {"desiredNumberScheduled": wanted, "updatedNumberScheduled": updated, "numberAvailable": available}
    return counts | {"currentNumberScheduled": wanted, "numberReady": available, "numberMisscheduled": 0} | rest


# Each is at generation 2, and wants two Pods unless its spec says otherwise.
ROWS = [
    (Deployment, {}, pods(2, 2, 2), "Healthy Healthy"),
    (Deployment, {}, pods(3, 3, 3), "Healthy Healthy"),
    (Deployment, {"replicas": 0}, pods(0, 0, 0), "Healthy Healthy"),
    (Deployment, {}, pods(2, 2, 2, observedGeneration=1), "Updating Degraded"),
    (Deployment, {}, pods(1, 1, 1, observedGeneration=1), "Scaling Degraded"),
    (Deployment, {}, pods(0, 0, 0, observedGeneration=0), "Creating Down"),
    (Deployment, {}, pods(3, 1, 2), "Updating Degraded"),
    (Deployment, {}, pods(3, 2, 2), "Updating Degraded"),
    (Deployment, {}, pods(2, 2, 0), "Updating Down"),
    (Deployment, {}, pods(2, 2, 1, conditions=ROLLED), "Scaling Degraded"),
    (Deployment, {}, pods(2, 2, 2, conditions=DEADLINE), "Failing Degraded"),
    (Deployment, {}, pods(2, 2, 2, conditions=DEADLINE, observedGeneration=1), "Updating Degraded"),
    (Deployment, {}, pods(0, 0, 0, conditions=QUOTA), "Failing Down"),
    (StatefulSet, {}, pods(2, 2, 2), "Healthy Healthy"),
    (StatefulSet, {"replicas": 0}, pods(1, 1, 1), "Healthy Healthy"),
    (StatefulSet, {}, pods(2, 2, 2, observedGeneration=1), "Updating Degraded"),
    (StatefulSet, {}, pods(1, 1, 0), "Scaling Down"),
    (StatefulSet, {}, pods(2, 1, 1, **REVISING), "Updating Degraded"),
    (StatefulSet, {}, pods(2, 1, 2, **REVISING), "Updating Degraded"),
    (StatefulSet, {}, pods(2, 2, 2, **REVISING), "Healthy Healthy"),
    (StatefulSet, PARTITION, pods(2, 1, 2, **REVISING), "Healthy Healthy"),
    (StatefulSet, PARTITION, pods(2, 0, 2, **REVISING), "Updating Degraded"),
    (StatefulSet, NO_PARTITION, pods(2, 2, 2, **REVISING), "Updating Degraded"),
    (StatefulSet, NO_PARTITION, pods(2, 2, 2), "Healthy Healthy"),
    (StatefulSet, ON_DELETE, pods(2, 0, 2, **REVISING), "Healthy Healthy"),
    (DaemonSet, {}, daemons(2, 2, 2), "Healthy Healthy"),
    (DaemonSet, {}, daemons(0, 0, 0), "Healthy Healthy"),
    (DaemonSet, {}, daemons(2, 2, 2, observedGeneration=1), "Updating Degraded"),
    (DaemonSet, {}, daemons(2, 1, 2), "Updating Degraded"),
    (DaemonSet, {}, daemons(2, 2, 0), "Scaling Down"),
    (DaemonSet, ON_DELETE, daemons(2, 0, 2), "Healthy Healthy"),
]


def observing(of, status, spec=None, generation=2):
    kind = Kind("batch/v1" if of is Job else "apps/v1", of.__name__)
    part = of(live := kind.new("a", namespace="n", metadata={"generation": generation}, spec=spec or {}, status=status))
    part.record_observation(live)
    return part


def sized(of, spec):
    return ({} if of is DaemonSet else {"replicas": 2}) | spec


@pytest.mark.parametrize(("of", "spec", "status", "expected"), ROWS)
def test_the_health_of_a_rollout(of, spec, status, expected):
    part = observing(of, {"observedGeneration": 2} | status, sized(of, spec))

    assert [part.converge_status(None).status, part.grace_status().status] == expected.split()


def test_it_is_healthy_just_when_kubectl_says_that_it_is_done(real_world):
    def kubectl_is_done(live):
        target = f"{live['kind']}/{live.name}"
        command = [
            plane.kubectl_path,
            f"--kubeconfig={plane.kubeconfig}",
            f"--cache-dir={core_of(plane).folder / 'kubectl'}",
        ]
        command += ["rollout", "status", "--watch=false", "-n", live.namespace, target]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (done.returncode == 0 and done.stdout) or "progress deadline" in done.stderr, done.stderr
        return done.returncode == 0 and "waiting" not in done.stdout.lower()

    plane, objects = real_world.plane, []
    template = {"metadata": {"labels": {"a": "1"}}, "spec": {"containers": [{"name": "a", "image": "a:1"}]}}
    for number, (of, spec, status, _) in enumerate(each for each in ROWS if each[1] != ON_DELETE):
        kind, base = Kind("apps/v1", of.__name__), {"selector": {"matchLabels": {"a": "1"}}, "template": template}
        real_world.create(kind, f"w{number}", spec=base | sized(of, spec))
        real_world.patch(kind, f"w{number}", spec={"minReadySeconds": 3})
        objects.append(real_world.patch(kind, f"w{number}", status={"observedGeneration": 2} | status))

    with ThreadPoolExecutor(2) as pool:
        expected = dict(zip(map(str, objects), pool.map(kubectl_is_done, objects), strict=True))

    assert {str(each): rollout_status(None, each).status == "Healthy" for each in objects} == expected


def test_a_first_rollout_is_creating_unless_it_fails():
    waiting = pods(1, 1, 0, observedGeneration=1)

    assert observing(Deployment, waiting, generation=1).converge_status(None) == (
        "Creating",
        "Deployment a: 0 of 1 Pods are available",
    )
    assert observing(Deployment, waiting).converge_status(Operation.CREATED).status == "Creating"
    assert (
        observing(Deployment, waiting | {"conditions": DEADLINE}, generation=1).converge_status(None).status
        == "Failing"
    )
    with pytest.raises(PermanentError, match="but not ConfigMap"):
        rollout_status(None, config("a"))


def having(type, **rest):
    return {
        "conditions": [{"type": "Complete", "status": "False"}, {"type": type, "status": "True"}][type == "Complete" :]
    } | rest


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ({}, "TaskPending Down PendingSuspension"),
        ({"active": 1}, "TaskRunning Degraded PendingSuspension"),
        ({"failed": 1}, "TaskRunning Degraded PendingSuspension"),
        (having("Suspended", active=1), "TaskRunning Degraded Suspending"),
        (having("Suspended", terminating=1), "TaskPending Down Suspending"),
        (having("Suspended"), "TaskPending Down Suspended"),
        (having("FailureTarget", active=1), "TaskFailing Down PendingSuspension"),
        (having("Failed", failed=3), "TaskFailing Down Suspended"),
        (having("Complete", succeeded=1), "Completed Healthy Suspended"),
    ],
)
def test_a_jobs_statuses(status, expected):
    job = observing(Job, status)

    assert [
        each.status for each in (job.converge_status(None), job.grace_status(), job.suspend_status())
    ] == expected.split()


@pytest.mark.parametrize("of", [Deployment, StatefulSet])
@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ({"observedGeneration": 1}, "PendingSuspension"),
        ({"observedGeneration": 2, "replicas": 1}, "Suspending"),
        ({"observedGeneration": 2, "terminatingReplicas": 1}, "Suspending"),
        ({"observedGeneration": 2}, "Suspended"),
    ],
)
def test_scaling_to_zero(of, status, expected):
    assert observing(of, status).suspend_status().status == expected


@pytest.mark.parametrize(
    ("of", "spec", "deleted"),
    [
        (Deployment, {"replicas": 0}, False),
        (StatefulSet, {"replicas": 0}, False),
        (Job, {"suspend": True}, False),
        (DaemonSet, {}, True),
    ],
)
def test_how_each_is_suspended(of, spec, deleted):
    part = observing(of, {})
    part.suspend()
    part.mutate(obj := part.object())

    assert (obj["spec"], part.delete_on_suspend()) == (spec, deleted)
