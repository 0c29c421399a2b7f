"""sandbox-controller under the simulation, at length and against the clock."""

import os
import time
from concurrent.futures import ProcessPoolExecutor

import click

from benchmarks.pool_scenarios import pool_simulations
from benchmarks.scenarios import simulations as env_simulations
from kit.testing import Simulation, SimulationError


def simulations() -> dict[str, Simulation]:
    return env_simulations() | pool_simulations()


def share(name: str, seeds: range) -> str | None:
    """The story of the first failure among these seeds."""
    simulation = simulations()[name]
    try:
        for seed in seeds:
            simulation.replay(seed)
        if 1 in seeds:
            simulation.run(0)
    except SimulationError as error:
        return str(error)
    return None


@click.command()
@click.option("--seeds", type=click.IntRange(1), default=10_000, help="For each scenario.")
@click.option("--scenario", "names", type=click.Choice(list(simulations())), multiple=True, help="Without it: all.")
@click.option("--jobs", type=click.IntRange(1, 256), default=os.cpu_count(), help="Processes that share the seeds.")
def simulate(seeds: int, names: list[str], jobs: int) -> None:
    """Run each scenario with every systematic fault and with random ones."""
    with ProcessPoolExecutor(jobs) as executor:
        for name in names or simulations():
            began, shares = time.perf_counter(), [range(1 + job, seeds + 1, jobs) for job in range(jobs)]
            if story := next(filter(None, executor.map(share, [name] * jobs, shares)), None):
                raise click.ClickException(f"{name}:{story}")
            print(f"{name:32}{seeds} seeds passed, {seeds / (time.perf_counter() - began):4.0f} a second", flush=True)
