"""Replicas make and renew their certificate, with only the printed rights, and the real API server calls them.

No Pod runs, so the Service is of the type ExternalName and leads to loopback. The API server still checks the
certificate against the Service's name.
"""

import functools
import math
import re
import secrets
import shutil
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from benchmarks.deployment import LOOPBACK, MANIFESTS, Replica
from kit import Client, Context, InformerFactory, Manager, Object, Operator
from kit.files import to_yaml
from kit.files.parsing import parse
from kit.kinds import CUSTOM_RESOURCE_DEFINITION as CRD
from kit.kinds import DEPLOYMENT, POD, SECRET, SERVICE, SERVICE_ACCOUNT
from kit.kinds import MUTATING_WEBHOOK_CONFIGURATION as MUTATING
from kit.kinds import VALIDATING_WEBHOOK_CONFIGURATION as VALIDATING
from kit.manager import LeaderElection, WebhookServer
from kit.manager.serving.shared_certificate import keeper, renewal
from kit.runtime import ApiError, Clock, RunError
from kit.testing import wait_for
from kit.testing.accounts import is_allowed
from tests.support.admitting import DISK, operator
from tests.support.certificates import bundles, count_authorities
from tests.support.sandbox import env
from tests.support.versions import SiteSpec, in_v1, site


def reserved_port(stack):
    """On Linux, a server can listen on the port of a socket that is only bound, and nobody else is given that port."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    if sys.platform != "linux":
        holder.close()
    return port


class Installation:
    """What an operator's subcommands print, in the test's namespace. Each webhook is registered once for each port."""

    def __init__(self, real, stack, operator, ports):
        self.real, self.user, self.name, self.ports = real, real.user, operator.name, ports
        self.secret = f"{self.name}-webhook-cert"
        self.objects = []
        for subcommand in ("rbac", "crds", "webhooks"):
            printed = CliRunner().invoke(operator.command, [subcommand, "-n", real.namespace], catch_exceptions=False)
            self.objects += [self._on_loopback(Object(each.value)) for each in parse(printed.stdout_bytes, "")]
        self.apply("apply")
        for each in self.objects:
            if not each.namespace and each.kind != CRD:
                stack.callback(self.user.delete, each)
        self.kubeconfig = real.plane.service_account(self.name, namespace=real.namespace)
        account = SERVICE_ACCOUNT.new(self.name, namespace=real.namespace)
        wait_for(lambda: is_allowed(self.user, account, "create", "", "events", real.namespace))

    def apply(self, *command, kinds=None):
        objects = [each for each in self.objects if kinds is None or each.kind in kinds]
        self.real.plane.kubectl(*command, "-f-", input="---\n".join(map(to_yaml, objects)))

    def _on_loopback(self, obj):
        if obj.kind == SERVICE:
            obj["spec"] = {"type": "ExternalName", "externalName": "localhost"}
        elif obj.kind == CRD and "conversion" in obj["spec"]:
            obj["spec"]["conversion"]["webhook"]["clientConfig"]["service"]["port"] = self.ports[0]
        elif "webhooks" in obj:
            originals, obj["webhooks"] = obj.copy(), []
            for port in self.ports:
                for webhook in originals.copy()["webhooks"]:
                    if port == self.ports[0] or not webhook["name"].startswith("pod"):
                        webhook["name"] = f"p{port}.{webhook['name']}"
                        webhook["clientConfig"]["service"]["port"] = port
                        obj["webhooks"].append(webhook)
        return obj

    def keys(self):
        return self.real.find(SECRET, self.secret)["data"]

    def bundles(self):
        return {bundle for kind in (VALIDATING, MUTATING) for bundle in bundles(self.user.get(kind, self.name))}

    def until_in_effect(self):
        """Wait until the API server uses both configurations as they are now. A later edit of each shows that."""
        for kind in (VALIDATING, MUTATING):
            name = f"mark-{secrets.token_hex(4)}"
            condition = {"name": name, "expression": f"object.metadata.name != '{name}' || 1 / 0 == 0"}
            edit = {"op": "add", "path": "/webhooks/0/matchConditions/-", "value": condition}
            self.user.patch(kind.new(self.name), [edit], type="json")
            wait_for(lambda name=name: "division by zero" in (self.try_disk(name) or ""))

    def try_disk(self, name="probe"):
        """The class that the mutating function has chosen, or why the write has failed."""
        try:
            disk = self.real.new(DISK, name, spec={"gibibytes": 1})
            return self.user.create(disk, dry_run=True)["spec"].get("storageClass")
        except ApiError as error:
            return error.message


@pytest.fixture
def installation(real, stack):
    real.install(DISK.crd)
    return Installation(real, stack, operator, [reserved_port(stack), reserved_port(stack)])


class Calendar(Clock):
    """The real clock, with a date that a test can put forward."""

    ahead = 0

    def time(self):
        return super().time() + self.ahead


@pytest.fixture
def start(stack, caplog):
    """Runs a replica in this process, and returns its manager."""
    caplog.set_level("INFO")
    executor = stack.enter_context(ThreadPoolExecutor())

    def start(installation, operator, port, clock=None, **options):
        base = Client.from_kubeconfig(installation.kubeconfig)
        stack.callback(base.close)
        client = Client(base.transport, clock=clock, namespace=base.namespace)
        server = WebhookServer(
            cert_secret=installation.secret, configuration_name=operator.name, address=f"127.0.0.1:{port}"
        )
        election = LeaderElection(operator.name)
        manager = Manager(InformerFactory(client), leader_election=election, webhook_server=server, **options)
        manager.add(operator(manager.informers))
        manager.running = executor.submit(manager.run)
        stack.callback(manager.running.exception, 60)
        stack.callback(manager.stop)
        return manager

    return start


def test_two_replicas_that_start_at_once_share_a_certificate_and_their_functions_mutate_and_deny(
    real, installation, spawn
):
    flags = [f"--kubeconfig={installation.kubeconfig}", f"--webhook-cert-secret={installation.secret}"]
    flags += ["--leader-elect", "--log-level=debug"]
    replicas = [
        spawn("-m", "tests.support.admitting", *flags, f"--webhook-bind-address=127.0.0.1:{port}")
        for port in installation.ports
    ]
    for replica in replicas:
        replica.until_logged("trying to acquire")
    wait_for(lambda: installation.try_disk() == "fast")
    keys = installation.keys()
    assert (installation.bundles(), count_authorities(keys["ca.crt"])) == ({keys["ca.crt"]}, 1)
    assert sum(each.log.count("stored a new webhook certificate") for each in replicas) == 1

    disk = real.create(DISK, "a", spec={"gibibytes": 500}, metadata={"finalizers": ["test.example/hold"]})
    assert disk["spec"]["storageClass"] == "bulk"
    with pytest.raises(ApiError, match=r"denied the request: spec\.gibibytes cannot go below 500"):
        real.patch(DISK, "a", spec={"gibibytes": 499})

    def environment(namespace, **labels):
        spec = {"containers": [{"name": "main", "image": "app"}]}
        pod = POD.new("p", namespace=namespace, metadata={"labels": labels}, spec=spec)
        return real.user.create(pod, dry_run=True)["spec"]["containers"][0].get("env")

    assert environment("default", disk="a") == [{"name": "DISK", "value": "a"}]
    assert (environment("default"), environment(real.namespace, disk="a")) == (None, None)

    # `replace` empties each caBundle, and the other two leave it alone.
    installation.apply("apply", kinds=[VALIDATING, MUTATING])
    installation.apply("apply", "--server-side", kinds=[VALIDATING, MUTATING])
    assert installation.bundles() == {keys["ca.crt"]}
    installation.apply("replace", kinds=[VALIDATING, MUTATING])
    wait_for(lambda: installation.bundles() == {keys["ca.crt"]} and installation.try_disk() == "fast")

    assert [each.terminate() for each in replicas] == [0, 0]
    for replica in replicas:
        assert not re.search(r"ERROR|WARNING (?!a connection from)|PRIVATE KEY|LS0tLS1CRUdJTi", replica.log)
    real.delete(DISK, "a")
    real.patch(DISK, "a", metadata={"finalizers": None})
    real.assert_absent(DISK, "a")


def test_no_request_fails_while_the_certificate_and_its_ca_are_renewed(installation, start, monkeypatch):
    # Each of the two waits lasts until the test has seen what that wait is for.
    for name, seconds in {"PROPAGATION": math.inf, "OVERLAP": math.inf, "PERIOD": 0.2}.items():
        monkeypatch.setattr(renewal, name, seconds)
    monkeypatch.setattr(keeper, "PAUSE", 0)
    clock = Calendar()
    managers = [start(installation, operator, port, clock) for port in installation.ports]
    answers, is_done = [], threading.Event()

    def until_trusted(count):
        wait_for(lambda: {count_authorities(each) for each in installation.bundles()} == {count})
        installation.until_in_effect()

    def until_asked_again():
        so_far = len(answers)
        wait_for(lambda: len(answers) > so_far + 5)

    def serves_new_certificate(manager):
        name, labels = "controller_kit_webhook_certificate_expiry_timestamp_seconds", {"secret": installation.secret}
        expiry = manager.registry.get_sample_value(name, labels)
        return expiry == pytest.approx(clock.time() + renewal.LIFETIME, abs=600)

    def ask_steadily():
        while not is_done.wait(0.01):
            answers.append(installation.try_disk())

    until_trusted(1)
    wait_for(lambda: installation.try_disk() == "fast")
    old, asker = installation.keys(), threading.Thread(target=ask_steadily)
    asker.start()
    try:
        clock.ahead = renewal.LIFETIME - renewal.RENEW_BEFORE + 60
        until_trusted(2)
        until_asked_again()
        monkeypatch.setattr(renewal, "PROPAGATION", 0)
        wait_for(lambda: all(map(serves_new_certificate, managers)))
        until_asked_again()
        monkeypatch.setattr(renewal, "OVERLAP", 0)
        # A changed caBundle makes the API server open new connections, which only the new certificate can pass.
        until_trusted(1)
        until_asked_again()
    finally:
        is_done.set()
        asker.join()

    assert set(answers) == {"fast"}
    assert set(old.values()).isdisjoint(installation.keys().values())
    wait_for(lambda: sorted(each.is_leader for each in managers) == [False, True])


def test_a_replica_goes_by_the_api_servers_date_and_a_call_of_an_unknown_path_says_why(installation, start):
    (clock := Calendar()).ahead = -2 * renewal.LIFETIME
    for port in installation.ports:
        start(installation, operator, port, clock)
    wait_for(lambda: installation.try_disk() == "fast")

    edit = {"op": "replace", "path": "/webhooks/0/clientConfig/service/path", "value": "/newer"}
    installation.user.patch(VALIDATING.new(installation.name), [edit], type="json")

    wait_for(lambda: "this replica has no webhook at /newer; during a rollout" in installation.try_disk())


def test_a_missing_right_is_named(real, installation, start):
    installation.secret = "another-name"

    manager = start(installation, operator, installation.ports[0], cache_sync_timeout=0.5)

    with pytest.raises(RunError, match=r'secrets "another-name" is forbidden.* The certificate needs get, list'):
        manager.running.result(60)


def test_a_replica_starts_although_its_own_cache_needs_its_conversion_webhook(real, stack, start):
    kind, sites, synced = site("certificate.example.com", storage_version="v1"), Operator("site-keeper"), []

    @sites.controller(kind)
    def keep(ctx: Context[SiteSpec]) -> None:
        synced.append(ctx.spec.hosts)

    installation = Installation(real, stack, sites, [reserved_port(stack)])
    stack.callback(real.plane.kubectl, "delete", f"crd/{kind.crd.name}")  # a kind that cannot be listed stalls the GC
    crd_now = functools.partial(real.user.get, CRD, kind.crd.name)
    real.plane.kubectl("wait", "--for=condition=Established", f"crd/{kind.crd.name}")
    real.create(in_v1(kind), "old", spec={"host": "a.example"})

    start(installation, sites, installation.ports[0])

    assert wait_for(lambda: synced)[0] == ["a.example"]
    installation.apply("replace", kinds=[CRD])
    ca_bundle = installation.keys()["ca.crt"]
    wait_for(lambda: crd_now()["spec"]["conversion"]["webhook"]["clientConfig"].get("caBundle") == ca_bundle)


def test_a_replica_starts_although_writing_the_crds_bundle_needs_its_admission_webhook(real, stack, start):
    kind, guard, seen = site("guarded.example.com"), Operator("crd-guard"), []
    guard.controller(kind)(lambda ctx: None)
    guard.validating(CRD, label_selector="guarded")(lambda ctx: seen.append(ctx.obj.name))
    installation = Installation(real, stack, guard, [reserved_port(stack)])
    stack.callback(real.plane.kubectl, "delete", f"crd/{kind.crd.name}")
    # The selector keeps the webhook from other tests' CRDs. The configuration is absent while this CRD gets its label.
    real.user.delete(VALIDATING.new(guard.name))

    def label(value, **options):
        try:
            return real.user.patch(kind.crd, {"metadata": {"labels": {"guarded": value}}}, **options)
        except ApiError:
            return None

    wait_for(lambda: label("yes"))
    installation.apply("apply", kinds=[VALIDATING])
    wait_for(lambda: not label("still", dry_run=True))

    start(installation, guard, installation.ports[0])

    wait_for(lambda: "caBundle" in real.user.get(CRD, kind.crd.name)["spec"]["conversion"]["webhook"]["clientConfig"])
    assert kind.crd.name in seen


def test_sandbox_controllers_overlay_needs_no_cert_manager(real, deployment, keep, stack, tmp_path):
    shutil.copytree(MANIFESTS, folder := tmp_path / "manifests")
    overlay = folder / "overlays/webhook-own-certificate/kustomization.yaml"
    one_namespace = folder / "overlays/one-namespace/kustomization.yaml"
    overlay.write_text(overlay.read_text().replace("../../base", "../one-namespace"))
    one_namespace.write_text(one_namespace.read_text().replace("namespace: sandboxes", f"namespace: {real.namespace}"))
    built = [Object(each.value) for each in parse(real.plane.kubectl("kustomize", str(overlay.parent)).encode(), "")]
    assert {each.namespace for each in built} == {"", real.namespace}
    port = reserved_port(stack)
    for obj in built:
        if obj.kind == DEPLOYMENT:
            [container] = obj["spec"]["template"]["spec"]["containers"]
        elif obj.kind == SERVICE:
            real.user.create(obj | {"spec": {"type": "ExternalName", "externalName": "localhost"}})
        elif obj.kind == VALIDATING:
            for webhook in obj["webhooks"]:
                webhook["clientConfig"]["service"]["port"] = port
            stack.callback(real.user.delete, real.user.create(obj))
        elif obj.kind.group.startswith("rbac") and obj.key != "sandbox-controller":  # `deployment` has made that role
            stack.callback(real.user.delete, real.user.apply(obj).object)
    flags = [each.replace("$(POD_NAMESPACE)", real.namespace) for each in container["args"]]
    flags += [f"--kubeconfig={real.plane.service_account('sandbox-controller', namespace=real.namespace)}", *LOOPBACK]

    replica = keep(
        lambda log: Replica(log, "-m", "controllers.sandbox", *flags, f"--webhook-bind-address=127.0.0.1:{port}")
    )

    def refusal():
        try:
            real.user.create(env(namespace=real.namespace, overrides={"image": " "}), dry_run=True)
        except ApiError as error:
            return error.message
        return ""

    replica.until_logged("is running")
    wait_for(lambda: "denied the request" in refusal())
    assert replica.get("/readyz") == (200, "ok")
