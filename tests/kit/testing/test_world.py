"""Through the plugin's own fixtures. Each test on `any_world` runs on the fake and on the real cluster."""

import subprocess
import sys
import threading

import pytest

from events import Event
from kit import ControllerHandler, ControllerKit, Result
from kit.runtime import ApiError, KindNotServedError
from kit.testing import FakeWorld, RealWorld
from tests.support.kinds import CONFIG_MAP, GLOBAL_THING, ROOT, THING, all_crds

RED = """
apiVersion: test.example/v1
kind: Thing
metadata: {name: a}
spec: {text: red}
"""


class Copier(ControllerHandler):
    agent_name, kind = "copier", THING

    def __init__(self, client):
        self.client, self.times = client, []

    def sync(self, thing):
        self.times.append(round(self.client.clock.monotonic(), 3))
        changed = self.client.apply(
            CONFIG_MAP.new(thing.name, data={"text": thing["spec"]["text"]}), owner=thing
        ).changed
        return Result(changed, requeue_after=thing["spec"].get("number"))


def copier(informers):
    return ControllerKit(Copier(informers.client), informers.client, informers.informer(THING), [CONFIG_MAP])


@pytest.fixture
def world(any_world):
    if isinstance(any_world, FakeWorld):
        any_world.install(*all_crds())
    any_world.add(copier)
    any_world.load(RED)
    return any_world


def test_a_whole_life_with_no_thread(world):
    threads = threading.active_count()
    world.settle()
    world.assert_has(CONFIG_MAP, "a", data={"text": "red"}, metadata={"labels": None})
    world.assert_events(world.find(THING, "a"), "Synced")
    world.assert_writes("patch configmaps a")

    world.restart()
    world.settle()
    world.assert_writes()

    world.delete(THING, "a")
    world.settle()
    world.assert_absent(CONFIG_MAP, "a")
    assert threading.active_count() <= threads


def test_watch_events_can_be_held_back(world):
    world.settle()
    world.hold(THING)
    world.load(RED.replace("red", "blue"))
    world.settle()
    world.assert_has(CONFIG_MAP, "a", data={"text": "red"})

    world.release(THING)
    world.settle()

    world.assert_has(CONFIG_MAP, "a", data={"text": "blue"})


def test_one_sync_raises_what_the_handler_raises(world):
    world.create(THING, "other", spec={"text": "x"})
    world.fail("patch configmaps a", 403)

    with pytest.raises(ApiError, match="403"):
        world.sync(THING, "a")

    assert world.list(CONFIG_MAP) == []


def test_the_clock_stops_at_each_retry_and_requeue(world):
    world.patch(THING, "a", spec={"number": 600})
    world.fail("patch", times=2)

    world.advance(1300)

    assert sorted(set(world.kits[0].handler.times)) == [0, 0.005, 0.015, 600.015, 1200.015]


def test_a_lost_reply_takes_effect(world):
    world.fail("patch configmaps", "lost reply")

    world.settle()

    world.assert_has(CONFIG_MAP, "a")
    world.assert_events(world.find(THING, "a"))


def test_what_is_cluster_scoped_does_not_outlive_a_real_world(control_plane):
    with RealWorld(control_plane) as world:
        world.create(GLOBAL_THING, "of-one-test", spec={}, metadata={"finalizers": ["test.example/hold"]})

    assert "of-one-test" not in control_plane.kubectl("get", "globalthings")


def test_default_stands_for_the_worlds_namespace(world):
    world.load(RED.replace("{name: a}", "{name: b, namespace: default}"))

    world.settle()

    world.assert_has(CONFIG_MAP, "b")


def test_a_create_can_be_failed_by_its_name(fake):
    fake.fail("create configmaps b")
    fake.client.create(fake.new(CONFIG_MAP, "a"))

    with pytest.raises(ApiError):
        fake.client.create(fake.new(CONFIG_MAP, "b"))


def test_a_hook_that_raises_fails_the_test(fake, mocker):
    mocker.patch.object(Copier, "on_controlled_object_update", side_effect=KeyError("typo"))
    fake.add(copier)
    fake.load(RED)

    with pytest.raises(KeyError, match="typo"):
        fake.settle()


def test_a_handler_that_makes_ever_more_objects_fails_the_test(fake, mocker):
    mocker.patch("kit.testing.informers.MOST_KEYS", 20)
    mocker.patch.object(
        Copier, "sync", lambda self, obj: bool(self.client.apply(fake.new(THING, f"{obj.name}x", spec={})))
    )
    fake.add(copier)
    fake.load(RED)

    with pytest.raises(AssertionError, match="among 21 keys"):
        fake.settle()


def test_load_takes_files_folders_lists_and_crds_and_sets_status(fake_world, tmp_path):
    (tmp_path / "1.yaml").write_bytes((ROOT / "examples/widget-crd.yaml").read_bytes())
    (tmp_path / "2.json").write_text(
        '{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": {}}'
    )
    (tmp_path / "notes.txt").write_text("not an object")
    listed = """---
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: d, namespace: other, uid: old}
    spec:
      selector: {matchLabels: {app: d}}
      template: {metadata: {labels: {app: d}}, spec: {containers: [{name: d, image: d}]}}
    status: {replicas: 2}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {day: 2026-01-02}}
---
"""
    _, widget, deployment, config_map = fake_world.load(tmp_path, listed)

    assert (widget.key, deployment.key, deployment["status"]) == ("default/w", "other/d", {"replicas": 2})
    assert config_map["data"] == {"day": "2026-01-02"}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("# nothing", "there is no object in .*objects.yaml"),
        (RED.replace("Thing", "Thnig"), "while loading Thnig a from .*objects.yaml, line 2"),
        ("a: b\n\tc", "objects.yaml, line 2: not valid YAML"),
        (f"{RED}---\nkind: Thing", "line 7: the object has no apiVersion"),
    ],
)
def test_a_file_that_is_wrong_is_named_and_none_of_it_is_loaded(fake, tmp_path, text, problem):
    (tmp_path / "objects.yaml").write_text(text)

    with pytest.raises((ValueError, KindNotServedError), match=problem):
        fake.load(tmp_path / "objects.yaml")
    assert fake.list(THING) == []


@pytest.mark.parametrize(
    ("assertion", "told"),
    [
        (
            lambda world: world.assert_has(CONFIG_MAP, "a", data={"text": "blue"}),
            "ConfigMap default/a is not as expected\n--- expected\n+++ found\n"
            "@@ -1,2 +1,2 @@\n data:\n-  text: blue\n+  text: red",
        ),
        (
            lambda world: world.assert_has(CONFIG_MAP, "a", metadata={"ownerReferences": []}),
            "+  - apiVersion: test.example/v1",
        ),
        (lambda world: world.assert_has(CONFIG_MAP, "b"), "there is no ConfigMap b (there are: a)"),
        (lambda world: world.assert_absent(CONFIG_MAP, "a"), "ConfigMap default/a exists"),
        (lambda world: world.assert_writes("delete configmaps a"), "-- delete configmaps a\n+- patch configmaps a"),
        (
            lambda world: world.assert_events(world.find(THING, "a"), Event("Normal", "Synced", "done")),
            "-- Normal Synced, done\n+- Normal Synced, Thing synced successfully",
        ),
        (lambda world: (world.fail("delete"), world.__exit__(None)), "never made the call 'delete' that was to fail"),
    ],
)
def test_a_failed_assertion_shows_what_differs(fake, assertion, told):
    fake.add(copier)
    fake.load(RED)
    fake.settle()

    with pytest.raises(AssertionError) as caught:
        assertion(fake)

    assert told in str(caught.value)


def test_a_handler_that_never_settles_fails_with_the_writes_that_repeat(fake, mocker):
    mocker.patch.object(
        Copier, "sync", lambda self, obj: bool(self.client.patch(obj, {"spec": {"number": obj.generation}}))
    )
    fake.add(copier)
    fake.load(RED)

    with pytest.raises(AssertionError) as caught:
        fake.settle()

    first, *report = str(caught.value).splitlines()
    assert first == "copier does not settle: it has synced default/a 100 times."
    assert "each sync writes a new value to spec.number of Thing default/a" in "".join(report)
    assert "    write    updated Thing default/a (spec.number)" in report


def test_another_project_gets_the_fixtures_and_can_leave_out_the_real_cluster(tmp_path):
    (tmp_path / "test_it.py").write_text("def test_it(any_world):\n    assert any_world.namespace == 'default'\n")

    command = [sys.executable, "-m", "pytest", "-q", "--strict-markers", "-m", "not cluster"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120).stdout

    assert "1 passed, 1 deselected" in printed


def test_the_events_of_an_object_that_is_only_named(fake_world):
    fake_world.install(*all_crds())
    fake_world.add(
        lambda informers: ControllerKit(Copier(informers.client), informers.client, informers.informer(THING))
    )
    fake_world.load(RED)
    fake_world.settle()

    fake_world.assert_events(fake_world.new(THING, "a"), "Synced")
    with pytest.raises(AssertionError, match="there is no Thing b"):
        fake_world.assert_events(fake_world.new(THING, "b"))


def test_the_keys_of_a_map_come_back_sorted(any_world):
    any_world.create(CONFIG_MAP, "keys", data={"z": "1", "a": "1"})

    assert list(any_world.patch(CONFIG_MAP, "keys", data={"m": "1"})["data"]) == ["a", "m", "z"]
