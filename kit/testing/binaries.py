"""Finds etcd and the Kubernetes programs, or installs them from conda-forge."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

KUBERNETES = "1.34"
PACKAGES = (f"kubernetes-server {KUBERNETES}.*", f"kubernetes-client {KUBERNETES}.*", "etcd")
PROGRAMS = ("etcd", "kube-apiserver", "kubectl")
INSTALL_TIMEOUT = 600

# In a process of its own, so that it has a time limit and its own event loop.
_INSTALL = """
import asyncio, os, pathlib, sys, rattler

async def install(built, prefix, cache, *packages):
    gateway = rattler.Gateway(cache_dir=pathlib.Path(cache, "index"))
    found = await rattler.solve(["conda-forge"], packages, gateway, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(
        found, built, pathlib.Path(cache, "packages"), show_progress=False, alternative_target_prefix=prefix
    )

asyncio.run(install(*sys.argv[1:]))
os._exit(0)
"""


class BinariesUnavailableError(Exception):
    """The control plane's programs are not here and cannot be installed."""


def find_binaries() -> Path:
    """The folder with the programs: `$KUBEBUILDER_ASSETS`, or else the user's cache, where they are installed once."""
    advice = f"KUBEBUILDER_ASSETS can name a folder that has {', '.join(PROGRAMS)}"
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        if missing := _missing(Path(assets), PROGRAMS):
            raise BinariesUnavailableError(f"KUBEBUILDER_ASSETS is {assets}, which has no {', '.join(missing)}")
        return Path(assets).absolute()
    try:
        return installed(in_cache(f"kubernetes-{KUBERNETES}"), PACKAGES, PROGRAMS)
    except BinariesUnavailableError as error:
        raise BinariesUnavailableError(f"{error}. {advice}") from None


def in_cache(name: str) -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (there may be no home)
    return Path(cache, "controller-kit", name).absolute()


def installed(prefix: Path, packages: Sequence[str], programs: Sequence[str]) -> Path:
    """The folder with these programs of conda-forge. Some have `prefix` written into them, and cannot be moved."""
    if _missing(prefix / "bin", programs):
        try:
            _install(prefix, packages, programs)
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = getattr(error, "strerror", None) or "it took too long"
            raise BinariesUnavailableError(f"cannot install into {prefix}: {cause}") from None
    return prefix / "bin"


def _missing(folder: Path, programs: Sequence[str]) -> list[str]:
    return [name for name in programs if not os.access(folder / name, os.X_OK)]


def _install(prefix: Path, packages: Sequence[str], programs: Sequence[str]) -> None:
    if importlib.util.find_spec("rattler") is None:
        raise BinariesUnavailableError("py-rattler is missing; install controller-kit with its `testing` extra")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    # Built aside and then renamed, so that neither an interrupted nor a parallel install leaves half of one.
    with tempfile.TemporaryDirectory(dir=prefix.parent, prefix="installing-") as work:
        built = Path(work, "prefix")
        command = [sys.executable, "-c", _INSTALL, str(built), str(prefix), work, *packages]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=INSTALL_TIMEOUT)
        if done.returncode or _missing(built / "bin", programs):
            errors = [line for line in done.stderr.splitlines() if "Error" in line or "Exception" in line]
            raise BinariesUnavailableError(
                f"conda-forge did not give them: {errors[-1] if errors else 'programs are missing'}"
            )
        if _missing(prefix / "bin", programs):
            shutil.rmtree(prefix, ignore_errors=True)
            built.rename(prefix)
