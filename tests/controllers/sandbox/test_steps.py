"""Costs, races and failures, on the fake cluster, where a test decides what happens between two steps."""

import pytest

from controllers.sandbox import POOL
from controllers.sandbox.handler import sandbox_kit
from kit.runtime import TransportError
from tests.support.kinds import SECRET
from tests.support.sandbox import member, pod, template
from tests.support.transports import about, intercept, status


@pytest.fixture
def pool(stepped):
    stepped.add_template()
    stepped.add_env()
    stepped.until()
    return stepped.pool()


def sync_on_a_stale_pool_cache(fake, stepped):
    """Sync the env as it now is, while the pools' watch lags."""
    kit = fake.kits[0]
    while kit.handler.informer.step():
        pass
    assert kit.step()


def test_a_new_env_costs_one_pool_write_one_status_write_and_one_event(fake, stepped):
    since = len(fake.calls())
    stepped.add_template()
    stepped.add_env()
    fake.settle()

    assert fake.requests(since) == ["patch sandboxpools", "patch sandboxenvs/status", "create events"]


def test_a_restart_and_a_resync_write_nothing_whatever_state_the_envs_are_in(fake, stepped, pool, clock, mocker):
    stepped.add_env(member("unscaled", replicas=None), name="held", overrides={"updateStrategy": {"autoUpdate": False}})
    stepped.add_env(member("a"), member("b"), name="no-template", template="missing")
    stepped.add_env(name="taken")
    stepped.add_env(name="elsewhere", clusters=[{"clusterID": "other"}])
    fake.settle()
    since = len(fake.calls())

    fake.restart(resync_period=600)
    kit = sandbox_kit(fake.informers)
    sync = mocker.spy(kit.handler, "sync")
    fake.start(kit)
    clock.advance(600)
    fake.settle()

    assert (sync.call_count, [call for call in fake.calls()[since:] if call.is_write]) == (10, [])


def test_a_template_or_a_secret_syncs_only_the_envs_that_use_it(fake, stepped, pool, mocker):
    fake.user.create(template("other"))
    stepped.add_env(member("n"), name="bystander", template="other")
    fake.settle()
    sync = mocker.spy(fake.kits[0].handler, "sync")

    stepped.edit_template(idleImage="idle:2")
    fake.create(SECRET, "ips-e")
    fake.create(SECRET, "bystander")
    fake.settle()

    assert {call.args[0].name for call in sync.call_args_list} == {"e"}


def test_nothing_of_a_secret_but_its_name_is_cached(fake, stepped):
    fake.create(SECRET, "ips-e", data={"k": "c2VjcmV0"}, metadata={"annotations": {"last-applied": "c2VjcmV0"}})
    fake.settle()

    [record] = fake.kits[0].handler._secrets._store.records()
    assert b"c2VjcmV0" not in record.data


def test_with_the_pull_secret_off_secrets_are_not_touched(fake):
    fake.start(sandbox_kit(fake.informers, pull_secret=False))

    assert {call.resource for call in fake.calls()} == {"", "sandboxenvs", "sandboxpools", "sandboxtemplates"}


def test_an_env_that_is_being_deleted_gets_no_writes(fake, stepped, pool):
    fake.user.patch(stepped.env(), {"metadata": {"finalizers": ["test.example/hold"]}})
    fake.user.delete(stepped.env())
    fake.user.delete(pool)
    since = len(fake.calls())

    fake.settle()

    assert fake.requests(since) == []


@pytest.mark.parametrize("failure", [status(500), status(403), TransportError("down")], ids=repr)
def test_one_pools_failure_stops_no_other_and_is_retried(fake, stepped, mocker, clock, failure):
    intercept(mocker, fake.client, lambda request: request.path.endswith("sandboxpools/m"), failure, failure)
    stepped.add_template()
    stepped.add_env(member(), member("n"))

    stepped.until("Missing")
    assert (stepped.pool(), bool(stepped.pool("n")), stepped.warnings()) == (None, True, [])

    clock.advance(1)
    stepped.until()


def test_a_pool_that_the_server_refuses_is_a_warning_and_no_loop(fake, stepped, mocker, clock):
    refusals = [status(422, message=f"wording {number}") for number in range(5)]
    sent = intercept(mocker, fake.client, about("sandboxpools", "PATCH"), *refusals)
    stepped.add_template()
    stepped.add_env()
    stepped.until("PoolRejected")

    clock.advance(5000)
    fake.settle()

    assert (len(sent), stepped.warnings()) == (1, [("PoolRejected", 'member "m": its pool was refused: wording 0')])


def test_a_foreign_pool_that_the_cache_has_not_seen_is_not_taken(fake, stepped, pool):
    theirs = fake.create(POOL, "n", spec={"replicas": 7})
    stepped.set_members(member(), member("n"))

    sync_on_a_stale_pool_cache(fake, stepped)

    assert (stepped.pool("n"), stepped.condition()) == (theirs, "PoolNotOwned")


def test_a_pool_that_has_just_left_the_env_is_not_deleted(fake, stepped, pool):
    orphan = fake.user.patch(pool, {"metadata": {"ownerReferences": None}})
    stepped.set_members()

    sync_on_a_stale_pool_cache(fake, stepped)

    stepped.until("NoMembers")
    assert stepped.pool() == orphan


def test_an_autoscalers_count_is_not_overwritten_from_a_stale_cache(fake, stepped, pool):
    fake.user.patch(pool, {"spec": {"replicas": 9}})
    stepped.set_members(member(replicas=None, config={"labels": {"k": "v"}}))

    sync_on_a_stale_pool_cache(fake, stepped)

    fake.settle()
    assert (stepped.spec()["replicas"], stepped.pool().labels["k"]) == (9, "v")


def test_nor_after_a_create_whose_reply_was_lost(fake, stepped, mocker, clock):
    def scale_and_lose_reply(request, real):
        real(request)
        fake.user.patch(stepped.pool(), {"spec": {"replicas": 9}})
        raise TransportError("lost")

    intercept(mocker, fake.client, about("sandboxpools", "PATCH"), scale_and_lose_reply)
    stepped.add_template()
    fake.settle()
    stepped.add_env(member(replicas=None))
    sync_on_a_stale_pool_cache(fake, stepped)

    clock.advance(1)
    sync_on_a_stale_pool_cache(fake, stepped)

    assert (stepped.spec()["replicas"], stepped.condition()) == (9, "AllMembersActive")


def test_a_failing_api_server_strips_no_pull_secret(fake, stepped, mocker, clock):
    stepped.add_template(template=pod())
    stepped.add_env()
    fake.create(SECRET, "ips-e")
    stepped.until()
    intercept(mocker, fake.client, about("secrets"), *[status(500)] * 9)
    intercept(mocker, fake.client, about("secrets"), *[status(500)] * 9, method="stream")
    clock.advance(100)

    stepped.set_members(member(replicas=3))

    stepped.until()
    assert stepped.spec()["template"]["spec"]["imagePullSecrets"] == [{"name": "ips-e"}]


def test_the_snapshot_time_moves_only_with_the_rest_of_its_entry(fake, stepped, pool, clock):
    times = []
    for edit in (lambda: stepped.edit_env(mode="OnDemandJob"), lambda: stepped.set_members(member(replicas=3))):
        clock.advance(10)
        edit()
        stepped.until()
        times.append(stepped.env()["status"]["clusters"][0]["lastSnapshotTime"])

    assert times == ["2026-01-01T00:00:00Z", "2026-01-01T00:00:20Z"]
