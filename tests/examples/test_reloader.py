"""The reloader: stepped on both clusters, in the simulation, and as a command with its own role."""

import base64
import os
import subprocess
import sys

from examples.reloader.pipelines import OPT_IN, STAMP, WORKLOADS, reloader
from kit.runtime.facade import core_of
from kit.testing import SETTLE, Simulation, wait_for
from tests.support.kinds import CONFIG_MAP, ROOT, SECRET, printed_role

DEPLOYMENT = WORKLOADS[0]
KEY = "k" * 32
USES = {
    "env": {
        "env": [{"name": "A", "value": "1"}, {"name": "B", "valueFrom": {"configMapKeyRef": {"name": "c", "key": "a"}}}]
    },
    "env-secret": {"env": [{"name": "B", "valueFrom": {"secretKeyRef": {"name": "c", "key": "a"}}}]},
    "from": {"envFrom": [{"configMapRef": {"name": "c"}}]},
    "from-secret": {"envFrom": [{"secretRef": {"name": "c"}}]},
    "volume": {"volumes": [{"name": "v", "configMap": {"name": "c"}}]},
    "volume-secret": {"volumes": [{"name": "v", "secret": {"secretName": "c"}}]},
    "projected": {"volumes": [{"name": "v", "projected": {"sources": [{"configMap": {"name": "c"}}]}}]},
    "projected-secret": {"volumes": [{"name": "v", "projected": {"sources": [{"secret": {"name": "c"}}]}}]},
    "init": {"initContainers": [{"name": "i", "image": "i:1", "envFrom": [{"configMapRef": {"name": "c"}}]}]},
}


def build(informers):
    return reloader(informers, KEY.encode())


def workload(scene, name, kind=DEPLOYMENT, *, opted="true", **uses):
    container = {"name": "app", "image": "app:1"} | {key: uses.pop(key) for key in ("env", "envFrom") if key in uses}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container], **uses}}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return scene.create(kind, name, metadata={"annotations": {OPT_IN: opted}}, spec=spec)


def stamps(scene):
    found = (each for kind in WORKLOADS for each in scene.list(kind))
    return {each.name: each["spec"]["template"]["metadata"].get("annotations", {}).get(STAMP) for each in found}


def rolled_by(world, edit):
    before = stamps(world)
    edit()
    world.settle()
    return sorted(name for name, stamp in stamps(world).items() if stamp != before.get(name))


def secret(text):
    return {"a": base64.b64encode(text.encode()).decode()}


def test_a_change_rolls_just_the_workloads_that_use_it_and_a_restart_rolls_none(any_world):
    world = any_world
    world.create(CONFIG_MAP, "c", data={"a": "1"})
    world.create(SECRET, "c", data=secret("1"))
    for number, (name, uses) in enumerate(USES.items()):
        workload(world, name, WORKLOADS[number % 3], **uses)
    workload(world, "out", opted="false", **USES["from"])

    assert rolled_by(world, lambda: world.add(build)) == sorted(USES)
    of_secret = sorted(name for name in USES if "secret" in name)
    assert rolled_by(world, lambda: world.patch(SECRET, "c", data=secret("2"))) == of_secret
    assert rolled_by(world, lambda: world.patch(CONFIG_MAP, "c", binaryData={"b": "AA=="})) == sorted(
        {*USES} - {*of_secret}
    )

    sent = len(world.calls())
    world.patch(CONFIG_MAP, "c", metadata={"labels": {"a": "1"}})
    world.settle()
    world.restart()
    world.settle()
    assert {call.verb for call in world.calls()[sent:] if call.resource} == {"list", "watch"}


def test_opting_out_leaves_the_template_as_it_was(any_world):
    before = workload(any_world, "a")
    any_world.add(build)
    any_world.settle()
    assert stamps(any_world)["a"]

    any_world.patch(DEPLOYMENT, "a", metadata={"annotations": None})
    any_world.settle()

    assert any_world.find(DEPLOYMENT, "a")["spec"] == before["spec"]


def test_what_a_pod_cannot_start_without_rolls_nothing_by_being_absent(fake_world):
    world = fake_world
    workload(world, "needs", **USES["from"])
    workload(world, "optional", envFrom=[{"configMapRef": {"name": "c", "optional": True}}])

    assert rolled_by(world, lambda: world.add(build)) == ["optional"]
    assert rolled_by(world, lambda: world.create(CONFIG_MAP, "c", data={"a": "1"})) == ["needs", "optional"]
    assert rolled_by(world, lambda: world.delete(CONFIG_MAP, "c")) == ["optional"]
    assert rolled_by(world, world.restart) == []
    assert rolled_by(world, lambda: world.create(CONFIG_MAP, "c", data={"a": "1"})) == ["optional"]


def test_secret_data_is_in_no_cache_and_no_view(fake_world):
    data = secret("hunter2")
    fake_world.create(SECRET, "c", data=data, metadata={"annotations": {"last-applied": data["a"]}})
    workload(fake_world, "a", **USES["from-secret"])
    fake_world.add(build)
    fake_world.settle()

    records = [record for each in core_of(fake_world.informers).informers() for record in each.store.records()]

    assert {record.decode()["kind"] for record in records} == {"Secret", "Digest", "Deployment"}
    assert [record for record in records if data["a"].encode() in record.data or b"hunter2" in record.data] == []


def test_a_stamp_depends_on_the_key_and_on_the_namespace(fake_world):
    for namespace in ("default", "other"):
        fake_world.namespace = namespace
        fake_world.create(SECRET, "c", data=secret("same"))
        workload(fake_world, "a", **USES["from-secret"])
    found = set()

    for key in (b"one", b"another"):
        fake_world.restart()
        fake_world.kits += reloader(fake_world.informers, key)
        fake_world.settle()
        for fake_world.namespace in ("default", "other"):
            found.add(stamps(fake_world)["a"])

    assert len(found) == 4


def test_it_passes_the_simulation():
    def scenario(user):
        user.create(CONFIG_MAP, "c", data={"a": "1"})
        user.create(SECRET, "c", data=secret("1"))
        workload(user, "web", **USES["from"])
        workload(user, "db", WORKLOADS[1], envFrom=[{"secretRef": {"name": "c", "optional": True}}])
        yield
        user.patch(CONFIG_MAP, "c", data={"a": "2"})
        yield SETTLE
        user.patch(DEPLOYMENT, "web", spec={"replicas": 2})
        workload(user, "leaver", **USES["from"])
        yield
        user.patch(DEPLOYMENT, "leaver", metadata={"annotations": None})

    assert Simulation(build, scenario).run(seeds=50) > 100


def test_the_command_with_its_own_role(real, control_plane):
    kubeconfig = control_plane.service_account("reloader", role=printed_role("-m", "examples.reloader"))
    command = [sys.executable, "-m", "examples.reloader", "--kubeconfig", kubeconfig, "--namespace", real.namespace]
    command += ["--metrics-bind-address=0", "--health-probe-bind-address=0"]
    real.create(CONFIG_MAP, "c", data={"a": "1"})
    workload(real, "a", **USES["from"])

    with subprocess.Popen(command, cwd=ROOT, env=os.environ | {"RELOADER_KEY": KEY}, stderr=subprocess.PIPE) as process:
        try:
            first = wait_for(lambda: stamps(real)["a"])
            real.patch(CONFIG_MAP, "c", data={"a": "2"})
            wait_for(lambda: stamps(real)["a"] != first)
            real.patch(DEPLOYMENT, "a", metadata={"annotations": None})
            wait_for(lambda: stamps(real)["a"] is None)
        finally:
            process.terminate()
        log = process.communicate()[1].decode()

    assert (process.returncode, "ERROR" in log or "WARNING" in log) == (0, False), log
