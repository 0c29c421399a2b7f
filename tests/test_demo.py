import os
import subprocess
import sys

from tests.support.kinds import ROOT


def test_without_the_binaries_the_demo_says_so_and_runs_on_the_fake(tmp_path):
    environment = os.environ | {"KUBEBUILDER_ASSETS": str(tmp_path)}

    printed = subprocess.check_output([sys.executable, ROOT / "examples/sandbox_demo.py"], env=environment, text=True)

    assert [
        text
        for text in ("fake cluster instead", "are repaired", "has spared", "TemplateRollout", "Done")
        if text not in printed
    ] == []
