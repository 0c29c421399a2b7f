"""Runs the chosen contestants through the chosen works, in turns, and prints the report."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from benchmarks.peers import report
from benchmarks.peers.chart import chart
from benchmarks.peers.cluster import API_SERVER_FLAGS
from benchmarks.peers.environments import CLOUDCOIL_PYTHON, NAMES, ONLY_FOR_PARENTS, contestant
from benchmarks.peers.parents import crd_for, serve_parents
from benchmarks.peers.pods import Pods
from benchmarks.peers.process import Contestant
from benchmarks.released import COMMIT
from kit.testing import BinariesUnavailableError, ControlPlane

WORKS = ("cache", "events", "parents")
POSITIVE = click.IntRange(1)
CAVEATS = {
    "released": f"released is the kit's contestant on the commit {COMMIT}.",
    "kit_bare": "kit_bare is the floor's loop with the kit's requests: applies, and watches of both kinds.",
    "operator_bare": "operator_bare is that loop with the Operator's requests, which add a label and a condition.",
    "cloudcoil": f"cloudcoil runs on Python {CLOUDCOIL_PYTHON}, which it needs.",
    "go": "go is kube-controller-manager making one Pod for each ReplicaSet. Its Events cannot be turned off.",
}


def in_turns(
    work: str, measure: Callable[[Contestant], report.Figures], contestants: Sequence[Contestant], runs: int
) -> dict[str, list[report.Figures]]:
    """Each run takes all of them, and every other run in reverse, so that a host whose speed drifts favours none."""
    results: dict[str, list[report.Figures]] = {each.name: [] for each in contestants}
    for run in range(runs):
        for each in reversed(contestants) if run % 2 else contestants:
            click.echo(f"{work}, run {run + 1} of {runs}: {each.name}", err=True)
            results[each.name].append(measure(each))
    return results


def on_a_new_plane(count: int, workers: int, contestant: Contestant) -> report.Figures:
    with ControlPlane(*API_SERVER_FLAGS) as plane:
        plane.install(crd_for(contestant))
        return serve_parents(plane, contestant, count, workers)


def _available(names: Sequence[str], *, required: bool) -> list[Contestant]:
    found = []
    for name in names:
        try:
            found.append(contestant(name))
        except BinariesUnavailableError as error:
            if required:
                raise click.ClickException(f"{name}: {error}") from None
            print(f"{name} is left out: {error}")
    return found


@click.command()
@click.option("--work", "works", type=click.Choice(WORKS), multiple=True, help="May be repeated.  [default: all]")
@click.option("--only", type=click.Choice(NAMES), multiple=True, help="A contestant; may be repeated.  [default: all]")
@click.option("--pods", type=POSITIVE, default=10_000, help="How many Pods fill the cache.")
@click.option("--events", type=POSITIVE, default=3000, help="How many of them change, once each. At most --pods.")
@click.option("--parents", type=POSITIVE, default=2000)
@click.option("--workers", type=POSITIVE, default=4, help="How many parents are served at once.")
@click.option("--runs", type=POSITIVE, default=3)
@click.option(
    "--chart", "chart_file", type=click.Path(dir_okay=False, writable=True, path_type=Path), help="Write an SVG there."
)
def peers(
    works: Sequence[str],
    only: Sequence[str],
    pods: int,
    events: int,
    parents: int,
    workers: int,
    runs: int,
    chart_file: Path | None,
) -> None:
    """Give the same work to the kit, its Python peers, a bare loop of requests and Go, and compare what it costs."""
    if chart_file and not chart_file.parent.is_dir():
        raise click.BadParameter(f"there is no folder {chart_file.parent}", param_hint="--chart")
    works, events = works or WORKS, min(events, pods)
    names = [name for name in NAMES if name in (only or NAMES) and (name not in ONLY_FOR_PARENTS or "parents" in works)]
    if not names:
        raise click.UsageError(f"{' and '.join(only)} can take part only in --work parents")
    everyone = _available(names, required=bool(only))
    cachers = [each for each in everyone if each.name not in ONLY_FOR_PARENTS]
    titles = {
        "cache": f"Cache and read {pods:,} Pods",
        "events": "Read a watch event",
        "parents": f"{parents:,} parents",
    }
    results: report.Results = {}

    def run(work: str, measure: Callable[[Contestant], report.Figures], among: list[Contestant], how: str) -> None:
        if work in works:
            results[work] = in_turns(work, measure, among, runs)
            print(f"\n{titles[work]}. {how}\n{report.work_table(results[work])}\n", flush=True)

    print(f"Runs: {runs}. CPU is each process's own, and leaves out its start-up. Every end state is checked.")
    for caveat in (CAVEATS[each.name] for each in everyone if each.name in CAVEATS):
        print(caveat)
    if cachers and {"cache", "events"} & {*works}:
        with ControlPlane(*API_SERVER_FLAGS) as plane:
            click.echo("Creating the Pods", err=True)
            made = Pods(plane, "pods", pods if "cache" in works else events, events if "events" in works else 1)
            run("cache", made.fill_cache, cachers, f"Each is {made.kilobytes_each:.1f} kB, from the real API server.")
            how = f"{events:,} cached Pods change once each. Recorded from the real API server, and replayed\n"
            run("events", made.take_events, cachers, f"{how}from loopback over TLS, to measure the client alone.")
    how = f"A child and a status write each, {workers} workers, each contestant on a new control plane."
    run("parents", functools.partial(on_a_new_plane, parents, workers), everyone, how)
    print(f"Ratios\n{report.ratio_table(results)}")
    if chart_file:
        chart_file.write_text(chart(results, titles), encoding="utf-8")
