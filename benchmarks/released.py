"""The first release of the project, taken from git's history, so that a benchmark can run it beside today's code."""

import functools
import io
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import click

from kit.testing.binaries import in_cache

COMMIT = "2de27e4"
ROOT = Path(__file__).resolve().parent.parent


@functools.cache
def released_python() -> Path:
    """A Python in which `kit`, `events` and `controllers` are the release's, with the libraries that the release needs.

    The working directory comes first on Python's path, so start it in `released_folder()`, or with `-P`.
    """
    folder = in_cache(f"released-{COMMIT}-{sys.implementation.cache_tag}")
    python, finished = folder / "environment/bin/python", folder / "finished"
    if not finished.exists():
        click.echo(f"Installing the commit {COMMIT} into {folder}", err=True)
        shutil.rmtree(folder, ignore_errors=True)
        with tarfile.open(fileobj=io.BytesIO(_output_of("git", "archive", COMMIT))) as archive:
            archive.extractall(folder / "source", filter="data")
        _output_of(sys.executable, "-m", "venv", folder / "environment")
        _output_of(python, "-m", "pip", "install", "--editable", f"{folder / 'source'}[testing]")
        finished.touch()
    return python


def released_folder() -> Path:
    """The release's files, with its own benchmarks and manifests."""
    return released_python().parents[2] / "source"


def _output_of(*command: object) -> bytes:
    done = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, check=False)
    if done.returncode:
        cause = done.stderr.decode(errors="replace")[-3000:]
        raise click.ClickException(
            f"cannot install the commit {COMMIT}, which needs a clone with its history:\n{cause}"
        )
    return done.stdout
