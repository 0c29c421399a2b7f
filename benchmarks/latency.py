"""How long sandbox-controller takes from a change of an env to the write of its pool."""

import itertools
import random
import statistics
import time
from collections.abc import Callable

import click

from controllers.sandbox import ENV, POOL
from kit import Client

MOST = 500
BATCH = 10
PAUSE = 0.02

_replicas = itertools.count(10)  # each value is new, so each change needs a write


def latencies(client: Client, envs: int, holds: Callable[[], bool]) -> list[float]:
    """In milliseconds, from the reply to a change until a watch shows the write. One at a time, while `holds`."""
    chance, taken = random.Random(0), list[float]()
    version = client.list(POOL, namespace="empty").resource_version
    with client.watch(POOL, resource_version=version, seconds=600) as watch:

        def change() -> float:
            time.sleep(chance.uniform(0, 2 * PAUSE))
            name, replicas = f"env-{chance.randrange(envs)}", next(_replicas)
            patch = [{"op": "replace", "path": "/spec/clusters/0/members/0/spec/replicas", "value": replicas}]
            client.patch(ENV.new(name, namespace="default"), patch, type="json")
            began = time.monotonic()
            if not any(pool.get("spec", {}).get("replicas") == replicas for _, pool in watch):
                raise click.ClickException(f"the change of {name} never reached its pool")
            return (time.monotonic() - began) * 1000

        while len(taken) < MOST:
            batch = [change() for _ in range(BATCH)]
            if not holds():
                break
            taken += batch
    return taken


def summary(when: str, taken: list[float]) -> dict[str, float]:
    """With too few changes for a percentile, that is NaN."""
    cuts = statistics.quantiles(taken, n=100, method="inclusive") if len(taken) > 1 else [float("nan")] * 99
    return {f"{when}: changes": len(taken), f"{when}: median (ms)": cuts[49], f"{when}: p99 (ms)": cuts[98]}
