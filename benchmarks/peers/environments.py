"""Finds what runs each contestant. The peers live in tox environments of their own, apart from the kit's."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import click

from benchmarks.peers.process import Contestant
from benchmarks.released import ROOT, released, today
from kit.testing import BinariesUnavailableError
from kit.testing.binaries import find_binaries, in_cache, installed
from kit.testing.control_plane import CONTROLLER_MANAGER

# Those whose ratio matters most are neighbours, so that they run one right after the other.
NAMES = ("released", "kit", "kit_bare", "floor", "operator_bare", "operator", "official", "kopf", "cloudcoil", "go")
ONLY_FOR_PARENTS = ("kit_bare", "operator_bare", "operator", "go")
CLOUDCOIL_PYTHON = "3.14"
# The release has contestants of its own. This runs today's contestant `kit` instead, on the release's package `kit`.
TODAYS_CONTESTANT = f"""
import benchmarks, runpy
benchmarks.__path__[:] = [{str(ROOT / "benchmarks")!r}]
runpy.run_module("benchmarks.peers.contestants.kit", run_name="__main__")
"""


def contestant(name: str) -> Contestant:
    """Raises `BinariesUnavailableError` if its program cannot be had."""
    if name == "released":
        return Contestant(name, [released().python, "-c", TODAYS_CONTESTANT], released())
    if name == "go":
        if not (program := find_binaries() / CONTROLLER_MANAGER).exists():
            raise BinariesUnavailableError(f"there is no {program}")
        return Contestant(name, [program], today())
    return Contestant(name, [_python_of(name), "-m", f"benchmarks.peers.contestants.{name}"], today())


def _python_of(name: str) -> Path:
    if name == "cloudcoil":
        packages = [f"python {CLOUDCOIL_PYTHON}.*", "python-gil"]
        python = installed(in_cache(f"python-{CLOUDCOIL_PYTHON}"), packages, ["python"]) / "python"
        return _environment("peers-cloudcoil", CLOUDCOIL_PYTHON=str(python))
    return _environment("peers") if name in ("official", "kopf") else today().python


@functools.cache
def _environment(name: str, **variables: str) -> Path:
    """Its Python. tox makes it, and makes it again when the pins change."""
    click.echo(f"Preparing the tox environment {name}", err=True)
    folder = in_cache(f"peers-{sys.implementation.cache_tag}")
    command = [sys.executable, str(ROOT / "scripts/test"), "-e", name, "--notest", "--workdir", str(folder)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise click.ClickException(f"tox could not make {name}:\n{(done.stdout + done.stderr)[-3000:]}")
    return folder / name / "bin/python"
