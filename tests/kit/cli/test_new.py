"""`test_deployed.py` runs new projects on a real API server, and `tests/cluster/test_installed.py` installs them."""

import runpy
import subprocess
import sys

import pytest
from click.testing import CliRunner

from kit.cli import main
from kit.cli.names import LONGEST_KIND, LONGEST_NAME, names_of
from kit.cli.templates import write_templates
from kit.files import read_manifests
from kit.kinds import CONFIG_MAP
from tests.support.kinds import ROOT


def new(folder, group="example.com", kind="Widget", plural=None, flags=()):
    names = [f"--group={group}", f"--kind={kind}"] + ([] if plural is None else [f"--plural={plural}"])
    return CliRunner().invoke(main, ["new", str(folder), *names, *flags])


def objects_of(project):
    files = [each for each in (project / "manifests").iterdir() if each.stem != "kustomization"]
    return {each.kind_name: each.to_object() for each in read_manifests(*files)}


@pytest.fixture(scope="module")
def mypy_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("mypy")


@pytest.mark.parametrize(
    ("flags", "module", "scope"),
    [
        ("", "controller", "Namespaced"),
        ("--cluster-scoped", "controller", "Cluster"),
        ("--handler", "handler", "Namespaced"),
        ("--handler --cluster-scoped", "handler", "Cluster"),
    ],
)
def test_each_shape_with_the_longest_names_is_tidy_typed_and_passes_its_tests(
    tmp_path, mypy_cache, flags, module, scope
):
    name = "a" * LONGEST_NAME
    project = tmp_path / "with space é" / name

    done = new(project, kind="K" * LONGEST_KIND, plural="p" * 63, flags=flags.split())

    assert (f"{name}/{module}.py" in done.stdout, (project / name / f"{module}.py").exists()) == (True, True)
    # The kit's own strict settings skip the official client's models, which take mypy long to read.
    mypy = ["mypy", f"--config-file={ROOT / 'setup.cfg'}", f"--cache-dir={mypy_cache}", name, "tests"]
    for check in (["ruff", "check"], ["ruff", "format", "--check"], mypy, ["pytest"]):
        subprocess.run([sys.executable, "-m", *check], cwd=project, check=True)
    assert objects_of(project)["CustomResourceDefinition"]["spec"]["scope"] == scope


@pytest.mark.parametrize(("flags", "code"), [([], "controller.py"), (["--handler"], "api.py")])
def test_a_breaking_change_to_the_spec_fails_the_projects_tests(tmp_path, flags, code):
    new(tmp_path / "a", flags=flags)
    file = tmp_path / "a/a" / code
    file.write_text(file.read_text().replace("le=10", "le=9"))

    command = [sys.executable, "-m", "pytest", "tests/test_manifests.py", "-k", "last_release"]
    done = subprocess.run(command, cwd=tmp_path / "a", capture_output=True, text=True, check=False)

    assert (done.returncode, "maximum changes from 10 to 9" in done.stdout) == (1, True)


def test_names_that_yaml_reads_as_booleans_stay_text(tmp_path):
    assert new(tmp_path / "no", kind="Y", plural="on").exit_code == 0

    found = objects_of(tmp_path / "no")
    assert (found["Y"].name, found["Deployment"]["spec"]["template"]["spec"]["serviceAccountName"]) == ("sample", "no")
    assert found["CustomResourceDefinition"]["spec"]["names"]["plural"] == "on"


@pytest.mark.parametrize("kind", ["Operator", "Context", "Spec", "Status", "ConfigMap"])
def test_a_kind_may_have_a_name_that_the_code_also_uses(tmp_path, fake_world, kind):
    write_templates(tmp_path, names_of("a", "example.com", kind) | {"wheel": ""}, handler=False, cluster_scoped=False)
    fake_world.add(runpy.run_path(tmp_path / "a/controller.py")["operator"])

    [sample] = fake_world.load(tmp_path / "manifests/sample.yaml")
    fake_world.settle()

    assert sample.kind.name == kind
    fake_world.assert_has(CONFIG_MAP, "sample", data={"message": "hello hello"})
    fake_world.assert_has(sample.kind, "sample", status={"characters": 11})


@pytest.mark.parametrize(
    ("given", "used", "unused", "flags", "code"),
    [("cacti", "cacti", "cactuses", [], "controller.py"), (None, "cactuses", "cacti", ["--handler"], "api.py")],
)
def test_one_plural_is_used_everywhere(tmp_path, given, used, unused, flags, code):
    done = new(tmp_path / "a", kind="Cactus", plural=given, flags=flags)

    texts = {each.name: each.read_text() for each in tmp_path.rglob("*.*") if each.suffix != ".whl"}
    files = {"README.md", code, "crds.yaml", "released-crds.yaml", "rbac.yaml"}
    assert {name for name, text in texts.items() if used in text} == files
    assert [name for name, text in texts.items() if unused in text] == []
    assert f"a controller for {used}.example.com" in done.stdout


@pytest.mark.parametrize(
    ("folder", "name", "package"),
    [
        ("My_App", "my-app", "my_app"),
        ("operator", "operator-controller", "operator_controller"),
        ("class", "class-controller", "class_controller"),
        ("kit", "kit-controller", "kit_controller"),
        ("kube", "kube-controller", "kube_controller"),
        ("cluster-admin", "cluster-admin-controller", "cluster_admin_controller"),
    ],
)
def test_the_name_suits_python_and_kubernetes_and_replaces_nothing_of_theirs(folder, name, package):
    assert names_of(folder, "example.com", "Policy").items() >= {"name": name, "package": package}.items()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["9lives"], "NAME: '9lives' also names the controller"),
        (["café"], "NAME: 'café'"),
        (["a" * (LONGEST_NAME + 1)], "at most 56"),
        (["a", "example"], "--group: 'example' must be a domain"),
        (["a", "example.com/v1"], "--group: 'example.com/v1' must be a domain"),
        (["a", "apps.k8s.io"], "is reserved"),
        (["a", "a." * 125 + "a"], "253 characters"),
        (["a", "example.com", "widget"], "--kind: 'widget' must be a capital letter"),
        (["a", "example.com", "Widget\n"], "--kind"),
        *((["a", "example.com", "K" * length], "59 in all") for length in (LONGEST_KIND + 1, 63)),
        (["a", "example.com", "Cactus", "Cacti"], "--plural: 'Cacti' must be a lower-case letter"),
        *((["a", "example.com", "Cactus", it], f"--plural: {it!r} must") for it in ("", "9a", "a.b", "a-", "a" * 64)),
        *((["a", "example.com", "Cactus", it], "has a meaning") for it in ("finalize", "proxy", "status", "watch")),
        (["a", "a." * 100 + "a", "Cactus", "p" * 63], "253 characters"),
    ],
)
def test_a_wrong_name_is_refused_and_nothing_is_written(tmp_path, arguments, cause):
    done = new(tmp_path / arguments[0], *arguments[1:])

    assert (done.exit_code, cause in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.parametrize("there", ["notes.txt", ".gitignore"])
def test_nothing_is_overwritten(tmp_path, there):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / there).write_text("mine")

    done = new(tmp_path / "a")

    assert (done.exit_code, f"already has {there!r}" in done.stderr) == (1, True)
    assert [each.read_text() for each in (tmp_path / "a").iterdir()] == ["mine"]


def test_the_current_folder_may_have_a_repository(tmp_path, monkeypatch):
    (tmp_path / "shop/.git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "shop")

    assert (new(".").exit_code, (tmp_path / "shop/shop/controller.py").exists()) == (0, True)


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()

    assert new(tmp_path / "file/a").stderr == f"Error: cannot write {tmp_path}/file/a: Not a directory\n"
