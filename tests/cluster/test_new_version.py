"""A kind moves from v1 to v2 on the real API server."""

import re
import socketserver
import threading
from contextlib import suppress

import pytest
from click.testing import CliRunner

from kit import Client, CustomResource
from kit.kinds import CONFIG_MAP
from kit.manager import migrate_command
from kit.manager.storage_migration import Migration, MigrationError
from kit.objects.crd.definition import CRD
from kit.runtime import ApiError
from kit.testing import ControlPlane, wait_for
from kit.testing.interceptor import Interceptor
from tests.support.site_releases import GROUP, KINDS, release
from tests.support.tunnel import relay
from tests.support.versions import DiskSpec, SiteSpec, SiteStatus, disk, in_v1, site

HERE = {"namespace": "default"}


@pytest.fixture(scope="module")
def plane(control_plane):
    """Not the shared one, whose garbage collector would wait for a webhook that is down."""
    with ControlPlane() as plane:
        yield plane


class WebhookService(socketserver.ThreadingTCPServer):
    """As a Service does, it leads only to Pods that are ready and have the port."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.pods, self.turned_away = [], 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def finish_request(self, request, client_address):
        for pod in self.pods[::-1]:
            with suppress(Exception):  # it may be stopping
                [port] = re.findall(r"serving /convert\S+ on 127.0.0.1:(\d+)", pod.log)
                if pod.get("/readyz")[0] == 200:
                    return relay(request, int(port))
        self.turned_away += 1
        return None

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def stored_versions(client, kind):
    return client.get(CRD, kind.crd.name)["status"]["storedVersions"]


def test_a_rolling_upgrade_from_v1_to_v2_keeps_old_objects_and_old_clients_working(
    plane, spawn, stack, tmp_path, caplog
):
    client, service, old, new = plane.client(), stack.enter_context(WebhookService()), KINDS[1], KINDS[4]
    config = f"--kubeconfig={plane.kubeconfig}"

    def run(number, *arguments):
        return CliRunner().invoke(release(number).command, arguments, catch_exceptions=False)

    def check(number):
        (tmp_path / "live.yaml").write_text(plane.kubectl("get", "crd", "-o", "yaml"))
        return run(number, "crds", "-n", "default", "--check", str(tmp_path / "live.yaml"))

    def apply_crd(number):
        printed = run(number, "crds", f"--url=https://127.0.0.1:{service.server_address[1]}").stdout
        plane.kubectl("apply", "-f", "-", input=printed)

    def roll_out(number):
        """The old Pod is stopped once the new one is ready."""
        flags = [config, "--leader-elect", "--health-probe-bind-address=127.0.0.1:0"]
        flags += ["--webhook-cert-secret=sites-webhook-cert", "--webhook-bind-address=127.0.0.1:0"] * (number > 1)
        service.pods.append(pod := spawn("-m", "tests.support.site_releases", number, *flags))
        wait_for(lambda: pod.get("/readyz")[0] == 200, "the new Pod to be ready")
        while service.pods[0] is not pod:
            assert service.pods.pop(0).terminate() == 0

    def until_synced(name, hosts, number):
        def data():
            return [each["data"] for each in client.list(CONFIG_MAP, field_selector={"metadata.name": name})]

        wait_for(lambda: data() == [{"hosts": hosts, "release": str(number)}], f"release {number} to sync {name}")

    def apply(kind, name, **spec):
        return client.apply(kind.new(name, spec=spec, **HERE), field_manager="user").object

    plane.install(old.crd)
    apply_crd(1)
    roll_out(1)
    apply(old, "untouched", host="a", size=3, legacy="x")
    until_synced("untouched", "a", 1)

    # Nobody serves the webhook yet, and the old Pod and old clients do not need it.
    assert check(2).stdout == "No change is breaking.\n"
    apply_crd(2)
    wait_for(lambda: "v2" in plane.kubectl("api-versions").partition(GROUP)[2], "v2 to be served")
    apply(old, "meanwhile", host="b")
    until_synced("meanwhile", "b", 1)
    # A client that asks for no version gets v2, and so does need it.
    cache = f"--cache-dir={tmp_path / 'discovery'}"
    assert "meanwhile" in plane.kubectl("get", f"sites.v1.{GROUP}", cache)
    with pytest.raises(RuntimeError, match="conversion webhook"):
        plane.kubectl("get", f"sites.{GROUP}", cache, "--request-timeout=5s")

    roll_out(2)
    assert service.turned_away, "the new Pod's own informer has needed the webhook before the Pod was ready"
    until_synced("untouched", "a", 2)
    apply(new, "modern", hosts=["c", "d"], tls={"secretName": "s"})
    until_synced("modern", "c d", 2)

    assert check(3).exit_code == 0
    assert "the cluster's CRD stores v1, but this release stores v2" in run(3, "migrate", config).stderr
    apply_crd(3)
    roll_out(3)
    apply(old, "meanwhile", host="e")
    until_synced("meanwhile", "e", 3)
    assert "use v2, which has hosts" in caplog.text

    assert "objects may be stored in it" in check(4).stdout
    with pytest.raises(RuntimeError, match=r"storedVersions\[0\]"):
        apply_crd(4)
    assert "3 objects are stored in v2" in run(3, "migrate", config).stdout
    assert stored_versions(client, new) == ["v2"]

    apply_crd(4)
    assert service.pods.pop().terminate() == 0
    wait_for(lambda: f"{GROUP}/v1" not in plane.kubectl("api-versions"), "v1 to be gone")
    sites = {each.name: each for each in client.list(new)}
    assert sites["untouched"]["spec"] == {"hosts": ["a"], "replicas": 3}
    assert sites["untouched"]["status"]["url"] == "from the first release"
    assert sites["modern"]["spec"] == {"hosts": ["c", "d"], "replicas": 1, "tls": {"secretName": "s"}}
    # The user applied `size` in v1, so the user's apply can now remove `replicas`.
    assert apply(new, "untouched", hosts=["a"])["spec"] == {"hosts": ["a"], "replicas": 1}


def store(client, kind):
    """Change only the storage version."""
    client.patch(kind.crd, {"spec": {"versions": kind.crd["spec"]["versions"]}})


@pytest.fixture(scope="module")
def stored_in_v1(plane):
    """Makes objects from before a CRD began to store v2. The server delays the first write to a new CRD by 2 s."""
    sites = [
        site(f"{each}.example.com", storage_version="v1").crd
        for each in ("bad", "large", "interrupt", "rollback", "down")
    ]
    plane.install(*sites, disk(storage_version="v1").crd)

    def make(name, **specs):
        kind, client = site(f"{name}.example.com"), plane.client()
        for each, spec in specs.items():
            client.create(in_v1(kind).new(each, spec=spec, **HERE))
        return kind, client

    return make


def migrate(plane, kind):
    return CliRunner().invoke(migrate_command([kind.crd]), [f"--kubeconfig={plane.kubeconfig}"], catch_exceptions=False)


def is_rewritten(client, kind, name):
    entries = client.get(in_v1(kind), name, **HERE).metadata["managedFields"]
    return {each["apiVersion"] for each in entries} == {kind.api_version}


def test_a_bad_object_stops_no_other_and_blocks_the_trim(plane, stored_in_v1):
    kind, client = stored_in_v1("bad", a={"host": "broken"}, b={"host": "b"}, c={"host": "c"})
    client.patch(in_v1(kind).new("b", **HERE), {"status": {"address": "broken"}}, subresource="status")
    store(client, kind)
    before = [each.resource_version for each in client.list(kind)]

    done = migrate(plane, kind)

    assert [each.resource_version for each in client.list(kind)][:2] == before[:2], "the two were not written"
    spec, status, summary = (line for line in done.stderr.splitlines() if line.startswith("Error"))
    assert "Site default/a: the spec could not be converted from v1: to_v2 failed on the spec" in spec
    assert "Site default/b: the status could not be converted from v1: status_to_v2 failed on the status" in status
    assert "2 of 3 objects could not be rewritten" in summary
    assert (done.exit_code, is_rewritten(client, kind, "c"), stored_versions(client, kind)) == (1, True, ["v1", "v2"])
    assert client.get(in_v1(kind), "b", **HERE)["status"] == {"address": "broken"}

    client.patch(in_v1(kind).new("a", **HERE), {"spec": {"host": "a"}})
    client.patch(kind.new("b", **HERE), {"status": {"url": "u"}}, subresource="status")
    assert (migrate(plane, kind).exit_code, stored_versions(client, kind)) == (0, ["v2"])
    assert [(each.annotations, each.get("status")) for each in client.list(kind)][:2] == [
        ({}, None),
        ({}, {"url": "u"}),
    ]


def test_a_migration_takes_up_a_repair_in_the_hub_and_a_fixed_function(plane, stored_in_v1, caplog):
    kind, client = disk(), plane.client()
    for name in "ab":
        client.apply(in_v1(kind).new(name, spec={"size": "10Gi", "image": "mine"}, **HERE), field_manager="user")
    store(client, kind)
    assert "2 of 2 objects could not be rewritten" in migrate(plane, kind).stderr
    assert ("Disk default/a: the spec could not be converted" in caplog.text, "10Gi" in caplog.text) == (True, False)

    repair = {"metadata": {"annotations": {"controller-kit/unconverted": None}}, "spec": {"size": 5}}
    client.patch(kind.new("a", **HERE), repair)
    client.patch(kind.new("b", **HERE), {"spec": {"tier": "fast"}})  # it is now stored in v2, with its annotation
    assert "1 of 2 objects could not be rewritten" in migrate(plane, kind).stderr

    fixed = disk(to_hub=lambda old: DiskSpec(int(old.size.removesuffix("Gi")), old.image, old.replicas))
    plane.install(fixed.crd)
    assert "2 objects are stored in v2" in migrate(plane, fixed).stdout
    assert [each.spec_as(DiskSpec) for each in client.list(kind)] == [
        DiskSpec(5, "mine"),
        DiskSpec(10, "mine", 1, "fast"),
    ]


@pytest.mark.parametrize("trouble", ["interrupt", "rollback"])
def test_a_migration_that_is_disturbed_trims_nothing_and_can_run_again(plane, stored_in_v1, trouble):
    kind, client = stored_in_v1(trouble, a={"host": "a"}, b={"host": "b"})
    store(client, kind)

    def disturb(call, request, send):
        if str(call) == "patch sites b" and trouble == "interrupt":
            raise KeyboardInterrupt
        if str(call) == "patch sites b":
            store(client, site(kind.group, storage_version="v1"))
        return send(request)

    with pytest.raises(KeyboardInterrupt if trouble == "interrupt" else MigrationError):
        Migration(Client(Interceptor(client.transport, disturb)), kind.crd).run(print)
    assert (is_rewritten(client, kind, "a"), stored_versions(client, kind)) == (True, ["v1", "v2"])

    store(client, kind)
    assert "2 objects are stored in v2" in migrate(plane, kind).stdout
    assert [(each.generation, each["spec"]["hosts"]) for each in client.list(kind)] == [(1, ["a"]), (1, ["b"])]


def test_an_object_that_fails_every_list_of_the_stored_version_stops_no_other(plane, stored_in_v1):
    kind, client = stored_in_v1("large", a={"host": "a", "legacy": "x" * 300_000}, b={"host": "b"})
    store(client, kind)

    done = migrate(plane, kind)

    assert re.search("Error: Site default/a: .* the annotations cannot keep what that version lacks", done.stderr)
    assert (done.exit_code, is_rewritten(client, kind, "b"), stored_versions(client, kind)) == (1, True, ["v1", "v2"])


def test_a_migration_says_what_is_missing(plane):
    absent = CustomResource("absent.example.com/v2", "Site", spec=SiteSpec, status=SiteStatus)
    assert "sites.absent.example.com: the cluster has no such CRD" in migrate(plane, absent).stderr

    powerless = f"--kubeconfig={plane.service_account('powerless')}"
    done = CliRunner().invoke(migrate_command([absent.crd]), [powerless], catch_exceptions=False)
    assert (done.exit_code, 'cannot get resource "customresourcedefinitions"' in done.stderr) == (1, True)


def test_a_migration_asks_for_the_controller_if_the_webhook_does_not_answer(plane, stored_in_v1, stack):
    kind, client = stored_in_v1("down", a={"host": "a"}, b={"host": "b"})
    store(client, kind)
    without_pods = stack.enter_context(WebhookService())
    url = f"https://127.0.0.1:{without_pods.server_address[1]}/convert"
    client.patch(kind.crd, {"spec": {"conversion": {"webhook": {"clientConfig": {"url": url}}}}})
    wait_for(lambda: "conversion webhook" in failure_of(lambda: client.get(kind, "a", **HERE)))

    (line,) = migrate(plane, kind).stderr.splitlines()

    assert ("the controller must be running" in line, stored_versions(client, kind)) == (True, ["v1", "v2"])


def failure_of(call):
    try:
        call()
    except ApiError as error:
        return error.message
    return ""
