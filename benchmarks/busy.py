"""Whether workers that never let go of the CPU keep the leader from renewing."""

import itertools
import threading
from datetime import datetime

import click

from benchmarks.spinner import add_spinner, create_keys, turns_in
from kit import Client, InformerFactory, Manager
from kit.manager import LeaderElection
from kit.manager.election.elector import LEASE
from kit.runtime import RunError
from kit.testing import ControlPlane


def longest_gap(client: Client, namespace: str, version: str) -> float:
    """In seconds, between two writes of the one Lease that has been written there since that version."""
    with client.watch(LEASE, namespace=namespace, resource_version=version, seconds=1) as watch:
        renewals = [datetime.fromisoformat(each["spec"]["renewTime"]) for kind, each in watch if kind != "BOOKMARK"]
    return max(later - earlier for earlier, later in itertools.pairwise(renewals)).total_seconds()


@click.command()
@click.option("--workers", type=click.IntRange(1, 256), multiple=True, default=[4, 32, 128, 256])
@click.option("--sync-cpu", type=click.FloatRange(0, 10), default=0.05, help="Seconds of pure Python in each sync.")
@click.option("--seconds", type=click.IntRange(10, 600), default=30)
def busy(workers: list[int], sync_cpu: float, seconds: int) -> None:
    """Keep every worker computing, and find the longest gap between two renewals. The deadline is 10 s."""
    turns = turns_in(sync_cpu)
    with ControlPlane() as plane:
        create_keys(plane, max(workers))
        for count in workers:
            informers, observer = InformerFactory(plane.client(), namespace="default"), plane.client()
            version = observer.list(LEASE).resource_version
            manager = Manager(informers, leader_election=LeaderElection(f"busy-{count}"), workers=count)
            add_spinner(manager, turns)
            timer = threading.Timer(seconds, manager.stop)
            timer.start()
            try:
                manager.run()
            except RunError as error:
                print(f"{count:4} workers: {error}")
                continue
            finally:
                timer.cancel()
                for thread in threading.enumerate():
                    if thread.name.startswith("spinner"):
                        thread.join()
            print(f"{count:4} workers: at most {longest_gap(observer, 'default', version):.1f} s between renewals")
