"""How much more a CPU-heavy handler gets done with more replicas."""

import collections
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import click

from benchmarks.deployment import LOOPBACK, SYNCS, Replica
from benchmarks.figures import print_spread
from benchmarks.spinner import create_keys, turns_in
from kit import Client
from kit.manager.election.elector import LEASE, holder_of
from kit.testing import ControlPlane, wait_for


def shares(client: Client, namespace: str) -> dict[str, int]:
    """How many shards each identity holds."""
    leases = client.list(LEASE, namespace=namespace)
    return dict(collections.Counter(holder_of(each) for each in leases if ".shard-" in each.name))


def syncs_a_second(plane: ControlPlane, count: int, turns: int, seconds: int, *flags: str) -> float:
    arguments = [
        "-m",
        "benchmarks.spinner",
        turns,
        f"--kubeconfig={plane.kubeconfig}",
        "--namespace=default",
        *LOOPBACK,
        *flags,
    ]
    with tempfile.TemporaryDirectory() as logs, ExitStack() as stack:
        replicas = [stack.enter_context(Replica(Path(logs, str(number)), *arguments)) for number in range(count)]
        client, identities = plane.client(), {each.identity for each in replicas}

        def is_fair() -> bool:
            held = shares(client, "default")
            return held.keys() == identities and max(held.values()) - min(held.values()) <= 1

        wait_for(lambda: (count == 1 or is_fair()) and all(each.metric(SYNCS) for each in replicas))
        before, began = sum(each.metric(SYNCS) for each in replicas), time.monotonic()
        time.sleep(seconds)
        rate = (sum(each.metric(SYNCS) for each in replicas) - before) / (time.monotonic() - began)
        if any(each.terminate() for each in replicas):
            raise click.ClickException("a replica failed:\n" + "\n".join(each.log for each in replicas))
        return rate


@click.command()
@click.option("--replicas", type=click.IntRange(2, 12), default=2, help="Each needs a core of its own.")
@click.option("--sync-cpu", type=click.FloatRange(0, 10), default=0.02, help="Seconds of pure Python in each sync.")
@click.option("--seconds", type=click.IntRange(1, 600), default=10)
@click.option("--runs", type=click.IntRange(1), default=5)
def shards(replicas: int, sync_cpu: float, seconds: int, runs: int) -> None:
    """Count the syncs of one leader, and of several replicas on 12 shards, with 200 keys that are always due."""
    turns, figures = turns_in(sync_cpu), []
    with ControlPlane() as plane:
        create_keys(plane, 200)
        for _ in range(runs):
            one = syncs_a_second(plane, 1, turns, seconds, "--leader-elect", "--leader-election-id=alone")
            several = syncs_a_second(plane, replicas, turns, seconds, "--shards=12")
            figures.append({"one leader: syncs a second": one, f"{replicas} replicas": several, "ratio": several / one})
    print_spread(figures)
