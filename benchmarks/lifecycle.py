"""The lifecycle handler on many objects whose `verify` is slow."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from msgspec import Struct

from kit import Client, ControllerKit, InformerFactory, Kind
from kit.lifecycle import (
    ApplyResponse,
    DeleteResult,
    LifecycleHandler,
    LifecycleStatus,
    ReconcileParameters,
    ResourceSpec,
    VerifyResponse,
)
from kit.objects import custom_resource_definition
from kit.testing import ControlPlane, wait_for

BUCKET = Kind("example.com/v1", "Bucket")
VERIFY_SECONDS = 0.1
RULES = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]


class Spec(Struct):
    tier: str = "standard"


class Buckets:
    def __init__(self) -> None:
        self.made: set[str] = set()
        self.verified: list[str] = []

    def verify(self, spec: ResourceSpec) -> VerifyResponse:
        time.sleep(VERIFY_SECONDS)
        self.verified.append(spec.instance.uid)
        return VerifyResponse.READY if spec.instance.uid in self.made else VerifyResponse.MISSING

    def create(self, spec: ResourceSpec) -> ApplyResponse:
        self.made.add(spec.instance.uid)
        return ApplyResponse.SUCCEEDED

    update = create

    def delete(self, spec: ResourceSpec) -> DeleteResult:
        self.made.discard(spec.instance.uid)
        return DeleteResult.SUCCEEDED


@contextmanager
def running(kubeconfig: Path, buckets: Buckets, workers: int, period: float = 0) -> Iterator[None]:
    client, timers = Client.from_kubeconfig(kubeconfig), ReconcileParameters(requeue_after_success=period)
    handler = LifecycleHandler(client, BUCKET, buckets, "example.com/bucket", parameters=timers)
    kit = ControllerKit(handler, client, InformerFactory(client).informer(BUCKET))
    thread = threading.Thread(target=kit.run, args=(workers,))
    buckets.verified.clear()
    thread.start()
    try:
        yield
    finally:
        kit.stop()
        thread.join()


def measure(plane: ControlPlane, objects: int, workers: int) -> None:
    user, buckets, ideal = plane.client(), Buckets(), objects * VERIFY_SECONDS / workers
    plane.install(custom_resource_definition(BUCKET, plural="buckets", spec=Spec, status=LifecycleStatus))
    kubeconfig = plane.service_account(
        "a", role=Kind("rbac.authorization.k8s.io/v1", "ClusterRole").new("a", rules=RULES)
    )
    for number in range(objects):
        user.create(BUCKET.new(f"b{number}", namespace="default", spec={}))

    began, cpu = time.perf_counter(), time.process_time()
    with running(kubeconfig, buckets, workers):
        wait_for(lambda: len(buckets.made) == objects, timeout=3600)
    took, cpu, verifies = time.perf_counter() - began, time.process_time() - cpu, len(buckets.verified)
    if {each["status"]["state"] for each in user.list(BUCKET)} != {"Succeeded"}:
        raise click.ClickException("not every object has succeeded")
    implied = verifies * VERIFY_SECONDS / workers
    print(f"{workers:3} workers, new: {took:5.1f} s for {verifies} verifies, which imply {implied:.1f} s", end="")
    print(f"; {cpu / objects * 1000:.0f} ms of CPU and {len(plane.calls('a')) / objects:.1f} requests each")

    began, earlier, period = time.perf_counter(), len(plane.calls("a")), 1.5 * ideal
    with running(kubeconfig, buckets, workers, period):
        wait_for(lambda: len(buckets.verified) >= objects, timeout=3600)
        took = time.perf_counter() - began
        wait_for(lambda: len(buckets.verified) >= 2 * objects, timeout=3600)
        second = time.perf_counter() - began - took
    writes, twice = sum(each.is_write for each in plane.calls("a")[earlier:]), len(set(buckets.verified[objects:]))
    print(f"{'':12} settled: {took:5.1f} s after a restart, where {ideal:.1f} s are implied", end="")
    print(f"; {twice} verified again {second:.1f} s later at a period of {period:.1f} s; {writes} writes")


@click.command()
@click.option("--objects", type=click.IntRange(1), default=1000)
@click.option("--workers", type=click.IntRange(1, 256), multiple=True, default=[4, 8, 32])
def lifecycle(objects: int, workers: list[int]) -> None:
    """Create many objects whose verify takes 100 ms, then restart and watch one period."""
    for count in workers:
        with ControlPlane() as plane:
            measure(plane, objects, count)
