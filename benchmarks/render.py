"""`sandbox-controller render` as its input grows, at its limits, and beside the first release."""

import contextlib
import hashlib
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.deployment import MANIFESTS
from benchmarks.figures import megabytes
from benchmarks.released import Version, measure_both, print_ratio, today
from benchmarks.workload import new_env
from kit.files import to_yaml

TEMPLATE = (MANIFESTS / "samples/template.yaml").read_text()


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    output_digest: bytes


def envs_file(count: int) -> str:
    return "---\n".join([TEMPLATE, *(to_yaml(new_env(each, 3)) for each in range(count))])


def inputs(most_envs: int) -> Iterator[tuple[str, str, int]]:
    """A title, the file, and the exit status that it must have."""
    yield from ((f"{count} envs", envs_file(count), 0) for count in (1, 100, 1000) if count < most_envs)
    yield "too large", "#" * (64 * 2**20 + 1), 1
    yield "many values", TEMPLATE + "    filler: [" + "{}," * 7_000_000 + "]\n", 1
    yield "too deep", "[" * 10**7, 1
    yield "aliases", "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 90)), 1


def run(version: Version, file: Path, status: int = 0) -> Run:
    with tempfile.TemporaryFile() as output:
        cpu_before, began, peak = cpu_of_children(), time.perf_counter(), 0.0
        with version.start(
            "-m", "controllers.sandbox", "render", file, stdout=output, stderr=subprocess.DEVNULL
        ) as process:
            while process.poll() is None:
                with contextlib.suppress(OSError, IndexError):
                    peak = megabytes(process.pid, peak=True)
                time.sleep(0.002)
        seconds = time.perf_counter() - began
        if process.returncode != status:
            raise click.ClickException(f"render ({version.name}) exited with {process.returncode}, not {status}")
        output.seek(0)
        return Run(seconds, cpu_of_children() - cpu_before, peak, hashlib.file_digest(output, "sha256").digest())


def cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def print_row(title: str, file: Path, runs: list[Run]) -> None:
    seconds, peak = statistics.median(each.seconds for each in runs), max(each.peak_megabytes for each in runs)
    print(f"{title:12}{file.stat().st_size / 1e6:7.2f} MB in, {seconds:6.2f} s, {peak:4.0f} MB")


def compare(file: Path, envs: int, runs: int) -> None:
    file.write_text(envs_file(envs))
    found = measure_both(lambda version: run(version, file), runs)
    if len({each.output_digest for taken in found.values() for each in taken}) != 1:
        raise click.ClickException("today's code and the release print different pools")
    print_ratio(f"{envs} envs, time", {name: [each.seconds for each in taken] for name, taken in found.items()})
    print_ratio(f"{envs} envs, CPU", {name: [each.cpu_seconds for each in taken] for name, taken in found.items()})
    print_row(f"{envs} envs", file, found["today"])


@click.command()
@click.option("--envs", type=click.IntRange(1), default=10_000, help="How many both versions render.")
@click.option("--runs", type=click.IntRange(1), default=3)
@click.option("--other-inputs/--no-other-inputs", default=True, help="Also time fewer envs, and the limits.")
def render(envs: int, runs: int, other_inputs: bool) -> None:
    """Time the whole command on envs of 3 members, in turns with the first release, and on files beyond each limit."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "input.yaml")
        compare(file, envs, runs)
        for title, text, status in inputs(envs) if other_inputs else ():
            file.write_text(text)
            print_row(title, file, [run(today(), file, status) for _ in range(runs)])
