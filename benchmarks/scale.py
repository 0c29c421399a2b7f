"""What a cache of ten times the objects costs, and what listing it again does to memory and to the Lease."""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import click

from benchmarks.busy import longest_gap
from benchmarks.figures import megabytes, print_spread
from benchmarks.spinner import CONFIG_MAP
from benchmarks.split import measure_split
from kit import Client, InformerFactory, Manager
from kit.kinds import NAMESPACE
from kit.manager import LeaderElection
from kit.manager.election.elector import LEASE
from kit.runtime.facade import core_of
from kit.testing import ControlPlane

GROWING = ("fill: time (s)", "fill: CPU (s)", "fill: memory added (MB)")


def populate(client: Client, namespace: str, count: int) -> None:
    def create(number: int) -> None:
        data = {f"setting-{each}": f"{number}-{each}-".ljust(60, "x") for each in range(30)}
        client.create(CONFIG_MAP.new(f"map-{number}", namespace=namespace, data=data))

    client.create(NAMESPACE.new(namespace))
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(create, range(count)))


def fill_and_list_again(kubeconfig: Path, namespace: str, count: int) -> dict[str, float]:
    """In a process of its own."""
    informers = InformerFactory(Client.from_kubeconfig(kubeconfig), namespace=namespace)
    maps, pid = informers.informer(CONFIG_MAP), os.getpid()
    manager = Manager(informers, leader_election=LeaderElection("scale", namespace=namespace), cache_sync_timeout=600)
    began, cpu, memory = time.monotonic(), time.process_time(), megabytes(pid)
    figures: dict[str, float] = {}

    def as_leader(_: threading.Event) -> None:
        filled = (time.monotonic() - began, time.process_time() - cpu, megabytes(pid, peak=True) - memory)
        figures.update(zip(GROWING, filled, strict=True))
        for _round in range(3):
            core_of(informers).relist(lambda _: True)
            informers.wait_for_sync(600)
        if core_of(maps).store.count() != count:
            raise RuntimeError(f"{core_of(maps).store.count()} of {count} objects are cached")
        figures["three relists: memory added (MB)"] = megabytes(pid, peak=True) - memory
        manager.stop()

    manager.add_task(as_leader)
    manager.run()
    return figures


def measure(plane: ControlPlane, namespace: str, count: int) -> dict[str, float]:
    version = plane.client().list(LEASE).resource_version
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        figures = process.submit(fill_and_list_again, plane.kubeconfig, namespace, count).result()
    return figures | {"longest between renewals (s)": longest_gap(plane.client(), namespace, version)}


@click.command()
@click.option("--objects", type=click.IntRange(100, 10**6), default=100_000)
@click.option("--runs", type=click.IntRange(1), default=3, help="Of the part with one cache.")
def scale(objects: int, runs: int) -> None:
    """Cache ConfigMaps of 3 kB, a tenth of them and all of them, and list them again. Then split them among shards."""
    sizes = {"few": objects // 10, "many": objects}
    with ControlPlane() as plane:
        for namespace, count in sizes.items():
            populate(plane.client(), namespace, count)
        pairs = [[measure(plane, namespace, count) for namespace, count in sizes.items()] for _ in range(runs)]
        for count, figures in zip(sizes.values(), zip(*pairs, strict=True), strict=True):
            print(f"\n{count} objects")
            print_spread(figures)
        print("\nratios")
        print_spread([{name: many[name] / few[name] for name in GROWING} for few, many in pairs])
        print(f"\n{objects} objects, split among replicas")
        measure_split(plane, "many", objects)
