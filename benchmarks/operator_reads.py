"""What an `Operator` costs when each of many objects reads its own ConfigMap and owns another."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import click
from msgspec import Struct

from benchmarks.deployment import total
from benchmarks.figures import megabytes
from kit import Client, Context, CustomResource, InformerFactory, Manager, Operator
from kit.kinds import CONFIG_MAP
from kit.testing import ControlPlane

CHANGES = 100
QUIET = 1.0  # the controller counts as settled after so many seconds without a sync


class PageSpec(Struct):
    source: str


PAGE = CustomResource("benchmark.example/v1", "Page", spec=PageSpec)


class Run:
    """One life of the controller, stepped in this thread so that each sync can be counted and timed."""

    def __init__(self, plane: ControlPlane) -> None:
        self.calls = 0
        operator = Operator("pages")

        @operator.controller(PAGE, owns=[CONFIG_MAP], reads=[CONFIG_MAP])
        def page(ctx: Context[PageSpec]) -> None:
            self.calls += 1
            source = ctx.require("SourceFound", ctx.get(CONFIG_MAP, ctx.spec.source))
            ctx.apply(CONFIG_MAP.new(ctx.obj.name, data=source["data"]))

        self.informers = InformerFactory(plane.client())
        self._manager = Manager(self.informers)
        (self._kit,) = operator(self.informers)
        self._manager.add(self._kit)

    def settle(self, title: str) -> None:
        calls, writes, cpu = self.calls, self._writes(), time.process_time()
        quiet_at = time.monotonic() + QUIET
        while time.monotonic() < quiet_at:
            if self._kit.step(raise_errors=True):
                quiet_at = time.monotonic() + QUIET
            else:
                time.sleep(0.01)
        calls, cpu = self.calls - calls, time.process_time() - cpu
        print(f"{title}: {calls} syncs, {self._writes() - writes} writes, {cpu:.2f} s of CPU")

    def _writes(self) -> int:
        return sum(
            int(total(self._manager.registry, "rest_client_requests_total", method=method))
            for method in ("POST", "PUT", "PATCH", "DELETE")
        )


def make_pair(user: Client, number: int) -> None:
    user.create(CONFIG_MAP.new(f"source-{number}", namespace="default", data={"text": "first"}))
    user.create(PAGE.new(f"page-{number}", namespace="default", spec={"source": f"source-{number}"}))


def change(user: Client, number: int, text: str) -> None:
    user.patch(CONFIG_MAP.new(f"source-{number}", namespace="default"), {"data": {"text": text}})


@click.command("operator")
@click.option("--objects", type=click.IntRange(CHANGES), default=10_000)
def operator_reads(objects: int) -> None:
    """Count an Operator's syncs when each object reads its own ConfigMap."""
    with ControlPlane() as plane:
        plane.install(PAGE.crd)
        user = plane.client()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda number: make_pair(user, number), range(objects)))
        empty = megabytes(os.getpid())
        run = Run(plane)
        with run.informers:
            run.settle(f"{objects} new objects")
            print(f"memory: {megabytes(os.getpid()) - empty:.0f} MB more than before the start")
            change(user, objects // 2, "second")
            run.settle("one ConfigMap changed")
            for number in range(CHANGES):
                change(user, number, "third")
            run.settle(f"{CHANGES} ConfigMaps changed")
        run = Run(plane)
        with run.informers:
            run.settle("after a restart")
