"""How fast and how cheaply sandbox-controller turns many envs into pools, on a real control plane."""

import collections
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import urllib3
import yaml

from benchmarks.deployment import MANIFESTS
from benchmarks.figures import cpu_seconds, megabytes, print_spread
from benchmarks.workload import populate
from controllers.sandbox import ENV, POOL, crds
from kit import Client
from kit.objects import find_condition
from kit.testing import ControlPlane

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


def wait_until_ready(client: Client, version: str, envs: int) -> None:
    ready: set[str] = set()
    with client.watch(ENV, resource_version=version, seconds=LIMIT) as watch:
        for _, env in watch:
            if (find_condition(env.get("status"), "Ready") or {}).get("status") == "True":
                ready.add(env.name)
            if len(ready) == envs:
                return
    raise click.ClickException(f"only {len(ready)} of {envs} envs became ready")


def bare_request_milliseconds(kubeconfig: Path, requests: int = 1000) -> float:
    """The CPU that urllib3 alone spends on one small write, with as many threads as the default workers."""
    config = yaml.safe_load(kubeconfig.read_bytes())
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    pool = urllib3.connection_from_url(cluster["server"], ca_certs=cluster["certificate-authority"], maxsize=4)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def write(count: int) -> None:
        body = b'{"metadata": {"generateName": "bare-request-"}}'
        for _ in range(count):
            if pool.urlopen("POST", "/api/v1/namespaces/default/configmaps", body, headers).status != 201:
                raise click.ClickException("a bare request failed")

    began = time.process_time()
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(write, [requests // 4] * 4))
    return (time.process_time() - began) / requests * 1000


def measure(envs: int, members: int, workers: int) -> dict[str, float]:
    with ControlPlane() as plane:
        plane.install(*crds())
        client, pools = plane.client(), envs * members
        kubeconfig = plane.service_account(ACCOUNT, role=yaml.safe_load((MANIFESTS / "base/role.yaml").read_bytes()))
        populate(client, envs, members)
        version = client.list(ENV, metadata_only=True).resource_version
        command = [sys.executable, "-m", "controllers.sandbox", f"--kubeconfig={kubeconfig}"]
        command += [f"--workers={workers}", "--local-cluster-id=local", "--log-level=warning"]

        server_before, began = cpu_seconds(plane.pid()), time.monotonic()
        with subprocess.Popen(command) as controller:
            try:
                wait_until_ready(client, version, envs)
                figures = {"time to converge (s)": time.monotonic() - began}
                wait_until_idle(controller.pid)
                figures["controller CPU per pool (ms)"] = cpu_seconds(controller.pid) / pools * 1000
                figures["API server CPU per pool (ms)"] = (cpu_seconds(plane.pid()) - server_before) / pools * 1000
                figures["controller peak memory (MB)"] = megabytes(controller.pid, peak=True)
            finally:
                controller.terminate()
        if (found := len(client.list(POOL, metadata_only=True))) != pools:
            raise click.ClickException(f"expected {pools} pools, found {found}")
        calls = plane.calls(ACCOUNT)
        figures["requests per pool"] = len(calls) / pools
        kinds = collections.Counter(f"{call.verb} {call.resource or '(discovery)'}" for call in calls)
        click.echo(", ".join(f"{count} {what}" for what, count in kinds.most_common()), err=True)

        with subprocess.Popen(command) as controller:
            try:
                wait_until_idle(controller.pid)
                figures["restart: controller CPU (s)"] = cpu_seconds(controller.pid)
                figures["restart: peak memory (MB)"] = megabytes(controller.pid, peak=True)
            finally:
                controller.terminate()
        figures["restart: writes"] = sum(call.is_write for call in plane.calls(ACCOUNT)[len(calls) :])
        figures["CPU per bare urllib3 request (ms)"] = bare_request_milliseconds(plane.kubeconfig)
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
