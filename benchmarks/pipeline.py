"""Views, and the reloader's joins."""

import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from queue import SimpleQueue

import click

from benchmarks.deployment import total
from benchmarks.released import Version, measure_both
from examples.reloader.pipelines import CONFIGS, OPT_IN, STAMP, WORKLOADS, reloader
from kit import Client, InformerFactory, Manager, Object
from kit.pipeline import Pipeline, Source, SourceKit, SourceRequest, Target, ViewStore
from kit.testing import ControlPlane, FakeCluster, wait_for

CONFIG_MAP, DEPLOYMENT = CONFIGS[0], WORKLOADS[0]
USERS = 10  # of each ConfigMap
REPEATS = 5
TAKERS = {"watcher": "a watcher", "reconciler": "a reconciler", "pipeline": "a pipeline, a second view and its watcher"}
# The release has this module too, with the same `changes_a_second`.
ONE_RUN = "from benchmarks.pipeline import changes_a_second; print(changes_a_second({changes}, {taker!r}))"


@contextmanager
def running(informers: InformerFactory, kits: Sequence[Pipeline | SourceKit], workers: int) -> Iterator[Manager]:
    manager = Manager(informers, workers=workers)
    for each in kits:
        manager.add(each)
    thread = threading.Thread(target=manager.run)
    thread.start()
    try:
        yield manager
    finally:
        manager.stop()
        thread.join()


def changes_a_second(changes: int, taker: str) -> float:
    """Each change is to another object, so that none is coalesced. The time ends when the last has been taken."""
    views, informers = ViewStore(), InformerFactory(Client(FakeCluster().client().transport))  # on the real clock
    first, second = views.kind("bench", "First"), views.kind("bench", "Second")
    for number in range(changes):
        views.create(first.new(f"o{number}", n=0))

    def copy(obj: Object) -> Object:
        return second.new(obj.name, n=obj["n"])

    requests: SimpleQueue[SourceRequest] = SimpleQueue()
    kits: list[Pipeline | SourceKit] = []
    if taker == "a reconciler":
        kits.append(SourceKit("take", [Source(first)], requests.put, informers=informers, views=views))
        taken: Iterator[object] = iter(requests.get, None)
    elif taker == "a watcher":
        taken = iter(views.watch(first))
    else:
        kits.append(Pipeline("copy", [Source(first)], copy, Target(second), informers=informers, views=views))
        taken = iter(views.watch(second))
    with running(informers, kits, 1):
        for _ in range(changes):
            next(taken)
        began = time.perf_counter()
        for number in range(changes):
            views.update(first.new(f"o{number}", n=1))
        for _ in range(changes):
            next(taken)
        return changes / (time.perf_counter() - began)


def in_new_process(version: Version, changes: int, taker: str) -> float:
    process = version.start("-c", ONE_RUN.format(changes=changes, taker=taker), stdout=subprocess.PIPE)
    rate, _ = process.communicate()
    if process.returncode:
        raise click.ClickException(f"the run ({version.name}) exited with {process.returncode}")
    return float(rate)


def compare_with_release(changes: int, taker: str, runs: int) -> None:
    rates = measure_both(lambda version: in_new_process(version, changes, taker), runs)
    print(f"to {taker}:")
    for name, found in rates.items():
        print(f"  {name}: {statistics.median(found):,.0f} changes a second ({min(found):,.0f} to {max(found):,.0f})")
    print(f"  today against released: {statistics.median(rates['today']) / statistics.median(rates['released']):.2f}")


def deployment(number: int) -> Object:
    container = {"name": "app", "image": "app:1", "envFrom": [{"configMapRef": {"name": f"c{number // USERS}"}}]}
    template = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [container]}}
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": template}
    return DEPLOYMENT.new(f"d{number}", namespace="default", metadata={"annotations": {OPT_IN: "true"}}, spec=spec)


def wait_for_rest(syncs: Callable[[], int]) -> None:
    seen = None
    while seen != (seen := syncs()):
        time.sleep(1)


def measure_reloader(plane: ControlPlane, workloads: int) -> None:
    user = plane.client()
    for number in range(workloads):
        if number % USERS == 0:
            user.create(CONFIG_MAP.new(f"c{number // USERS}", namespace="default", data={"a": "0"}))
        user.create(deployment(number))

    def syncs() -> int:
        return int(total(manager.registry, "controller_runtime_reconcile_total"))

    def writes() -> int:
        return int(total(manager.registry, "rest_client_requests_total", method="PATCH"))

    for title in ("first start", "restart"):
        informers, began = InformerFactory(plane.client()), time.perf_counter()
        with running(informers, reloader(informers, b"key"), 4) as manager:
            wait_for(lambda: syncs() >= 2 * (workloads + workloads // USERS), timeout=3600)
            took = time.perf_counter() - began
            wait_for_rest(syncs)
            print(f"{workloads} workloads, {title}: {took:.1f} s, {writes()} writes")
            if title == "restart":
                measure_changes(plane, syncs, writes)


def measure_changes(plane: ControlPlane, syncs: Callable[[], int], writes: Callable[[], int]) -> None:
    user, seconds, before = plane.client(), [], (syncs(), writes())
    for number in range(REPEATS):
        version = user.list(DEPLOYMENT, field_selector="metadata.name=d0").resource_version
        with user.watch(DEPLOYMENT, resource_version=version) as watch:
            began, events = time.perf_counter(), (each.object for each in watch if each.type == "MODIFIED")
            user.patch(CONFIG_MAP.new(f"c{number}", namespace="default"), {"data": {"a": "1"}})
            stamped = [next(events) for _ in range(USERS)]
            seconds.append(time.perf_counter() - began)
        if not all(STAMP in each["spec"]["template"]["metadata"]["annotations"] for each in stamped):
            raise click.ClickException("a workload was not stamped")
    wait_for_rest(syncs)
    print(
        f"  a change of a ConfigMap with {USERS} users: {(syncs() - before[0]) / REPEATS:.0f} syncs, "
        f"{(writes() - before[1]) / REPEATS:.0f} writes, {statistics.median(seconds) * 1000:.0f} ms to the last"
    )


@click.command()
@click.option("--changes", type=click.IntRange(1), default=20_000)
@click.option("--runs", type=click.IntRange(1), default=3, help="Of today's code, and of the release's.")
@click.option("--taker", "takers", type=click.Choice(list(TAKERS)), multiple=True, default=list(TAKERS))
@click.option("--reloader/--no-reloader", "with_reloader", default=True, help="Whether to measure the reloader too.")
@click.option("--workloads", type=click.IntRange(USERS * REPEATS), multiple=True, default=[100, 1000])
def pipeline(changes: int, runs: int, takers: list[str], with_reloader: bool, workloads: list[int]) -> None:
    """Pass changes through views, beside the release; then change one ConfigMap among the reloader's many workloads."""
    for taker in takers:
        compare_with_release(changes, TAKERS[taker], runs)
    for count in workloads if with_reloader else ():
        with ControlPlane() as plane:
            measure_reloader(plane, count)
