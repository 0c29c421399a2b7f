"""How fast and how cheaply sandbox-controller turns many envs into pools, on a real control plane. Linux only."""

import collections
import os
import platform
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import urllib3
import yaml

from controllers.sandbox import ENV, POOL, crds
from kit import Client, Object
from kit.objects import find_condition
from kit.testing import BinariesUnavailableError, ControlPlane

MANIFESTS = Path(__file__).parent.parent / "manifests"
ACCOUNT = "sandbox-controller"
LIMIT = 1800


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def wait_until_idle(pid: int) -> None:
    """Until the process has used no CPU for a second, so that its last Events and checks are counted."""
    for _ in range(LIMIT):
        before = cpu_seconds(pid)
        time.sleep(1)
        if cpu_seconds(pid) == before:
            return
    raise click.ClickException("the controller never came to rest")


def new_env(number: int, members: int) -> Object:
    listed = [{"name": f"env-{number}-{each}", "spec": {"replicas": each + 1}} for each in range(members)]
    spec = {"templateRef": {"name": "notebook"}, "clusters": [{"clusterID": "local", "members": listed}]}
    return ENV.new(f"env-{number}", namespace="default", spec=spec)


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
        client.apply(yaml.safe_load((MANIFESTS / "samples/template.yaml").read_bytes()))
        kubeconfig = plane.service_account(ACCOUNT, role=yaml.safe_load((MANIFESTS / "base/role.yaml").read_bytes()))
        with ThreadPoolExecutor(4) as executor:
            list(executor.map(lambda number: client.create(new_env(number, members)), range(envs)))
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
                figures["controller peak memory (MB)"] = peak_megabytes(controller.pid)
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
                figures["restart: peak memory (MB)"] = peak_megabytes(controller.pid)
            finally:
                controller.terminate()
        figures["restart: writes"] = sum(call.is_write for call in plane.calls(ACCOUNT)[len(calls) :])
        figures["CPU per bare urllib3 request (ms)"] = bare_request_milliseconds(plane.kubeconfig)
        return figures


@click.command(context_settings={"show_default": True})
@click.option("--envs", type=click.IntRange(1), default=1000)
@click.option("--members", type=click.IntRange(1), default=3)
@click.option("--workers", type=click.IntRange(1), default=4)
@click.option("--runs", type=click.IntRange(1), default=3, help="Each on a new control plane.")
def main(envs: int, members: int, workers: int, runs: int) -> None:
    """Start sandbox-controller on a cluster full of envs, and measure it until they are all ready."""
    if sys.platform != "linux":
        raise click.ClickException("this benchmark reads /proc, so it needs Linux")
    try:
        results = [measure(envs, members, workers) for _ in range(runs)]
    except BinariesUnavailableError as error:
        raise click.ClickException(str(error)) from None
    print(f"{envs} envs of {members} members, {workers} workers, {runs} runs")
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {platform.machine()}")
    print(f"{'':36}{'median':>10}{'least':>10}{'most':>10}")
    for name in results[0]:
        values = [result[name] for result in results]
        print(f"{name:36}{statistics.median(values):10.2f}{min(values):10.2f}{max(values):10.2f}")


if __name__ == "__main__":
    main(prog_name="scripts/benchmark")
