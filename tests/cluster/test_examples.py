"""The examples and the demo, run as a user runs them."""

import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from benchmarks.deployment import LEASE
from events import Event
from examples.widget import WIDGET
from kit.testing import wait_for
from tests.support.kinds import CONFIG_MAP, ROOT
from tests.support.manual import blocks

FROM_CLONE = os.environ | {"PYTHONPATH": str(ROOT)}


def test_the_widget_controller(real, spawn):
    process = spawn(ROOT / "examples/widget.py", env=os.environ | {"KUBECONFIG": str(real.kubeconfig)})
    red, plain = real.create(WIDGET, "red", spec={"colour": "red"}), real.create(WIDGET, "plain", spec={})

    made = real.until(lambda: real.find(CONFIG_MAP, "red"))
    assert made["data"] == {"colour": "red"}
    assert real.until(lambda: real.events(red)) == [Event("Normal", "Synced", "Widget synced successfully")]
    assert real.until(lambda: real.events(plain)) == [Event("Warning", "InvalidSpec", "spec.colour is required")]

    real.user.delete(made)
    real.until(lambda: real.find(CONFIG_MAP, "red"))
    assert process.terminate() == 0


def test_the_readmes_operator_works_with_the_crd_and_the_rights_that_it_prints(own_plane, spawn, tmp_path):
    """It needs its own control plane, because the shared one has another CRD for Widget."""
    program, user = ROOT / "examples/widget_operator.py", own_plane.client()
    for subcommand in ("crds", "rbac"):
        (printed := tmp_path / "printed.yaml").write_bytes(
            subprocess.check_output([sys.executable, program, subcommand], env=FROM_CLONE)
        )
        own_plane.kubectl("apply", "-f", str(printed))
    own_plane.kubectl("wait", "--for=condition=Established", "crd/widgets.example.com")
    kubeconfig = own_plane.service_account("widget-controller")
    process = spawn(program, f"--kubeconfig={kubeconfig}", "--leader-elect", env=FROM_CLONE)

    def colours():
        return [each["data"] for each in user.list(CONFIG_MAP, namespace="default")]

    widget = user.create(WIDGET.new("w", namespace="default", spec={"colour": "red"}))
    own_plane.kubectl("wait", "--for=condition=Ready", "widget/w", "--timeout=90s")
    assert colours() == [{"colour": "red"}]
    assert own_plane.kubectl("get", "widgets").split()[:5] == ["NAME", "READY", "AGE", "w", "True"]

    user.patch(widget, {"spec": {"colour": "blue"}})
    wait_for(lambda: colours() == [{"colour": "blue"}])
    user.delete(CONFIG_MAP.new("w", namespace="default"))
    wait_for(lambda: colours() == [{"colour": "blue"}])
    assert process.terminate() == 0
    user.close()


def test_the_demo_tells_its_story_and_cleans_up(control_plane, spawn):
    demo = spawn(ROOT / "examples/sandbox_demo.py")

    demo.until_logged("Done, and cleaned up")

    assert demo.popen.wait(60) == 0
    story = ("--kubeconfig", "stand-in", "are repaired", "is ours", "has spared", "TemplateRollout", "collected")
    assert [text for text in story if text not in demo.log] == []
    assert not Path(re.search(r"--kubeconfig (.*)", demo.log)[1]).parent.exists()


def test_a_kept_demo_prints_a_kubectl_command_that_works_until_it_is_stopped(control_plane, spawn):
    demo = spawn(ROOT / "examples/sandbox_demo.py", "--keep")
    demo.until_logged("Ctrl-C here")
    command = shlex.split(re.search(r"try:\n(.*)", demo.log)[1])

    assert "research-large" in subprocess.check_output(command, text=True)

    demo.popen.send_signal(signal.SIGTERM)
    assert (demo.popen.wait(60), Path(command[2]).exists()) == (0, False)


def test_the_manager_pages_command_leads_works_and_releases(real, spawn):
    program = blocks("docs/manager.md")[0]
    flags = [f"--kubeconfig={real.kubeconfig}", "--leader-elect", f"--leader-election-namespace={real.namespace}"]
    process = spawn("-c", program, *flags, "-n", real.namespace, "-l", "team=red")
    assert (process.popen.wait(60), "--selector needs" in process.log) == (2, True)
    real.create(WIDGET, "w", spec={"colour": "red"})

    process = spawn("-c", program, *flags, "-n", real.namespace)

    assert wait_for(lambda: real.find(CONFIG_MAP, "w"))["data"] == {"colour": "red"}
    assert process.terminate() == 0
    assert real.find(LEASE, "widget-controller")["spec"]["holderIdentity"] == ""
