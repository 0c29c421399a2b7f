"""`claim`, `keep_alive` and `release`, and what the controller does with a claimed Pod."""

import dataclasses
import json
import uuid

import pytest

from controllers.sandbox import ENV, POOL, ClaimError, claim, keep_alive, release
from controllers.sandbox.handler import sandbox_kit
from controllers.sandbox.pool.transitions import has_started
from kit import Client, Object
from kit.kinds import POD
from kit.objects import timestamp
from kit.runtime import ForbiddenError, TransportError
from kit.testing import FakeInformers
from kit.testing.interceptor import Interceptor, refusal
from tests.support.pools import PHASE, PREFIX, Pools, marks, revision
from tests.support.sandbox import member, pod, segment

WARM = {"podCreationImagePolicy": "PoolDefaultImage"}


@pytest.fixture
def pools(fake_world):
    return Pools(fake_world, with_envs=True)


def intercepted(pools, around):
    return Client(Interceptor(pools.client.transport, lambda _, *rest: around(*rest)), clock=pools.client.clock)


def is_claim(request):
    return request.method == "PATCH" and "/pods/" in request.path


def test_a_claim_swaps_the_image_and_a_released_pod_is_replaced(any_world):
    pools = Pools(any_world, with_envs=True)
    pools.add_env(member(replicas=1), overrides={"defaultIdleTimeout": "1h30m"})
    [idle] = pools.pods()
    [before] = idle["status"]["containerStatuses"]

    with pools.claim() as sandbox:
        [now], notes = sandbox.pod["status"]["containerStatuses"], marks(sandbox.pod)
        assert (sandbox.pod.uid, sandbox.pod.labels[PHASE], now["image"]) == (idle.uid, "running", "app:1")
        assert notes["sandbox-id"] == sandbox.pod.labels[PREFIX + "sandbox-id"] == str(uuid.UUID(sandbox.id))
        assert (notes["startup-timeout"], notes["idle-timeout"]) == ("120", "5400")
        assert notes["claimed-at"] <= notes["started-at"] == notes["last-active"]
        assert json.loads(notes["inplace-update-state"]) == {
            "phase": "completed",
            "targetPodPhase": "running",
            "updateTimestamp": notes["claimed-at"],
            "targetImages": {"main": "app:1"},
            "lastContainerStatuses": {"main": {"imageID": before["imageID"], "containerID": before["containerID"]}},
            "stableContainerStatuses": {"main": {"containerID": now["containerID"]}},
        }
        any_world.settle()
        assert pools.phases() == {"running": 1}
        any_world.assert_has(ENV, "e", status={"runningReplicas": 1, "idleReplicas": 0})
        keep_alive(pools.client, sandbox)

    [stopped] = pools.pods()
    assert (stopped.labels[PHASE], marks(stopped)["stop-reason"]) == ("stopping", "Completed")
    assert ("terminated-at" in marks(stopped), "failure-reason" in marks(stopped)) == (True, False)
    assert release(pools.client, sandbox) is False
    any_world.settle()
    assert (pools.phases(), idle.name in pools.names()) == ({"idle": 1}, False)
    assert release(pools.client, sandbox) is False


def test_a_claim_with_no_image_change_is_one_write_of_the_pod_and_lists_only_a_few(pools):
    pools.add_env(member(replicas=12), overrides=WARM)
    pools.claim()
    requests = []
    client = intercepted(pools, lambda request, send: requests.append(request) or send(request))

    sandbox = claim(client, "e", timeout=0)

    assert sandbox.pod.labels[PHASE] == "running"
    assert json.loads(marks(sandbox.pod)["inplace-update-state"])["phase"] == "completed"
    namespaced = [each for each in requests if "/namespaces/" in each.path]
    assert [(each.method, each.query.get("limit")) for each in namespaced] == [
        *[("GET", None), ("GET", None), ("GET", "3"), ("PATCH", None)]
    ]


def test_a_sandbox_runs_at_once_if_admission_rewrites_its_image_to_the_one_that_the_pod_has(pools):
    pools.add_env(member(replicas=1), overrides=WARM)
    pools.world.user.patch(*pools.pods(), pod("mirror.example/app:1"), type="strategic")
    pools.world.settle()

    def add_mirror(request, send):
        body = request.body and request.body.replace(b'"image":"app:1"', b'"image":"mirror.example/app:1"')
        return send(dataclasses.replace(request, body=body))

    sandbox = claim(intercepted(pools, add_mirror), "e", timeout=1)

    pools.world.advance(600)
    assert (sandbox.pod["spec"]["containers"][0]["image"], pools.phases()) == ("mirror.example/app:1", {"running": 1})


def test_a_claim_gets_the_templates_image_even_from_a_pod_with_the_same_hash_and_another_image(pools):
    snapshot = {"templateName": "default", "replicas": 1, "idleImage": "idle:1"} | WARM
    pools.add_env({"name": "m", "spec": snapshot | {"template": revision("a", "app:1")}})
    edited = {"name": "m", "spec": snapshot | {"template": revision("a", "app:2")}}
    pools.world.patch(ENV, "e", spec={"clusters": [segment(edited)]})
    pools.world.settle()

    assert pools.claim().pod["status"]["containerStatuses"][0]["image"] == "app:2"


def test_a_pod_that_agent_sandbox_has_made_idle_again_is_replaced_and_never_claimed(pools):
    pools.add_env(member(replicas=1), overrides=WARM)
    [used] = pools.names()
    state = json.dumps({"phase": "completed", "targetPodPhase": "idle"})
    pools.world.patch(POD, used, metadata={"annotations": {PREFIX + "inplace-update-state": state}})

    sandbox = pools.claim()

    assert used != sandbox.pod.name
    assert pools.names() == {sandbox.pod.name}


def test_a_pools_invalid_timeout_is_named(pools):
    pools.add_env(member(replicas=1), overrides=WARM)
    pools.world.patch(POOL, "m", spec={"defaultIdleTimeout": "1d"})

    with pytest.raises(ClaimError, match=r"its pool's spec\.defaultIdleTimeout: '1d' is not a duration"):
        pools.claim(timeout=0)


def test_the_env_says_that_a_claimed_pod_pauses_the_rollout(pools):
    pools.add_env(member(replicas=4))
    pools.claim()

    pools.change_template(idleImage="idle:2")

    assert pools.condition("TemplateConsistent", ENV)[2].endswith("maxUnavailable Pods are claimed (claimed: 1)")


def test_members_are_tried_in_order_unless_one_is_named(pools):
    pools.add_env(member("z", 1), member("a", 2), overrides=WARM)

    claimed = [pools.claim(member="a"), pools.claim(), pools.claim()]

    assert [each.pod.labels[PREFIX + "sandbox-pool"] for each in claimed] == ["a", "z", "a"]


def test_only_a_ready_unclaimed_pod_of_the_pool_is_taken_wherever_it_is_in_the_list(pools):
    pools.add_env(member(replicas=8), overrides=WARM)
    *others, good = pools.pods()
    pools.world.patch(POD, others[0].name, metadata={"annotations": {PREFIX + "sandbox-id": "earlier"}})
    for each in others[2:]:
        pools.kubelet.never_ready(name=each.name)
    pools.world.create(POD, "a-stray", metadata={"labels": dict(good.labels)}, **pod())
    pools.label(good, sandbox_phase="unknown")
    pools.world.settle()
    pools.world.user.delete(others[1])

    assert pools.claim(timeout=0).pod.name == good.name
    with pytest.raises(ClaimError, match="idle Pods that are not ready"):
        pools.claim(timeout=0)


def test_a_claim_waits_for_a_pod_and_then_fails_with_each_members_reason(pools):
    pools.add_env(member(replicas=1), member("empty", 0))
    first = pools.claim()
    began = pools.world.clock.monotonic()

    with pytest.raises(ClaimError) as raised:
        pools.claim(timeout=20)

    assert str(raised.value) == (
        "no sandbox of SandboxEnv default/e was running after 20 s: "
        'member "m": no Pod is idle (replicas: 1, claimed: 1); member "empty": no Pod is idle (replicas: 0, claimed: 0)'
    )
    assert pools.world.clock.monotonic() - began == pytest.approx(20, abs=0.01)
    release(pools.client, first)
    assert pools.claim().pod.name != first.pod.name


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("typo", {}, "SandboxEnv default/typo does not exist"),
        ("e", {"startup_timeout": 0}, "the startup timeout must be above 0"),
        ("e", {"timeout": 0}, "its idle Pods need time to start app:1, so the timeout must be above 0"),
        ("e", {"member": "typo"}, 'has no member "typo"; it has m'),
        ("e", {"image": "Bad Image"}, '"Bad Image" is not an image reference'),
        ("e", {"image": "docker.io/library/idle:1"}, "is the idle image"),
    ],
)
def test_a_mistake_fails_without_a_wait(pools, name, options, cause):
    pools.add_env()
    began = pools.world.clock.monotonic()

    with pytest.raises(ClaimError, match=cause):
        claim(pools.client, name, **options)

    assert (pools.world.clock.monotonic(), pools.phases()) == (began, {"idle": 2})


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf"), "10m"])
def test_a_timeout_must_be_a_number_of_seconds(pools, seconds):
    with pytest.raises(ValueError, match="idle_timeout must be from 0"):
        pools.claim(idle_timeout=seconds)


def test_without_a_pool_controller_the_claim_names_the_flag(stepped):
    stepped.add_template()
    stepped.add_env()
    with pytest.raises(ClaimError, match="check that sandbox-controller is running"):
        claim(stepped.user, "e", timeout=0)

    stepped.until()
    with pytest.raises(ClaimError, match="runs with --run-pools"):
        claim(stepped.user, "e", timeout=0)


def test_an_image_that_does_not_start_is_stopped_by_the_controller_or_canceled_by_the_claimer(pools):
    pools.add_env(member(replicas=1))
    pools.kubelet.crash(image="broken:1")
    [first] = pools.names()

    with pytest.raises(ClaimError, match=r"the sandbox did not start \(CrashLoopBackOff\)"):
        pools.claim(image="broken:1", startup_timeout=4.5)
    message = f"stopped the sandbox in Pod {first}: StartupTimeout, CrashLoopBackOff"
    assert pools.events() == [("Warning", "SandboxStopped", message)]

    with pytest.raises(ClaimError, match=r"is still starting \(CrashLoopBackOff\)"):
        pools.claim(image="broken:1", timeout=5)
    assert [(each.labels[PHASE], marks(each)["stop-reason"]) for each in pools.pods()] == [("stopping", "Canceled")]


def test_an_interrupted_claim_is_canceled(pools, mocker):
    pools.add_env(member(replicas=1))
    mocker.patch.object(pools.client.clock, "sleep", side_effect=KeyboardInterrupt)

    with pytest.raises(KeyboardInterrupt):
        pools.claim()

    assert pools.phases() == {"stopping": 1}


@pytest.mark.parametrize("fault", ["lost reply", "lost request", "late request", 503])
def test_a_failed_write_leaves_exactly_one_pod_claimed(any_world, fault):
    pools = Pools(any_world, with_envs=True)
    pools.add_env(member(replicas=3), overrides=WARM)
    failed = []

    def around(request, send):
        if is_claim(request) and not failed:
            failed.append(lambda: send(request))
            if fault == 503:
                return refusal(503)
            if fault == "lost reply":
                send(request)
            raise TransportError("the connection broke")
        if is_claim(request) and fault == "late request":
            failed[0]()
        return send(request)

    sandbox = claim(intercepted(pools, around), "e", namespace=any_world.namespace)

    assert [each.name for each in pools.pods() if each.labels[PHASE] != "idle"] == [sandbox.pod.name]


def test_a_missing_right_fails_at_once_except_for_the_autoscalers_stamp(pools, caplog):
    pools.add_env(overrides=WARM)

    def forbidding(part):
        return intercepted(
            pools, lambda it, send: refusal(403) if it.method == "PATCH" and part in it.path else send(it)
        )

    with pytest.raises(ForbiddenError):
        claim(forbidding("/"), "e")
    assert claim(forbidding("/sandboxpools/"), "e").pod.labels[PHASE] == "running"
    assert "the autoscaler does not learn of this claim" in caplog.text


def test_a_try_stamps_the_pool_at_most_once_in_30_seconds(pools):
    pools.add_env(member(replicas=3), overrides=WARM)
    began, stamps = pools.world.clock.time(), []

    for wait in (29, 1, 0):
        pools.claim()
        stamps.append(marks(pools.pool())["last-sandbox-create-time"])
        pools.world.advance(wait)

    assert stamps == [timestamp(began), timestamp(began), timestamp(began + 30)]


def test_a_sandbox_is_released_once_it_has_had_no_keep_alive_for_its_idle_timeout(pools):
    pools.add_env(overrides=WARM | {"defaultIdleTimeout": "60s"})
    sandbox, endless = pools.claim(), pools.claim(idle_timeout=0)
    pools.world.patch(POD, sandbox.pod.name, metadata={"finalizers": ["example.com/keep"]})

    pools.world.advance(59)
    keep_alive(pools.client, sandbox.pod.name)
    pools.world.restart()
    pools.world.advance(59)
    assert pools.phases() == {"running": 2}
    pools.world.advance(1)

    notes = marks(pools.world.find(POD, sandbox.pod.name))
    assert (notes["stop-reason"], notes["failure-reason"]) == ("Released", "IdleTimeout")
    with pytest.raises(ClaimError, match="has stopped: IdleTimeout"):
        keep_alive(pools.client, sandbox)
    pools.world.advance(10**6)
    keep_alive(pools.client, endless)


def test_a_keep_alive_that_the_cache_has_not_seen_wins_over_the_idle_timeout(any_world):
    pools = Pools(any_world, with_envs=True)
    pools.add_env(member(replicas=1), overrides=WARM)
    sandbox = pools.claim(idle_timeout=600)
    any_world.advance(500)

    any_world.hold(POD)
    keep_alive(pools.client, sandbox)
    any_world.advance(200)
    any_world.release(POD)
    any_world.settle()

    assert any(each.verb == "patch" and each.resource == "pods" for each in any_world.calls())
    assert pools.phases() == {"running": 1}


def test_a_restart_of_the_main_container_ends_the_claim(pools):
    pools.add_env(member(replicas=1))
    name = pools.claim().pod.name

    pools.kubelet.crash(name=name)
    pools.world.advance(11)

    assert (pools.phases(), name in pools.names()) == ({"idle": 1}, False)
    assert pools.events()[0][2].startswith(f"stopped the sandbox in Pod {name}: Error")


@pytest.mark.parametrize(
    "junk", ["", "-1", "[1]", "9" * 5000, "[" * 5000, '{"stableContainerStatuses": 3}', "0001-01-01"]
)
def test_invalid_annotations_neither_end_a_claim_nor_stop_the_pool(pools, junk):
    pools.add_env(member(replicas=1), overrides=WARM)
    name = pools.claim().pod.name
    keys = ("last-active", "started-at", "claimed-at", "idle-timeout", "startup-timeout", "inplace-update-state")

    for phase in ("running", "starting"):
        metadata = {"labels": {PHASE: phase}, "annotations": {PREFIX + key: junk for key in keys}}
        pools.world.patch(POD, name, metadata=metadata)
        pools.world.advance(1000)

        assert (pools.names(), pools.phases(), pools.condition("Ready")[0]) == ({name}, {"running": 1}, "True")


def test_release_and_keep_alive_refuse_a_pod_that_does_not_serve_that_claim(pools):
    pools.add_env(overrides=WARM)
    sandbox = pools.claim()
    [idle] = pools.names() - {sandbox.pod.name}
    pools.world.create(POD, "plain", metadata={"labels": {PHASE: "running"}}, **pod())

    for function in (keep_alive, release):
        for name in (idle, "plain"):
            with pytest.raises(ClaimError, match="is not a claimed sandbox"):
                function(pools.client, name)
        with pytest.raises(ClaimError, match="does not serve the sandbox 'other'"):
            function(pools.client, sandbox.pod.name, sandbox_id="other")
    assert release(pools.client, sandbox.pod.name, namespace="default", sandbox_id=sandbox.id) is True


def test_a_release_is_repeated_after_a_conflict(pools):
    pools.add_env(member(replicas=1), overrides=WARM)
    sandbox, edits = pools.claim(), ["a", "b"]

    def around(request, send):
        if is_claim(request) and edits:
            pools.world.patch(POD, sandbox.pod.name, metadata={"labels": {"edit": edits.pop()}})
        return send(request)

    assert release(intercepted(pools, around), sandbox) is True
    assert (edits, pools.phases()) == ([], {"stopping": 1})


@pytest.mark.parametrize(
    ("container_id", "image_id", "image", "state", "started"),
    [
        ("new", "new", "sha256:abc", "running", True),
        ("new", "old", "docker.io/library/python:latest", "running", True),  # two tags of one image
        ("new", "old", "idle:1", "running", False),  # the idle container has been restarted
        ("old", "new", "python", "running", False),
        ("new", "new", "python", "waiting", False),
    ],
)
def test_a_sandbox_has_started_once_a_new_container_runs_the_image(container_id, image_id, image, state, started):
    before = json.dumps({"lastContainerStatuses": {"main": {"imageID": "old", "containerID": "old"}}})
    status = {"name": "main", "containerID": container_id, "imageID": image_id, "image": image, "state": {state: {}}}
    metadata = {"annotations": {PREFIX + "inplace-update-state": before}}

    assert has_started(Object(pod("python"), metadata=metadata, status={"containerStatuses": [status]})) is started


def test_a_pool_that_is_not_the_envs_gives_no_sandbox(pools):
    pools.add_pool(1, **WARM)
    pools.add_env()

    with pytest.raises(ClaimError, match="its pool is not this env's"):
        pools.claim(timeout=0)
    assert marks(pools.world.find(POOL, "m")) == {}


def test_the_env_says_whether_a_sandbox_can_be_claimed_only_while_the_flag_is_on(pools):
    def verdict():
        pools.world.settle()
        return (pools.condition("SandboxAvailable", ENV) or ())[:2]

    pools.kubelet.never_ready()
    pools.add_env(member("empty", 0), member(replicas=1), overrides=WARM)
    assert verdict() == ("False", "NoIdlePodsAvailable")
    pools.kubelet.heal()
    assert verdict() == ("True", "IdlePodsAvailable")
    pools.claim()
    assert (verdict(), pools.condition("Ready", ENV)[0]) == (("False", "NoIdlePodsAvailable"), "True")
    pools.world.patch(ENV, "e", spec={"clusters": [{"clusterID": "elsewhere"}]})
    assert verdict() == ("Unknown", "PoolsNotRead")

    informers = FakeInformers(pools.world.user)
    informers.settle(sandbox_kit(informers))
    assert pools.condition("SandboxAvailable", ENV) is None
