"""What can be checked of Windows on another system."""

import json
import os
import subprocess
import sys

from tests.support.kinds import ROOT
from tests.support.plugins import V1

COMMAND = "from kit.cli import main; main()"


def as_on_windows(code, *arguments, **variables):
    command = [sys.executable, "-m", "tests.support.as_on_windows", code, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True, timeout=120)


def test_every_module_can_be_imported():
    done = as_on_windows("import_everything(); print('kit.cli.cluster' in sys.modules)")

    assert (done.stderr, done.stdout) == ("", "True\n")


def test_a_project_can_be_made(tmp_path):
    done = as_on_windows(COMMAND, "new", tmp_path / "shop", "--group=example.com", "--kind=Till")

    assert (done.stderr, (tmp_path / "shop/manifests/crds.yaml").exists()) == ("", True)


def test_the_cluster_command_looks_for_exe_files(tmp_path):
    (tmp_path / "etcd.exe").touch(0o755)

    done = as_on_windows(COMMAND, "cluster", KUBEBUILDER_ASSETS=str(tmp_path))

    assert done.stderr.endswith("which has no kube-apiserver, kubectl\n")


def test_the_cluster_command_prints_lines_for_powershell():
    code = "from kit.cli.cluster import shell_commands; print(shell_commands(*sys.argv[1:]))"

    done = as_on_windows(code, r"C:\O'Neil\config", r"C:\my bin")

    assert done.stdout.splitlines() == [r"$env:KUBECONFIG = 'C:\O''Neil\config'", r"$env:PATH += ';C:\my bin'"]


def test_the_demo_runs_on_the_fake_cluster(tmp_path):
    done = as_on_windows("from examples.sandbox_demo import main; main()", KUBEBUILDER_ASSETS=str(tmp_path))

    assert "Done, and cleaned up" in done.stdout, done.stderr


def test_a_control_plane_starts_and_a_client_reaches_it(control_plane, tmp_path):
    for name in ("etcd", "kube-apiserver", "kubectl"):
        (tmp_path / f"{name}.exe").symlink_to(control_plane.kubectl_path.with_name(name))
    code = """
from kit.testing import ControlPlane
with ControlPlane() as plane:
    print(plane.client().request("GET", "/readyz").decode())
"""

    done = as_on_windows(code, KUBEBUILDER_ASSETS=str(tmp_path))

    assert done.stdout == "ok\n", done.stderr


def test_an_exec_plugin_that_hangs_is_ended(tmp_path):
    plugin = {"apiVersion": V1, "command": "sleep", "args": ["600"], "interactiveMode": "Never"}
    config = {
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": "https://a.invalid"}}],
        "users": [{"name": "a", "user": {"exec": plugin}}],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    code = "import kit.client.auth.exec_plugin as it, kit; it.TIMEOUT = 0.05; kit.Client.from_kubeconfig(context='a')"

    done = as_on_windows(code, KUBECONFIG=str(tmp_path / "config"))

    assert done.stderr.endswith("gave no answer in 0.05s\n")


def test_the_scripts_say_what_to_run_instead():
    done = as_on_windows("import runpy; sys.path.insert(0, 'scripts'); runpy.run_path('scripts/demo')")

    assert (done.returncode, done.stderr.count("\n"), "WSL" in done.stderr) == (1, 1, True)
