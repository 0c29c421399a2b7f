"""What `diff` foretells is what the controller then does."""

import json

import pytest
from click.testing import CliRunner

from controllers.sandbox import ENV, POOL
from controllers.sandbox.cli.diff import _shown, diff
from controllers.sandbox.cli.files import Files
from controllers.sandbox.cli.predicted_state import after_applying
from controllers.sandbox.settings import Settings
from kit import Client
from kit.files import difference, to_yaml
from tests.support.kinds import SECRET
from tests.support.sandbox import env, invoke, member, pod, segment, template

HOLD = {"updateStrategy": {"autoUpdate": False}}


class Desk:
    """A user with files, for a cluster with the envs e, held and other."""

    def __init__(self, world, boxes):
        self.world, self.boxes = world, boxes
        self.apply(self.template(runtimes=[{"name": "r", "port": 1}], metadata={"labels": {"old": "1"}}))
        self.apply(self.env(member(), member("free", None), overrides={"podCreationImagePolicy": "PoolDefaultImage"}))
        self.apply(self.env(member("held"), name="held", overrides=HOLD))
        self.apply(self.env(member("frozen", spec={"idleImage": "idle:0", "template": pod()}), name="other"))
        boxes.until(), boxes.until(name="held"), boxes.until("Inconsistent", name="other")
        world.patch(POOL, "free", spec={"replicas": 7}, metadata={"labels": {"theirs": "1"}})
        world.user.patch(self.template(), {"metadata": {"labels": {"flux": "1"}}})
        world.until(lambda: all("flux" in boxes.pool(name).labels for name in ("m", "free", "held")))

    def template(self, **fields):
        return template(self.boxes.template_name, **fields)

    def env(self, *members, **fields):
        return env(*members, namespace=self.world.namespace, **{"template": self.boxes.template_name} | fields)

    def apply(self, obj):
        self.world.user.apply(obj, field_manager="kubectl")

    def pools(self):
        found = {each.key: _shown(each) for each in self.world.list(POOL)}
        return json.loads(json.dumps(found))

    def diff(self, *objects, flags=""):
        return invoke(diff, *objects, flags=flags)


@pytest.fixture
def desk(world, boxes, mocker):
    mocker.patch.object(Client, "from_kubeconfig", side_effect=lambda *_, **__: Client(world.user.transport))
    return Desk(world, boxes)


def changed_lines(text):
    return sorted(line for line in text.splitlines() if line[0] in "+-" and line[:3] not in ("+++", "---"))


CHANGES = {
    "a template": lambda desk: [desk.template(idleImage="idle:2", runtimes=[{"name": "s"}, {"name": "r"}])],
    "an env": lambda desk: [desk.env(member(replicas=3), member("free", None), overrides={"gateway": {"a": 1}})],
    "a pull Secret": lambda desk: [SECRET.new("ips-held", namespace=desk.world.namespace)],
    "a member that moves": lambda desk: [desk.env(member("free", None), name="held"), desk.env(member())],
}


@pytest.mark.parametrize("change", CHANGES)
def test_it_shows_what_the_controller_then_does(world, desk, change):
    objects, before = CHANGES[change](desk), desk.pools()

    done = desk.diff(*objects)

    assert (done.exit_code, desk.pools()) == (1, before)
    for obj in objects:
        desk.apply(obj)

    def what_happened():
        after = desk.pools()
        # A pool that moves is deleted, and another is made.
        pairs = [(before.get(key), after.get(key)) for key in before | after]
        owners = [[each and each["metadata"]["ownerReferences"] for each in pair] for pair in pairs]
        split = [
            [pair] if a == b else [(pair[0], None), (None, pair[1])] for pair, (a, b) in zip(pairs, owners, strict=True)
        ]
        return "\n".join(filter(None, (difference(*pair, "", "") for each in split for pair in each)))

    default = "+  podCreationImagePolicy: IdleImage"  # of a new pool, which is shown as it is sent
    world.until(lambda: set(changed_lines(what_happened())) | {default} == set(changed_lines(done.stdout)) | {default})
    world.until(lambda: desk.diff(*objects).exit_code == 0)


@pytest.mark.parametrize("world", ["fake"], indirect=True)
class TestOnTheFake:
    def test_it_only_lists_and_colours_when_asked(self, world, desk):
        earlier = len(world.cluster.calls("user"))

        done = desk.diff(desk.env(member(replicas=3), member("new")), flags="--color always")

        assert {call.verb for call in world.cluster.calls("user")[earlier:] if call.resource} == {"list"}
        assert {"\x1b[31m-  replicas: 2\x1b[0m", "\x1b[32m+  replicas: 3\x1b[0m"} < set(done.stdout.splitlines())
        assert done.stderr == "sandbox-controller: pools: 1 to create, 1 to change, 1 to delete\n"

    def test_a_template_that_breaks_a_live_env_is_a_failure(self, desk):
        done = desk.diff(desk.template(idleImage="app:1"))

        assert (done.exit_code, done.stdout) == (2, "")
        assert 'SandboxEnv default/e: RenderFailed: members "m", "free": idleImage "app:1" must differ' in done.stderr

    def test_a_fault_that_a_live_env_has_already_is_a_warning(self, world, desk):
        desk.apply(desk.env(member("x"), name="broken", overrides={"image": "B"}))
        world.settle()

        done = desk.diff(desk.template(idleImage="idle:2"))

        assert (done.exit_code, "warning: SandboxEnv default/broken: RenderFailed" in done.stderr) == (1, True)

    def test_a_wrong_cluster_id_or_an_unreadable_template_shows_no_change(self, desk):
        wrong_id = desk.diff(desk.env(clusters=[segment(), segment(cluster="x")]), flags="--local-cluster-id x")
        unreadable = desk.diff(desk.template(version=2), desk.env())

        assert [(each.exit_code, each.stdout) for each in (wrong_id, unreadable)] == [(2, ""), (2, "")]
        assert "ClusterIDChanged" in wrong_id.stderr


SLOW, HOT = {"defaultIdleTimeout": "1m"}, {"image": "hot:1"}


FILES = {
    "dropped": {},
    "emptied": {"overrides": {}},
    "kept": {"overrides": SLOW, "metadata": {"labels": {}}},
    "null": {"overrides": {"image": None}},
}
WAYS = [(first, name) for first in ("apply", "create", "apply --server-side") for name in FILES]


@pytest.mark.parametrize(("first", "file"), WAYS[:-1])  # the server refuses a null in a server-side apply
def test_a_file_is_merged_as_the_real_kubectl_would(real, first, file):
    ours = {"namespace": real.namespace, "metadata": {"labels": {"old": "1"}}}
    real.plane.kubectl(*first.split(), "-f-", input=to_yaml(env(overrides=SLOW, **ours)))
    patch = {"metadata": {"labels": {"theirs": "1"}}, "spec": {"overrides": HOT}}
    real.user.patch(real.new(ENV, "e"), patch, field_manager="kubectl-patch")
    extra = env(member("theirs"), namespace=real.namespace)
    real.user.apply(extra | {"spec": {"clusters": extra["spec"]["clusters"]}}, field_manager="kubectl-other")
    text = to_yaml(env(namespace=real.namespace, **FILES[file]))

    with CliRunner().isolation(input=text):
        [foretold], _ = after_applying(Files(["-"], "", Settings(), recursive=False), real.user, pull_secret=False)
    again = first.replace("create", "apply").split()
    stored = json.loads(
        real.plane.kubectl(*again, *["--force-conflicts"] * (len(again) > 1), "-f-", "-o=json", input=text)
    )

    assert (foretold["spec"], dict(foretold.labels)) == (stored["spec"], stored["metadata"].get("labels", {}))
