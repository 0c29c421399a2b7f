"""The manifests: they apply, their Pod is admitted, and their rights are all needed."""

import json
import os
import re
import shutil
import subprocess

import pytest
import yaml

from benchmarks.deployment import MANIFESTS, NAME, Deployment
from kit import Kind
from kit.runtime import VERSION, ForbiddenError
from kit.testing import wait_for
from tests.support.kinds import EVENT, ROOT
from tests.support.manual import blocks
from tests.support.sandbox import member

POD = Kind("v1", "Pod")
ALERTS = MANIFESTS / "monitoring/alerts.yaml"


def only(deployment, kind):
    [found] = [each for each in deployment.objects if each.kind.name == kind]
    return found


def test_the_pod_passes_the_restricted_level_which_its_namespace_enforces(deployment):
    pod = POD.new("trial", namespace=deployment.namespace, spec=deployment.pod["spec"])
    careless = pod.copy()
    del careless["spec"]["containers"][0]["securityContext"]

    def admit(obj):
        path = f"/api/v1/namespaces/{deployment.namespace}/pods"
        return json.loads(deployment.client.request("POST", path, query={"dryRun": "All"}, body=obj))

    assert admit(pod)["metadata"]["name"] == "trial"
    with pytest.raises(ForbiddenError, match='violates PodSecurity "restricted'):
        admit(careless)


def test_the_parts_agree_on_labels_ports_version_and_grace(deployment):
    [container] = deployment.pod["spec"]["containers"]
    ports = {each["name"]: each["containerPort"] for each in container["ports"]}
    service, labels = only(deployment, "Service")["spec"], deployment.pod["metadata"]["labels"]
    probes = {name: container[name]["httpGet"] for name in ("startupProbe", "livenessProbe", "readinessProbe")}

    assert service["selector"] == only(deployment, "PodDisruptionBudget")["spec"]["selector"]["matchLabels"] == labels
    assert f"--metrics-bind-address=:{ports[service['ports'][0]['targetPort']]}" in container["args"]
    assert all(f"--health-probe-bind-address=:{ports[each['port']]}" in container["args"] for each in probes.values())
    assert [each["path"] for each in probes.values()] == ["/healthz", "/healthz", "/readyz"]
    assert (container["image"], only(deployment, "Deployment")["spec"]["replicas"]) == (f"{NAME}:{VERSION}", 2)


def granted(deployment):
    rules = [rule for each in deployment.objects if each.kind.name.endswith("Role") for rule in each["rules"]]
    return {(verb, resource) for rule in rules for verb in rule["verbs"] for resource in rule["resources"]}


def test_every_granted_verb_is_needed(real, deployment, replica, new_proxy, boxes, stack):
    earlier, proxy = len(real.plane.calls(deployment.account)), new_proxy()
    process = replica(kubeconfig=proxy.kubeconfig)
    boxes.add_template()
    boxes.add_env(member(), member("n"))
    boxes.until()
    while not any(each["count"] > 1 for each in real.user.list(EVENT, namespace=real.namespace)):
        real.user.patch(boxes.pool(), {"spec": {"replicas": 99}})  # the same drift again repeats an Event
        wait_for(lambda: boxes.spec()["replicas"] == 2)
    proxy.silence(lambda seen: seen.is_watch and "sandboxpools" in seen.path)
    real.user.patch(boxes.pool(), {"metadata": {"labels": {"unseen": "yes"}}})  # a stale cache leads to a GET
    boxes.set_members(member(replicas=3))
    wait_for(lambda: boxes.spec()["replicas"] == 3 and not boxes.pool("n"))
    assert process.terminate() == 0
    assert "forbidden" not in process.log

    # Admission asks for some rights, and the audit log does not show that. Each must be missed when it is taken away.
    unseen = granted(deployment) - {
        (call.verb, call.resource) for call in real.plane.calls(deployment.account)[earlier:]
    }
    role = only(deployment, "ClusterRole")
    stack.callback(deployment.wait_for_right, "update", "sandboxenvs/finalizers")
    stack.callback(deployment.wait_for_right, "create", "sandboxpools")
    stack.callback(real.user.patch, role, {"rules": role["rules"]})
    assert unseen == {("create", "sandboxpools"), ("update", "sandboxenvs/finalizers")}
    boxes.set_members(member("new"))
    for verb, resource in unseen:
        rules = [
            rule | {"verbs": [each for each in rule["verbs"] if each != verb or rule["resources"] != [resource]]}
            for rule in role["rules"]
        ]
        real.user.patch(role, {"rules": [rule for rule in rules if rule["verbs"]]})
        deployment.wait_for_right(verb, resource, granted=False)
        with replica("--leader-elect=false") as process:
            process.until_logged("forbidden")
        assert boxes.pool("new") is None


def test_the_one_namespace_overlay_works_there_and_has_no_rights_elsewhere(own_plane, keep):
    deployment = Deployment(own_plane, MANIFESTS / "overlays/one-namespace")
    process = keep(deployment.start)

    own_plane.kubectl("apply", "-n", "sandboxes", "-f", str(MANIFESTS / "samples"))

    own_plane.kubectl("wait", "-n", "sandboxes", "--for=condition=Ready", "sbe/research", "--timeout=60s")
    assert (process.terminate(), "forbidden" in process.log) == (0, False)
    for resource in ("secrets", "sandboxenvs"):
        with pytest.raises(RuntimeError):
            own_plane.kubectl("auth", "can-i", "list", resource, f"--as=system:serviceaccount:sandboxes:{NAME}")


@pytest.mark.parametrize("folder", ["base", "overlays/one-namespace", "overlays/shards", "overlays/webhook"])
def test_any_installation_can_leave_out_the_crds_and_nothing_else(control_plane, tmp_path, folder):
    def built(folder):
        return list(yaml.safe_load_all(control_plane.kubectl("kustomize", str(folder))))

    shutil.copytree(MANIFESTS, tmp_path / "manifests")
    text = f"resources: [manifests/{folder}]\ncomponents: [manifests/components/without-crds]\n"
    (tmp_path / "kustomization.yaml").write_text(text)
    whole = built(MANIFESTS / folder)

    assert built(tmp_path) == [each for each in whole if each["kind"] != "CustomResourceDefinition"] != whole


def test_the_sandbox_pages_installation_for_a_takeover_runs_pools_and_has_no_crds(control_plane, tmp_path):
    shutil.copytree(MANIFESTS, tmp_path / "manifests")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/kustomization.yaml").write_text(*blocks("docs/sandbox.md", "yaml"))

    built = {each["kind"]: each for each in yaml.safe_load_all(control_plane.kubectl("kustomize", f"{tmp_path}/mine"))}

    [container] = built["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert container["args"][-2:] == ["--run-pools", "--local-cluster-id=ID"]
    assert container["image"].startswith("REGISTRY/")
    assert "CustomResourceDefinition" not in built


def test_the_overlay_without_crds_is_the_rest_of_the_default_installation(control_plane):
    whole, rest = (
        control_plane.kubectl("kustomize", str(MANIFESTS / each)).split("\n---\n")
        for each in ("", "overlays/without-crds")
    )

    assert rest == [each for each in whole if "kind: CustomResourceDefinition" not in each] != whole


@pytest.fixture
def exposition(replica, boxes):
    boxes.add_template()
    boxes.add_env()
    process = replica()
    boxes.until()
    return process.get("/metrics")[1]


def test_the_alerts_and_the_operations_page_name_the_metrics_that_there_are(exposition):
    served = set(re.findall(r"^# TYPE (\w+)", exposition, re.MULTILINE))
    page, rules = (ROOT / "docs/operations.md").read_text(), ALERTS.read_text()

    assert set(re.findall(r"(\w+)\{service", rules)) - served == {"up"}
    assert [name for name in served if not name.startswith(("process_", "python_")) and f"`{name}`" not in page] == []
    assert [name for name in re.findall(r"alert: (\w+)", rules) if f"`{name}`" not in page] == []


def test_promtool_finds_no_fault(exposition):
    if not shutil.which("promtool"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("promtool is not on the PATH")

    for arguments in (
        ["check", "metrics"],
        ["check", "rules", ALERTS],
        ["test", "rules", ROOT / "tests/cluster/alerts.yaml"],
    ):
        done = subprocess.run(["promtool", *arguments], input=exposition, capture_output=True, text=True, timeout=120)

        assert done.returncode == 0, done.stdout + done.stderr
