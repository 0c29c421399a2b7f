import asyncio
import signal
import socket
import threading

import pytest

from benchmarks.deployment import Replica, total
from events import Event, EventRecorder
from kit import Manager
from kit.controller.triggers import Triggers
from kit.informers.reflector import Reflector
from kit.manager import LeaderElection
from kit.manager.election.elector import LEASE, Elector
from kit.runtime import NotLeaderError, RunError
from kit.runtime.facade import core_of
from kit.testing import wait_for
from tests.support.kinds import CONFIG_MAP, THING


def holder(fake):
    return fake.find(LEASE, "lock")["spec"]["holderIdentity"]


def busy(rig):
    return total(rig.get("/metrics")[1], "controller_runtime_active_workers")


@pytest.fixture
def hung(fake, new_rig):
    """A leader with one sync that hangs, and one key waiting."""
    for name in "ab":
        fake.create(THING, name, spec={})
    rig = new_rig(elect=True)
    rig.add(rig.hang)
    rig.start()
    wait_for(lambda: busy(rig))
    return rig


def test_kits_share_their_informers_and_a_free_lease_costs_no_second_list(fake, new_rig):
    fake.create(THING, "a", spec={})
    rig, synced = new_rig(elect=True), []
    for name in ("one", "two"):
        rig.add(lambda thing, name=name: synced.append(name), name)

    rig.start()

    wait_for(lambda: sorted(synced) == ["one", "two"])
    assert fake.requests().count("list things") == 1


def test_a_stop_finishes_the_running_sync_sends_its_event_and_only_then_releases_the_lease(fake, hung):
    hung.manager.stop()
    wait_for(lambda: "[-]not-stopping" in hung.get("/readyz")[1])
    assert (holder(fake), hung.manager.is_leader, hung.get("/healthz")) == ("me", True, (200, "ok"))
    wait_for(fake.cluster.events)
    since = len(fake.calls())

    hung.release.set()

    hung.running.result(60)
    assert fake.requests(since) == ["create events", "get leases", "update leases", "create events"]
    assert [each.message for each in fake.cluster.events()] == [
        "me became leader",
        "Thing synced successfully",
        "me stopped leading",
    ]
    assert holder(fake) == ""


def test_a_sync_that_outlasts_the_grace_period_is_shown_and_fenced_and_the_lease_is_left_to_expire(fake, hung, caplog):
    hung.manager.stop()
    wait_for(lambda: "is stopping" in caplog.text)

    hung.clock.ahead = 30

    with pytest.raises(RunError, match="still running after the grace period of 30s: things-0"):
        hung.running.result(60)
    assert "in hang" in caplog.text
    assert holder(fake) == "me"
    with pytest.raises(NotLeaderError):
        hung.client.create(fake.new(CONFIG_MAP, "late"))


def test_an_async_sync_that_outlasts_it_is_cancelled_and_the_lease_is_still_left_to_expire(fake, new_rig, caplog):
    fake.create(THING, "a", spec={})
    rig = new_rig(elect=True)
    rig.add(lambda thing: asyncio.Event().wait())
    rig.start()
    wait_for(lambda: busy(rig))
    rig.manager.stop()
    wait_for(lambda: "is stopping" in caplog.text)

    rig.clock.ahead = 30

    with pytest.raises(RunError, match="still running after the grace period"):
        rig.running.result(60)
    assert holder(fake) == "me"
    wait_for(lambda: "the sync was cancelled" in caplog.text)


def test_a_sync_that_hangs_shows_in_the_log_with_its_stack_and_in_the_metrics(hung, caplog):
    def reports():
        return [each for each in caplog.records if "the sync of default/a has been running for" in each.message]

    hung.clock.ahead = 60

    [report] = wait_for(reports)
    assert "self.release.wait(120)" in report.stack_info
    metrics = hung.get("/metrics")[1]
    assert total(metrics, "workqueue_longest_running_processor_seconds") >= 60
    assert total(metrics, "workqueue_unfinished_work_seconds") >= 60
    assert (total(metrics, "workqueue_depth", priority="-100"), len(reports())) == (1, 1)


def test_past_the_renew_deadline_no_thread_can_write_and_no_sync_is_waited_for(fake, hung):
    wait_for(fake.cluster.events)
    since = len(fake.calls())

    hung.clock.ahead = 2000

    with pytest.raises(NotLeaderError, match="does not hold the Lease default/lock"):
        hung.client.create(fake.new(CONFIG_MAP, "late"))
    with pytest.raises(RunError, match="lost the Lease default/lock: it was not renewed within 2000s"):
        hung.running.result(60)
    assert [call for call in fake.calls()[since:] if call.is_write] == []


def test_a_standby_is_ready_runs_only_tasks_that_need_no_lease_and_cannot_write(fake, new_rig):
    fake.create(LEASE, "lock", spec={"holderIdentity": "other", "leaseDurationSeconds": 3000})
    fake.create(THING, "a", spec={})
    rig, seen = new_rig(elect=True), []
    rig.add(lambda thing: seen.append("sync"))
    rig.manager.add_task(
        lambda stopping: (seen.append("anywhere"), stopping.wait(), seen.append("end")), needs_lease=False
    )
    rig.manager.add_task(lambda stopping: seen.append("leader"))
    rig.start()

    wait_for(lambda: rig.get("/readyz") == (200, "ok") and seen)
    with pytest.raises(NotLeaderError):
        rig.client.create(fake.new(CONFIG_MAP, "early"))
    assert seen == ["anywhere"]

    fake.user.patch(fake.new(LEASE, "lock"), {"spec": {"holderIdentity": ""}})
    wait_for(lambda: sorted(seen) == ["anywhere", "leader", "sync"])
    rig.manager.stop()
    rig.running.result(60)
    assert seen[-1] == "end"


@pytest.mark.parametrize(
    ("part", "method", "thread"),
    [(Reflector, "step", "informer-"), (EventRecorder, "step", ".*events"), (Elector, "step", "leader-election")],
)
def test_a_thread_that_dies_ends_the_run_with_its_cause(fake, new_rig, mocker, caplog, part, method, thread):
    rig = new_rig(elect=True)
    kit = rig.add()
    rig.start()
    wait_for(lambda: "is running" in caplog.text)

    mocker.patch.object(part, method, side_effect=MemoryError("no more"))
    kit.event_recorder.record(fake.new(THING, "a"), Event("Normal", "Wakes", "the recorder"))
    if part is Elector:
        fake.user.delete(fake.new(LEASE, "lock"))

    with pytest.raises(RunError, match=rf"the thread {thread}.* died of MemoryError\('no more'\)") as caught:
        rig.running.result(60)
    assert isinstance(caught.value.__cause__, MemoryError)


def test_a_task_that_fails_makes_it_unhealthy_while_it_drains_and_the_lease_is_released(fake, new_rig):
    fake.create(THING, "a", spec={})
    rig, fail = new_rig(elect=True), threading.Event()
    rig.add(rig.hang)
    rig.manager.add_task(lambda stopping: fail.wait(60) / 0)
    rig.start()
    wait_for(lambda: busy(rig))

    fail.set()

    wait_for(lambda: rig.get("/healthz") == (500, "[-]running failed: reason withheld\nhealthz check failed\n"))
    rig.release.set()
    with pytest.raises(RunError, match="ZeroDivisionError"):
        rig.running.result(60)
    assert holder(fake) == ""


def test_a_task_that_outlasts_the_grace_period_is_logged_with_its_stack(new_rig, caplog):
    rig = new_rig(grace_period=0)
    rig.manager.add_task(lambda stopping: (rig.manager.stop(), rig.hang(None)))

    rig.start()

    with pytest.raises(RunError, match="still running after the grace period of 0s: task-<lambda>"):
        rig.running.result(60)
    [report] = [each for each in caplog.records if each.message == "the thread task-<lambda> has not stopped"]
    assert "in hang" in report.stack_info


@pytest.mark.parametrize("end", ["lost Lease", "grace period"])
@pytest.mark.parametrize(
    ("last_act", "dies"),
    [
        (lambda rig: rig.client.create(CONFIG_MAP.new("late", namespace="default")), False),
        (lambda rig: rig.manager.informers.informer(THING).list(), False),
        (lambda rig: 1 / 0, True),
    ],
    ids=["write", "read", "bug"],
)
def test_a_task_that_meets_the_fence_or_a_stopped_cache_after_the_run_has_not_died(
    new_rig, caplog, end, last_act, dies
):
    rig, threads = new_rig(elect=True, grace_period=0), []
    rig.add()
    rig.manager.add_task(lambda _: (threads.append(threading.current_thread()), rig.hang(None), last_act(rig)))
    rig.start()
    wait_for(lambda: threads)
    if end == "lost Lease":
        rig.clock.ahead = 2000
    else:
        rig.manager.stop()
    assert isinstance(rig.running.exception(60), RunError)

    rig.release.set()
    threads[0].join(60)

    assert ("died of" in caplog.text) == dies


def test_a_task_that_writes_on_a_standby_has_died(fake, new_rig):
    fake.create(LEASE, "lock", spec={"holderIdentity": "other", "leaseDurationSeconds": 3000})
    rig = new_rig(elect=True)
    rig.manager.add_task(lambda _: rig.client.create(fake.new(CONFIG_MAP, "early")), needs_lease=False)

    with pytest.raises(RunError, match="died of NotLeaderError"):
        rig.manager.run()


def test_a_standby_that_is_stopping_no_longer_stands(fake, new_rig, caplog):
    fake.create(LEASE, "lock", spec={"holderIdentity": "other", "leaseDurationSeconds": 3000})
    rig = new_rig(elect=True)
    rig.manager.add_task(rig.hang, needs_lease=False)
    rig.start()
    wait_for(lambda: rig.manager._leadership.candidacy._thread)
    rig.manager.stop()

    fake.user.patch(fake.new(LEASE, "lock"), {"spec": {"holderIdentity": ""}})

    wait_for(lambda: not rig.manager._leadership.candidacy._thread.is_alive())
    assert holder(fake) == ""


@pytest.mark.parametrize("at_start", [True, False])
def test_a_hook_that_hangs_does_not_keep_it_from_ending(fake, new_rig, mocker, caplog, at_start):
    rig, inside = new_rig(elect=True), threading.Event()
    mocker.patch.object(Triggers, "_on_primary", side_effect=lambda *_: (inside.set(), rig.hang(None)))
    rig.add()
    if at_start:
        fake.create(THING, "a", spec={})
    rig.start()
    if not at_start:
        wait_for(lambda: core_of(rig.manager.informers.informer(THING))._subscribers)
        fake.create(THING, "a", spec={})
    inside.wait(60)

    rig.clock.ahead = 2000

    with pytest.raises(RunError, match="lost the Lease"):
        rig.running.result(60)


def test_a_port_that_is_taken_is_named_before_anything_starts(fake, new_rig):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        rig = new_rig(elect=True, metrics_address=address)

        with pytest.raises(RunError, match=f"cannot listen on {address} for /metrics: Address already in use$"):
            rig.manager.run()

    assert fake.calls() == []


def test_mistakes_in_assembly_are_refused(new_rig):
    rig = new_rig(elect=True)
    kit = rig.add()
    with pytest.raises(ValueError, match="already has a kit whose agent_name is 'things'"):
        rig.add()
    with pytest.raises(RuntimeError, match="has a manager"):
        kit.run()
    kit.stop()
    rig.manager.run()

    with pytest.raises(RuntimeError, match="already run"):
        rig.manager.run()
    with pytest.raises(ValueError, match="give each manager its own"):
        Manager(rig.manager.informers, leader_election=LeaderElection("other")).run()


STUCK = """
import threading
from kit import Client, InformerFactory, Manager
from kit.manager import configure_logging
from kit.testing import FakeCluster

def task(stopping):
    print("started")
    stopping.wait()
    print("draining")
    threading.Event().wait()

configure_logging()
manager = Manager(InformerFactory(Client(FakeCluster().client().transport)), grace_period=None)
manager.add_task(task)
manager.run()
"""


def test_a_second_signal_exits_at_once(tmp_path):
    with Replica(tmp_path / "log", "-c", STUCK) as process:
        process.until_logged("started")
        process.popen.send_signal(signal.SIGINT)
        process.until_logged("draining")

        assert process.terminate() == 128 + signal.SIGTERM


def test_the_write_fence_is_up_before_a_server_is(new_rig, mocker):
    rig = new_rig(elect=True)
    write = mocker.patch("kit.manager.manager.Server")
    write.side_effect = lambda *_: rig.client.create(CONFIG_MAP.new("early", namespace="default"))

    with pytest.raises(NotLeaderError):
        rig.manager.run()


def test_a_run_goes_through_the_public_members_that_a_user_may_replace(new_rig, mocker):
    rig = new_rig()
    factory = rig.manager.informers
    spies = [mocker.spy(factory, "start"), mocker.spy(factory, "stop"), mocker.spy(rig.manager, "stop")]
    spies.append(mocker.spy(factory.informer(THING), "subscribe"))
    kit = rig.add()
    kit.name, kit.event_recorder = "renamed", mocker.Mock(spec=EventRecorder)

    rig.start()
    wait_for(lambda: spies[-1].called)
    metrics = rig.get("/metrics")[1]
    kit.stop()
    rig.running.result(120)

    assert [each.call_count for each in (*spies, kit.event_recorder.start, kit.event_recorder.stop)] == [1] * 6
    assert 'controller_runtime_active_workers{controller="renamed"}' in metrics
