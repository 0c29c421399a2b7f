import io
import json
import os
import subprocess
import sys
import tarfile

import pytest
import rattler

from kit.testing import BinariesUnavailableError, ControlPlane
from kit.testing.binaries import KUBERNETES, PROGRAMS, VERSION_VARIABLE, find_binaries, wanted_version

HERE = str(rattler.Subdir.current())
PROGRAM_OF = {"etcd": "etcd", "kubernetes-client": "kubectl", "kubernetes-server": "kube-apiserver"}


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Fills a channel in a folder, which stands in for conda-forge. Each program's text is its package's version."""
    monkeypatch.setattr("kit.testing.binaries.CHANNEL", (tmp_path / "channel").as_uri())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in ("KUBEBUILDER_ASSETS", VERSION_VARIABLE):
        monkeypatch.delenv(name, raising=False)

    def publish(versions):
        for platform, packages in {HERE: versions, "noarch": {}}.items():
            folder = tmp_path / "channel" / platform
            folder.mkdir(parents=True)
            index = dict(build_package(folder, name, version) for name in packages for version in packages[name])
            (folder / "repodata.json").write_text(json.dumps({"info": {"subdir": platform}, "packages": index}))

    return publish


def build_package(folder, name, version):
    record = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": [], "subdir": HERE}
    program, file = f"bin/{PROGRAM_OF[name]}", f"{name}-{version}-0.tar.bz2"
    with tarfile.open(folder / file, "w:bz2") as archive:
        for path, text in {"info/index.json": json.dumps(record), "info/files": program, program: version}.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(text), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    return file, record


def versions_in(folder):
    return [(folder / name).read_text() for name in PROGRAMS]


def test_each_version_is_installed_beside_the_others_and_with_the_pinned_etcd(publish, monkeypatch):
    releases = ["1.3.9", "1.30.1", "1.30.3", f"{KUBERNETES}.2", "1.99.0"]
    publish({"etcd": ["3.4.15", "3.4.16", "3.7.3"], "kubernetes-client": releases, "kubernetes-server": releases})

    default = find_binaries()
    monkeypatch.setenv(VERSION_VARIABLE, "1.30")
    from_variable, given = find_binaries(), ControlPlane(kubernetes_version="v1.30.1").kubectl_path.parent

    assert versions_in(default) == ["3.4.16", f"{KUBERNETES}.2", f"{KUBERNETES}.2"]
    assert versions_in(from_variable) == ["3.4.16", "1.30.3", "1.30.3"]
    assert versions_in(given) == ["3.4.16", "1.30.1", "1.30.1"]


@pytest.mark.parametrize("servers", [[], ["1.29.4"]], ids=["none for the platform", "another version"])
def test_without_a_build_of_the_server_it_says_so_and_names_the_way_out(publish, servers):
    publish({"etcd": ["3.4.16"], "kubernetes-client": ["1.30.3"], "kubernetes-server": servers})

    with pytest.raises(BinariesUnavailableError) as caught:
        ControlPlane(kubernetes_version="1.30")

    assert str(caught.value) == (
        f"conda-forge has no build of kubernetes-server 1.30.* for {HERE}. "
        "Set KUBEBUILDER_ASSETS to a folder that has etcd, kube-apiserver, kubectl"
    )


@pytest.mark.parametrize("version", [1.30, "", "1", "latest", "1.30.x", "1.30\n", "../1.30"])
def test_what_is_not_a_version_is_refused(version):
    with pytest.raises(ValueError, match=r"the Kubernetes version must be a string such as '1\.30'"):
        ControlPlane(kubernetes_version=version)


@pytest.fixture
def assets(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    monkeypatch.delenv(VERSION_VARIABLE, raising=False)
    for name in PROGRAMS:
        (tmp_path / name).write_text("#!/bin/sh\necho Kubernetes v1.30.3\n")
        (tmp_path / name).chmod(0o755)
    return tmp_path


def test_assets_that_lack_a_program_are_named(assets):
    (assets / "etcd").unlink()
    (assets / "kubectl").chmod(0o644)

    with pytest.raises(BinariesUnavailableError, match="has no etcd, kubectl"):
        find_binaries()


@pytest.mark.parametrize("version", [None, "1.30", "1.30.3"])
def test_assets_come_first(assets, version):
    assert find_binaries(version) == assets


@pytest.mark.parametrize("version", ["1.3", "1.30.2", "1.34"])
def test_assets_of_another_version_are_not_passed_off_as_the_one_asked_for(assets, version):
    with pytest.raises(BinariesUnavailableError, match=rf"has Kubernetes v1\.30\.3, but {version} was asked for"):
        find_binaries(version)


def test_assets_that_do_not_run_are_named(assets):
    (assets / "kube-apiserver").write_bytes(b"\0 for another processor")

    with pytest.raises(BinariesUnavailableError, match=r"whose kube-apiserver does not run: .*Exec format error"):
        find_binaries("1.30")


@pytest.mark.parametrize(
    ("version", "outcome", "cause"),
    [
        ("", "1 skipped", "has no etcd"),
        ("1.30", "1 error", "has no etcd"),
        ("new", "1 error", f"{VERSION_VARIABLE} must"),
    ],
)
def test_the_fixture_never_skips_a_version_that_was_asked_for(tmp_path, version, outcome, cause):
    (tmp_path / "test_it.py").write_text("def test_it(control_plane): pass")
    variables = {"CI": "", "KUBEBUILDER_ASSETS": str(tmp_path), VERSION_VARIABLE: version}

    command = [sys.executable, "-m", "pytest", "-rs"]
    printed = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True).stdout

    assert (outcome in printed, cause in printed) == (True, True), printed


def test_the_fixtures_server_has_the_version_that_was_asked_for(control_plane):
    expected = wanted_version() or ("1" if os.environ.get("KUBEBUILDER_ASSETS") else KUBERNETES)

    assert json.loads(control_plane.client().request("GET", "/version"))["gitVersion"].startswith(f"v{expected}")
