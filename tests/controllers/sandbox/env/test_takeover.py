"""Pools and statuses that another controller has written, under our CRDs and under ones like Agent-Sandbox's."""

import pytest

from controllers.sandbox import ENV, POOL, crds, owner_reference_for_env
from controllers.sandbox.cli.diff import diff
from controllers.sandbox.env.resources import reported_resources
from controllers.sandbox.handler import sandbox_kit
from controllers.sandbox.kinds import AGENT_NAME
from kit import Client
from kit.objects import deep_copy
from kit.testing import ControlPlane, FakeCluster
from tests.support.kinds import SECRET
from tests.support.sandbox import HASH, Sandboxes, env, invoke, member, pod
from tests.support.worlds import SteppedWorld, ThreadedWorld

HOLD = {"updateStrategy": {"autoUpdate": False}}
EXTRAS = {"gateway": {"enabled": True}, "defaultIdleTimeout": "1h", "podCreationImagePolicy": "PoolDefaultImage"}
RUNTIMES = [{"name": "r", "port": 1, "protocol": "TCP"}, {"name": "s", "protocol": "TCP"}]
THEIR_METADATA = {"labels": {"theirs": "1"}, "annotations": {"note": "n"}, "finalizers": ["test.example/hold"]}


def stricter_crds():
    """As in Agent-Sandbox's CRDs, a pool's maps merge key by key, and the status has a schema for resources."""
    template, env, pool = deep_copy(crds())
    spec, status = (
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][name]["properties"]
        for crd, name in ((pool, "spec"), (env, "status"))
    )
    spec["template"] = spec["gateway"] = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    amounts = {"type": "object", "additionalProperties": {"x-kubernetes-int-or-string": True, "pattern": "^[0-9]"}}
    cluster, group = status["clusters"]["items"]["properties"], status["scalingGroups"]["items"]["properties"]
    observed = cluster["observedMembers"]["items"]["properties"]
    observed["effectiveResources"] = {"type": "object", "properties": {"limits": amounts, "requests": amounts}}
    status["extra"] = cluster["extra"] = group["extra"] = observed["extra"] = {"type": "string"}
    return template, env, pool


@pytest.fixture(scope="module")
def strict_plane():
    with ControlPlane() as plane:
        plane.install(*stricter_crds())
        yield plane


@pytest.fixture(params=["fake", pytest.param("real", marks=pytest.mark.cluster)])
def strict(request, clock):
    if request.param == "fake":
        yield SteppedWorld(FakeCluster(*stricter_crds(), clock=clock))
    else:
        with ThreadedWorld(
            request.getfixturevalue("strict_plane"), request.function.__name__[-20:].replace("_", "")
        ) as world:
            yield world


def inherit(world, *members, verb="create", body=None, **fields):
    """A template, an env and its pool as another controller has left them. Ours is not running yet."""
    boxes, body = Sandboxes(world), body or pod()
    boxes.add_template(runtimes=RUNTIMES, template=body)
    owner = boxes.add_env(*members, **fields)
    spec = {"replicas": 5, "templateName": boxes.template_name, "idleImage": "idle:1", "template": body}
    metadata = THEIR_METADATA | {"ownerReferences": [owner_reference_for_env(owner)]}
    pool = world.new(POOL, "m", metadata=metadata, spec=spec | EXTRAS | {"runtimes": RUNTIMES})
    getattr(world.user, verb)(pool, field_manager="manager")
    return boxes, boxes.pool()


def start(boxes):
    boxes.world.start(sandbox_kit(boxes.world.informers))
    boxes.until()


def requests_of_a_resync(fake):
    since = len(fake.calls())
    fake.user.patch(fake.new(ENV, "e"), {"metadata": {"labels": {"touched": str(since)}}})
    fake.settle()
    return fake.requests(since)


@pytest.mark.parametrize("verb", ["create", "apply"])
def test_what_the_env_drops_goes_and_the_rest_stays_with_its_writers(world, verb):
    boxes, before = inherit(world, member(replicas=None), verb=verb, overrides=EXTRAS)
    world.user.patch(before, {"status": {"idleReplicas": 3}}, subresource="status")
    world.user.patch(before, {"spec": {"replicas": 7}}, field_manager="sandbox-pool-controller")
    start(boxes)

    boxes.edit_env(overrides=None)
    boxes.edit_template(runtimes=[{"name": "r"}])

    world.until(lambda: boxes.spec()["runtimes"] == [{"name": "r", "protocol": "TCP"}] and boxes.condition())
    after = boxes.pool()
    assert {name: after["spec"].get(name) for name in EXTRAS} == dict.fromkeys(EXTRAS) | {
        "podCreationImagePolicy": "IdleImage"
    }
    assert (after.uid, after["spec"]["replicas"], after["status"]) == (before.uid, 7, {"idleReplicas": 3})
    assert (after.labels["theirs"], after.annotations["note"]) == ("1", "n")
    assert after.metadata["finalizers"] == THEIR_METADATA["finalizers"]
    assert "replicas" not in world.user.extract(after, field_manager=AGENT_NAME)["spec"]


def test_a_field_that_was_dropped_before_the_move_goes_in_the_write_that_sets_the_hash(world):
    boxes, before = inherit(world)

    start(boxes)

    after = boxes.pool()
    assert (after.generation, "gateway" in after["spec"], HASH in after.labels) == (before.generation + 1, False, True)


def test_a_field_that_an_earlier_release_has_left_goes_without_a_new_hash(fake):
    boxes, _ = inherit(fake, overrides=EXTRAS)
    start(boxes)
    applied = fake.user.extract(boxes.pool(), field_manager=AGENT_NAME)
    del applied["spec"]["defaultIdleTimeout"]
    fake.restart()
    boxes.edit_env(overrides={"defaultIdleTimeout": None})
    before = fake.user.apply(applied, field_manager=AGENT_NAME).object

    start(boxes)

    assert (before["spec"].pop("defaultIdleTimeout"), boxes.spec()) == ("1h", before["spec"])
    assert requests_of_a_resync(fake) == []


@pytest.mark.parametrize(
    ("overrides", "reason", "follows"),
    [(HOLD, "AllMembersActive", {"maxUnavailable": "20%"}), ({"image": "Bad Image"}, "RenderFailed", None)],
    ids=["held", "failing"],
)
def test_a_held_or_failing_member_keeps_the_live_values(world, overrides, reason, follows):
    boxes, before = inherit(world, overrides=overrides)
    boxes.edit_template(idleImage="idle:2", runtimes=None)

    world.start(sandbox_kit(world.informers))

    boxes.until(reason)
    if follows:
        del before["spec"]["defaultIdleTimeout"]
    assert boxes.spec() == before["spec"] | {"replicas": 2} | (follows or {})


def test_a_field_that_only_a_third_manager_has_set_stays_and_costs_one_read(fake, stepped):
    stepped.add_template()
    stepped.add_env()
    stepped.until()
    since = len(fake.calls())

    fake.patch(POOL, "m", spec={"gateway": {"enabled": True}, "runtimes": [{"name": "theirs"}]})
    fake.settle()

    assert (fake.requests(since), requests_of_a_resync(fake)) == (["get sandboxpools"], [])
    stepped.edit_env(overrides={"gateway": {"enabled": True}})
    stepped.until()
    stepped.edit_env(overrides=None)
    stepped.until()
    assert "gateway" not in stepped.spec()


def test_a_pool_that_is_deleted_just_before_the_takeover_is_made_again(fake, stepped, clock):
    stepped.add_template()
    stepped.add_env(overrides=EXTRAS)
    stepped.until()
    fake.user.delete(stepped.pool())
    stepped.edit_env(overrides=None)

    while fake.kits[0].handler.informer.step():
        pass
    fake.kits[0].step()

    stepped.until()
    assert ("gateway" in stepped.spec(), stepped.warnings()) == (False, [])


@pytest.mark.parametrize("held", [{}, HOLD], ids=["following", "held"])
def test_diff_predicts_the_takeover(fake, mocker, held):
    mocker.patch.object(Client, "from_kubeconfig", return_value=Client(fake.user.transport))
    boxes, before = inherit(fake, overrides=EXTRAS)

    done = invoke(diff, env(template=boxes.template_name, overrides=held))

    removed = {line[3:].partition(":")[0] for line in done.stdout.splitlines() if line.startswith("-  ")}
    boxes.edit_env(overrides=dict.fromkeys(EXTRAS) | held)
    start(boxes)
    changed = {name for name in EXTRAS if boxes.spec().get(name) != before["spec"][name]}
    assert removed & EXTRAS.keys() == changed == ({"defaultIdleTimeout"} if held else EXTRAS.keys())


def test_a_key_that_the_template_drops_goes_from_a_map_that_merges(strict):
    boxes, _ = inherit(strict, body=pod(nodeSelector={"a": "1", "b": "2"}, hostNetwork=True), overrides=EXTRAS)
    start(boxes)

    boxes.edit_template(template={"spec": {"nodeSelector": {"b": None}, "hostNetwork": None}})

    assert strict.until(lambda: boxes.spec()["template"]["spec"] == pod(nodeSelector={"a": "1"})["spec"])


def test_a_held_pool_loses_the_reference_to_a_deleted_pull_secret(strict):
    secret = strict.create(SECRET, "ips-e")
    boxes, _ = inherit(strict, body=pod(imagePullSecrets=[{"name": "ips-e"}]), overrides=HOLD | EXTRAS)
    start(boxes)

    strict.user.delete(secret)

    assert strict.until(lambda: boxes.spec()["template"] == pod())


def test_the_status_has_strings_for_quantities_and_keeps_what_others_wrote(strict):
    boxes, body = Sandboxes(strict), pod()
    body["spec"]["containers"][0]["resources"] = {"limits": {"cpu": 0.5, "memory": "lots"}, "request": {"cpu": 1}}
    boxes.add_template(template=body)
    boxes.add_env(member(config={"instanceType": "c5"}))
    start(boxes)
    status = boxes.env()["status"]
    [local], [group] = status["clusters"], status["scalingGroups"]
    [observed] = local["observedMembers"]
    assert observed["effectiveResources"] == {"limits": {"cpu": "500m"}}

    observed |= {"saturatedUntil": "2030-01-01T00:00:00Z", "autoscalingEnabled": True, "scaleUpHeadroom": 0}
    status["extra"] = local["extra"] = group["extra"] = observed["extra"] = "theirs"
    strict.user.patch(boxes.env(), {"status": status}, subresource="status")
    boxes.set_members(member(config={}))
    boxes.until()

    after = boxes.env()["status"]
    del observed["instanceType"]
    local["lastSnapshotTime"] = after["clusters"][0]["lastSnapshotTime"]
    assert after == status | {"conditions": after["conditions"]}
    if isinstance(strict, SteppedWorld):
        strict.advance(10)
        assert requests_of_a_resync(strict) == []


@pytest.mark.parametrize(
    ("given", "reported"),
    [
        (
            {"requests": {"a": 2, "b": 1e-5, "c": "0.5", "d": 2**31}},
            {"requests": {"a": "2", "b": "1e-05", "c": "0.5", "d": "2147483648"}},
        ),
        ({"limits": {"a": True, "b": None, "c": {}, "d": ""}, "requests": []}, {"limits": {}}),
        ({"claims": [{"name": "a", "x": 1}, {"name": "a"}, {"name": 1}, 2]}, {"claims": [{"name": "a"}]}),
        ({"limits": {f"vendor.example/{number}": "1" for number in range(50)}}, None),
        ("lots", None),
    ],
)
def test_only_valid_resources_are_reported(given, reported):
    assert reported_resources(given) == reported
