"""sandbox-controller as a process, with only the rights of manifests/role.yaml."""

import collections
import os
import signal

import pytest

from controllers.sandbox import ENV, POOL, crds
from kit.objects import without_nulls
from kit.testing import wait_for
from tests.support.kinds import EVENT, ROOT, SECRET, load
from tests.support.sandbox import Sandboxes, member, pod, template
from tests.support.worlds import RealWorld

ROLE = load("manifests/role.yaml")


class Controller:
    def __init__(self, world, spawn, role=ROLE):
        self.world, self.spawn, self.account = world, spawn, f"{world.namespace}-controller"
        self.kubeconfig = world.plane.service_account(self.account, role=role)

    def start(self, *flags, **options):
        flags = (f"--kubeconfig={self.kubeconfig}", f"--namespace={self.world.namespace}", "--log-level=debug", *flags)
        return self.spawn("-m", "controllers.sandbox", *flags, **options)

    def running(self, *flags, **options):
        process = self.start(*flags, **options)
        process.until_logged("is running")
        return process

    def requests(self):
        """Apart from discovery and watches."""
        calls = self.world.plane.calls(self.account)
        return collections.Counter(
            f"{call.verb} {call.resource}" for call in calls if call.resource and call.verb != "watch"
        )


@pytest.fixture
def controller(real, spawn):
    return Controller(real, spawn)


@pytest.fixture
def boxes(real):
    return Sandboxes(real)


def test_the_samples_work_through_kubectl(real, controller):
    process = controller.running()

    def kubectl(*arguments):
        return real.plane.kubectl(*arguments, "-n", real.namespace)

    kubectl("apply", "-f", str(ROOT / "manifests/samples"))
    kubectl("wait", "--for=condition=Ready", "sbe/research", "--timeout=60s")
    assert kubectl("get", "sbe", "--no-headers").split()[:7] == [
        "research",
        "WarmPool",
        "notebook",
        "2",
        "0",
        "0",
        "True",
    ]

    kubectl("scale", "sbp/research-small", "--replicas=9")
    kubectl("wait", "--for=jsonpath={.spec.replicas}=3", "sbp/research-small", "--timeout=60s")
    process.popen.send_signal(signal.SIGINT)
    assert process.popen.wait(60) == 0


def test_the_role_suffices_for_a_whole_life_and_no_credential_is_logged(real, controller, boxes):
    process = controller.running()
    boxes.add_template()
    boxes.add_env(member(), member("n", replicas=None))
    boxes.until()
    real.plane.kubectl("scale", "sbp/n", "--replicas=5", "-n", real.namespace)
    real.create(SECRET, "ips-e", data={"k": "c2VjcmV0"})
    wait_for(lambda: "imagePullSecrets" in boxes.spec("n")["template"]["spec"])
    boxes.set_members(member("n", replicas=None))
    boxes.until()

    assert (boxes.pool(), boxes.spec("n")["replicas"], process.terminate()) == (None, 5, 0)
    token = controller.kubeconfig.read_text().rpartition('"token": "')[2][:60]
    assert [text for text in ("forbidden", "Traceback", "c2VjcmV0", token) if text in process.log] == []


def test_what_a_new_env_a_rest_and_a_restart_cost(controller, boxes):
    boxes.add_template()
    process = controller.running("--resync-period=1s")
    lists = controller.requests()
    assert lists == {f"list {plural}": 1 for plural in ("sandboxenvs", "sandboxpools", "sandboxtemplates", "secrets")}

    boxes.add_env()
    process.until_logged("nothing to change", times=4)
    assert process.terminate() == 0
    first = controller.requests()
    assert first - lists == {"patch sandboxpools": 1, "patch sandboxenvs/status": 1, "create events": 1}

    process = controller.running()
    process.until_logged("nothing to change")
    assert process.terminate() == 0
    assert controller.requests() - first == lists


@pytest.mark.parametrize(
    ("fault", "reason", "cause"),
    [("missing", "TemplateNotFound", "does not exist"), ("same", "RenderFailed", '"app:1" must differ')],
)
def test_a_broken_env_warns_once_rests_and_heals_while_others_go_on(real, controller, boxes, fault, reason, cause):
    real.user.create(template(f"{real.namespace}-good"))
    if fault == "same":
        boxes.add_template(idleImage="app:1")
    boxes.add_env()
    boxes.add_env(member("n"), name="good", template=f"{real.namespace}-good")
    process = controller.running("--resync-period=1s")

    boxes.until(name="good")
    process.until_logged(f"{real.namespace}/e: nothing to change", times=2)
    wait_for(boxes.warnings)
    [event] = real.user.list(EVENT, namespace=real.namespace, field_selector="type=Warning")
    assert (event["reason"], event["count"], cause in event["message"]) == (reason, 1, True)
    assert controller.requests()["patch sandboxenvs/status"] == 2

    boxes.edit_template(idleImage="idle:1") if fault == "same" else boxes.add_template()
    boxes.until()


def test_a_pool_that_the_server_refuses_is_named_with_the_field_once(controller, boxes):
    boxes.add_template()
    boxes.add_env(member(config={"annotations": {f"bad key {number}": "x" for number in range(6)}}), member("n"))

    controller.running("--resync-period=1s").until_logged("nothing to change", times=2)

    boxes.until("PoolRejected")
    assert "metadata.annotations" in wait_for(lambda: dict(boxes.warnings()).get("PoolRejected"))
    assert (bool(boxes.pool("n")), controller.requests()["patch sandboxenvs/status"]) == (True, 1)


def test_any_text_in_a_template_reaches_the_pool_and_then_rests(controller, boxes):
    body = pod(
        hostname="\x7f\x85\u2028\ufeff😀\x00", priority=1e21, tolerations=[None, {"a": None}], overhead={"a": None}
    )
    body["spec"]["containers"][0]["resources"] = {"limits": None, "claims": [{"name": None}, None]}
    stored = boxes.add_template(template=body, runtimes=[{"name": "r😀", "config": {"empty": {}, "null": None}}])
    boxes.add_env()
    process = controller.running()
    boxes.until()
    process.terminate()
    assert boxes.spec()["template"]["spec"] == without_nulls(stored["spec"]["template"]["spec"])
    before = controller.requests()

    process = controller.running()
    process.until_logged("/e: ")
    process.terminate()

    assert all(request.startswith("list") for request in controller.requests() - before)


def test_the_cluster_id_comes_from_the_flag_then_the_environment(controller, boxes):
    boxes.add_template()
    boxes.add_env(clusters=[{"clusterID": "east", "members": [member()]}])
    environment = os.environ | {"LOCAL_CLUSTER_ID": "east"}

    process = controller.running("--local-cluster-id=west", env=environment)
    boxes.until("LocalClusterNotFound")
    process.terminate()
    controller.running(env=environment)

    boxes.until()
    assert boxes.pool()


def test_after_kill_9_in_mid_work_everything_converges_with_the_changes_made_meanwhile(real, controller, boxes):
    boxes.add_template()
    envs = [boxes.add_env(*(member(f"{number}-{each}") for each in "abc"), name=f"e{number}") for number in range(60)]
    version = real.user.list(POOL, namespace=real.namespace).resource_version
    process = controller.start("--workers=1")
    with real.user.watch(POOL, resource_version=version, namespace=real.namespace) as watch:
        first = watch.poll().object
    process.kill()
    assert len(real.user.list(POOL, namespace=real.namespace)) < 180

    real.user.delete(first)
    real.user.delete(envs[-1])
    boxes.edit_template(idleImage="idle:2")
    controller.start()

    expected = {f"{number}-{each}": "idle:2" for number in range(59) for each in "abc"}
    wait_for(
        lambda: (
            {each.name: each["spec"]["idleImage"] for each in real.user.list(POOL, namespace=real.namespace)}
            == expected
        )
    )
    for each in envs[:-1]:
        boxes.until(name=each.name)


def test_missing_crds_and_an_api_server_restart_are_named_and_survived(own_plane, spawn):
    with RealWorld(own_plane, "restart") as world:
        boxes = Sandboxes(world)
        process = Controller(world, spawn).start()
        process.until_logged(
            "does not serve SandboxEnv (agents.navix.sh/v1alpha1); install its CustomResourceDefinition"
        )
        own_plane.install(*crds())
        boxes.add_template()
        boxes.add_env(member(), member("removed"), member("deleted"))
        boxes.until()

        own_plane.stop_api_server()
        process.until_logged("Connection refused; check that it is running")
        process.popen.send_signal(signal.SIGSTOP)  # so that the changes below surely fall into the gap
        own_plane.start_api_server()
        own_plane.install(*crds())
        world.user.delete(boxes.pool("deleted"))
        boxes.set_members(member(replicas=5), member("deleted"))
        boxes.edit_template(idleImage="idle:2")
        process.popen.send_signal(signal.SIGCONT)

        def pools():
            return {each.name: (each["spec"]["replicas"], each["spec"]["idleImage"]) for each in world.user.list(POOL)}

        wait_for(lambda: pools() == {"m": (5, "idle:2"), "deleted": (2, "idle:2")}, timeout=150)
        boxes.until()
        assert "Traceback" not in process.log


def test_a_server_that_is_down_from_the_start_is_named_and_a_signal_still_stops_it(own_plane, spawn):
    own_plane.stop_api_server()

    process = spawn("-m", "controllers.sandbox", "--kubeconfig", own_plane.kubeconfig)

    process.until_logged("cannot reach the API server at https://127.0.0.1:")
    assert process.terminate() == 0


def test_a_missing_permission_is_named_with_its_remedy_and_granting_it_suffices(real, spawn, boxes):
    role = ROLE.copy()
    role["metadata"]["name"] = real.namespace
    role["rules"] = [rule for rule in ROLE["rules"] if rule["resources"] not in (["secrets"], ["sandboxpools"])]
    controller = Controller(real, spawn, role)
    process = controller.start()
    process.until_logged('cannot list resource "secrets"')
    assert "grant that permission with a Role or ClusterRole" in process.log
    process.terminate()

    boxes.add_template()
    boxes.add_env()
    controller.running("--no-pull-secret").until_logged('cannot patch resource "sandboxpools"')
    real.user.apply(role | {"rules": ROLE["rules"]})

    boxes.until()
    assert real.find(ENV, "e")["status"]["desiredReplicas"] == 2
