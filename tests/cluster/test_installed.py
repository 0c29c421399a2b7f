"""The kit as users get it: installed by pip outside the checkout."""

import configparser
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from contextlib import ExitStack, suppress

import pytest

from benchmarks.deployment import LEASE, LOOPBACK
from kit.files import read_manifests
from kit.runtime import VERSION
from kit.testing import wait_for
from kit.testing.binaries import in_cache, installed
from tests.support.kinds import ROOT
from tests.support.manual import blocks

NEWEST_PYTHON = "3.15"
LOWEST = ROOT / "tests/lowest-versions.txt"

pytestmark = pytest.mark.usefixtures("control_plane")


class Terminal:
    """A shell's script has its own process group, which ends with the test."""

    def __init__(self, folder, python, stack):
        self.folder, self._stack, self._scripts = folder, stack, 0
        self.env = {name: text for name, text in os.environ.items() if not name.startswith(("PYTHON", "PYTEST"))}
        self.env |= {"PATH": f"{folder}/.venv/bin:{os.environ['PATH']}", "KUBECACHEDIR": f"{folder}/.kube"}
        self.env["KUBECONFIG"] = f"{folder}/.kube/none"  # never the developer's own
        subprocess.run([python, "-m", "venv", folder / ".venv"], check=True)

    def start(self, script):
        self._scripts += 1
        log = self.folder / f".{self._scripts}.log"
        with log.open("wb") as file:
            options = {"cwd": self.folder, "env": self.env, "stdout": file, "stderr": file, "start_new_session": True}
            process = subprocess.Popen(["bash", "-eo", "pipefail", "-c", script], **options)
        self._stack.callback(lambda: print(log.read_text()))
        self._stack.callback(self._end, process)
        return process, log

    def run(self, script, status=0):
        process, log = self.start(script)
        assert process.wait() == status, script
        return log.read_text()

    def start_cluster(self, command):
        """And does as it says."""
        process, log = self.start(command)
        wait_for(lambda: "export PATH" in log.read_text() or process.poll() is not None, timeout=120)
        assert process.poll() is None
        exports = "\n".join(line for line in log.read_text().splitlines() if line.startswith("export "))
        self.env["KUBECONFIG"], self.env["PATH"] = self.run(f'{exports}\necho "$KUBECONFIG\n$PATH"').splitlines()

    def _end(self, process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        process.wait(60)


def copy_source(folder):
    """A copy, so that building leaves nothing in the checkout."""
    for name in ("controllers", "events", "kit"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("LICENSE", "README.md", "pyproject.toml", "setup.cfg"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture
def source(tmp_path):
    return copy_source(tmp_path / "source")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist."""
    source = copy_source(tmp_path_factory.mktemp("source"))
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True, capture_output=True)
    [built] = source.glob("dist/*.whl")
    return built


@pytest.fixture
def terminal_of(tmp_path):
    (tmp_path / "user").mkdir()
    with ExitStack() as stack:
        yield lambda python: Terminal(tmp_path / "user", python, stack)


def test_the_lowest_versions_are_the_lower_bounds():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    lists = [config["options"]["install_requires"], *config["options.extras_require"].values()]
    wanted = set("".join(lists).strip().splitlines())

    bounds = [re.sub(r"(\[.*\])?>=([\d.]+).*", r"==\2", each) for each in wanted]
    assert sorted(bounds) == sorted(LOWEST.read_text().splitlines()[1:])


def test_the_wheel_has_every_file_and_the_licence(source, wheel):
    names = zipfile.ZipFile(wheel).namelist()

    files = {f"{each.relative_to(source)}" for each in source.glob("*/**/*") if each.is_file()}
    assert {each for each in files if each.startswith(("controllers/", "events/", "kit/"))} <= set(names)
    assert {"kit/py.typed", f"controller_kit-{VERSION}.dist-info/licenses/LICENSE"} <= set(names)


def test_from_the_sdists_wheel_with_the_lowest_versions_a_new_project_passes_and_is_deployed(wheel, terminal_of):
    terminal = terminal_of(sys.executable)

    terminal.run(f"pip install --no-compile --constraint '{LOWEST}' '{wheel}[testing]'")
    terminal.run("controller-kit new shop --group example.com --kind Till; cd shop; pytest -k 'not faults'")
    terminal.start_cluster("controller-kit cluster --workloads")
    (terminal.folder / "manifests").symlink_to(ROOT / "manifests")
    assert re.search(r"^research-small-\w+ .* running$", terminal.run(blocks("docs/sandbox.md", "sh")[0]), re.M)

    # What the image and the Pod do, without either.
    terminal.run("pip install --no-compile ./shop")
    assert "Warning" not in terminal.run("kubectl apply -k shop/manifests")
    [deployment] = read_manifests(terminal.folder / "shop/manifests/deployment.yaml")
    pod = deployment.to_object()["spec"]["template"]["spec"]
    terminal.run(f"""
        kubectl wait --for=condition=Established crd --all
        cp "$KUBECONFIG" pod.kubeconfig
        token=$(kubectl -n shop-system create token {pod["serviceAccountName"]})
        kubectl --kubeconfig pod.kubeconfig config set-credentials pod --token "$token"
        kubectl --kubeconfig pod.kubeconfig config set-context --current --user pod --namespace shop-system
    """)
    _, log = terminal.start(" ".join(["shop --kubeconfig=pod.kubeconfig", *pod["containers"][0]["args"], *LOOPBACK]))
    terminal.run("kubectl apply -f shop/manifests/sample.yaml; kubectl wait --for=condition=Ready till/sample")
    assert terminal.run("kubectl get configmap sample -o jsonpath={.data.message}") == "hello hello"
    assert terminal.run(f"kubectl -n shop-system get {LEASE.name} shop -o jsonpath={{.spec.holderIdentity}}")
    assert "error" not in [json.loads(line)["level"] for line in log.read_text().splitlines()]


def test_from_a_git_url_on_the_newest_python_the_tutorial_works_as_written(source, terminal_of):
    program = f"python{NEWEST_PYTHON}"
    folder = installed(in_cache(f"python-{NEWEST_PYTHON}"), [f"python {NEWEST_PYTHON}.*"], [program])
    terminal = terminal_of(folder / program)
    terminal.run(f"cd '{source}'; git init -q; git add .; git -c user.name=test -c user.email= commit -qm source")
    terminal.env |= {"KIT": f"git+{source.as_uri()}", "PIP_NO_COMPILE": "0"}  # pip reads 0 as "do not compile"
    printed, controller = "", None

    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.S | re.M):
        if language == "text":
            assert all(line in printed for line in text.splitlines()), printed
        elif language == "python":
            assert text in (terminal.folder / "greeter/controller.py").read_text()
        elif language == "diff":
            edit(terminal.folder, text)
        elif text.startswith("controller-kit cluster"):
            terminal.start_cluster(text)
        elif "# until Ctrl-C" in text:
            if controller:
                stop(controller)
            controller, _ = terminal.start(f"exec {text}")
        elif not text.startswith(("python3 -m venv", "docker")):
            printed = terminal.run(text, status=1 if "# fails" in text else 0)
            if folders := re.findall(r"^cd (\S+)", text, re.M):
                terminal.folder /= folders[-1]

    stop(controller)
    terminal.run("sandbox-controller crds | kubectl apply -f -; kubectl wait --for=condition=Established crd --all")
    terminal.start("sandbox-controller")
    terminal.run(f"kubectl apply -f '{ROOT}/manifests/samples'; kubectl wait --for=condition=Ready sandboxenv/research")
    assert "research-small" in terminal.run("kubectl get sandboxpools")


def stop(controller):
    controller.terminate()
    assert controller.wait(60) == 0


def edit(folder, diff):
    """Its first line names the file, and `@@` stands between the places."""
    name, _, changes = diff.removeprefix("--- ").partition("\n")
    text = (folder / name).read_text()
    for change in changes.split("@@\n"):
        old, new = ("".join(it[1:] or it for it in change.splitlines(True) if it[0] != other) for other in "+-")
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    (folder / name).write_text(text)
