"""How long a claim takes in a large pool, beside a bare update of a Pod."""

import statistics
import time
from collections.abc import Callable

import click

from benchmarks.deployment import MANIFESTS, Deployment, Replica
from benchmarks.figures import cpu_seconds, megabytes, print_spread
from controllers.sandbox import ENV, POOL, claim
from kit import Client, Object
from kit.files import read_manifests
from kit.kinds import POD
from kit.testing import ControlPlane, RealWorld, wait_for


def milliseconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return (time.perf_counter() - began) * 1000


def until_at_rest(controller: Replica) -> None:
    """So that neither measurement shares the cores with the controller's reaction to the write before it."""
    used = -1.0
    while used != (used := cpu_seconds(controller.popen.pid)):
        time.sleep(0.05)


def warm_up(world: RealWorld, pods: int) -> None:
    """The stand-in for the kubelet takes minutes for so many Pods. So it starts one, and the others get its status."""

    def is_warm(count: int) -> bool:
        status = (world.find(POOL, "warm") or Object()).get("status", {})
        return (status.get("phase"), status.get("idleReplicas")) == ("Ready", count)

    def first_is_warm() -> bool:
        world.settle()
        return is_warm(1)

    def clusters(replicas: int) -> list[object]:
        return [{"clusterID": "local", "members": [{"name": "warm", "spec": {"replicas": replicas}}]}]

    [template] = read_manifests(MANIFESTS / "samples/template.yaml")
    spec = {
        "templateRef": {"name": world.user.create(template.to_object()).name},
        "overrides": {"podCreationImagePolicy": "PoolDefaultImage"},
    }
    world.create(ENV, "bench", spec=spec | {"clusters": clusters(1)})
    world.run_workloads()
    wait_for(first_is_warm, "the first Pod to be warm")
    [first] = world.list(POD)
    world.patch(ENV, "bench", spec={"clusters": clusters(pods)})
    wait_for(lambda: len(world.user.list(POD, metadata_only=True)) == pods, "the Pods to exist", timeout=600)
    for pod in world.list(POD):
        world.user.patch(pod, {"status": first["status"]}, subresource="status")
    wait_for(lambda: is_warm(pods), "the Pods to be warm", timeout=600)


def measure(client: Client, controller: Replica, pods: list[Object], *, rest: bool) -> dict[str, float]:
    """Updates and claims take turns, so that both meet the same load."""
    updates: list[float] = []
    claims: list[float] = []
    for pod in pods:
        pod.metadata["annotations"] = dict(pod.annotations) | {"example.com/touched": "yes"}
        for times, call in (
            (updates, lambda: client.update(pod)),  # noqa: B023
            (claims, lambda: claim(client, "bench", namespace=pod.namespace)),  # noqa: B023
        ):
            if rest:
                until_at_rest(controller)
            times.append(milliseconds(call))
    update, claimed = statistics.median(updates), statistics.median(claims)
    how = "at rest" if rest else "back to back"
    return {f"{how}: update (ms)": update, f"{how}: claim (ms)": claimed, f"{how}: ratio": claimed / update}


@click.command()
@click.option("--pods", type=click.IntRange(100, 5000), default=1000, help="The warm Pods of the one pool.")
@click.option("--runs", type=click.IntRange(1, 10), default=5, help="Each makes one claim for every 25 Pods.")
def claims(pods: int, runs: int) -> None:
    """Time claims that need no image change, with the sample template and the controller as a process."""
    with ControlPlane() as plane:
        plane.start_controllers()
        deployment = Deployment(plane, MANIFESTS / "overlays/pools")
        with RealWorld(plane) as world, deployment.start(plane.kubeconfig.with_name("controller.log")) as controller:
            warm_up(world, pods)
            # Claims take Pods from the start of the list, so the updates use those at its end.
            spare, each = world.list(POD), pods // 50
            until_at_rest(controller)
            results, cpu = [], cpu_seconds(controller.popen.pid)
            for _ in range(runs):
                at_rest = measure(deployment.client, controller, [spare.pop() for _ in range(each)], rest=True)
                busy = measure(deployment.client, controller, [spare.pop() for _ in range(each)], rest=False)
                results.append(at_rest | busy)
            until_at_rest(controller)
            cpu, peak = cpu_seconds(controller.popen.pid) - cpu, megabytes(controller.popen.pid, peak=True)
            print(f"{pods} warm Pods, {runs} runs of {2 * each} claims and {2 * each} updates")
            print_spread(results)
            print(
                f"the controller: {cpu / (4 * each * runs) * 1000:.0f} ms of CPU for each write, {peak:.0f} MB at most"
            )
