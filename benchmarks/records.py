"""What sync records cost, in the peers benchmark's work with parents."""

import click

from benchmarks.peers.command import POSITIVE, on_a_new_plane
from benchmarks.peers.environments import contestant
from benchmarks.peers.parents import TIMED
from benchmarks.peers.report import CPU_PER_PARENT


@click.command()
@click.option("--parents", type=POSITIVE, default=2000)
@click.option("--runs", type=POSITIVE, default=3)
def records(parents: int, runs: int) -> None:
    """Time the steps that make sync records and their log lines, in the peers benchmark's work with parents."""
    for _ in range(runs):
        figures = on_a_new_plane(parents, 4, contestant(TIMED))
        whole = figures[CPU_PER_PARENT]
        shares = (f"{each} {figures[each]:.3f} ms ({figures[each] / whole:.1%})" for each in ("records", "log lines"))
        print(f"CPU per parent {whole:.2f} ms, of which {' and '.join(shares)}")
