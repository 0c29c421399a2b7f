"""How long no replica works after the leader has ended."""

import itertools
import json
import signal
import time
from contextlib import ExitStack
from datetime import datetime

import click

from benchmarks.deployment import Deployment, Replica
from benchmarks.figures import print_spread
from benchmarks.workload import populate
from kit.testing import ControlPlane, wait_for


def logged_at(replica: Replica, text: str) -> float:
    replica.until_logged(text)
    line = next(line for line in replica.lines if text in line)
    return datetime.fromisoformat(json.loads(line)["ts"]).timestamp()


def is_at_rest(leader: Replica, pools: int) -> bool:
    busy = leader.metric("workqueue_depth") + leader.metric("controller_runtime_active_workers")
    return not busy and leader.metric("controller_kit_informer_objects", kind="SandboxPool") == pools


@click.command()
@click.option("--envs", type=click.IntRange(0), default=100, help="Each has 3 members.")
@click.option("--runs", type=click.IntRange(1), default=5)
def takeover(envs: int, runs: int) -> None:
    """End the leader of two replicas, with SIGTERM and with SIGKILL, and time the standby."""
    with ControlPlane() as plane, ExitStack() as stack:
        deployment = Deployment(plane)
        populate(deployment.client, envs, 3)
        logs = (plane.kubeconfig.with_name(f"replica-{number}.log") for number in itertools.count())
        leader = stack.enter_context(deployment.start(next(logs)))
        leader.until_logged("is running")
        results: list[dict[str, float]] = [{} for _ in range(runs)]
        for figures, ending in itertools.product(results, (signal.SIGTERM, signal.SIGKILL)):
            wait_for(lambda: is_at_rest(leader, envs * 3), "the leader to rest", timeout=1800)  # noqa: B023
            standby = stack.enter_context(deployment.start(next(logs)))
            standby.until_logged("trying to acquire")
            # The worst moment: a whole lease duration is left.
            renewed = deployment.lease()
            wait_for(lambda: deployment.lease() != renewed, "a renewal")  # noqa: B023
            began = time.time()
            leader.popen.send_signal(ending)
            figures[f"{ending.name}: has the Lease (s)"] = logged_at(standby, "acquired the Lease") - began
            figures[f"{ending.name}: its workers run (s)"] = logged_at(standby, "is running") - began
            leader = standby
    print(f"{envs} envs of 3 members, {runs} runs")
    print_spread(results)
