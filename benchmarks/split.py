"""What each replica holds when shards split the cache, and what the survivors notice when a replica is killed."""

import itertools
import os
import signal
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from benchmarks.acknowledger import RELISTED
from benchmarks.deployment import LOOPBACK, Replica, allocator_settings
from benchmarks.figures import exact_cpu_seconds, megabytes
from benchmarks.shards import shares
from benchmarks.spinner import CONFIG_MAP
from kit.kinds import NAMESPACE
from kit.manager.election.elector import LEASE, holder_of
from kit.manager.sharding.shard import shard_of
from kit.testing import ControlPlane, wait_for

SHARDS = 12
REPLICAS = 4
EVENTS = 3000
LIMIT = 1800


class Fleet(ExitStack):
    """Replicas of one election, on the ConfigMaps of one namespace."""

    def __init__(self, plane: ControlPlane, namespace: str, count: int, election: str) -> None:
        super().__init__()
        self._client, self._namespace, self._count, self._election = plane.client(), namespace, count, election
        self._client.create(NAMESPACE.new(election))
        self._flags = [f"--kubeconfig={plane.kubeconfig}", f"--namespace={namespace}", f"--shards={SHARDS}", *LOOPBACK]
        self._flags += [f"--leader-election-namespace={election}", f"--cache-sync-timeout={LIMIT}s"]
        self._logs = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._numbers = itertools.count()
        self.replicas: list[Replica] = []

    def grow_to(self, size: int) -> None:
        """Start replicas together, and wait until the shares are even and every key has been synced."""
        while len(self.replicas) < size:
            log = self._logs / str(next(self._numbers))
            replica = Replica(log, "-m", "benchmarks.acknowledger", *self._flags, env=os.environ | allocator_settings())
            self.replicas.append(self.enter_context(replica))
        wait_for(self._is_even, "even shares", timeout=LIMIT)
        wait_for(lambda: not any(each.metric("workqueue_depth") for each in self.replicas), "rest", timeout=LIMIT)

    def relist(self, times: int) -> None:
        for _ in range(times):
            before = [each.log.count(RELISTED) for each in self.replicas]
            for each in self.replicas:
                each.popen.send_signal(signal.SIGUSR1)
            for each, count in zip(self.replicas, before, strict=True):
                wait_for(lambda: each.log.count(RELISTED) > count, "a relist", timeout=LIMIT)  # noqa: B023

    def memory(self, *, peak: bool = False) -> list[float]:
        return [megabytes(each.popen.pid, peak=peak) for each in self.replicas]

    def forget_peaks(self) -> None:
        for each in self.replicas:
            Path(f"/proc/{each.popen.pid}/clear_refs").write_text("5")

    def cpu_for_others_events(self) -> float:
        """The seconds of CPU that the first replica uses for each change of another replica's object."""
        names, pid = list(itertools.islice(self._names(of_first_replica=False), EVENTS)), self.replicas[0].popen.pid
        before = exact_cpu_seconds(pid)
        for name in names:
            self._client.patch(CONFIG_MAP.new(name, namespace=self._namespace), {"data": {"at": str(time.time())}})
        self._ping(next(self._names(of_first_replica=True)))  # its watch has then delivered all of those changes
        return (exact_cpu_seconds(pid) - before) / len(names)

    def kill_one(self) -> tuple[float, list[float]]:
        """The seconds until the survivors hold every object, and those that each change of their own took meanwhile."""
        dead, own = self.replicas.pop(), next(self._names(of_first_replica=True))
        dead.kill()
        began, answers = time.monotonic(), []
        while not self._is_even():
            answers.append(self._ping(own))
            time.sleep(0.2)
        return time.monotonic() - began, answers

    def _names(self, *, of_first_replica: bool) -> Iterator[str]:
        holders = {each.name: holder_of(each) for each in self._client.list(LEASE, namespace=self._election)}
        identity = self.replicas[0].identity
        for name in (f"map-{number}" for number in range(self._count)):
            holder = holders[f"acknowledger.shard-{shard_of(f'{self._namespace}/{name}', SHARDS)}"]
            if (holder == identity) == of_first_replica:
                yield name

    def _ping(self, name: str) -> float:
        began, ping = time.monotonic(), str(time.time())
        self._client.patch(CONFIG_MAP.new(name, namespace=self._namespace), {"data": {"ping": ping}})
        wait_for(lambda: self._client.get(CONFIG_MAP, name, namespace=self._namespace)["data"].get("pong") == ping)
        return time.monotonic() - began

    def _is_even(self) -> bool:
        if shares(self._client, self._election) != {it.identity: SHARDS // len(self.replicas) for it in self.replicas}:
            return False
        return sum(each.metric("controller_kit_informer_objects") for each in self.replicas) == self._count


def measure_split(plane: ControlPlane, namespace: str, count: int) -> None:
    """The memory is what a replica needs beyond one that has no objects."""
    with Fleet(plane, "empty", 0, "empty") as fleet:
        fleet.grow_to(1)
        [empty] = fleet.memory()
    print(f"a replica without objects: {empty:.0f} MB, which the figures below leave out")

    def show(title: str, memory: Sequence[float]) -> None:
        parts = (f"{each - empty:.0f} MB ({(each - empty) / alone:.2f})" for each in memory)
        print(f"{title:58}{', '.join(parts)}", flush=True)

    with Fleet(plane, namespace, count, "split") as fleet:
        fleet.grow_to(1)
        alone = fleet.memory()[0] - empty
        show("a lone replica", fleet.memory())
        fleet.relist(1)
        show("its peak, after a relist", fleet.memory(peak=True))
        fleet.grow_to(REPLICAS)
        show("that replica, and three that have joined it", fleet.memory())
        fleet.forget_peaks()
        fleet.relist(2)
        show("their peaks in two relists", fleet.memory(peak=True))
        print(f"CPU for a watch event of another replica's object: {fleet.cpu_for_others_events() * 1000:.2f} ms")
        seconds, answers = fleet.kill_one()
        show("the peaks of the three that survive a kill", fleet.memory(peak=True))
    print(f"The survivors held every object {seconds:.0f} s after the kill.")
    took = f"{statistics.median(answers):.2f} s (median) and {max(answers):.2f} s (most)"
    print(f"Meanwhile {len(answers)} changes of a survivor's own object were answered in {took}.")
