import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from kit import Client, Kind
from kit.kinds import STATEFUL_SET
from kit.runtime import TransportError
from kit.testing import Scene, wait_for
from tests.support.workloads import stateful_set

COMMAND = [sys.executable, "-m", "kit.cli", "cluster"]


@pytest.mark.usefixtures("control_plane")
@pytest.mark.parametrize("flags", [[], ["--workloads"]])
def test_it_serves_until_a_signal_and_leaves_nothing_behind(flags):
    with subprocess.Popen(COMMAND + flags, stdout=subprocess.PIPE, text=True) as process:
        try:
            kubeconfig = Path(shlex.split(process.stdout.readline())[1].removeprefix("KUBECONFIG="))
            client = Client.from_kubeconfig(kubeconfig, timeout=30)
            assert client.get(Kind("v1", "Namespace"), "default").uid
            if flags:
                stateful_set(Scene(client, "default"))
                wait_for(lambda: client.get(STATEFUL_SET, "db", namespace="default")["status"].get("readyReplicas"))
        finally:
            process.send_signal(signal.SIGTERM)

    assert (process.returncode, kubeconfig.parent.exists()) == (0, False)
    with pytest.raises(TransportError):
        client.request("POST", "/readyz")


def test_without_the_programs_it_says_which_are_missing(tmp_path):
    done = subprocess.run(COMMAND, env=os.environ | {"KUBEBUILDER_ASSETS": str(tmp_path)}, capture_output=True)

    assert done.returncode == 1
    assert done.stderr.endswith(b"which has no etcd, kube-apiserver, kubectl\n")
    assert b"Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("version", "status", "cause"),
    [
        ("1.30", 1, "has Kubernetes v1.34.0, but 1.30 was asked for"),
        ("new", 2, "such as '1.30' or '1.30.3', not 'new'"),
    ],
)
def test_a_version_that_cannot_be_run_is_explained(tmp_path, version, status, cause):
    for name in ("etcd", "kube-apiserver", "kubectl"):
        (tmp_path / name).write_text("#!/bin/sh\necho Kubernetes v1.34.0\n")
        (tmp_path / name).chmod(0o755)
    environment = os.environ | {"KUBEBUILDER_ASSETS": str(tmp_path)}

    done = subprocess.run(
        [*COMMAND, f"--kubernetes-version={version}"], env=environment, capture_output=True, text=True
    )

    assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (status, True, False)
