"""How fast and how cheaply sandbox-controller turns many envs into pools, on a real control plane."""

import collections
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.deployment import LOOPBACK, ROLE, SYNCS, Replica
from benchmarks.figures import cpu_seconds, megabytes, print_spread
from benchmarks.latency import latencies, summary
from benchmarks.released import Version, measure_both, print_ratio, released, today
from benchmarks.workload import populate
from controllers.sandbox import ENV, POOL, crds
from kit import Client
from kit.objects import find_condition
from kit.runtime.facade import core_of
from kit.testing import ControlPlane, wait_for

ACCOUNT = "sandbox-controller"
LIMIT = 1800


class Restart(NamedTuple):
    cpu_seconds: float
    peak_megabytes: float
    writes: int


def start_controller(log: Path, version: Version, *arguments: str) -> Replica:
    command = ["-m", "controllers.sandbox", *arguments]
    return Replica(log, *command, python=version.python, folder=version.folder, env=version.environment)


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


def restart(plane: ControlPlane, log: Path, version: Version, arguments: list[str], envs: int) -> Restart:
    """Start the controller on a converged cluster, and measure it until it has synced every env and is idle."""
    earlier_calls = len(plane.calls(ACCOUNT))
    with start_controller(log, version, *arguments) as controller:
        wait_until_through(controller)
        cpu, peak = cpu_seconds(controller.popen.pid), megabytes(controller.popen.pid, peak=True)
        if (syncs := controller.metric(SYNCS)) < envs:
            raise click.ClickException(f"the controller ({version.name}) was idle after {syncs:.0f} of {envs} syncs")
    writes = [call for call in plane.calls(ACCOUNT)[earlier_calls:] if call.is_write]
    if of_pools := [call for call in writes if call.resource.startswith("sandboxpools")]:
        raise click.ClickException(f"the controller ({version.name}) wrote a pool after a restart: {of_pools[0]}")
    return Restart(cpu, peak, len(writes))


def measure(envs: int, members: int, workers: int, restarts: int, latency: bool) -> dict[str, float]:
    with ControlPlane() as plane, tempfile.TemporaryDirectory() as folder:
        plane.install(*crds())
        client, pools = plane.client(), envs * members
        kubeconfig = plane.service_account(ACCOUNT, role=ROLE)
        populate(client, envs, members)
        version = client.list(ENV, metadata_only=True).resource_version
        # The release has no debug port.
        arguments = [f"--kubeconfig={kubeconfig}", *(each for each in LOOPBACK if not each.startswith("--debug"))]
        arguments += [f"--workers={workers}", "--local-cluster-id=local"]
        log = Path(folder, "log")
        for each in (today(), released()):  # so that no measured start is the first to use the API server
            with start_controller(log, each, *arguments, "--namespace=empty") as controller:
                controller.until_logged("is running")
        earlier_calls = len(plane.calls(ACCOUNT))

        server_before, began = cpu_seconds(core_of(plane).api_server_pid), time.monotonic()
        with start_controller(log, today(), *arguments) as controller:
            wait_until_ready(client, version, envs)
            figures = {"time to converge (s)": time.monotonic() - began}
            wait_until_idle(pid := controller.popen.pid)
            own, servers = cpu_seconds(pid), cpu_seconds(core_of(plane).api_server_pid) - server_before
            figures["controller CPU per pool (ms)"] = own / pools * 1000
            figures["API server CPU per pool (ms)"] = servers / pools * 1000
            figures["controller / API server"] = own / servers
            figures["controller peak memory (MB)"] = megabytes(pid, peak=True)
        if (created := len(client.list(POOL, metadata_only=True))) != pools:
            raise click.ClickException(f"expected {pools} pools, found {created}")
        calls = plane.calls(ACCOUNT)[earlier_calls:]
        figures["requests per pool"] = len(calls) / pools
        kinds = collections.Counter(f"{call.verb} {call.resource or '(discovery)'}" for call in calls)
        click.echo(", ".join(f"{count} {what}" for what, count in kinds.most_common()), err=True)

        found = measure_both(lambda each: restart(plane, log, each, arguments, envs), restarts)
        print_ratio("restart, CPU", {name: [each.cpu_seconds for each in taken] for name, taken in found.items()})
        figures["restart: controller CPU (s)"] = statistics.median(each.cpu_seconds for each in found["today"])
        figures["restart: peak memory (MB)"] = max(each.peak_megabytes for each in found["today"])
        figures["restart: writes"] = max(each.writes for each in found["today"])

        if latency:
            with start_controller(log, today(), *arguments) as controller:
                wait_until_through(controller)
                figures |= summary("at rest", latencies(client, envs, lambda: True))
            with start_controller(log, today(), *arguments) as controller:
                wait_for(lambda: controller.metric(SYNCS), "the first sync", timeout=LIMIT)
                figures |= summary("in a restart", latencies(client, envs, lambda: backlog(controller) > 0))
        return figures


@click.command()
@click.option("--envs", type=click.IntRange(1), default=1000)
@click.option("--members", type=click.IntRange(1), default=3)
@click.option("--workers", type=click.IntRange(1), default=4)
@click.option("--runs", type=click.IntRange(1), default=1, help="Each on a new control plane.")
@click.option("--restarts", type=click.IntRange(1), default=3, help="Of each version, in each run.")
@click.option("--latency/--no-latency", default=True, help="Also measure how soon a change reaches its pool.")
def converge(envs: int, members: int, workers: int, runs: int, restarts: int, latency: bool) -> None:
    """Start sandbox-controller on a cluster full of envs, and measure it until they are all ready.

    Then restart today's code and the first release in turns on that cluster. Neither may write a pool.
    """
    print(f"{envs} envs of {members} members, {workers} workers, {runs} runs")
    print_spread([measure(envs, members, workers, restarts, latency) for _ in range(runs)])
