"""`scripts/benchmark` installs what this needs and runs it."""

import os
import platform
import sys

import click

from benchmarks.busy import busy
from benchmarks.claims import claims
from benchmarks.component import component
from benchmarks.converge import converge
from benchmarks.explorations import explorations
from benchmarks.lifecycle import lifecycle
from benchmarks.operator_reads import operator_reads
from benchmarks.peers.command import peers
from benchmarks.pipeline import pipeline
from benchmarks.records import records
from benchmarks.render import render
from benchmarks.scale import scale
from benchmarks.shards import shards
from benchmarks.simulate import simulate
from benchmarks.soak import soak
from benchmarks.takeover import takeover
from kit.testing import BinariesUnavailableError
from kit.testing.binaries import find_binaries


@click.group(
    commands=[
        converge,
        scale,
        shards,
        takeover,
        busy,
        soak,
        simulate,
        explorations,
        render,
        claims,
        lifecycle,
        pipeline,
        component,
        operator_reads,
        peers,
        records,
    ],
    context_settings={"show_default": True},
)
def main() -> None:
    """Measure the kit and sandbox-controller on a throwaway control plane."""
    if sys.platform != "linux":
        raise click.ClickException("the benchmarks read /proc, so they need Linux")
    try:
        find_binaries()
    except BinariesUnavailableError as error:
        raise click.ClickException(str(error)) from None
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {platform.machine()}")


main(prog_name="scripts/benchmark")
