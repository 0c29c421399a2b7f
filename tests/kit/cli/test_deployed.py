"""New projects on a real API server."""

import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from benchmarks.deployment import LOOPBACK, Replica
from kit import Kind
from kit.cli import main
from kit.cli.names import LONGEST_KIND, LONGEST_NAME
from kit.files import read_manifests
from kit.kinds import CONFIG_MAP, SERVICE_ACCOUNT
from kit.testing import ControlPlane, wait_for
from kit.testing.accounts import is_allowed

pytestmark = pytest.mark.usefixtures("control_plane")  # which skips them where there is no API server


def new(project, kind, *flags):
    done = CliRunner().invoke(main, ["new", str(project), "--group=example.com", f"--kind={kind}", *flags])
    assert done.exit_code == 0, done.output


@pytest.fixture
def plane():
    """A new one, because a server that is in use needs up to 30 s to accept an owner reference to a new kind."""
    with ControlPlane() as plane:
        yield plane


@pytest.mark.parametrize(
    ("name", "kind", "flags"),
    [("a" * LONGEST_NAME, "K" * LONGEST_KIND, []), ("shop", "Operator", ["--cluster-scoped"])],
    ids=["the longest names", "cluster-scoped"],
)
def test_an_operator_runs_with_its_pods_arguments_and_only_its_printed_rights(plane, tmp_path, name, kind, flags):
    project, client = tmp_path / name, plane.client()
    new(project, kind, "--plural=things", *flags)
    plane.kubectl("apply", "-k", str(project / "manifests"))
    plane.kubectl("wait", "--for=condition=Established", "crd/things.example.com")
    account = SERVICE_ACCOUNT.new(name, namespace=f"{name}-system")
    for right in (("list", "example.com", "things"), ("create", "coordination.k8s.io", "leases", account.namespace)):
        wait_for(lambda right=right: is_allowed(client, account, *right))
    kubeconfig = plane.service_account(name, namespace=account.namespace)
    [deployment] = read_manifests(project / "manifests/deployment.yaml")
    [container] = deployment.to_object()["spec"]["template"]["spec"]["containers"]
    arguments = ["-m", name, *container["args"], *LOOPBACK, f"--kubeconfig={kubeconfig}"]
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(project), os.environ["PYTHONPATH"]])}

    with Replica(tmp_path / "log", *arguments, env=env) as replica:
        plane.kubectl("apply", "-f", str(project / "manifests/sample.yaml"))
        plane.kubectl("wait", "--for=condition=Ready", "--timeout=120s", "things/sample")
        sample = client.get(Kind("example.com/v1alpha1", kind), "sample", namespace=None if flags else "default")
        assert client.get(CONFIG_MAP, "sample", namespace="default")["data"] == {"message": "hello hello"}
        assert sample["status"]["characters"] == 11

        if flags:
            client.patch(sample, {"spec": {"namespace": account.namespace}})
            wait_for(lambda: "Pruned" in plane.kubectl("get", "events"))
            moved = client.list(CONFIG_MAP, field_selector={"metadata.name": "sample"})
            assert [each.namespace for each in moved] == [account.namespace]
        assert replica.terminate() == 0

    assert [line for line in replica.lines if json.loads(line)["level"] != "info"] == []


def test_the_tests_of_a_new_project_also_pass_with_real_world(tmp_path):
    new(tmp_path / "shop", "Till", "--cluster-scoped")
    tests = tmp_path / "shop/tests/test_controller.py"
    tests.write_text(tests.read_text().replace("fake_world", "real_world"))

    printed = subprocess.check_output([sys.executable, "-m", "pytest", tests], cwd=tmp_path / "shop", text=True)

    assert "4 passed" in printed
