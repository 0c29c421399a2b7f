"""sandbox-controller as a process, with the arguments and the account of its Deployment."""

import collections
import json
import os
import signal

import pytest

from benchmarks.deployment import ROLE
from controllers.sandbox import ENV, POOL, crds
from kit import Kind
from kit.objects import without_nulls
from kit.runtime import InvalidError
from kit.testing import wait_for
from kit.testing.control_plane import _free_ports
from tests.support.kinds import EVENT, ROOT, SECRET
from tests.support.sandbox import Sandboxes, env, member, pod, template
from tests.support.worlds import ThreadedWorld


class Controller:
    def __init__(self, deployment, start):
        self.deployment, self.start, self.kubeconfig = deployment, start, deployment.kubeconfig
        self._earlier = len(deployment.plane.calls(deployment.account))

    def running(self, *flags, **options):
        process = self.start(*flags, **options)
        process.until_logged("is running")
        return process

    def requests(self):
        """Apart from discovery, watches and the election."""
        calls = self.deployment.plane.calls(self.deployment.account)[self._earlier :]
        return collections.Counter(
            f"{call.verb} {call.resource}"
            for call in calls
            if call.resource and call.verb != "watch" and call.namespace != self.deployment.namespace
        )


@pytest.fixture
def controller(deployment, replica):
    return Controller(deployment, replica)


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
    process.until_logged("wrote nothing", times=4)
    assert process.terminate() == 0
    first = controller.requests()
    assert first - lists == {"patch sandboxpools": 1, "patch sandboxenvs/status": 1, "create events": 1}

    process = controller.running()
    process.until_logged("wrote nothing")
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
    process.until_logged(f"{real.namespace}/e: wrote nothing", times=2)
    wait_for(boxes.warnings)
    [event] = real.user.list(EVENT, namespace=real.namespace, field_selector="type=Warning")
    assert (event["reason"], event["count"], cause in event["message"]) == (reason, 1, True)
    assert controller.requests()["patch sandboxenvs/status"] == 2

    boxes.edit_template(idleImage="idle:1") if fault == "same" else boxes.add_template()
    boxes.until()


def test_a_pool_that_the_server_refuses_is_named_with_the_field_once(real, controller, boxes, stack):
    stricter = crds()[2]
    fields = stricter["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    fields["runtimes"]["items"]["properties"]["port"]["maximum"] = 65535
    runtimes = [{"name": f"r{number}", "port": 70_000} for number in range(6)]

    def is_refused():
        path = f"/apis/{POOL.api_version}/namespaces/{real.namespace}/sandboxpools"
        trial = POOL.new("trial", spec={"replicas": 0, "runtimes": runtimes})
        try:
            real.user.request("POST", path, query={"dryRun": "All"}, body=trial)
        except InvalidError:
            return True

    stack.callback(real.plane.install, *crds())
    real.plane.install(stricter)
    wait_for(is_refused)
    boxes.add_template()
    boxes.add_env(member(spec={"idleImage": "idle:0", "template": pod(), "runtimes": runtimes}), member("n"))

    controller.running("--resync-period=1s").until_logged("Triggered by the periodic resync", times=2)

    boxes.until("PoolRejected")
    assert "spec.runtimes[0].port" in wait_for(lambda: dict(boxes.warnings()).get("PoolRejected"))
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
    process = controller.start("--workers=1", "--leader-elect=false")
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
    with ThreadedWorld(own_plane, "restart") as world:
        boxes = Sandboxes(world)
        process = spawn("-m", "controllers.sandbox", "--kubeconfig", own_plane.service_account("c", role=ROLE))
        process.until_logged(
            "does not serve SandboxEnv (agents.navix.sh/v1alpha1); install its CustomResourceDefinition"
        )
        own_plane.install(*crds())
        boxes.add_template()
        boxes.add_env(member(), member("removed"), member("deleted"))
        boxes.until()

        own_plane.stop_api_server()
        process.until_logged("Connection refused; check that it is running")
        process.pause()  # so that the changes below surely fall into the gap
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


def test_a_server_that_is_down_from_the_start_is_named_and_a_signal_still_stops_it(control_plane, spawn, tmp_path):
    [port], config = _free_ports(1), json.loads(control_plane.kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{port}"
    (tmp_path / "config").write_text(json.dumps(config))

    process = spawn("-m", "controllers.sandbox", "--kubeconfig", tmp_path / "config")

    process.until_logged("cannot reach the API server at https://127.0.0.1:")
    assert process.terminate() == 0


def test_a_missing_permission_is_named_with_its_remedy_and_granting_it_suffices(real, controller, boxes):
    role = ROLE.copy()
    role["metadata"]["name"] = real.namespace
    role["rules"] = [rule for rule in role["rules"] if rule["resources"] != ["secrets"]]
    next(rule for rule in role["rules"] if rule["resources"] == ["sandboxpools"])["verbs"].remove("patch")
    flags = ("--leader-elect=false", f"--kubeconfig={real.plane.service_account('short-of-rights', role=role)}")
    process = controller.start(*flags)
    process.until_logged('cannot list resource "secrets"')
    assert "grant that permission with a Role or ClusterRole" in process.log
    assert (process.get("/healthz")[0], process.get("/readyz/caches")[0]) == (200, 500)
    process.terminate()

    boxes.add_template()
    boxes.add_env()
    controller.running(*flags, "--no-pull-secret").until_logged('cannot patch resource "sandboxpools"')
    real.user.apply(role | {"rules": ROLE["rules"]})

    boxes.until()
    assert real.find(ENV, "e")["status"]["desiredReplicas"] == 2


def test_caches_that_do_not_fill_in_time_end_it_with_the_cause(real, controller):
    process = controller.start(f"--kubeconfig={real.plane.service_account('no-rights')}", "--cache-sync-timeout=1s")

    assert process.popen.wait(60) == 1
    assert json.loads(process.lines[-1])["msg"].startswith("exiting: the caches did not fill in 1s. SandboxEnv: ")


def test_every_line_is_json_and_those_of_a_sync_say_which(real, controller, boxes):
    boxes.add_template()
    boxes.add_env()
    process = controller.running()
    process.until_logged("wrote nothing")
    process.terminate()

    of_syncs = [line for line in map(json.loads, process.lines) if "sync_id" in line]
    assert {(line["controller"], line["namespace"], line["name"]) for line in of_syncs} == {
        ("sandbox-controller", real.namespace, "e")
    }
    assert "created SandboxPool" in of_syncs[0]["msg"]
    assert len({line["sync_id"] for line in of_syncs}) == len(of_syncs) > 1  # each sync logs one line


def test_it_serves_just_the_namespaces_and_the_envs_that_it_is_told_to(real, controller, boxes):
    second, third = (real.user.create(Kind("v1", "Namespace").new(f"{real.namespace}-{n}")).name for n in (2, 3))
    boxes.add_template()
    for namespace in (real.namespace, second, third):
        for team in ("red", "blue"):
            labelled = {"labels": {"team": team}}
            real.user.create(
                env(member(team), name=team, namespace=namespace, template=real.namespace, metadata=labelled)
            )

    def pools():
        return {each.key for each in real.user.list(POOL) if each.namespace in (real.namespace, second, third)}

    process = controller.running(f"--namespace={second}", "--selector=team=red", "--leader-elect=false")
    process.until_logged("wrote nothing", times=2)
    assert pools() == {f"{real.namespace}/red", f"{second}/red"}
    assert process.metric("controller_kit_informer_objects", kind="SandboxEnv") == 2

    real.user.patch(ENV.new("blue", namespace=second), {"metadata": {"labels": {"team": "red"}}})
    wait_for(lambda: f"{second}/blue" in pools())
