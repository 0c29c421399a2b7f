import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from kit import Client, Kind
from kit.runtime import TransportError

COMMAND = [sys.executable, "-m", "kit.cli", "cluster"]


@pytest.mark.usefixtures("control_plane")
def test_it_serves_until_a_signal_and_leaves_nothing_behind():
    with subprocess.Popen(COMMAND, stdout=subprocess.PIPE, text=True) as process:
        try:
            kubeconfig = Path(shlex.split(process.stdout.readline())[1].removeprefix("KUBECONFIG="))
            client = Client.from_kubeconfig(kubeconfig, timeout=30)
            assert client.get(Kind("v1", "Namespace"), "default").uid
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
