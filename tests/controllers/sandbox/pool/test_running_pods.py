"""Making, scaling, replacing and deleting a pool's Pods, and the pool's status."""

import pytest

from controllers.sandbox import POOL, crds
from controllers.sandbox.pool.pod_sync import BATCH, MOST_REPLICAS
from kit.kinds import POD
from kit.objects import owner_reference
from tests.support.operators import forget_writes
from tests.support.pools import PHASE, PREFIX, Pools, revision
from tests.support.sandbox import HASH, pod

PROTECTION = PREFIX + "sandbox-protection"


@pytest.fixture
def pools(fake_world):
    return Pools(fake_world)


def test_a_pool_gets_idle_pods_and_a_status_and_takes_all_its_pods_along(any_world):
    pools = Pools(any_world)
    of_template = {"labels": {HASH: "a", "both": "template", "app": "x"}, "annotations": {"note": "template"}}
    labels = {HASH: "pool", "both": "pool", PHASE: "running", PREFIX + "sandbox-id": "copied"}
    annotations = {"owner": "pool", PREFIX + "last-sandbox-create-time": "2026-01-01T00:00:00Z"}
    pools.add_pool(metadata={"labels": labels, "annotations": annotations}, template=pod() | {"metadata": of_template})

    first, second = pools.pods()
    assert first.labels == {HASH: "a", "both": "pool", "app": "x", PHASE: "idle", PREFIX + "sandbox-pool": "m"}
    assert first.annotations == {"note": "template", "owner": "pool"}
    assert (first.metadata["generateName"], first["spec"]["containers"][0]["image"]) == ("m-", "idle:1")
    assert (first.owner_references, first.metadata.get("finalizers")) == ([owner_reference(pools.pool())], None)
    assert pools.pool().metadata["finalizers"] == [PREFIX + "finalizer"]
    selector, status = PREFIX + "sandbox-pool=m", pools.pool()["status"]
    assert {each["type"]: (each["status"], each["reason"]) for each in status.pop("conditions")} == {
        "Available": ("True", "IdlePodsAvailable"),
        "Scaling": ("False", "ReplicasReady"),
        "Degraded": ("False", "AllPodsHealthy"),
        "Ready": ("True", "Synced"),
    }
    assert status.pop("phaseSelectors").items() >= {"all": selector, "failed": f"{selector},{PHASE}=failed"}.items()
    assert status == {
        **{f"{each}Replicas": 0 for each in ("unavailableIdle", "starting", "running", "stopping", "failed")},
        "phase": "Ready",
        "idleReplicas": 2,
        "updatedReplicas": 2,
        "updateRevision": "a",
        "currentRevision": "a",
        "selector": selector,
        "labelSelector": {"matchLabels": {PREFIX + "sandbox-pool": "m"}},
    }

    forget_writes(any_world)
    any_world.restart()
    any_world.settle()
    any_world.assert_writes()

    pools.label(first, sandbox_phase="running")
    any_world.patch(POD, first.name, metadata={"finalizers": [PROTECTION]})
    any_world.patch(POD, second.name, metadata={"finalizers": ["example.com/slow"]})
    any_world.delete(POOL, "m")
    any_world.settle()
    assert (pools.names(), pools.pool()["status"]["phase"]) == ({second.name}, "Terminating")
    any_world.patch(POD, second.name, metadata={"finalizers": None})
    any_world.settle()
    any_world.assert_absent(POOL, "m")


def test_a_claim_that_the_cache_has_not_seen_wins_over_a_scale_down_and_a_rollout(any_world):
    pools = Pools(any_world)
    pools.add_pool(2, maxUnavailable=2)
    names = pools.names()

    any_world.hold(POD)
    for each in pools.pods():
        pools.label(each, sandbox_phase="running")
    pools.change(template=revision("b"))
    pools.change(replicas=0)
    assert sum(each.verb == "delete" for each in any_world.calls()) >= 4
    any_world.release(POD)
    any_world.settle()

    assert (pools.names(), pools.pool()["status"]["phase"]) == (names, "ScalingDown")
    assert pools.events() == []


def test_the_default_image_policy_keeps_the_templates_image(pools):
    pools.add_pool(1, podCreationImagePolicy="PoolDefaultImage")

    assert pools.pods()[0]["spec"]["containers"][0]["image"] == "app:1"


def test_a_scale_down_takes_the_oldest_idle_pods_then_failed_ones_and_never_a_claimed_one(pools):
    by_age = []
    pools.add_pool(0)
    assert pools.pool()["status"]["phase"] == "Pending"
    for replicas in range(1, 7):
        pools.world.advance(1)
        pools.change(replicas=replicas)
        by_age += [each for each in pools.pods() if each.name not in {it.name for it in by_age}]
    pools.label(by_age[0], sandbox_phase="running")
    pools.label(by_age[1], sandbox_phase="failed")
    pools.label(by_age[2], sandbox_id="claimed-with-an-idle-label")

    gone = []
    for replicas in range(5, -1, -1):
        pools.change(replicas=replicas)
        gone += [number for number, each in enumerate(by_age) if each.name not in pools.names() and number not in gone]

    assert gone == [3, 4, 5, 1]


def test_a_terminating_pod_counts_as_a_replica_and_not_as_surplus(pools):
    pools.add_pool(3)
    for each in pools.pods():
        pools.world.patch(POD, each.name, metadata={"finalizers": ["example.com/slow"]})

    pools.change(replicas=2)
    assert [each.deleting for each in pools.pods()].count(True) == 1
    pools.change(replicas=3)
    assert len(pools.pods()) == 3


def test_a_large_pool_is_filled_in_several_syncs(fake_world):
    pools = Pools(fake_world)
    fake_world.create(POOL, "m", spec={"replicas": BATCH + 1, "template": pod()})

    fake_world.sync(POOL, "m")
    assert (len(pools.pods()), pools.condition("Available")[:2]) == (BATCH, ("False", "ScalingUp"))
    fake_world.informers.settle(*fake_world.kits)
    assert (len(pools.pods()), pools.events()) == (BATCH + 1, [])


@pytest.mark.parametrize(("max_unavailable", "replaced"), [(None, 2), ("35%", 3), (4, 4), (0, 1), ("lots", 2)])
def test_a_rollout_to_pods_that_never_become_ready_stops_at_max_unavailable(pools, max_unavailable, replaced):
    pools.add_pool(10, maxUnavailable=max_unavailable)
    pools.kubelet.never_ready(image="idle:2")

    pools.change(idleImage="idle:2", template=revision("b"))

    assert pools.revisions() == {"a": 10 - replaced, "b": replaced}
    status = {"phase": "Degraded", "updatedReplicas": replaced, "updateRevision": "b", "currentRevision": None}
    pools.world.assert_has(POOL, "m", status=status | {"unavailableIdleReplicas": replaced})
    assert {reason for _, reason, _ in pools.events()} == (
        {"InvalidMaxUnavailable"} if max_unavailable == "lots" else set()
    )

    pools.change(idleImage="idle:3", template=revision("c"))
    assert pools.revisions() == {"c": 10}


def test_a_rollout_spares_claimed_pods_and_pauses_while_they_use_up_max_unavailable(pools):
    pools.add_pool(4, maxUnavailable=2)
    first, second = pools.pods()[:2]
    pools.label(first, sandbox_phase="running")
    pools.label(second, sandbox_phase="running")

    pools.change(template=revision("b"))
    assert pools.revisions() == {"a": 4}
    pools.label(second, sandbox_phase="stopping")
    pools.world.settle()

    assert (pools.revisions(), first.name in pools.names()) == ({"a": 1, "b": 3}, True)


def test_a_template_without_a_hash_causes_no_rollout(pools):
    pools.add_pool(template=pod())
    names = pools.names()

    pools.change(template=pod("app:2"), idleImage="idle:2")

    assert pools.names() == names


def test_a_failed_pod_is_replaced_even_if_claimed_but_not_in_a_loop(pools):
    pools.add_pool(2)
    claimed, idle = pools.pods()
    pools.label(claimed, sandbox_phase="running")
    pools.kubelet.fail()

    pools.world.settle()
    assert (claimed.name in pools.names(), idle.name in pools.names(), len(pools.names())) == (False, True, 2)
    pools.world.advance(60)
    assert sum(each.verb == "create" and each.resource == "pods" for each in pools.world.calls()) == 3 + 2 * 6

    pools.kubelet.heal()
    pools.world.advance(10)
    assert pools.pool()["status"]["phase"] == "Ready"


def test_the_degraded_condition_says_why_idle_pods_are_not_ready(pools):
    pools.kubelet.crash()
    pools.add_pool(2)

    message = "idle Pods that are not ready: 2 (CrashLoopBackOff)"
    assert pools.condition("Degraded") == ("True", "UnhealthyIdlePods", message)
    assert pools.condition("Available")[:2] == ("False", "NoIdlePodsAvailable")
    pools.label(pools.pods()[0], sandbox_phase="failed")
    pools.world.settle()
    assert pools.condition("Degraded")[1] == "UnhealthyAndFailedPods"
    pools.kubelet.heal()
    pools.world.settle()
    assert pools.condition("Degraded")[1] == "FailedPodsPresent"


@pytest.mark.parametrize(
    ("name", "spec", "cause"),
    [
        ("m", {"template": {"spec": {}}}, "spec.template.spec.containers has no container"),
        ("m", {"template": pod() | {"metadata": {"labels": ["a"]}}}, "spec.template.metadata.labels must be a map"),
        ("m", {"template": {"spec": {"containers": [{"name": "Bad Name"}]}}}, "spec.containers[0].name"),
        ("m", {"replicas": MOST_REPLICAS + 1}, f"above the limit of {MOST_REPLICAS}"),
        ("m" * 64, {}, "the pool's name cannot be a label"),
    ],
)
def test_a_pool_whose_pods_cannot_be_made_says_why_and_stops_no_other(pools, name, spec, cause):
    pools.add_pool(name=name, **spec)
    pools.add_pool(1, name="good")

    status = pools.pool(name)["status"]
    assert [each["type"] for each in status["conditions"] if cause in each["message"]] == ["Ready"]
    assert (status["phase"], len(pools.pods())) == ("ScalingUp", 1)
    pools.world.delete(POOL, name)
    pools.world.settle()
    pools.world.assert_absent(POOL, name)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"containers": [{"name": "Upper", "image": "a"}]}, "spec.containers[0].name: Invalid value"),
        ({"priorityClassName": "absent"}, "no PriorityClass with name absent"),
    ],
    ids=["invalid", "forbidden"],
)
def test_a_refused_pod_gives_the_same_message_at_each_retry(real_world, change, cause):
    pools = Pools(real_world)
    pools.add_pool(template={"spec": pod()["spec"] | change})
    before = pools.pool()

    pools.world.advance(20)

    assert pools.condition("Ready")[2].startswith(f"a new Pod was refused: {cause}")
    assert pools.pool().resource_version == before.resource_version


def test_a_pool_whose_spec_is_invalid_can_be_deleted(pools):
    pools.add_pool()
    [crd] = [each for each in crds() if each["spec"]["names"]["kind"] == POOL.name]
    fields = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    fields["template"] = {"x-kubernetes-preserve-unknown-fields": True}  # as in Agent-Sandbox's CRD
    pools.world.install(crd)
    pools.change(template="oops")

    pools.world.delete(POOL, "m")
    pools.world.settle()

    assert (pools.pool(), pools.pods()) == (None, [])


def test_a_pod_that_cannot_be_deleted_does_not_stop_the_others(pools):
    pools.add_pool(3)
    stuck = pools.pods()[0]
    pools.world.fail(f"delete pods {stuck.name}", 403, times=1000)

    pools.change(replicas=0)

    assert (pools.names(), pools.condition("Ready")[0]) == ({stuck.name}, "False")


def test_a_pod_with_the_label_that_is_not_the_pools_is_left_alone(pools):
    pools.world.create(POD, "stray", metadata={"labels": {PREFIX + "sandbox-pool": "m", PHASE: "stopping"}}, **pod())

    pools.add_pool(1)
    assert len(pools.names() - {"stray"}) == 1
    pools.world.delete(POOL, "m")
    pools.world.settle()
    assert pools.names() == {"stray"}


def test_an_orphaning_deletion_keeps_the_pods(any_world):
    pools = Pools(any_world)
    pools.add_pool(2)
    names = pools.names()

    any_world.user.delete(pools.pool(), propagation="Orphan")
    any_world.settle()

    assert (pools.pool(), pools.names()) == (None, names)


def test_a_network_policy_that_nothing_enforces_is_reported(pools):
    pools.add_pool(1, gateway={"enabled": True})

    message = "sandbox-controller does not enforce spec.gateway on the Pods that it runs"
    assert pools.events() == [("Warning", "NotEnforced", message)]
