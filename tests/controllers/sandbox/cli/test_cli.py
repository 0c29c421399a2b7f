import json
import subprocess
import sys

import pytest

from kit.runtime import VERSION
from tests.support.kinds import ROOT


def run(*arguments, cwd=None):
    command = [sys.executable, "-m", "controllers.sandbox", *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, timeout=60)


@pytest.mark.parametrize("command", ["crds", "rbac -n sandbox-system"])
def test_the_manifests_are_what_the_code_generates(command):
    file = f"manifests/base/{command.split()[0]}.yaml"

    assert run(*command.split()).stdout == (ROOT / file).read_text(), f"run: sandbox-controller {command} > {file}"


def test_rbac_gives_rights_to_pods_only_with_run_pools():
    assert ["pods" in run("rbac", *flags).stdout for flags in ([], ["--run-pools"])] == [False, True]


@pytest.mark.parametrize("unbuffered", ["", "1"], ids=["buffered", "unbuffered"])
@pytest.mark.parametrize("arguments", ["render manifests/samples", "rbac"])
def test_a_full_disk_is_one_line(arguments, unbuffered, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    command = f"'{sys.executable}' -m controllers.sandbox {arguments} >/dev/full"

    done = subprocess.run(command, shell=True, capture_output=True, text=True, cwd=ROOT, timeout=60)

    assert done.returncode == 2
    assert done.stderr == "sandbox-controller: cannot write to standard output: No space left on device\n"


def test_version():
    assert run("--version").stdout == f"sandbox-controller {VERSION}\n"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--kubeconfig", "missing"], 1, "kubeconfig missing: No such file or directory"),
        (["--kubeconfig", "."], 1, "kubeconfig .: Is a directory"),
        (["--kubeconfig", "broken"], 1, "kubeconfig broken, line 2: not valid YAML"),
        (["--kubeconfig", "good", "--context", "nope"], 1, "there is no context 'nope' (it has 'a', 'plugin')"),
        (["--kubeconfig", "good", "--context", "plugin"], 1, "the exec plugin"),
        (["--workers", "0"], 2, "--workers"),
        (["--resync-period", "10"], 2, "'10' is not a duration"),
        (["--resync-period", "-1m"], 2, "must be 0, or at least 1s"),
        (["--log-level", "loud"], 2, "--log-level"),
        (["--namespace", "a.b"], 2, "'a.b' is not a namespace's name"),
        (["--namespace", ""], 2, "'' is not a namespace's name"),
        (["--local-cluster-id", ""], 2, "--local-cluster-id"),
        (["--selector", "a b"], 2, "cannot be read from 'a b' on"),
        (["--kubeconfig", "good", "--context", "a", "-l", "a=b", "--run-pools"], 2, "cannot go with --selector"),
        (["--selector", ""], 2, "is blank"),
        (["--selector", "a=b", "--leader-elect"], 2, "--selector needs a --leader-election-id of its own"),
        (["--leader-election-id", "Upper"], 2, "--leader-election-id"),
        (["--leader-elect", "--leader-elect-lease-duration", "10s"], 2, "two replicas could lead at once"),
        (["--leader-elect", "--leader-elect-retry-period", "9s"], 2, "1.2 times the retry period"),
        (["--leader-elect-renew-deadline", "0"], 2, "must be above 0"),
        (["--metrics-bind-address", "8080"], 2, "'8080' is not an address such as :8080"),
        (["--kube-api-qps", "nan"], 2, "'nan' is not a number"),
        (["--webhook-bind-address", ":1"], 2, "needs --webhook-cert-path"),
        (["--context", "a", "diff", "good"], 2, "put --context after diff"),
        (["render"], 2, "FILE"),
        (["render", "missing"], 1, "missing: No such file or directory"),
        (["render", "good", "-n", "A"], 2, "'A' is not a namespace's name"),
        (["diff", "good", "--kubeconfig", "missing"], 2, "kubeconfig missing: No such file or directory"),
        (["--nope"], 2, "--nope"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_wrong_start_is_one_line_with_the_cause(tmp_path, arguments, status, cause):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "/nowhere/plugin"}
    config = {
        "contexts": [
            {"name": "a", "context": {"cluster": "c"}},
            {"name": "plugin", "context": {"cluster": "c", "user": "u"}},
        ],
        "clusters": [{"name": "c", "cluster": {"server": "https://cluster.invalid"}}],
        "users": [{"name": "u", "user": {"exec": plugin}}],
    }
    (tmp_path / "good").write_text(json.dumps(config))
    (tmp_path / "broken").write_text("clusters: [\n")

    done = run(*arguments, cwd=tmp_path)

    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (status, "")
    assert line.startswith("sandbox-controller: ")
    assert cause in line
