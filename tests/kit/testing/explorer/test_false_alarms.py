"""Correct controllers whose runs differ from each other, or that leave something undone on purpose."""

import hashlib
import itertools
import json
import secrets
from contextlib import suppress

import pytest

from kit import PermanentError, Result
from kit.kinds import CONFIG_MAP, DEPLOYMENT, JOB, POD, SECRET, SERVICE
from kit.objects import set_condition, timestamp
from kit.runtime import NotFoundError
from tests.support.exploring import FLAG, TEXT, explored, report_of, rules, workload

TICKS = itertools.count()


def config(client, app, **data):
    client.apply(CONFIG_MAP.new(app.name, data=data), owner=app)


def find(client, kind, name="a"):
    with suppress(NotFoundError):
        return client.get(kind, name, namespace="default")
    return None


def test_a_password_and_its_hash():
    def sync(client, app):
        wanted = SECRET.new("a", stringData={"password": secrets.token_hex()})
        password = client.apply(wanted, owner=app, create_only=True).object["data"]["password"]
        marks = {"password": hashlib.sha256(password.encode()).hexdigest()}
        client.apply(workload(DEPLOYMENT, app, image=app["spec"]["image"], annotations=marks), owner=app)

    assert explored(sync, {"image": "app:1"}).runs_with_faults > 10


def test_a_random_name():
    def sync(client, app):
        names = [each.name for each in client.list(CONFIG_MAP, namespace="default")]
        client.apply(CONFIG_MAP.new(names[0] if names else f"a-{secrets.token_hex(4)}", data=app["spec"]), owner=app)

    assert explored(sync, {"note": "x"}).varied == ["spec.note"]


@pytest.mark.parametrize(
    "stamp",
    [
        lambda client, app: timestamp(client.clock.time()),
        lambda client, app: str(client.clock.time()),
        lambda client, app: str(next(TICKS) // 20),
        lambda client, app: f"version {app.resource_version}",
        lambda client, app: f"generation {app.generation}",
        lambda client, app: hashlib.sha256(app.uid.encode()).hexdigest(),
    ],
    ids=["date", "seconds", "a slow clock outside the simulation", "version", "generation", "hash of the uid"],
)
def test_a_stamp_of_the_last_change(stamp):
    def sync(client, app):
        data = (find(client, CONFIG_MAP) or {}).get("data", {})
        is_current = data.get("note") == app["spec"]["note"]
        config(client, app, **app["spec"], at=data["at"] if is_current else stamp(client, app))

    assert explored(sync, {"note": "x"}).varied == ["spec.note"]


def test_a_status_that_counts_remembers_and_has_a_heartbeat():
    def sync(client, app):
        config(client, app, **app["spec"])
        status, note = dict(app.get("status", {})), app["spec"]["note"]
        if status.get("note") != note:
            status |= {"note": note, "previous": status.get("note"), "changes": status.get("changes", 0) + 1}
        status["checked"] = timestamp(client.clock.time() // 60 * 60)
        client.apply_status(app, status)
        return Result(requeue_after=60)

    assert explored(sync, {"note": "x"}).varied == ["spec.note"]


class CountingCloud:
    def __init__(self):
        self.ids, self.made = {}, 0

    def ensure(self, name):
        self.made += name not in self.ids
        return self.ids.setdefault(name, f"db-{self.made}")

    def remove(self, name):
        self.ids.pop(name, None)

    def state(self):
        return {each: name for name, each in self.ids.items()}


def test_ids_that_the_outside_system_counts_up():
    def sync(client, app, cloud):
        config(client, app, id=cloud.ensure(app.name), **app["spec"])

    assert explored(
        sync, {"note": "x"}, outside=CountingCloud, finalize=lambda client, app, cloud: cloud.remove(app.name)
    )


def test_a_deletion_policy_that_keeps_the_outside_resource():
    def finalize(client, app, cloud):
        if app["spec"]["policy"] == "Delete":
            cloud.remove(app.name)

    def sync(client, app, cloud):
        cloud.ensure(app.name)

    policy = {"policy": {"type": "string", "enum": ["Delete", "Retain"], "default": "Retain"}}

    assert explored(sync, {}, optional=policy, outside=CountingCloud, finalize=finalize).varied == ["spec.policy"]


@pytest.mark.parametrize(("flag", "holds"), [("paused", True), ("reconcile", False)])
def test_a_pause(flag, holds):
    def sync(client, app):
        if app["spec"][flag] != holds:
            config(client, app, note=app["spec"]["note"])

    assert f"spec.{flag}" in explored(sync, {"note": "x", flag: not holds}).varied


def test_a_flag_that_only_holds_changes_back():
    def sync(client, app):
        live = None if app["spec"]["autoUpdate"] else find(client, DEPLOYMENT)
        image = live["spec"]["template"]["spec"]["containers"][0]["image"] if live else app["spec"]["image"]
        client.apply(workload(DEPLOYMENT, app, image=image), owner=app)

    assert explored(sync, {"image": "app:1", "autoUpdate": True}).varied == ["spec.image", "spec.autoUpdate"]


@pytest.mark.parametrize("how", ["error", "condition"])
@pytest.mark.parametrize("recovers", [True, False])
def test_a_change_that_is_turned_down_must_only_be_recovered_from(how, recovers):
    def sync(client, app):
        status = dict(app.get("status", {}))
        engine = status.setdefault("engine", app["spec"]["engine"])
        status["broken"] = is_broken = engine != app["spec"]["engine"] or (status.get("broken", False) and not recovers)
        config(client, app, engine=engine)
        if how == "condition":
            set_condition(
                status,
                "Ready",
                not is_broken,
                "EngineIsFixed" if is_broken else "Synced",
                generation=app.generation,
                now=0,
            )
        client.apply_status(app, status)
        if is_broken and how == "error":
            raise PermanentError("spec.engine cannot be changed")

    assert rules(report_of(explored, sync, {"engine": "a1"})) == (set() if recovers else {"stuck"})


@pytest.mark.parametrize(("values", "found"), [({}, set()), ({"spec.port": [0]}, {"refused"})])
def test_a_refused_value_is_a_finding_only_if_it_was_not_made_up(values, found):
    def sync(client, app):
        client.apply(SERVICE.new("a", spec={"ports": [{"port": app["spec"]["port"]}]}), owner=app)

    assert rules(report_of(explored, sync, {"port": 80}, values=values)) == found


def test_a_job_that_runs_only_at_an_upgrade():
    def sync(client, app):
        version = app["spec"]["version"]
        if app.get("status", {}).get("version", version) != version:
            pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": f"app:{version}"}]}
            job = JOB.new(f"a-to-{version}", spec={"template": {"spec": pod}})
            client.apply(job, owner=app)
        config(client, app, version=version)
        client.apply_status(app, {"version": version})

    assert explored(sync, {"version": "1"}).varied == ["spec.version"]


def test_a_field_that_matters_only_with_other_fields():
    def sync(client, app):
        spec = app["spec"]
        is_used = (spec["backup"], spec["target"], spec["encryption"]) == (True, "s3", "kms")
        config(client, app, key=spec["key"] * is_used, others=f"{spec['backup']} {spec['target']} {spec['encryption']}")

    choices = {"target": ["disk", "s3"], "encryption": ["none", "kms"]}
    enums = {name: {"type": "string", "enum": values, "default": values[0]} for name, values in choices.items()}

    assert "spec.key" in explored(sync, {"backup": False, "key": "k1"}, optional=enums, budget=80).varied


def test_fields_whose_only_effect_is_a_timer_a_read_a_command_or_a_deletion():
    def sync(client, app):
        spec = app["spec"]
        find(client, SECRET, spec["secret"])
        pod = {"containers": [{"name": "main", "image": "app:1"}]}
        client.apply(POD.new("a", spec=pod), owner=app)
        client.exec(POD.new("a", namespace="default"), ["sh"], stdin=spec["script"])
        return Result(requeue_after=spec["seconds"] + 100)

    def finalize(client, app):
        if app["spec"]["tidy"]:
            client.delete(CONFIG_MAP.new("scratch", namespace="default"))

    spec = {"secret": "s1", "script": "true", "seconds": 60, "tidy": False}

    assert len(explored(sync, spec, finalize=finalize, owned=[POD], budget=80).varied) == 4


def test_no_field_is_called_ignored_while_the_sample_is_not_ready():
    def sync(client, app):
        status = {}
        set_condition(status, "Ready", False, "NoLicence", generation=app.generation, now=0)
        client.apply_status(app, status)

    with pytest.warns(UserWarning, match="The sample never becomes ready: the condition Ready of App default/a"):
        result = explored(sync, {"note": "x"}, optional={"more": TEXT, "flag": FLAG})

    assert "spec.note" in result.not_covered[1]


@pytest.mark.parametrize("text", ['{"user": "a"}', "[true]"])
def test_structured_data_in_another_sample(text):
    def sync(client, app):
        source = (find(client, CONFIG_MAP, "source") or {}).get("data", {}).get("json", "null")
        config(client, app, parsed=str(json.loads(source)), **app["spec"])
        return Result(requeue_after=200)

    assert explored(sync, {"note": "x"}, CONFIG_MAP.new("source", data={"json": text}))


def test_a_null_in_the_sample_an_enum_of_one_and_a_label_that_is_emptied():
    def sync(client, app):
        labels = {"tier": "1" * (app["spec"]["note"] == "x")}
        data = {"spec": str(sorted((app["spec"] | {"mode": "only"}).items()))}
        client.apply(CONFIG_MAP.new("a", metadata={"labels": labels}, data=data), owner=app)

    optional = {"empty": TEXT | {"nullable": True}, "mode": TEXT | {"enum": ["only"]}}

    assert explored(sync, {"note": "x", "empty": None}, optional=optional)


def test_a_mounted_file_that_the_pods_reload_and_that_lists_a_map_in_its_order():
    def sync(client, app):
        config(client, app, file=" ".join(f"{key}={value}" for key, value in app["spec"].get("settings", {}).items()))
        wanted = workload(DEPLOYMENT, app, volumeMounts=[{"name": "config", "mountPath": "/config"}])
        wanted["spec"]["template"]["spec"]["volumes"] = [{"name": "config", "configMap": {"name": "a"}}]
        client.apply(wanted, owner=app)

    settings = {"settings": {"type": "object", "additionalProperties": TEXT}}

    assert "spec.settings.z" in explored(sync, {"settings": {"z": "1"}}, optional=settings).varied
