"""Finds etcd and the Kubernetes programs, or installs them from conda-forge."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

KUBERNETES = "1.34"
VERSION_VARIABLE = "CONTROLLER_KIT_KUBERNETES_VERSION"
ETCD = "3.4.16"
# That release is known to exist only for Intel processors, so Macs may take a later one.
_ETCD_PACKAGE = f"etcd >={ETCD},<3.8" if sys.platform == "darwin" else f"etcd =={ETCD}"
PROGRAMS = ("etcd", "kube-apiserver", "kubectl")
CHANNEL = "conda-forge"
INSTALL_TIMEOUT = 600

# In a process of its own, so that it has a time limit and its own event loop. It prints the packages that do not exist.
_INSTALL = """
import asyncio, os, pathlib, sys, rattler

async def install(channel, built, prefix, cache, *packages):
    gateway = rattler.Gateway(cache_dir=pathlib.Path(cache, "index"))
    here = rattler.Subdir.current()
    absent = [it for it in packages if not any(await gateway.query([channel], [here, "noarch"], [it], recursive=False))]
    if absent:
        print(" or ".join(absent), "for", here, flush=True)
        return
    found = await rattler.solve([channel], packages, gateway, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(
        found, built, pathlib.Path(cache, "packages"), show_progress=False, alternative_target_prefix=prefix
    )

asyncio.run(install(*sys.argv[1:]))
os._exit(0)
"""


class BinariesUnavailableError(Exception):
    """The control plane's programs are not here and cannot be installed."""


def find_binaries(kubernetes_version: str | None = None) -> Path:
    """The folder with the programs: `$KUBEBUILDER_ASSETS`, or else the user's cache, where they are installed once."""
    wanted = wanted_version(kubernetes_version)
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        return _checked_assets(assets, wanted)
    version = wanted or KUBERNETES
    packages = (f"kubernetes-server {version}.*", f"kubernetes-client {version}.*", _ETCD_PACKAGE)
    try:
        return installed(in_cache(f"kubernetes-{version}-etcd-{ETCD}"), packages, PROGRAMS)
    except BinariesUnavailableError as error:
        advice = f"Set KUBEBUILDER_ASSETS to a folder that has {', '.join(PROGRAMS)}"
        raise BinariesUnavailableError(f"{error}. {advice}") from None


def wanted_version(given: str | None = None) -> str | None:
    """The version of Kubernetes that the caller or else the environment asks for, without a leading `v`."""
    source, version = "the Kubernetes version", given
    if given is None:
        source, version = VERSION_VARIABLE, os.environ.get(VERSION_VARIABLE) or None
    if version is None:
        return None
    # A number is refused, because 1.30 is the number 1.3.
    if not (isinstance(version, str) and re.fullmatch(r"v?[0-9]+(\.[0-9]+){1,2}", version)):
        raise ValueError(f"{source} must be a string such as '1.30' or '1.30.3', not {version!r}")
    return version.removeprefix("v")


def program_path(folder: Path, name: str) -> Path:
    return folder / (f"{name}.exe" if sys.platform == "win32" else name)


def missing_programs(folder: Path, programs: Sequence[str]) -> list[str]:
    return [name for name in programs if not os.access(program_path(folder, name), os.X_OK)]


def _checked_assets(assets: str, version: str | None) -> Path:
    folder, where = Path(assets).absolute(), f"KUBEBUILDER_ASSETS is {assets}"
    if missing := missing_programs(folder, PROGRAMS):
        raise BinariesUnavailableError(f"{where}, which has no {', '.join(missing)}")
    if version:
        command = [str(program_path(folder, "kube-apiserver")), "--version"]
        try:
            printed = subprocess.check_output(command, text=True, errors="replace", timeout=60).strip()
        except (OSError, subprocess.SubprocessError) as error:
            raise BinariesUnavailableError(f"{where}, whose kube-apiserver does not run: {error}") from None
        if not re.search(rf"\bv{re.escape(version)}\b", printed):
            raise BinariesUnavailableError(
                f"{where}, which has {printed}, but {version} was asked for. Unset it, or name a folder with {version}"
            )
    return folder


def in_cache(name: str) -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (there may be no home)
    return Path(cache, "controller-kit", name).absolute()


def installed(prefix: Path, packages: Sequence[str], programs: Sequence[str]) -> Path:
    """The folder with these programs of conda-forge. Some have `prefix` written into them, and cannot be moved."""
    if missing_programs(prefix / "bin", programs):
        try:
            _install(prefix, packages, programs)
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = getattr(error, "strerror", None) or "it took too long"
            raise BinariesUnavailableError(f"cannot install into {prefix}: {cause}") from None
    return prefix / "bin"


def _install(prefix: Path, packages: Sequence[str], programs: Sequence[str]) -> None:
    if importlib.util.find_spec("rattler") is None:
        raise BinariesUnavailableError("py-rattler is missing; install controller-kit with its `testing` extra")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    # Built aside and then renamed, so that neither an interrupted nor a parallel install leaves half of one.
    with tempfile.TemporaryDirectory(dir=prefix.parent, prefix="installing-") as work:
        built = Path(work, "prefix")
        command = [sys.executable, "-c", _INSTALL, CHANNEL, str(built), str(prefix), work, *packages]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=INSTALL_TIMEOUT)
        if done.returncode or missing_programs(built / "bin", programs):
            if absent := done.stdout.strip():
                raise BinariesUnavailableError(f"conda-forge has no build of {absent}")
            errors = [line for line in done.stderr.splitlines() if "Error" in line or "Exception" in line]
            raise BinariesUnavailableError(
                f"conda-forge did not give them: {errors[-1] if errors else 'programs are missing'}"
            )
        if missing_programs(prefix / "bin", programs):
            shutil.rmtree(prefix, ignore_errors=True)
            built.rename(prefix)
