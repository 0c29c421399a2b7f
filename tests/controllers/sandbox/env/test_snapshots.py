"""Members in which Agent-Sandbox has stored its render."""

import pytest

from controllers.sandbox import TEMPLATE
from controllers.sandbox.cli.diff import diff
from controllers.sandbox.env.normal_form import normal_form
from controllers.sandbox.handler import sandbox_kit
from kit import Client
from kit.objects import deep_copy, find_condition
from tests.support.kinds import SECRET
from tests.support.sandbox import HASH, Sandboxes, invoke, member, pod, template

THEIRS = "0badc0de"
HOLD = {"updateStrategy": {"autoUpdate": False}}
OVERRIDES = {"defaultIdleTimeout": "1h", "gateway": {"enabled": False}}
WAY_OUT = "run the controller with --refresh-snapshots or remove the member's spec.template"


def written(image="app:1"):
    """A Pod template as a user writes it."""
    main = {
        "name": "main",
        "image": image,
        "args": [],
        "tty": False,
        "env": [
            {"name": "A", "value": ""},
            {"name": "B", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
        ],
        "resources": {"limits": {"cpu": 0.5, "memory": "2048Mi"}, "requests": {}},
        "readinessProbe": {"grpc": {"port": 1}, "initialDelaySeconds": 0},
    }
    volumes = [{"name": "v", "emptyDir": {"sizeLimit": "0.5Gi"}}]
    return {"spec": {"containers": [main, {"name": "side", "image": "side:1"}], "volumes": volumes, "hostPID": False}}


def stored(template_name, **fields):
    """The member after Go has encoded the render of that template, and a plugin has added to it."""
    main = {
        "name": "main",
        "image": "app:1",
        "env": [
            {"name": "A"},
            {"name": "B", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu", "divisor": "0"}}},
        ],
        "resources": {"limits": {"cpu": "500m", "memory": "2Gi"}},
        "readinessProbe": {"grpc": {"port": 1, "service": None}},
    }
    body = {
        "metadata": {"creationTimestamp": None, "labels": {HASH: THEIRS, "quota": "q"}, "annotations": {"entry": "7"}},
        "spec": {
            "containers": [main, {"name": "side", "image": "side:1", "resources": {}}],
            "volumes": [{"name": "v", "emptyDir": {"sizeLimit": "512Mi"}}],
        },
    }
    spec = {"replicas": 2, "templateName": template_name, "idleImage": "idle:1", "template": body}
    spec |= {"defaultIdleTimeout": "1h0m0s", "gateway": {}, "maxUnavailable": "20%"}
    return member(spec=spec, metadata={"labels": {HASH: THEIRS}}, **fields)


def start(world, *, refresh=False):
    boxes = Sandboxes(world)
    boxes.add_template(template=written())
    boxes.add_env(stored(boxes.template_name), overrides=OVERRIDES)
    world.start(sandbox_kit(world.informers, refresh_snapshots=refresh))
    boxes.until()
    return boxes


def consistency(boxes):
    found = find_condition(boxes.env()["status"], "TemplateConsistent")
    return found["status"], found["reason"], found["message"]


def image(boxes):
    return boxes.spec()["template"]["spec"]["containers"][0]["image"]


def hashes(boxes):
    return {boxes.pool().labels[HASH], boxes.spec()["template"]["metadata"]["labels"][HASH]}


def test_a_snapshot_stays_frozen_and_the_condition_says_when_it_is_behind(world):
    boxes = start(world)
    before = boxes.pool()
    assert consistency(boxes)[:2] == ("True", "TemplatesMatch")

    boxes.edit_template(template=written("app:2"))

    world.until(lambda: consistency(boxes)[:2] == ("False", "SnapshotOutdated"))
    assert consistency(boxes)[2] == (
        'member "m": its snapshot is behind the template in spec.template.spec.containers[0].image; '
        f"to make it follow, {WAY_OUT}"
    )
    assert (boxes.pool(), boxes.condition()) == (before, "AllMembersActive")

    boxes.set_members(member())
    boxes.until()
    assert (image(boxes), consistency(boxes)[0]) == ("app:2", "True")


def test_the_flag_changes_the_hash_only_when_an_idle_pod_would_differ(world):
    boxes = start(world)
    before = boxes.spec()

    world.restart()
    boxes.edit_env(mode="OnDemandJob")
    world.start(sandbox_kit(world.informers, refresh_snapshots=True))
    boxes.until()
    assert (boxes.spec(), hashes(boxes)) == (before, {THEIRS})

    boxes.edit_template(template=written("app:2"))
    world.until(lambda: image(boxes) == "app:2")
    assert hashes(boxes) == {THEIRS}

    boxes.edit_template(idleImage="idle:2")
    world.until(lambda: boxes.spec()["idleImage"] == "idle:2")
    [ours] = hashes(boxes) - {THEIRS}
    assert boxes.spec()["template"]["metadata"] == {"labels": {HASH: ours, "quota": "q"}, "annotations": {"entry": "7"}}
    assert (boxes.pool().labels[HASH], consistency(boxes)[0]) == (ours, "True")


def test_with_the_flag_a_new_pull_secret_replaces_idle_pods(fake):
    boxes = start(fake, refresh=True)

    fake.create(SECRET, "ips-e")
    fake.settle()

    assert (THEIRS in hashes(boxes), boxes.spec()["template"]["spec"]["imagePullSecrets"]) == (
        False,
        [{"name": "ips-e"}],
    )


@pytest.mark.parametrize(
    ("overrides", "has_template", "reason"),
    [
        ({}, False, "TemplateNotFound"),
        ({"image": "Bad Image"}, True, "RenderFailed"),
        (HOLD, True, "AllMembersActive"),
        (HOLD, False, "AllMembersActive"),
    ],
    ids=["no template", "a bad override", "held", "held with no template"],
)
def test_a_pool_that_has_followed_never_falls_back_to_its_snapshot(fake, overrides, has_template, reason):
    boxes = start(fake, refresh=True)
    boxes.edit_template(template=written("app:2"), idleImage="idle:2")
    fake.settle()
    before = boxes.spec()

    boxes.edit_env(overrides=overrides)
    if not has_template:
        fake.user.delete(TEMPLATE.new(boxes.template_name))

    boxes.until(reason)
    assert (boxes.spec(), consistency(boxes)[0]) == (before, "True")


def test_with_the_flag_a_held_snapshot_and_a_hand_written_one_stay_frozen(fake):
    boxes = Sandboxes(fake)
    boxes.add_template(template=written("app:2"))
    by_hand = {"idleImage": "idle:0", "template": pod("old:1"), "templateName": boxes.template_name}
    boxes.add_env(stored(boxes.template_name, config=HOLD), member("by-hand", spec=by_hand), overrides=OVERRIDES)

    fake.start(sandbox_kit(fake.informers, refresh_snapshots=True))

    assert (image(boxes), hashes(boxes), boxes.spec("by-hand")["template"]) == ("app:1", {THEIRS}, pod("old:1"))
    assert consistency(boxes)[2].startswith('member "m": ')
    assert consistency(boxes)[2].endswith(f"set updateStrategy.autoUpdate to true, and {WAY_OUT}")


def test_without_the_flag_a_snapshot_needs_neither_its_template_nor_valid_overrides(fake):
    boxes = start(fake)
    before = boxes.pool()

    boxes.edit_env(overrides={"image": "Bad Image"})
    boxes.until()
    assert 'cannot follow the template: overrides.image "Bad Image"' in consistency(boxes)[2]

    fake.user.delete(TEMPLATE.new(boxes.template_name))
    boxes.until()
    assert (boxes.pool(), consistency(boxes)[0]) == (before, "True")


def test_diff_warns_of_a_snapshot_that_would_be_behind_and_shows_what_the_flag_does(fake, mocker):
    mocker.patch.object(Client, "from_kubeconfig", side_effect=lambda *_, **__: Client(fake.user.transport))
    boxes = start(fake)
    same, newer = (template(boxes.template_name, template=written(each)) for each in ("app:1", "app:2"))

    quiet, frozen, refreshed = invoke(diff, same), invoke(diff, newer), invoke(diff, newer, flags="--refresh-snapshots")

    assert (quiet.exit_code, quiet.output, frozen.exit_code, frozen.stdout) == (0, "", 0, "")
    assert frozen.stderr.startswith('sandbox-controller: warning: SandboxEnv default/e: SnapshotOutdated: member "m"')
    assert WAY_OUT in frozen.stderr
    assert (refreshed.exit_code, "image: app:2" in refreshed.stdout, "warning" in refreshed.stderr) == (1, True, False)


@pytest.mark.parametrize(
    "fields",
    [
        {"automountServiceAccountToken": False},
        {"securityContext": {"runAsUser": 0}},
        {"nodeSelector": {"spot": ""}},
        {"topologySpreadConstraints": [{"labelSelector": {}}]},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_a_zero_value_that_means_something_is_a_difference(fields):
    plain = {"template": pod(topologySpreadConstraints=[{}])}
    changed = deep_copy(plain)
    changed["template"]["spec"] |= fields

    assert normal_form(changed) != normal_form(plain)
