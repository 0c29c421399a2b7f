"""The WebApp operator: its previews, the simulation, and a life with the real workload controllers."""

import subprocess
import sys
from contextlib import suppress

import pytest

from examples.webapp.component import CONFIG_MAP, DEPLOYMENT, SERVICE, web_component
from examples.webapp.handler import webapp_kit
from examples.webapp.kinds import CRD, WEB_APP
from kit import ControllerHandler, ControllerKit, Kind, PermanentError
from kit.components import Component, DaemonSet, Deployment, Job, ReconcileContext, StatefulSet
from kit.objects import find_condition
from kit.runtime import ConflictError, NotFoundError
from kit.testing import SETTLE, ControlPlane, Scene, Simulation, assert_golden, wait_for
from tests.support.kinds import ROOT, load, printed_role
from tests.support.sampling import run_a_sample
from tests.support.worlds import ThreadedWorld

POD = Kind("v1", "Pod")
SAMPLE = load("examples/webapp/sample.yaml")


def reason(scene, name="shop"):
    return (find_condition(scene.find(WEB_APP, name).get("status"), "Ready") or {}).get("reason")


def test_the_previews_are_the_golden_ones():
    def build(version):
        return web_component(WEB_APP.new("shop", namespace="default", spec=SAMPLE["spec"] | {"version": version}))

    assert assert_golden(build, ["1.0", "2.0.9", "2.1", "3.0"], ROOT / "tests/examples/webapp_golden") == ["1.0", "2.1"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            {"version": "latest"},
            "the gate of the mutation 'readiness-probe' of apps/v1/Deployment/default/bad: 'latest'",
        ),
        (
            {"database": "empty"},
            'the extraction of "database-host" from v1/ConfigMap/default/empty: it has no data.host',
        ),
        ({"database": "bad"}, "spec.database cannot be the WebApp's own name"),
    ],
)
def test_a_bad_app_is_told_so_and_stops_no_other(fake_world, edit, message):
    fake_world.install(CRD)
    fake_world.create(CONFIG_MAP, "empty")
    spec = {"image": "shop", "version": "1"}
    fake_world.create(WEB_APP, "bad", spec=spec | edit)
    fake_world.create(WEB_APP, "good", spec=spec)

    fake_world.add(webapp_kit)
    fake_world.settle()

    assert message in fake_world.find(WEB_APP, "bad")["status"]["conditions"][0]["message"]
    assert reason(fake_world, "good") == "Creating"


def deployment_controller(informers):
    """Every Pod is available at once."""

    class Handler(ControllerHandler):
        agent_name, kind = "deployment-controller", DEPLOYMENT

        def sync(self, obj):
            counts = dict.fromkeys(
                ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"], obj["spec"]["replicas"]
            )
            status = DEPLOYMENT.new(obj.name, namespace=obj.namespace, metadata={"uid": obj.uid})
            with suppress(NotFoundError):
                informers.client.apply(
                    status | {"status": counts | {"observedGeneration": obj.generation}}, subresource="status"
                )

    return ControllerKit(Handler(), informers.client, informers.informer(DEPLOYMENT))


def test_it_passes_the_simulation():
    def scenario(user):
        user.load(SAMPLE)
        yield
        user.create(CONFIG_MAP, "shop-database", data={"host": "db"})
        yield SETTLE
        user.patch(WEB_APP, "shop", spec={"suspended": True, "features": None})
        yield
        user.patch(WEB_APP, "shop", spec={"suspended": False, "version": "1.0", "settings": {"A": "1"}})

    simulation = Simulation([webapp_kit, deployment_controller], scenario, crds=[CRD])

    assert run_a_sample(simulation, every=5, seeds=10) > 30


@pytest.fixture(scope="module")
def plane():
    """The workload controllers would write the statuses that other tests set, so these have a plane of their own."""
    with ControlPlane() as plane:
        plane.install(CRD)
        plane.start_controllers(
            *(f"{each}-controller" for each in ("deployment", "replicaset", "statefulset", "daemonset", "job"))
        )
        yield plane


def play_kubelet(scene, *, ready):
    """Make that many of the Pods ready, newest first, and the others not."""
    pods = sorted(scene.list(POD), key=lambda pod: (pod.metadata["creationTimestamp"], pod.name), reverse=True)
    for number, pod in enumerate(pods):
        condition = {"type": "Ready", "status": str(number < ready), "lastTransitionTime": "2020-01-01T00:00:00Z"}
        with suppress(NotFoundError, ConflictError):
            scene.patch(POD, pod.name, status={"phase": "Running", "conditions": [condition]})


@pytest.mark.cluster
def test_a_life_with_the_real_deployment_controller(plane):
    def reaches(expected, *, ready=0):
        def has_reached():
            play_kubelet(scene, ready=ready)
            app = scene.find(WEB_APP, "shop")
            condition = find_condition(app.get("status"), "Ready") or {}
            return (condition.get("reason"), condition.get("observedGeneration")) == (expected, app.generation)

        wait_for(has_reached, expected)
        return scene.find(DEPLOYMENT, "shop")

    def edit(**spec):
        scene.patch(WEB_APP, "shop", spec=spec)

    def container(deployment):
        return deployment["spec"]["template"]["spec"]["containers"][0]

    def writes():
        return [
            str(each) for each in plane.calls("webapp") if each.is_write and each.resource[:3] not in ("web", "eve")
        ]

    scene = Scene(plane.client(), "default")
    kubeconfig = plane.service_account("webapp", role=printed_role("-m", "examples.webapp"))
    command = [sys.executable, "-m", "examples.webapp", "--kubeconfig", kubeconfig, "--namespace=default"]
    command += ["--metrics-bind-address=0", "--health-probe-bind-address=0"]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as process:
        try:
            scene.load(SAMPLE)
            assert reaches("Blocked") is None
            scene.create(CONFIG_MAP, "shop-database", data={"host": "db"})
            reaches("Creating")
            first = reaches("Healthy", ready=9)
            assert container(first)["env"] == [{"name": "DATABASE_HOST", "value": "db"}]
            assert ("readinessProbe" in container(first), len(container(first)["ports"])) == (True, 2)
            assert writes() == [f"patch {each} shop" for each in ("configmaps", "deployments", "services")]

            edit(version="2.0", features=None)
            wait_for(lambda: reason(scene) == "Updating")
            second = reaches("Healthy", ready=9)
            assert ("readinessProbe" in container(second), len(container(second)["ports"])) == (False, 1)
            assert "successfully rolled out" in plane.kubectl("rollout", "status", "deployment/shop")

            edit(gracePeriodSeconds=1)
            reaches("Degraded", ready=1)
            reaches("Down")
            edit(gracePeriodSeconds=300, suspended=True)
            assert (reaches("Suspended")["spec"]["replicas"], scene.list(POD)) == (0, [])
            edit(suspended=False)
            assert reaches("Healthy", ready=9)["spec"]["replicas"] == 2

            edit(replicas=None)
            reaches("Healthy", ready=9)
            plane.kubectl("scale", "deployment/shop", "--replicas=3")
            edit(settings={"CURRENCY": "GBP"})
            assert reaches("Healthy", ready=9)["spec"]["replicas"] == 3
        finally:
            process.terminate()
        log = process.communicate()[1]

    assert (process.returncode, "ERROR" in log or "WARNING" in log) == (0, False), log
    assert scene.find(SERVICE, "shop")["spec"]["clusterIP"]


@pytest.mark.cluster
def test_the_four_ready_made_kinds_suspend_and_resume_under_their_real_controllers(plane):
    def workload(of, **options):
        labels, pod = {"app": of.__name__}, {"containers": [{"name": "a", "image": "a:1"}]}
        spec = {"template": {"metadata": {"labels": labels}, "spec": pod}}
        pod |= {"restartPolicy": "Never"} if of is Job else {}
        spec |= {} if of is Job else {"selector": {"matchLabels": labels}}
        kind = Kind("batch/v1" if of is Job else "apps/v1", of.__name__)
        return of(kind.new(of.__name__.lower(), namespace="four", spec=spec), **options)

    def reaches(expected, **options):
        def reconcile():
            play_kubelet(world, ready=9)
            with ReconcileContext(world.client, world.find(WEB_APP, "shop")) as context, suppress(ConflictError):
                Component("all", "Ready", parts, **options).reconcile(context)
            return reason(world) == expected

        wait_for(reconcile, expected)
        return [each.kind.name for each in parts if world.list(each.kind)]

    parts = [workload(Deployment, delete_on_suspend=lambda obj: True), *map(workload, (StatefulSet, DaemonSet, Job))]
    with ThreadedWorld(plane, "four") as world:
        world.load(SAMPLE)
        assert len(reaches("TaskRunning")) == 4
        assert (reaches("Suspended", suspended=True), world.list(POD)) == (["StatefulSet", "Job"], [])
        assert len(reaches("TaskRunning")) == 4

        (pod,) = (each for each in world.list(POD) if each.name.startswith("job"))
        world.patch(POD, pod.name, status={"phase": "Succeeded"})
        wait_for(lambda: find_condition(world.find(parts[-1].kind, "job")["status"], "Complete"))
        with ReconcileContext(world.client, world.find(WEB_APP, "shop")) as context:
            assert not Component("all", "Ready", parts).reconcile(context).changed
        assert reason(world) == "Healthy"


def test_an_app_whose_component_cannot_be_built_says_so_in_its_condition(fake_world, mocker):
    fake_world.install(CRD)
    fake_world.add(webapp_kit)
    fake_world.create(WEB_APP, "shop", spec={"image": "shop", "version": "1", "suspended": True})
    fake_world.settle()
    fake_world.assert_has(WEB_APP, "shop", status={"conditions": [{"status": "True"}]})
    mocker.patch("examples.webapp.handler.web_component", side_effect=PermanentError("no"))

    fake_world.patch(WEB_APP, "shop", spec={"version": "2"})
    fake_world.settle()

    fake_world.assert_has(WEB_APP, "shop", status={"conditions": [{"status": "False", "reason": "Error"}]})
