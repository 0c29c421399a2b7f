"""Replicas as processes, whose caches are split. The API server's own history shows who wrote what, and when."""

import itertools
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from benchmarks.deployment import LEASE, LOOPBACK
from benchmarks.shards import shares
from kit.manager.election.elector import holder_of
from kit.manager.sharding.shard import shard_of
from kit.testing import wait_for
from tests.cluster.test_shards import BRISK
from tests.support.kinds import CONFIG_MAP, THING

SHARDS = 6
WATCHED = (LEASE, CONFIG_MAP)


def states_until_the_end(watch):
    states = (event.object for event in watch if event.type != "BOOKMARK")
    return list(itertools.takewhile(lambda obj: obj.name != "end", states))


class Fleet:
    def __init__(self, real, spawn, watches, executor):
        self._real, self._spawn, self._user, self._namespace = real, spawn, real.user, real.namespace
        self._histories = [executor.submit(states_until_the_end, each) for each in watches]
        self._numbers = itertools.count(1)
        self.wanted = {}
        self.everyone = []
        for _ in range(18):
            self._create()

    def start(self, *flags):
        places = [f"--{each}={self._namespace}" for each in ("namespace", "leader-election-namespace")]
        arguments = [f"--kubeconfig={self._real.plane.kubeconfig}", f"--shards={SHARDS}", "--workers=3", *places]
        self.everyone.append(self._spawn("-m", "tests.support.copier", *arguments, *BRISK, *LOOPBACK, *flags))
        return self.everyone[-1]

    def change(self):
        """Give the Thing that has waited longest a new number, and now and then create another."""
        name, number = min(self.wanted, key=self.wanted.get), next(self._numbers)
        self._user.patch(THING.new(name, namespace=self._namespace), {"spec": {"number": number}})
        self.wanted[name] = number
        if number % 20 == 0:
            self._create()

    def change_until_shared_by(self, *replicas):
        fair = {each.identity: SHARDS // len(replicas) for each in replicas}
        wait_for(lambda: self.change() or shares(self._user, self._namespace) == fair)

    def wait_for_every_copy(self):
        def numbers():
            copies = self._user.list(CONFIG_MAP, namespace=self._namespace)
            return {each.name.removeprefix("copy-of-"): int(each["data"]["number"]) for each in copies}

        wait_for(lambda: numbers() == self.wanted)

    def wait_until_each_holds_only_its_own(self, *replicas):
        def counts(kind):
            return {each.identity: each.metric("controller_kit_informer_objects", kind=kind) for each in replicas}

        def own():
            holders = {each.name: holder_of(each) for each in self._user.list(LEASE, namespace=self._namespace)}
            found = [holders[self._lease_of(name)] for name in self.wanted]
            return {each.identity: found.count(each.identity) for each in replicas}

        wait_for(lambda: counts("Thing") == counts("ConfigMap") == own())

    def check_history(self):
        """Each write was made by the holder of the key's Lease at that moment, who had seen the write before it."""
        identities = {str(each.popen.pid): each.identity for each in self.everyone}
        holders, writes = {}, {}
        for kind in WATCHED:
            self._real.create(kind, "end")
        states = [obj for each in self._histories for obj in each.result(60)]
        for obj in sorted(states, key=lambda it: int(it.resource_version)):
            if obj.kind == LEASE:
                holders[obj.name] = holder_of(obj)
                continue
            name = obj.name.removeprefix("copy-of-")
            writes[name] = writes.get(name, 0) + 1
            assert (identities[obj["data"]["by"]], int(obj["data"]["writes"])) == (
                holders[self._lease_of(name)],
                writes[name],
            )
        assert writes.keys() == self.wanted.keys()

    def _lease_of(self, name):
        return f"copier.shard-{shard_of(f'{self._namespace}/{name}', SHARDS)}"

    def _create(self):
        name = f"thing-{len(self.wanted)}"
        self.wanted[name] = self._real.create(THING, name, spec={"number": 0})["spec"]["number"]


@pytest.fixture
def fleet(real, spawn):
    options = {"namespace": real.namespace, "resource_version": real.user.list(LEASE).resource_version, "seconds": 900}
    with ThreadPoolExecutor() as executor, ExitStack() as stack:
        watches = [stack.enter_context(real.user.watch(kind, **options)) for kind in WATCHED]
        yield Fleet(real, spawn, watches, executor)


def test_through_an_upgrade_a_kill_and_a_pause_no_object_is_lost_and_none_has_two_writers(fleet):
    def settle(*replicas, split):
        fleet.change_until_shared_by(*replicas)
        fleet.wait_for_every_copy()
        fleet.wait_until_each_holds_only_its_own(*split)

    old_a, old_b = fleet.start("--whole"), fleet.start("--whole")
    settle(old_a, old_b, split=[])

    # A rolling restart, in which replicas with whole caches work beside replicas with split ones.
    a = fleet.start()
    settle(old_a, old_b, a, split=[a])
    old_a.popen.terminate()
    b = fleet.start()
    fleet.change_until_shared_by(old_b, a, b)
    old_b.popen.terminate()
    c = fleet.start()
    settle(a, b, c, split=[a, b, c])

    fleet.change()
    a.kill()
    settle(b, c, split=[b, c])

    b.pause()  # at rest, because a request that is already on its way cannot be called back
    settle(c, split=[c])
    b.popen.send_signal(signal.SIGCONT)
    assert (b.popen.wait(60), "lost the Lease" in b.log) == (1, True)

    fleet.check_history()
    assert [line for each in (old_a, old_b, a, c) for line in each.lines if "ERROR" in line] == []
