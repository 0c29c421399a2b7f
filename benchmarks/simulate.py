"""sandbox-controller under the simulation, at length and against the clock."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import click

from benchmarks.pool_scenarios import pool_simulations
from benchmarks.released import Version, released, today
from benchmarks.scenarios import simulations as env_simulations
from kit.testing import Simulation, SimulationError

SEEDS, SEEDS_BESIDE_RELEASED = 10_000, 300
SEEDS_IN_A_TURN = 10  # short turns, so that a change of the machine's speed affects both sides alike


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


@contextmanager
def timer(version: Version) -> Iterator[Callable[[str, range], float]]:
    """Start a process of this version. The result plays a scenario's seeds there, and returns the CPU time."""
    script = Path(__file__).with_name("timed_seeds.py")
    with version.start("-P", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:

        def seconds(name: str, seeds: range) -> float:
            assert child.stdout is not None
            print(name, *seeds, file=child.stdin, flush=True)
            if not (answer := child.stdout.readline()):
                raise click.ClickException(f"{name} failed on the code in {version.folder}")
            return float(answer)

        yield seconds


def compare(names: Sequence[str], seeds: range) -> None:
    def print_row(title: str, runs: int, turns: list[tuple[float, float]]) -> None:
        then, now = map(sum, zip(*turns, strict=True))
        print(f"{title:32}{runs / then:10.0f}{runs / now:10.0f}{then / now:10.2f}", flush=True)

    shares = [seeds[start : start + SEEDS_IN_A_TURN] for start in range(0, len(seeds), SEEDS_IN_A_TURN)]
    all_turns = []
    with timer(released()) as time_released, timer(today()) as time_today:
        print(f"{'runs in a second of CPU':32}{'released':>10}{'today':>10}{'ratio':>10}")
        for name in names:
            turns = [(time_released(name, each), time_today(name, each)) for each in shares]
            print_row(name, len(seeds), turns)
            all_turns += turns
    print_row("all", len(seeds) * len(names), all_turns)


@click.command()
@click.option(
    "--seeds",
    type=click.IntRange(1),
    help=f"For each scenario. Without it: {SEEDS}, or {SEEDS_BESIDE_RELEASED} with --released.",
)
@click.option("--scenario", "names", type=click.Choice(list(simulations())), multiple=True, help="Without it: all.")
@click.option("--jobs", type=click.IntRange(1, 256), default=os.cpu_count(), help="Processes that share the seeds.")
@click.option(
    "--released",
    "beside_released",
    is_flag=True,
    help="Only time the random seeds of the first release's scenarios, on its code and on today's in turns.",
)
def simulate(seeds: int | None, names: list[str], jobs: int, beside_released: bool) -> None:
    """Run each scenario with every systematic fault and with random ones."""
    if beside_released:
        if newer := [name for name in names if name not in env_simulations()]:
            raise click.UsageError(f"the first release has no scenario {newer[0]}")
        compare(names or list(env_simulations()), range(1, (seeds or SEEDS_BESIDE_RELEASED) + 1))
        return
    seeds = seeds or SEEDS
    with ProcessPoolExecutor(jobs) as executor:
        for name in names or simulations():
            began, shares = time.perf_counter(), [range(1 + job, seeds + 1, jobs) for job in range(jobs)]
            if story := next(filter(None, executor.map(share, [name] * jobs, shares)), None):
                raise click.ClickException(f"{name}:{story}")
            print(f"{name:32}{seeds} seeds passed, {seeds / (time.perf_counter() - began):4.0f} a second", flush=True)
