"""`tests/cluster/test_installed.py` installs a new project, checks its types and deploys it."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from kit.cli import main
from kit.cli.names import LONGEST_KIND, LONGEST_NAME, names_of
from kit.files import read_manifests


def new(folder, group="example.com", kind="Widget", plural=None):
    flags = [f"--group={group}", f"--kind={kind}"] + ([] if plural is None else [f"--plural={plural}"])
    return CliRunner().invoke(main, ["new", str(folder), *flags])


@pytest.mark.parametrize(
    ("name", "kind", "plural"),
    [("a" * LONGEST_NAME, "K" * LONGEST_KIND, "p" * 63), ("no", "Y", "on")],
    ids=["longest", "YAML's booleans"],
)
def test_a_project_of_odd_names_is_tidy_and_passes_its_tests(tmp_path, name, kind, plural):
    project = tmp_path / "with space é" / name
    assert new(project, kind=kind, plural=plural).exit_code == 0

    for check in ("ruff check", "ruff format --check", "pytest -k not(faults)"):
        subprocess.run([sys.executable, "-m", *check.split()], cwd=project, check=True)
    files = [each for each in (project / "manifests").iterdir() if each.stem != "kustomization"]
    found = {each.kind_name: each.to_object() for each in read_manifests(*files)}
    assert (found[kind].name, found["Deployment"]["spec"]["template"]["spec"]["serviceAccountName"]) == ("sample", name)
    assert found["CustomResourceDefinition"]["spec"]["names"]["plural"] == plural


@pytest.mark.parametrize(("given", "used", "unused"), [("cacti", "cacti", "cactuses"), (None, "cactuses", "cacti")])
def test_one_plural_is_used_everywhere(tmp_path, given, used, unused):
    done = new(tmp_path / "a", kind="Cactus", plural=given)

    texts = {each.name: each.read_text() for each in tmp_path.rglob("*.*") if each.suffix != ".whl"}
    assert {name for name, text in texts.items() if used in text} == {"README.md", "api.py", "crds.yaml", "rbac.yaml"}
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
        (["a", "example.com", "K" * (LONGEST_KIND + 1)], "59 in all"),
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

    assert (new(".").exit_code, (tmp_path / "shop/shop/handler.py").exists()) == (0, True)


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()

    assert new(tmp_path / "file/a").stderr == f"Error: cannot write {tmp_path}/file/a: Not a directory\n"
