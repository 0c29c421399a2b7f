"""How fast and how cheaply sandbox-controller turns many envs into pools, on a real control plane."""

import collections
import tempfile
import time
from pathlib import Path

import click

from benchmarks.deployment import LOOPBACK, ROLE, SYNCS, Replica
from benchmarks.figures import cpu_seconds, megabytes, print_spread
from benchmarks.latency import latencies, summary
from benchmarks.workload import populate
from controllers.sandbox import ENV, POOL, crds
from kit import Client
from kit.objects import find_condition
from kit.runtime.facade import core_of
from kit.testing import ControlPlane, wait_for

ACCOUNT = "sandbox-controller"
LIMIT = 1800


def wait_until_idle(pid: int) -> None:
    """Until the process has used no CPU for a second, so that its last Events and checks are counted."""
    for _ in range(LIMIT):
        before = cpu_seconds(pid)
        time.sleep(1)
        if cpu_seconds(pid) == before:
            return
    raise click.ClickException("the controller never came to rest")


def backlog(controller: Replica) -> float:
    return controller.metric("workqueue_depth", priority="-100")


def wait_until_through(controller: Replica) -> None:
    controller.until_logged("is running")
    wait_until_idle(controller.popen.pid)


def wait_until_ready(client: Client, version: str, envs: int) -> None:
    ready: set[str] = set()
    with client.watch(ENV, resource_version=version, seconds=LIMIT) as watch:
        for _, env in watch:
            if (find_condition(env.get("status"), "Ready") or {}).get("status") == "True":
                ready.add(env.name)
            if len(ready) == envs:
                return
    raise click.ClickException(f"only {len(ready)} of {envs} envs became ready")


def measure(envs: int, members: int, workers: int) -> dict[str, float]:
    with ControlPlane() as plane, tempfile.TemporaryDirectory() as folder:
        plane.install(*crds())
        client, pools = plane.client(), envs * members
        kubeconfig = plane.service_account(ACCOUNT, role=ROLE)
        populate(client, envs, members)
        version = client.list(ENV, metadata_only=True).resource_version
        arguments = ["-m", "controllers.sandbox", f"--kubeconfig={kubeconfig}", *LOOPBACK]
        arguments += [f"--workers={workers}", "--local-cluster-id=local"]
        log = Path(folder, "log")

        server_before, began = cpu_seconds(core_of(plane).api_server_pid), time.monotonic()
        with Replica(log, *arguments) as controller:
            wait_until_ready(client, version, envs)
            figures = {"time to converge (s)": time.monotonic() - began}
            wait_until_idle(pid := controller.popen.pid)
            own, servers = cpu_seconds(pid), cpu_seconds(core_of(plane).api_server_pid) - server_before
            figures["controller CPU per pool (ms)"] = own / pools * 1000
            figures["API server CPU per pool (ms)"] = servers / pools * 1000
            figures["controller / API server"] = own / servers
            figures["controller peak memory (MB)"] = megabytes(pid, peak=True)
        if (found := len(client.list(POOL, metadata_only=True))) != pools:
            raise click.ClickException(f"expected {pools} pools, found {found}")
        calls = plane.calls(ACCOUNT)
        figures["requests per pool"] = len(calls) / pools
        kinds = collections.Counter(f"{call.verb} {call.resource or '(discovery)'}" for call in calls)
        click.echo(", ".join(f"{count} {what}" for what, count in kinds.most_common()), err=True)

        with Replica(log, *arguments) as controller:
            wait_until_through(controller)
            figures["restart: controller CPU (s)"] = cpu_seconds(controller.popen.pid)
            figures["restart: peak memory (MB)"] = megabytes(controller.popen.pid, peak=True)
            figures["restart: writes"] = sum(call.is_write for call in plane.calls(ACCOUNT)[len(calls) :])
            figures |= summary("at rest", latencies(client, envs, lambda: True))
        with Replica(log, *arguments) as controller:
            wait_for(lambda: controller.metric(SYNCS), "the first sync", timeout=LIMIT)
            figures |= summary("in a restart", latencies(client, envs, lambda: backlog(controller) > 0))
        return figures


@click.command()
@click.option("--envs", type=click.IntRange(1), default=1000)
@click.option("--members", type=click.IntRange(1), default=3)
@click.option("--workers", type=click.IntRange(1), default=4)
@click.option("--runs", type=click.IntRange(1), default=3, help="Each on a new control plane.")
def converge(envs: int, members: int, workers: int, runs: int) -> None:
    """Start sandbox-controller on a cluster full of envs, and measure it until they are all ready."""
    print(f"{envs} envs of {members} members, {workers} workers, {runs} runs")
    print_spread([measure(envs, members, workers) for _ in range(runs)])
