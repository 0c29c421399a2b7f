"""Replicas as processes. These show that a takeover happens, and not too soon; the benchmark times it."""

import itertools
import signal
import subprocess
import threading
from datetime import datetime

import pytest

from benchmarks.deployment import LEASE, NAME
from benchmarks.fault_proxy import go_silent, refuse, reply_after
from controllers.sandbox import ENV, POOL
from kit.testing import wait_for
from kit.testing.binaries import find_binaries
from tests.support.kinds import EVENT
from tests.support.sandbox import member

DURATION = 5
BRISK = (
    f"--leader-elect-lease-duration={DURATION}s",
    "--leader-elect-renew-deadline=4s",
    "--leader-elect-retry-period=300ms",
)
# Neither expiry nor polling can bring a takeover about within a test.
ENDLESS = ("--leader-elect-lease-duration=3h", "--leader-elect-renew-deadline=2h", "--leader-elect-retry-period=1h")


@pytest.fixture
def pair(replica, new_proxy):
    """A leader and a ready standby, each behind its own proxy."""

    def pair(*flags):
        started = []
        for text in ("is running", "holds the Lease"):
            proxy = new_proxy()
            started.append(process := replica(*flags, kubeconfig=proxy.kubeconfig))
            process.proxy = proxy
            process.until_logged(text)
            wait_for(lambda process=process: process.get("/readyz") == (200, "ok"))
        return started

    return pair


@pytest.fixture
def churn(boxes, stack):
    """Keeps the leader writing."""
    boxes.add_template()
    boxes.add_env()
    ending = threading.Event()

    def change():
        for replicas in itertools.count(3):
            if ending.wait(0.02):
                return
            boxes.set_members(member(replicas=replicas))

    thread = threading.Thread(target=change)
    thread.start()
    stack.callback(thread.join)
    stack.callback(ending.set)


def work(process):
    """When it sent each write that is not the election's."""
    return [each.at for each in process.proxy.seen if each.is_write and "/sandbox-system/" not in each.path]


def seconds(lease, field):
    return datetime.fromisoformat(lease[field]).timestamp()


def outlasts_its_duration(deployment, holder):
    began = seconds(deployment.lease(), "renewTime")
    wait_for(
        lambda: (
            (now := deployment.lease())["holderIdentity"] != holder or seconds(now, "renewTime") > began + DURATION + 1
        )
    )
    return deployment.lease()["holderIdentity"] == holder


def test_after_sigterm_the_standby_takes_over_at_once_and_only_one_ever_writes(deployment, pair, churn):
    leader, standby = pair(*ENDLESS)
    wait_for(lambda: work(leader))
    assert [each.metric("leader_election_master_status") for each in (leader, standby)] == [1, 0]
    assert standby.metric("controller_kit_informer_objects", kind="SandboxEnv") == 1
    assert [each for each in standby.proxy.seen if each.is_write] == []

    assert leader.terminate() == 0

    wait_for(lambda: work(standby))
    assert max(work(leader)) < min(work(standby))
    assert (deployment.lease()["holderIdentity"], deployment.lease()["leaseTransitions"]) == (standby.identity, 1)
    told = {
        f"{leader.identity} became leader",
        f"{leader.identity} stopped leading",
        f"{standby.identity} became leader",
    }
    wait_for(lambda: told <= {each["message"] for each in deployment.client.list(EVENT, namespace="sandbox-system")})


def test_after_kill_9_the_standby_waits_out_the_lease_and_takes_over(deployment, pair, churn):
    leader, standby = pair(*BRISK)
    wait_for(lambda: work(leader))

    leader.kill()
    last, since = deployment.lease(), len(standby.proxy.seen)

    wait_for(lambda: work(standby))
    assert relisted(standby, since) == {"sandboxenvs", "sandboxpools", "sandboxtemplates", "secrets"}
    assert max(work(leader)) < min(work(standby))
    assert seconds(deployment.lease(), "acquireTime") - seconds(last, "renewTime") >= DURATION


def test_a_leader_that_was_paused_past_its_lease_writes_nothing_though_work_has_arrived(deployment, pair, boxes):
    boxes.add_template()
    leader, standby = pair(*BRISK)
    # While it waits for the answer to a renewal, which it then finds to be a success.
    pause = reply_after(leader.pause)
    leader.proxy.inject(pause, lambda seen: seen.method == "PUT")
    standby.until_logged("is running")
    standby.terminate()  # so that the work is still there, and the Lease is free for the taking
    boxes.add_env()
    before = len(leader.proxy.seen)

    leader.popen.send_signal(signal.SIGCONT)

    assert leader.popen.wait(60) == 1
    assert [each for each in leader.proxy.seen[before:] if each.is_write] == []
    assert (boxes.pool(), deployment.lease()["holderIdentity"]) == (None, "")
    assert "exiting: lost the Lease sandbox-system/sandbox-controller: it was not renewed within 4s" in leader.log


def test_nor_does_one_that_was_paused_between_two_writes_of_a_sync(pair, boxes):
    boxes.add_template()
    leader, standby = pair(*BRISK)
    pause = reply_after(leader.pause)
    leader.proxy.inject(pause, lambda seen: seen.is_write and "/sandboxpools/" in seen.path)
    boxes.add_env(member(), member("n"))
    standby.until_logged("is running")

    leader.popen.send_signal(signal.SIGCONT)

    assert (leader.popen.wait(60), len(work(leader))) == (1, 1)


def test_a_request_that_is_never_answered_does_not_hold_up_a_new_leader(deployment, pair):
    leader, standby = pair(*ENDLESS)

    def of_pools(seen):
        return seen.is_watch and "sandboxpools" in seen.path

    wait_for(lambda: any(map(of_pools, standby.proxy.seen)))
    gave_up = threading.Event()
    stuck = standby.proxy.inject(lambda exchange: (go_silent(exchange), gave_up.set()), of_pools)
    standby.proxy.cut(of_pools)
    wait_for(lambda: stuck.hits)
    leader.kill()

    deployment.client.patch(LEASE.new(NAME, namespace="sandbox-system"), {"spec": {"holderIdentity": ""}})

    standby.until_logged("is running")
    assert not gave_up.is_set()


@pytest.mark.parametrize("fault", [go_silent, refuse(503)], ids=["silence", "503"])
def test_a_leader_that_cannot_renew_stops_writing_before_the_standby_starts(pair, churn, fault):
    leader, standby = pair(*BRISK)

    leader.proxy.inject(fault, lambda seen: "/leases/" in seen.path, times=1000)

    assert leader.popen.wait(60) == 1
    wait_for(lambda: work(standby))
    assert max(work(leader)) < min(work(standby))


def relisted(process, since):
    lists = [each.path.partition("?")[0] for each in process.proxy.seen[since:] if "limit=" in each.path]
    return {path.rpartition("/")[2] for path in lists} - {"leases"}


def test_a_standby_whose_watches_are_current_takes_over_without_a_list(pair, boxes):
    boxes.add_template()
    leader, standby = pair(*ENDLESS)
    boxes.add_env()
    leader.until_logged("wrote nothing")
    wait_for(lambda: standby.metric("controller_kit_informer_objects", kind="SandboxPool") == 1)
    since = len(standby.proxy.seen)

    leader.terminate()

    standby.until_logged("wrote nothing")
    assert relisted(standby, since) == set()


def test_a_new_leader_does_not_work_from_a_cache_that_is_behind(pair, boxes):
    boxes.add_template()
    boxes.add_env(member(replicas=1), member("old"))
    leader, standby = pair(*ENDLESS)
    boxes.until()
    wait_for(lambda: standby.metric("controller_kit_informer_objects", kind="SandboxPool") == 2)
    standby.proxy.silence(lambda seen: seen.is_watch and "leases" not in seen.path)
    boxes.set_members(member(replicas=7), member("a"), member("b"))
    boxes.until()
    since = len(standby.proxy.seen)

    leader.terminate()

    standby.until_logged("/e: ")
    assert relisted(standby, since) == {"sandboxenvs", "sandboxpools"}
    assert standby.metric("controller_kit_informer_objects", kind="SandboxPool") == 3
    assert [each for each in standby.proxy.seen if "/sandboxpools/" in each.path] == []


def test_neither_the_rate_limit_nor_stuck_workers_nor_dead_connections_cost_the_lease(
    real, deployment, replica, new_proxy, boxes
):
    boxes.add_template()
    for number in range(40):
        boxes.add_env(member(f"m{number}"), name=f"e{number}")
    proxy = new_proxy()
    stuck = proxy.inject(go_silent, lambda seen: "/sandboxpools/" in seen.path, times=4)
    flags = ("--workers=32", "--kube-api-qps=0.5", "--kube-api-burst=30", "--leader-elect-renew-deadline=4900ms")
    leader = replica(*BRISK, *flags, kubeconfig=proxy.kubeconfig)
    wait_for(lambda: stuck.hits == 4 and len(real.user.list(POOL, namespace=real.namespace)) > 10)

    proxy.silence(lambda seen: not seen.is_watch)

    assert outlasts_its_duration(deployment, leader.identity)
    assert leader.metric("controller_runtime_active_workers") == 32
    assert not all("status" in each for each in real.user.list(ENV, namespace=real.namespace))


def test_it_shares_a_lease_with_kube_controller_manager(deployment, replica, stack, tmp_path):
    def start_go():
        flags = [
            f"--kubeconfig={deployment.plane.kubeconfig}",
            "--secure-port=0",
            "--controllers=ttl-controller",
            *BRISK,
        ]
        flags += [f"--leader-elect-resource-name={NAME}", f"--leader-elect-resource-namespace={deployment.namespace}"]
        log = stack.enter_context((tmp_path / "go.log").open("w"))
        process = stack.enter_context(
            subprocess.Popen([find_binaries() / "kube-controller-manager", *flags], stderr=log)
        )
        stack.callback(process.kill)
        wait_for(lambda: "attempting to acquire leader lease" in (tmp_path / "go.log").read_text().lower())
        return process

    first = replica(*BRISK)
    first.until_logged("is running")
    go = start_go()
    assert outlasts_its_duration(deployment, first.identity)

    assert first.terminate() == 0
    holder = wait_for(lambda: deployment.lease()["holderIdentity"])
    second = replica(*BRISK)
    second.until_logged(f"{holder} holds the Lease")
    assert outlasts_its_duration(deployment, holder)

    go.kill()
    second.until_logged("is running")
    assert (deployment.lease()["holderIdentity"], deployment.lease()["leaseTransitions"]) == (second.identity, 2)


def test_a_deleted_lease_is_made_again_by_its_holder(deployment, pair):
    leader, standby = pair(*ENDLESS)

    deployment.client.delete(LEASE.new(NAME, namespace=deployment.namespace))

    assert wait_for(deployment.lease)["holderIdentity"] == leader.identity
    assert "acquired" not in standby.log


def test_a_replica_that_may_not_stand_says_why_and_is_not_ready(replica):
    process = replica("--leader-election-id=another")

    process.until_logged('cannot get resource "leases"')
    process.until_logged("trying to acquire")

    assert (process.get("/healthz")[0], process.get("/readyz")[0]) == (200, 500)
    assert "[-]lease failed" in process.get("/readyz")[1]
