"""Replicas as processes, whose every key is in a sync as often as the workers allow."""

import signal

import pytest

from benchmarks.deployment import LEASE, LOOPBACK, MANIFESTS, Deployment
from benchmarks.shards import shares
from kit.manager.sharding.shard import shard_of
from kit.testing import wait_for
from tests.support.kinds import CONFIG_MAP
from tests.support.sandbox import Sandboxes, member

NAMES = [f"key-{number}" for number in range(18)]
BRISK = ("--leader-elect-lease-duration=5s", "--leader-elect-renew-deadline=4s", "--leader-elect-retry-period=500ms")


@pytest.fixture
def start(real, spawn, tmp_path):
    for name in NAMES:
        real.create(CONFIG_MAP, name, data={"want": "0"})
    flags = [f"--kubeconfig={real.plane.kubeconfig}", f"--leader-election-namespace={real.namespace}", *BRISK]
    flags += [f"--namespace={real.namespace}", "--workers=3", "--kube-api-qps=60", "--kube-api-burst=1"]
    return lambda *more: spawn("-m", "tests.support.sharded", tmp_path, *flags, *more)


def reaches_every_key(real, value):
    for name in NAMES:
        real.user.patch(CONFIG_MAP.new(name, namespace=real.namespace), {"data": {"want": value}})
    wait_for(
        lambda: {each["data"].get("have") for each in real.user.list(CONFIG_MAP, namespace=real.namespace)} == {value}
    )


def test_through_joins_kills_and_stops_no_key_is_in_two_processes_or_read_stale_or_lost(real, start):
    def shared_by(*replicas):
        fair = {each.identity: 6 // len(replicas) for each in replicas}
        wait_for(lambda: shares(real.user, real.namespace) == fair)
        earlier = [each.log.count("Triggered by") for each in replicas]
        reaches_every_key(real, str(earlier))
        wait_for(
            lambda: all(each.log.count("Triggered by") > then for each, then in zip(replicas, earlier, strict=True))
        )

    a = start("--shards=6")
    shared_by(a)
    b, c = start("--shards=6"), start("--shards=6")
    shared_by(a, b, c)

    a.kill()
    d = start("--shards=6")
    shared_by(b, c, d)
    b.popen.send_signal(signal.SIGKILL)
    assert c.terminate() == 0
    shared_by(d)

    assert [line for each in (a, b, c, d) for line in each.lines if "FAULT" in line or "ERROR" in line] == []
    wait_for(lambda: sum(".replica-" in each.name for each in real.user.list(LEASE, namespace=real.namespace)) == 1)


def test_without_shards_the_handler_does_notice_two_replicas(start):
    a, b = start(), start()

    wait_for(lambda: "is in two syncs" in a.log + b.log)


def test_replicas_with_another_count_or_with_none_wait_and_say_why(real, start):
    first = start("--shards=2")
    first.until_logged("Triggered by")

    others = {3: start("--shards=3"), 1: start("--leader-elect")}

    for count, each in others.items():
        each.until_logged(f"has --shards={count}, but the Lease {real.namespace}/exclusive is held with --shards=2")
    reaches_every_key(real, "1")
    assert [each.log.count("Triggered by") for each in others.values()] == [0, 0]
    assert others[1].terminate() == first.terminate() == 0
    reaches_every_key(real, "2")
    assert "FAULT" not in others[3].log


def test_the_overlay_gives_its_replicas_the_rights_that_they_need(own_plane, keep):
    deployment = Deployment(own_plane, MANIFESTS / "overlays/shards")
    a, b = (keep(deployment.start) for _ in "ab")

    own_plane.kubectl("apply", "-f", str(MANIFESTS / "samples"))

    wait_for(lambda: shares(deployment.client, deployment.namespace) == {a.identity: 6, b.identity: 6})
    own_plane.kubectl("wait", "--for=condition=Ready", "sbe/research", "--timeout=60s")
    wait_for(lambda: a.metric("leader_election_master_status") == 1 + 6)
    assert (b.get("/readyz"), a.terminate()) == ((200, "ok"), 0)
    wait_for(lambda: shares(deployment.client, deployment.namespace) == {b.identity: 12})
    wait_for(
        lambda: any(each.verb == "patch" and each.resource == "leases" for each in own_plane.calls(deployment.account))
    )
    assert "forbidden" not in a.log + b.log


def test_sandbox_controller_splits_its_caches_and_leaves_the_pool_of_another_shards_env_alone(real, spawn):
    def cached(kind):
        return sorted(each.metric("controller_kit_informer_objects", kind=kind) for each in replicas)

    flags = [f"--{each}={real.namespace}" for each in ("namespace", "leader-election-namespace")]
    flags += [f"--kubeconfig={real.plane.kubeconfig}", "--shards=2", *BRISK, *LOOPBACK]
    replicas, boxes = [spawn("-m", "controllers.sandbox", *flags) for _ in "ab"], Sandboxes(real)
    wait_for(lambda: shares(real.user, real.namespace) == {each.identity: 1 for each in replicas})
    first, second = {shard_of(f"{real.namespace}/{name}", 2): name for name in NAMES}.values()
    boxes.add_template()
    owner = boxes.add_env(member(replicas=1), name=first)
    boxes.until(name=first)
    pool = boxes.pool()

    rival = boxes.add_env(member(replicas=5), name=second)

    boxes.until("PoolNotOwned", name=second)
    assert boxes.pool() == pool
    wait_for(lambda: (cached("SandboxEnv"), cached("SandboxPool")) == ([1, 1], [0, 1]))
    real.user.delete(owner)
    boxes.until(name=second)
    assert (boxes.pool().owner_references[0]["uid"], boxes.spec()["replicas"]) == (rival.uid, 5)
