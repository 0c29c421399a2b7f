"""`sandbox-controller render` as its input grows, and at its limits."""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks.deployment import MANIFESTS
from benchmarks.figures import megabytes
from benchmarks.workload import new_env
from kit.files import to_yaml


def inputs() -> Iterator[tuple[str, str, int]]:
    """A title, the file, and the exit status that it must have."""
    template = (MANIFESTS / "samples/template.yaml").read_text()
    for count in (1, 100, 1000, 10_000):
        yield f"{count} envs", "---\n".join([template, *(to_yaml(new_env(each, 3)) for each in range(count))]), 0
    yield "too large", "#" * (64 * 2**20 + 1), 1
    yield "many values", template + "    filler: [" + "{}," * 7_000_000 + "]\n", 1
    yield "too deep", "[" * 10**7, 1
    yield "aliases", "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 90)), 1


def run(file: Path, status: int) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    command = [sys.executable, "-m", "controllers.sandbox", "render", str(file)]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        peak = 0.0
        while process.poll() is None:
            with contextlib.suppress(OSError, IndexError):
                peak = megabytes(process.pid, peak=True)
            time.sleep(0.002)
    if process.returncode != status:
        raise click.ClickException(f"render exited with {process.returncode}, not {status}")
    return time.perf_counter() - began, peak


@click.command()
@click.option("--runs", type=click.IntRange(1), default=5)
def render(runs: int) -> None:
    """Time the whole command, on envs of 3 members and on files beyond each limit."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "input.yaml")
        for title, text, status in inputs():
            file.write_text(text)
            seconds, peaks = zip(*(run(file, status) for _ in range(runs)), strict=True)
            print(f"{title:12}{len(text) / 1e6:7.2f} MB in, {statistics.median(seconds):6.2f} s, {max(peaks):4.0f} MB")
