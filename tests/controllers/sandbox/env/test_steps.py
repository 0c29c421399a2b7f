"""Costs, races and failures, on the fake cluster, where a test decides what happens between two steps."""

import json

import pytest

from controllers.sandbox import POOL
from controllers.sandbox.env.caches import RenderCaches
from controllers.sandbox.handler import sandbox_kit
from kit.runtime import TransportError
from tests.support.kinds import SECRET
from tests.support.sandbox import member, pod, segment, template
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

    # The factory hands out the informer that the running controller has filled.
    [cached] = RenderCaches(fake.informers, pull_secret=True).secrets.list()
    assert "c2VjcmV0" not in json.dumps(cached)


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


@pytest.mark.parametrize(
    ("failure", "warnings"),
    [
        (status(403, message="over quota"), [("PoolWriteFailed", "over quota (HTTP 403); it is being retried")]),
        (TransportError("down"), []),
    ],
    ids=["403", "no answer"],
)
def test_one_pools_failure_stops_no_other_and_is_retried(fake, stepped, mocker, clock, failure, warnings):
    intercept(mocker, fake.client, lambda request: request.path.endswith("sandboxpools/m"), failure, failure)
    stepped.add_template()
    stepped.add_env(member(), member("n"))

    stepped.until("Missing")
    assert (stepped.pool(), bool(stepped.pool("n")), stepped.warnings()) == (None, True, warnings)

    clock.advance(1)
    stepped.until()


def test_a_pool_that_the_server_refuses_is_a_warning_and_is_retried_slowly(fake, stepped, mocker):
    sent = intercept(mocker, fake.client, about("sandboxpools", "PATCH"), *[status(422, message="not now")] * 3)
    stepped.add_template()
    stepped.add_env()
    stepped.until("PoolRejected")

    attempts = [fake.advance(seconds) or len(sent) for seconds in (4, 2, 8, 2, 18, 2)]

    assert attempts == [1, 2, 2, 3, 3, 4]
    assert stepped.warnings() == [("PoolRejected", 'member "m": its pool was refused: not now')]
    stepped.until()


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


def test_a_refused_delete_is_told_once_and_retried_until_it_works(fake, stepped, pool, mocker, clock):
    intercept(mocker, fake.client, about("sandboxpools", "DELETE"), *[status(422, message="policy says no")] * 3)
    since = len(fake.calls())
    stepped.set_members()

    for _ in range(4):
        fake.settle()
        clock.advance(1)

    assert (stepped.pool(), [reason for reason, _ in stepped.warnings()]) == (None, ["PoolWriteFailed"])
    assert "patch events" not in fake.requests(since)


def test_a_wide_failure_is_one_warning_that_hides_no_later_one(stepped):
    stepped.add_env(*(member(f"m{number}") for number in range(30)), overrides={"image": "Bad Image"})
    stepped.until("TemplateNotFound")

    stepped.add_template()
    stepped.until("RenderFailed")

    assert [reason for reason, _ in stepped.warnings()] == ["TemplateNotFound", "RenderFailed"]
    assert stepped.warnings()[0][1] == 'members "m0", "m1", "m2", and 27 more: SandboxTemplate "default" does not exist'


def test_ready_has_the_first_failing_members_reason_and_a_bounded_message(fake, stepped):
    fake.create(POOL, "taken", spec={"replicas": 1})
    stepped.add_template()
    stepped.add_env(member("taken"), *(member(f"{number}_" * 500) for number in range(100)))

    stepped.until("PoolNotOwned")

    assert len(stepped.env()["status"]["conditions"][0]["message"]) < 4000


def test_secrets_are_only_ever_asked_for_as_metadata(fake, mocker):
    sent = [intercept(mocker, fake.client, about("secrets"), method=method) for method in ("request", "stream")]

    fake.start(sandbox_kit(fake.informers))

    assert ["as=PartialObjectMetadata" in request.accept for [request] in sent] == [True, True]


def test_an_owned_pool_that_no_member_names_is_deleted_even_without_the_controller_mark(fake, stepped, pool):
    fake.create(
        POOL,
        "stray",
        spec={"replicas": 1},
        metadata={"ownerReferences": [pool.owner_references[0] | {"controller": False}]},
    )

    fake.settle()

    assert stepped.pool("stray") is None


def test_status_that_another_writer_has_just_added_is_not_overwritten(fake, stepped, pool, clock):
    stepped.set_members(member(replicas=3))
    fake.informers.deliver()
    conditions = stepped.env()["status"]["conditions"]
    fake.user.patch(
        stepped.env(),
        {"status": {"conditions": [*conditions, conditions[0] | {"type": "Theirs"}]}},
        subresource="status",
    )

    fake.kits[0].step()
    clock.advance(1)

    stepped.until()
    assert stepped.env()["status"]["conditions"][-1]["type"] == "Theirs"


def test_a_terminating_pool_is_not_written(fake, stepped, pool):
    fake.user.patch(pool, {"metadata": {"finalizers": ["test.example/hold"]}})
    fake.user.delete(pool)

    stepped.set_members(member(replicas=3))

    stepped.until("Missing")
    assert stepped.spec()["replicas"] == 2


def test_a_held_pool_keeps_its_template_name_and_policies_but_a_snapshot_is_never_held(fake, stepped):
    def frozen(image):
        return member("frozen", spec={"idleImage": "idle:0", "template": pod(image)})

    stepped.add_template()
    fake.user.create(template("other"))
    stepped.add_env(member(), frozen("old:1"), overrides={"updateStrategy": {"autoUpdate": False}})
    fake.settle()
    before = stepped.spec()

    stepped.edit_env(
        templateRef={"name": "other"}, overrides={"podCreationImagePolicy": "PoolDefaultImage", "networkPolicy": {}}
    )
    stepped.set_members(member(), frozen("old:2"))
    fake.settle()

    assert (stepped.spec(), stepped.spec("frozen")["template"]) == (before, pod("old:2"))


def test_a_pool_without_replicas_has_no_rollout(fake, stepped, pool):
    fake.user.patch(pool, {"status": {"updateRevision": "b", "currentRevision": "a"}}, subresource="status")
    stepped.set_members(member(replicas=0))

    stepped.until()

    assert stepped.condition("TemplateConsistent") == "TemplatesMatch"


@pytest.mark.parametrize("why", ["its old segment is gone", "it has no pools"])
def test_an_env_may_move_to_another_cluster_id_if(fake, stepped, pool, why):
    emptied = [] if why == "its old segment is gone" else [segment()]
    if emptied:
        stepped.set_members()
        fake.settle()
    stepped.edit_env(clusters=[*emptied, segment(member("n"), cluster="new")])

    fake.restart()
    fake.start(sandbox_kit(fake.informers, local_cluster_id="new"))

    stepped.until()
    assert ([each["clusterID"] for each in stepped.env()["status"]["clusters"]], stepped.pool()) == (["new"], None)
