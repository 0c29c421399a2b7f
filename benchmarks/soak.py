"""Two replicas under constant change and a cycle of faults: do memory, threads and sockets stay flat?"""

import itertools
import math
import os
import random
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress

import click

from benchmarks import figures
from benchmarks.deployment import Deployment, Replica, allocator_settings
from benchmarks.fault_proxy import FaultProxy, Seen, cut_an_event_in_half, lose_reply, refuse, reply_after
from benchmarks.workload import new_env, populate
from controllers.sandbox import ENV, POOL, TEMPLATE
from kit import Client
from kit.runtime import NotFoundError
from kit.testing import ControlPlane, wait_for

ENVS = 200  # more than one page of pools
CHANGES_A_SECOND = 10
FAULT_PERIOD = 5
# Nothing else is cut for this long after a silence, so the controller has to notice it by itself.
SILENCE = 95
# From the second quarter of the run to the last. The first is the warm-up.
ALLOWED_GROWTH = {"MB": 5, "threads": 1, "sockets": 3}


def churn(client: Client) -> Iterator[None]:
    """One change at each step. New envs have new names, so that anything kept for each key would show."""
    chance, numbers = random.Random(0), list(range(ENVS))
    for step in itertools.count(ENVS):
        number = chance.choice(numbers)
        with suppress(NotFoundError):
            if step % 1000 == 0:
                client.patch(TEMPLATE.new("notebook"), {"spec": {"idleImage": f"idle:{step}"}})
            elif step % 4 == 0:
                client.delete(new_env(number, 0))
                client.create(new_env(step, 3))
                numbers[numbers.index(number)] = step
            elif step % 4 == 1:
                client.delete(POOL.new(f"env-{number}-0", namespace="default"))
            elif step % 4 == 2:
                client.patch(POOL.new(f"env-{number}-1", namespace="default"), {"spec": {"replicas": 99}})
            else:
                env = new_env(number, chance.randint(2, 4))
                client.patch(env, {"spec": env["spec"]})
        yield


def faults(proxy: FaultProxy, noticed: list[float]) -> Iterator[float]:
    """One fault at each step, which gives the seconds until the next."""

    def work(seen: Seen) -> bool:
        return "/leases" not in seen.path

    def watch(seen: Seen) -> bool:
        return seen.is_watch and work(seen)

    def write(seen: Seen) -> bool:
        return seen.is_write and work(seen)

    while True:
        for fault, matches, times in [
            (lose_reply, write, 10),
            (refuse(429, retry_after=1), work, 10),
            (refuse(500), write, 10),
            (refuse(503), write, 10),
            (reply_after(lambda: time.sleep(2)), write, 5),
            (refuse(503), lambda seen: seen.is_write and not work(seen), 2),
        ]:
            proxy.inject(fault, matches, times)
            yield FAULT_PERIOD
        proxy.inject(refuse(410), lambda seen: "continue=" in seen.path)
        for fault in (cut_an_event_in_half, refuse(410), refuse(410, in_stream=True), refuse(500)):
            proxy.inject(fault, lambda seen: watch(seen) and "/sandboxpools" in seen.path)
            proxy.cut()
            yield FAULT_PERIOD
        yield 15  # until the informers' backoff has passed
        began, earlier = time.monotonic(), len(proxy.seen)
        silenced = {seen.path.partition("?")[0] for seen in proxy.silence() if watch(seen)}
        yield SILENCE
        again = {seen.path.partition("?")[0]: seen.at for seen in reversed(proxy.seen[earlier:]) if watch(seen)}
        noticed.append(max((again.get(path, math.inf) for path in silenced), default=began) - began)


def has_converged(client: Client, replicas: list[Replica]) -> bool:
    image = client.get(TEMPLATE, "notebook")["spec"]["idleImage"]
    members = (member for env in client.list(ENV) for member in env["spec"]["clusters"][0]["members"])
    wanted = {member["name"]: (member["spec"]["replicas"], image) for member in members}
    pools = {pool.name: (pool["spec"]["replicas"], pool["spec"]["idleImage"]) for pool in client.list(POOL)}
    cached = {each.metric("controller_kit_informer_objects", kind="SandboxPool") for each in replicas}
    return pools == wanted and cached == {len(wanted)}


def sample(replicas: dict[str, Replica]) -> dict[tuple[str, str], float]:
    found: dict[tuple[str, str], float] = {}
    for role, replica in replicas.items():
        if replica.popen.poll() is not None:
            raise click.ClickException(f"the {role} has exited: {replica.lines[-1]}")
        pid = replica.popen.pid
        found[role, "MB"], found[role, "threads"] = figures.megabytes(pid), figures.threads(pid)
        found[role, "sockets"] = figures.sockets(pid)
        replica.get("/metrics")
    return found


def growth(samples: list[dict[tuple[str, str], float]]) -> list[str]:
    """Prints each quarter's median and the change between the last two, and returns what has grown."""
    quarters = [samples[len(samples) * each // 4 : len(samples) * (each + 1) // 4] for each in range(4)]
    grown = []
    print(f"{'median in each quarter':24}{1:8}{2:8}{3:8}{4:8}{'most':>8}{'from 3 to 4':>14}")
    for key in samples[0]:
        medians = [statistics.median(each[key] for each in quarter) for quarter in quarters]
        row = "".join(f"{value:8.1f}" for value in (*medians, max(each[key] for each in samples)))
        print(f"{' '.join(key):24}{row}{medians[3] / medians[2] - 1:+14.1%}")
        if medians[3] - medians[1] > ALLOWED_GROWTH[key[1]]:
            grown.append(" ".join(key))
    return grown


@click.command()
@click.option("--minutes", type=click.IntRange(1, 120), default=30)
def soak(minutes: int) -> None:
    """Run two replicas through churn and faults. Fails if one exits or grows, or if the end state is wrong."""
    print("allocator settings from the Dockerfile:", allocator_settings() or "none")
    environment = os.environ | allocator_settings()
    with ControlPlane("--etcd-compaction-interval=20s") as plane, ExitStack() as stack:
        deployment = Deployment(plane)
        plane.start_controllers()
        populate(deployment.client, ENVS, 3)
        replicas, noticed, plans = {}, list[float](), []
        for role in ("leader", "standby"):
            proxy = stack.enter_context(FaultProxy(deployment.kubeconfig))
            log = plane.kubeconfig.with_name(f"{role}.log")
            replicas[role] = stack.enter_context(deployment.start(log, kubeconfig=proxy.kubeconfig, env=environment))
            replicas[role].until_logged("is running" if role == "leader" else "trying to acquire")
            plans.append(faults(proxy, noticed))

        samples, changes, began = [], churn(deployment.client), time.monotonic()
        fault_at = began
        for step in range(minutes * 60 * CHANGES_A_SECOND):
            time.sleep(max(began + step / CHANGES_A_SECOND - time.monotonic(), 0))
            next(changes)
            if time.monotonic() >= fault_at:
                fault_at = time.monotonic() + max(next(plan) for plan in plans)
            if step % (2 * CHANGES_A_SECOND) == 0:
                samples.append(sample(replicas))
        ended = time.monotonic()
        wait_for(lambda: has_converged(deployment.client, [*replicas.values()]), "the end state", timeout=300)

        leader = replicas["leader"]
        print(f"{step + 1} changes in {ended - began:.0f} s; converged {time.monotonic() - ended:.0f} s later")
        syncs, failed = (leader.metric(f"controller_runtime_reconcile_{each}") for each in ("total", "errors_total"))
        print(f"{syncs:.0f} syncs, of which {failed:.0f} failed; {deployment.lease()['leaseTransitions']} takeovers")
        print(f"every silent watch was replaced within (s): {', '.join(f'{each:.0f}' for each in noticed)}")
        problems = [f"{each} grew" for each in growth(samples)]
        problems += [f"the {role} logged a traceback" for role, each in replicas.items() if "Traceback" in each.log]
        problems += ["a silent watch lasted over 90 s"] * any(each > 90 for each in noticed)
    if problems:
        raise click.ClickException("; ".join(problems))
