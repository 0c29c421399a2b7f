"""The real API server calls the real webhooks, and kubectl shows their verdicts."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from benchmarks.deployment import MANIFESTS
from controllers.sandbox import ENV
from controllers.sandbox.handler import sandbox_kit
from kit import Kind, Object
from kit.files import to_yaml
from kit.files.parsing import parse
from kit.runtime import ApiError
from kit.testing import wait_for
from tests.support.kinds import CONFIG_MAP, SECRET
from tests.support.manual import blocks
from tests.support.sandbox import env, member, template
from tests.support.webhooks import client_config, save_certificate

CLUSTER_ROLE = Kind("rbac.authorization.k8s.io/v1", "ClusterRole")


def built(plane, folder):
    return {
        f"{each.value['kind']} {each.value['metadata']['name']}": Object(each.value)
        for each in parse(plane.kubectl("kustomize", str(folder)).encode(), "")
    }


@pytest.fixture
def kubectl(real):
    def kubectl(*arguments, objects=()):
        command = [real.plane.kubectl_path, f"--kubeconfig={real.plane.kubeconfig}", f"-n={real.namespace}", *arguments]
        text = "---\n".join(map(to_yaml, objects))
        return subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)

    return kubectl


@pytest.fixture
def register(real, stack, tmp_path):
    """Points a configuration at a process's port on loopback, for this test's objects alone."""
    authority = save_certificate(tmp_path)

    def register(configuration, process):
        process.until_logged("/validate-")
        address = re.search(r"serving .*/validate-.* on (\S+)", process.log)[1]
        for webhook in configuration["webhooks"]:
            path = webhook["clientConfig"]["service"]["path"]
            webhook["clientConfig"] = client_config(f"https://{address}{path}", authority)
            ours = {
                "name": "ours",
                "expression": f"'{real.namespace}' == (has(request.namespace) ? request.namespace : request.name)",
            }
            webhook["matchConditions"] = [*webhook.get("matchConditions", ()), ours]
        configuration["metadata"] = {"name": real.namespace}
        stack.callback(real.user.delete, real.user.create(configuration))

    register.flags = (f"--webhook-cert-path={tmp_path}", "--webhook-bind-address=127.0.0.1:0")
    return register


def test_a_standby_refuses_what_cannot_render_and_no_outage_blocks_a_deletion(real, boxes, replica, register, kubectl):
    leader = replica()
    leader.until_logged("is running")
    standby = replica(*register.flags)
    standby.until_logged("trying to acquire")
    register(
        built(real.plane, MANIFESTS / "overlays/webhook")["ValidatingWebhookConfiguration sandbox-controller"], standby
    )
    ours = {"namespace": real.namespace, "template": boxes.template_name}
    good, bad = env(**ours, metadata={"finalizers": ["test.example/hold"]}), env(**ours, overrides={"image": "idle:1"})
    wait_for(lambda: "Warning" in kubectl("apply", "--dry-run=server", "-f-", objects=[good]).stderr)

    early = kubectl("apply", "-f-", objects=[good, template(boxes.template_name)])
    assert (early.returncode, early.stderr) == (
        0,
        f'Warning: member "m": SandboxTemplate "{real.namespace}" does not exist\n',
    )
    assert kubectl("wait", "--for=condition=Ready", "sbe/e", "--timeout=60s").returncode == 0
    assert kubectl("get", "sbe").stdout.split()[:-1] == [
        *["NAME", "MODE", "TEMPLATE", "MEMBERS", "RUNNING", "IDLE", "READY", "AGE"],
        *["e", "WarmPool", real.namespace, "1", "0", "0", "True"],
    ]

    refused = kubectl("apply", "-f-", objects=[bad])
    assert refused.returncode == 1
    assert 'denied the request: member "m": idleImage "idle:1" must differ from the image of the' in refused.stderr
    warned = kubectl("apply", "--dry-run=server", "-f-", objects=[template(boxes.template_name, idleImage="app:1")])
    assert (warned.returncode, f"{real.namespace}/e cannot be rendered" in warned.stderr) == (0, True)
    assert (standby.metric("leader_election_master_status"), standby.terminate()) == (0, 0)

    with pytest.raises(ApiError, match="failed calling webhook"):
        boxes.set_members(member(replicas=3))
    real.patch(ENV, "e", metadata={"annotations": {"as": "for an owner that is deleted"}})
    real.delete(ENV, "e")
    real.patch(ENV, "e", metadata={"finalizers": None})
    assert boxes.env() is None


def test_the_manuals_webhooks_mutate_and_refuse(real, spawn, register, tmp_path):
    [program] = [each for each in blocks("docs/webhooks.md") if "add_webhook" in each]
    process = spawn("-c", program, f"--kubeconfig={real.kubeconfig}", *register.flags)
    rules = [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}]
    for kind, path in (("Mutating", "/mutate-configmap"), ("Validating", "/validate-configmap")):
        webhook = {"name": "a.test.example", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": rules}
        webhook["clientConfig"] = {"service": {"path": path}}
        register(
            Kind("admissionregistration.k8s.io/v1", f"{kind}WebhookConfiguration").new("", webhooks=[webhook]), process
        )

    def attempt(**fields):
        path, obj = f"/api/v1/namespaces/{real.namespace}/configmaps", CONFIG_MAP.new("c", **fields)
        try:
            return json.loads(real.user.request("POST", path, query={"dryRun": "All"}, body=obj))["metadata"]
        except ApiError as error:
            return error.message

    assert wait_for(lambda: attempt().get("annotations")) == {"example.com/creator": "admin"}
    wait_for(lambda: "denied the request: data.password belongs in a Secret" in attempt(data={"password": "x"}))
    assert "refused CREATE ConfigMap" in process.log


HANGING = """
import threading, click
from kit import manager_options

def ask_the_cloud(request):
    threading.Event().wait()

@click.command()
@manager_options("hanging")
def main(manager):
    manager.add_webhook("/validate-configmap", ask_the_cloud)
    manager.run()

main()
"""


def test_a_webhook_that_hangs_is_given_its_timeout_seconds_and_does_not_hold_up_the_exit(real, spawn, register):
    process = spawn("-c", HANGING, f"--kubeconfig={real.kubeconfig}", *register.flags)
    rules = [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}]
    webhook = {"name": "a.test.example", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": rules}
    webhook |= {"clientConfig": {"service": {"path": "/validate-configmap"}}, "timeoutSeconds": 1}
    webhook["failurePolicy"] = "Ignore"
    register(
        Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration").new("", webhooks=[webhook]), process
    )

    def has_timed_out():
        path = f"/api/v1/namespaces/{real.namespace}/configmaps"
        real.user.request("POST", path, query={"dryRun": "All"}, body=CONFIG_MAP.new("c"))
        return "did not return" in process.log

    wait_for(has_timed_out)
    assert f"failed on CREATE ConfigMap {real.namespace}/c (dry run): it did not return within 1s" in process.log
    assert ("in ask_the_cloud" in process.log, process.terminate()) == (True, 0)


@pytest.mark.parametrize(("base", "namespace"), [("base", "sandbox-system"), ("overlays/one-namespace", "sandboxes")])
def test_the_components_fit_the_installation_that_they_are_added_to(control_plane, tmp_path, base, namespace):
    shutil.copytree(MANIFESTS, tmp_path, dirs_exist_ok=True)
    overlay = tmp_path / "overlays/webhook/kustomization.yaml"
    overlay.write_text(overlay.read_text().replace("../../base", f"../../{base}"))

    objects, name = built(control_plane, overlay.parent), "sandbox-controller-webhook"

    configuration, certificate = (
        objects["ValidatingWebhookConfiguration sandbox-controller"],
        objects[f"Certificate {name}"],
    )
    pod = objects["Deployment sandbox-controller"]["spec"]["template"]
    [container], service = pod["spec"]["containers"], objects[f"Service {name}"]["spec"]
    targets = {
        (each["clientConfig"]["service"]["namespace"], each["clientConfig"]["service"]["name"])
        for each in configuration["webhooks"]
    }
    assert (targets, {each.namespace for each in objects.values()}) == ({(namespace, name)}, {"", namespace})
    assert certificate["spec"]["dnsNames"] == [f"{name}.{namespace}.svc"]
    assert configuration.annotations == {"cert-manager.io/inject-ca-from": certificate.key}
    assert pod["spec"]["volumes"][-1]["secret"]["secretName"] == certificate["spec"]["secretName"]
    assert f"--webhook-cert-path={container['volumeMounts'][-1]['mountPath']}" in container["args"]
    assert container["ports"][-1] == {"name": service["ports"][0]["targetPort"], "containerPort": 9443}
    assert service["selector"] == pod["metadata"]["labels"]


def test_diff_needs_only_to_list_and_reads_what_kubectl_applied(real, boxes, kubectl, tmp_path):
    real.start(sandbox_kit(real.informers))
    ours = env(namespace=None, template=boxes.template_name, overrides={"image": "app:2"})
    kubectl("apply", "-f-", objects=[ours, template(boxes.template_name), SECRET.new("ips-e")])
    wait_for(lambda: "ips-e" in str(boxes.spec()))
    rules = [{"apiGroups": [ENV.group], "resources": ["*"], "verbs": ["list"]}]
    reader = real.plane.service_account(
        "reader", namespace=real.namespace, role=CLUSTER_ROLE.new("reader", rules=rules)
    )

    def run(*arguments, text):
        command = [sys.executable, "-m", "controllers.sandbox", *arguments, "-"]
        return subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)

    printed = kubectl("get", "-o=yaml", "sbe/e", f"sbt/{boxes.template_name}", "secret/ips-e").stdout
    [rendered] = json.loads(run("render", "-o", "json", text=printed).stdout)["items"]
    assert rendered["spec"] | {"podCreationImagePolicy": "IdleImage"} == boxes.spec()
    assert run("diff", f"--kubeconfig={reader}", text=printed).returncode == 0

    del ours["spec"]["overrides"]
    done = run("diff", f"--kubeconfig={reader}", text=to_yaml(ours))
    assert (done.returncode, "Secrets cannot be listed" in done.stderr) == (1, True)
    assert [line for line in done.stdout.splitlines() if line[0] in "+-"] == [
        f"--- live/{real.namespace}/m",
        f"+++ merged/{real.namespace}/m",
        "-      - image: app:2",
        "+      - image: app:1",
    ]
