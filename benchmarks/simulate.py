"""sandbox-controller under the simulation, at length and against the clock."""

import time

import click

from benchmarks.scenarios import simulations
from kit.testing import SimulationError


@click.command()
@click.option("--seeds", type=click.IntRange(0), default=10_000, help="For each scenario.")
@click.option("--scenario", "names", type=click.Choice(list(simulations())), multiple=True, help="Without it: all.")
def simulate(seeds: int, names: list[str]) -> None:
    """Run each scenario with every single fault and with random ones, on one core. It needs no control plane."""
    for name, simulation in simulations().items():
        if name in names or not names:
            began = time.perf_counter()
            try:
                runs = simulation.run(seeds)
            except SimulationError as error:
                raise click.ClickException(f"{name}:{error}") from None
            print(f"{name:32}{runs:7} runs passed, {runs / (time.perf_counter() - began):4.0f} a second")
