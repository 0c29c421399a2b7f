"""An operator's validating and mutating functions: in worlds, over the wire, and on the command line."""

import base64
import json

import click
import pytest
from click.testing import CliRunner
from kubernetes.client import V1Secret

from kit import AdmissionContext, Context, Kind, Operator, PermanentError, TransientError, manager_options
from kit.files.parsing import parse
from kit.kinds import CONFIG_MAP, POD, SECRET, SERVICE_ACCOUNT
from kit.manager.serving.admission import Webhook
from kit.runtime import ApiError, ForbiddenError
from kit.runtime.facade import core_of
from kit.testing import SETTLE, Simulation, explore
from tests.support.admitting import DISK, DiskSpec, operator
from tests.support.versions import SiteSpec, in_v1, site
from tests.support.webhooks import review

IGNORED = [f"ignored:spec.{name}" for name in ("gibibytes", "storageClass", "encrypted")]


@pytest.fixture(params=["fake_world", pytest.param("real_world", marks=pytest.mark.cluster)])
def world(request):
    return request.getfixturevalue(request.param)


def test_a_world_calls_the_functions_as_a_cluster_does(world, caplog):
    world.install(DISK.crd)
    world.create(DISK, "early", spec={"gibibytes": 5}, metadata={"finalizers": ["a.example/x", "a.example/y"]})
    world.add(operator)

    assert world.create(DISK, "a", spec={"gibibytes": 500})["spec"]["storageClass"] == "bulk"
    denial = r'webhook "disk.admission.example.com.disk-guard.controller-kit" denied the request: .* below 500'
    with pytest.raises(ForbiddenError, match=denial):
        world.patch(DISK, "a", spec={"gibibytes": 499})
    with pytest.raises(ForbiddenError, match="denied the request: spec: Object missing required field `gibibytes`"):
        world.create(DISK, "b", spec={})
    world.patch(DISK, "a", spec={"storageClass": "tape"})
    assert "the class tape is slow" in caplog.text

    applied = world.user.apply(world.new(DISK, "c", spec={"gibibytes": 1})).object
    assert applied["spec"]["storageClass"] == "fast"
    assert "storageClass" not in json.dumps(applied.metadata["managedFields"])

    world.patch(DISK, "early", metadata={"finalizers": ["a.example/x"]})
    world.user.patch(world.find(DISK, "early"), {"status": {"observedGeneration": 1}}, subresource="status")
    world.delete(DISK, "early")
    assert "storageClass" not in world.patch(DISK, "early", spec={"gibibytes": 1})["spec"]
    world.patch(DISK, "early", metadata={"finalizers": None})
    world.assert_absent(DISK, "early")

    spec = {"containers": [{"name": "main", "image": "app"}]}
    world.create(POD, "plain", spec=spec)
    world.create(POD, "labelled", spec=spec, metadata={"labels": {"disk": "a"}})
    world.patch(POD, "labelled", metadata={"labels": {"disk": "b"}})
    environments = [world.find(POD, name)["spec"]["containers"][0].get("env") for name in ("plain", "labelled")]
    assert environments == [None, [{"name": "DISK", "value": "a"}]]


def test_a_function_gets_its_own_version_and_its_failure_policy_holds(world):
    kind, guard = site("admitted.example.com"), Operator("guard")

    @guard.mutating(kind)
    def scale(ctx: AdmissionContext[SiteSpec]) -> None:
        ctx.new.replicas = len(ctx.new.hosts) + 1
        ctx.obj["metadata"]["labels"] = {"dry": str(ctx.dry_run), "in": ctx.obj.namespace}

    def fail(ctx):
        raise TransientError("the registry is down")

    guard.validating(CONFIG_MAP, failure_policy="Ignore")(fail)
    guard.validating(SERVICE_ACCOUNT, label_selector={"checked": "yes"})(fail)
    world.add(guard)

    stored = world.user.create(world.new(in_v1(kind), "a", spec={"host": "a.example"}), dry_run=True)
    assert (stored["spec"]["size"], stored.labels) == (2, {"dry": "True", "in": world.namespace})
    world.create(CONFIG_MAP, "a")
    with pytest.raises(ApiError, match="failed calling webhook"):
        world.create(SERVICE_ACCOUNT, "a", metadata={"labels": {"checked": "yes"}})


def disk_operator():
    """Its controller works only if both functions are called."""
    disks = Operator("disks")
    disks.mutating(DISK)(core_of(operator).admission[0].function)

    @disks.validating(DISK)
    def positive(ctx: AdmissionContext[DiskSpec]) -> None:
        if ctx.new.gibibytes < 1:
            raise PermanentError("spec.gibibytes must be positive")

    @disks.controller(DISK)
    def sync(ctx: Context[DiskSpec]) -> None:
        assert ctx.spec.storage_class is not None
        assert ctx.spec.gibibytes > 0

    return disks


def test_a_simulation_and_the_explorer_call_the_functions():
    def scenario(scene):
        scene.create(DISK, "a", spec={"gibibytes": 1})
        yield SETTLE
        scene.assert_has(DISK, "a", spec={"storageClass": "fast"})

    Simulation(disk_operator(), scenario).run()
    explore(disk_operator(), DISK.new("a", spec={"gibibytes": 1}), waive=IGNORED, budget=40)


def only_function(kind, function, decorator="mutating"):
    getattr(guard := Operator("guard"), decorator)(kind)(function)
    return guard


def answer(guard, obj, **fields):
    [function] = core_of(guard).admission
    reply = Webhook(function.path, function, function.mutating).answer(review(obj, **fields))
    return json.loads(reply.body)["response"] if reply.status == 200 else reply.status


def test_the_patch_has_only_the_edits():
    disk = DISK.new("a", spec={"gibibytes": 1, "future": 1})

    patch = answer(only_function(DISK, lambda ctx: setattr(ctx, "new", DiskSpec(1, "fast"))), disk)["patch"]

    assert json.loads(base64.b64decode(patch)) == [{"op": "add", "path": "/spec/storageClass", "value": "fast"}]


def test_a_stored_spec_that_no_longer_fits_can_be_fixed():
    seen = []
    old, new = (DISK.new("a", spec={"gibibytes": each}) for each in ("1Gi", 1))

    response = answer(only_function(DISK, seen.append, "validating"), new, operation="UPDATE", oldObject=old)

    assert (response["allowed"], seen[0].old, seen[0].old_obj) == (True, None, old)


def test_an_object_of_another_version_is_not_judged_by_the_wrong_type(caplog):
    newer = DISK.new("a", spec={"gibibytes": 1}) | {"apiVersion": f"{DISK.group}/v2"}

    assert answer(only_function(DISK, lambda ctx: None), newer) == 500
    assert "but the webhook configuration sends Disk (admission.example.com/v2)" in caplog.text


@pytest.mark.parametrize(
    ("decorator", "function", "cause"),
    [
        ("validating", lambda ctx: setattr(ctx.new, "gibibytes", 2), "only a mutating function can do"),
        ("validating", lambda ctx: False, "must return nothing"),
        ("mutating", lambda ctx: setattr(ctx.new, "gibibytes", "2"), "do not fit the type: spec.gibibytes: Expected"),
    ],
)
def test_a_mistake_in_a_function_fails_the_test(fake_world, decorator, function, cause):
    fake_world.add(only_function(DISK, function, decorator))

    with pytest.raises(TypeError, match=cause):
        fake_world.create(DISK, "a", spec={"gibibytes": 1})


def test_a_failure_on_a_secret_is_logged_with_only_its_types_and_frames(caplog):
    def read_port(ctx):
        login = base64.b64decode(ctx.obj.pop("data")["login"]).decode()
        try:
            int(login.partition(":")[2])
        except ValueError as error:
            raise TransientError(login[::-1]) from error

    secret = SECRET.new("a", data={"login": base64.b64encode(b"admin:hunter2").decode()})

    assert answer(only_function(V1Secret, read_port), secret) == 500
    assert [each in caplog.text for each in ("TransientError", "ValueError", "in read_port")] == [True] * 3
    assert [each in caplog.text for each in ("hunter2", "2retnuh")] == [False] * 2
    assert not any(each.exc_info for each in caplog.records)


async def waits(ctx): ...


@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        (lambda guard: guard.validating(waits), "the decorator needs the kind"),
        (lambda guard: guard.validating(DISK)(waits), "waits must be a plain function"),
        (lambda guard: guard.validating(DISK)(lambda new, old: None), "must take one argument"),
        (lambda guard: guard.validating(DISK, operations=["DELETE"])(id), "use manager.add_webhook"),
        (lambda guard: guard.validating(DISK, operations="CREATE")(id), "operations takes a list"),
        (lambda guard: guard.validating(DISK, failure_policy="fail")(id), "'Fail' or 'Ignore'"),
        (lambda guard: guard.validating(DISK, label_selector="a>1")(id), "cannot compare"),
        (lambda guard: [guard.mutating(DISK)(id) for _ in "12"], "already has a mutating function for Disk"),
    ],
)
def test_a_declaration_that_cannot_work_is_refused(declare, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        declare(Operator("guard"))


def test_the_printed_rights_are_all_limited_by_name():
    result = CliRunner().invoke(operator.command, ["webhooks", "-n", "disks"])
    printed = {each.value["kind"]: each.value for each in parse(result.stdout_bytes, "")}

    rules = printed["Role"]["rules"] + printed["ClusterRole"]["rules"]
    assert {each["resources"][0]: each["resourceNames"] for each in rules} == {
        "secrets": ["disk-guard-webhook-cert"],
        "mutatingwebhookconfigurations": ["disk-guard"],
        "validatingwebhookconfigurations": ["disk-guard"],
    }
    assert printed["Service"]["metadata"] == {"name": "disk-guard-webhook", "namespace": "disks"}
    assert "The webhooks for Pod are not called in disks and kube-system." in result.stderr


def test_the_namespace_of_the_service_is_never_guessed():
    result = CliRunner().invoke(operator.command, ["webhooks"])

    assert (result.exit_code, result.stdout, "pass --namespace" in result.stderr) == (2, "", True)


def test_two_kinds_of_one_name_have_their_own_webhooks():
    guard, kinds = Operator("guard"), [Kind(f"{group}.example/v1", "Disk") for group in "ab"]
    for kind in kinds:
        guard.validating(kind)(id)

    printed = parse(CliRunner().invoke(guard.command, ["webhooks", "-n", "a"]).stdout_bytes, "")

    assert {it["name"]: it["clientConfig"]["service"]["path"] for it in [*printed][-1].value["webhooks"]} == {
        "disk.a.example.guard.controller-kit": "/validate-disk.a.example",
        "disk.b.example.guard.controller-kit": "/validate-disk.b.example",
    }
    guard.controller(kinds[0])(id)
    with pytest.raises(ValueError, match=r"give Disk \(b.example/v1\) its own Operator"):
        guard.controller(kinds[1])(id)


def test_a_url_replaces_the_service():
    result = CliRunner().invoke(operator.command, ["webhooks", "--url", "https://127.0.0.1:9443/"])

    assert "url: https://127.0.0.1:9443/validate-disk.admission.example.com" in result.stdout
    assert ("kind: Service\n" in result.stdout, "namespaceSelector" in result.stdout) == (False, False)
    of_secrets = CliRunner().invoke(only_function(SECRET, id).command, ["webhooks", "--url", "https://127.0.0.1:9443"])
    assert "namespaceSelector" in of_secrets.stdout  # or the certificate's own Secret could never be written
    assert "without a path" in CliRunner().invoke(operator.command, ["webhooks", "--url", "http://a/b"]).stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "disk-guard has webhooks, which need a certificate. Pass --webhook-cert-secret=disk-guard-webhook-cert"),
        (["--webhook-cert-secret=a", "--webhook-cert-path=b"], "and not both"),
        (["--webhook-configuration-name=a"], "has no effect without --webhook-cert-secret"),
        (["--webhook-cert-secret=a/b"], "'a/b' must be at most 253"),
    ],
)
def test_it_does_not_start_without_one_certificate(cluster, mocker, flags, cause):
    mocker.patch("kit.manager.command.options.configure_logging")
    mocker.patch("kit.Client.from_kubeconfig", return_value=cluster.client())

    result = CliRunner().invoke(operator.command, flags)

    assert (result.exit_code, cause in result.stderr) == (2, True)


def test_an_earlier_program_keeps_its_own_flag_of_the_same_name(cluster, mocker):
    mocker.patch("kit.manager.command.options.configure_logging")
    mocker.patch("kit.Client.from_kubeconfig", return_value=cluster.client())

    @click.command()
    @click.option("--webhook-cert-secret")
    @manager_options("earlier")
    def main(manager, webhook_cert_secret):
        click.echo(webhook_cert_secret)

    assert CliRunner().invoke(main, ["--webhook-cert-secret=ns/a", "--webhook-cert-path=b"]).output == "ns/a\n"
