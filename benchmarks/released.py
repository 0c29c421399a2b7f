"""Runs the first release beside today's code. The release is taken from git's history."""

import functools
import io
import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click

from benchmarks.figures import Spread
from kit.testing.binaries import in_cache

COMMIT = "2de27e4"
ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ("kit", "events", "controllers", "examples", "benchmarks")

T = TypeVar("T")


class Version(NamedTuple):
    """A version of the project. Its Python, in its folder and environment, imports its own `PACKAGES`."""

    name: str
    python: Path
    folder: Path
    environment: Mapping[str, str]

    def start(self, *arguments: object, **options: Any) -> subprocess.Popen[Any]:
        """Start its Python. The options are those of `subprocess.Popen`."""
        return subprocess.Popen([self.python, *map(str, arguments)], cwd=self.folder, env=self.environment, **options)


@functools.cache
def today() -> Version:
    """This checkout."""
    return _compiled("today", Path(sys.executable), ROOT)


@functools.cache
def released() -> Version:
    """The first release, with the libraries that it needs. It is installed on first use."""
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
    return _compiled("released", python, folder / "source")


def measure_both(measure: Callable[[Version], T], runs: int) -> dict[str, list[T]]:
    """Return each version's results by its name. They run in turns, so that a drift in speed affects both alike."""
    versions = today(), released()
    results: dict[str, list[T]] = {version.name: [] for version in versions}
    for version in versions * runs:
        results[version.name].append(measure(version))
    return results


def print_ratio(title: str, seconds: Mapping[str, Sequence[float]]) -> None:
    """Print each version's median and range, and the ratio of the medians."""
    spreads = {name: Spread.of(each) for name, each in seconds.items()}
    figures = [f"{name} {each.median:.2f} s ({each.least:.2f} to {each.most:.2f})" for name, each in spreads.items()]
    ratio = spreads["today"].median / spreads["released"].median
    print(f"{title}: {', '.join(figures)}; today against released: {ratio:.2f}")


def _compiled(name: str, python: Path, folder: Path) -> Version:
    """An installed program has its bytecode, so no measurement should include compiling it."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
    version = Version(name, python, folder, environment | {"PYTHONPATH": str(folder)})
    if version.start("-m", "compileall", "-q", *PACKAGES).wait():
        raise click.ClickException(f"cannot compile the code in {folder}")
    return version


def _output_of(*command: object) -> bytes:
    done = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, check=False)
    if done.returncode:
        cause = done.stderr.decode(errors="replace")[-3000:]
        raise click.ClickException(
            f"cannot install the commit {COMMIT}, which needs a clone with its history:\n{cause}"
        )
    return done.stdout
