"""Whether workers that never let go of the CPU keep the leader from renewing."""

import itertools
import threading
import time
from datetime import datetime

import click

from kit import ControllerHandler, ControllerKit, InformerFactory, Kind, Manager, Object, Result
from kit.manager import LeaderElection
from kit.manager.election import LEASE
from kit.runtime import RunError
from kit.testing import ControlPlane

CONFIG_MAP = Kind("v1", "ConfigMap")


class Spinner(ControllerHandler):
    agent_name, kind = "spinner", CONFIG_MAP

    def __init__(self, turns: int) -> None:
        self._turns = turns

    def sync(self, obj: Object) -> Result:
        for _ in range(self._turns):
            pass
        return Result(requeue_after=0)


def turns_in(seconds: float) -> int:
    began = time.process_time()
    Spinner(10**7).sync(Object())
    return int(10**7 * seconds / (time.process_time() - began))


@click.command()
@click.option("--workers", type=click.IntRange(1, 256), multiple=True, default=[4, 32, 128, 256])
@click.option("--sync-cpu", type=click.FloatRange(0, 10), default=0.05, help="Seconds of pure Python in each sync.")
@click.option("--seconds", type=click.IntRange(10, 600), default=30)
def busy(workers: list[int], sync_cpu: float, seconds: int) -> None:
    """Keep every worker computing, and find the longest gap between two renewals. The deadline is 10 s."""
    turns = turns_in(sync_cpu)
    with ControlPlane() as plane:
        for number in range(max(workers)):
            plane.client().create(CONFIG_MAP.new(f"key-{number}", namespace="default"))
        for count in workers:
            informers, observer = InformerFactory(plane.client(), namespace="default"), plane.client()
            version = observer.list(LEASE).resource_version
            manager = Manager(informers, leader_election=LeaderElection(f"busy-{count}"), workers=count)
            manager.add(ControllerKit(Spinner(turns), manager.client, informers.informer(CONFIG_MAP)))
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
            with observer.watch(LEASE, namespace="default", resource_version=version, seconds=1) as watch:
                renewals = [
                    datetime.fromisoformat(each["spec"]["renewTime"]) for kind, each in watch if kind != "BOOKMARK"
                ]
            gap = max(later - earlier for earlier, later in itertools.pairwise(renewals))
            print(f"{count:4} workers: at most {gap.total_seconds():.1f} s between renewals")
