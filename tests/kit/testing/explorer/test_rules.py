"""Each rule finds a controller that breaks it, and passes the same controller once that is mended."""

import secrets
from contextlib import suppress

import pytest

from kit import PermanentError
from kit.kinds import CONFIG_MAP, DEPLOYMENT, SECRET, STATEFUL_SET
from kit.kinds import PERSISTENT_VOLUME_CLAIM as CLAIM
from kit.objects import is_owned_by, set_condition
from kit.runtime import ApiError, InvalidError, NotFoundError
from tests.support.exploring import DISK, FLAG, OWNED, TEXT, explored, headings, report_of, workload

CASES = {}


def case(heading, spec, **options):
    """The function takes `mended`, and returns the sync, or the sync and more options."""

    def register(function):
        CASES[function.__name__] = function, heading, spec, options

    return register


def config(client, app, name="", **data):
    return client.apply(CONFIG_MAP.new(app.name + name, data=data), owner=app).object


def find(client, kind, name, error=NotFoundError):
    with suppress(error):
        return client.get(kind, name, namespace="default")
    return None


@case("crash: KeyError at test_rules.py", {"note": "x"}, optional={"note": TEXT})
def an_optional_field_is_taken_for_granted(mended):
    def sync(client, app):
        config(client, app, note=app["spec"].get("note", "") if mended else app["spec"]["note"])

    return sync


@case("refused: patch deployments a", {"version": "1"})
def the_version_is_in_the_selector(mended):
    def sync(client, app):
        version = app["spec"]["version"]
        selector = None if mended else {"version": version}
        client.apply(workload(DEPLOYMENT, app, image=f"app:{version}", selector=selector), owner=app)

    return sync


@case("refused: patch secrets a", {"note": "x"})
def no_write_can_ever_succeed(mended):
    def sync(client, app):
        name = "a-password" if mended else "a_Password"
        client.apply(SECRET.new(name, stringData=app["spec"]), owner=app)

    return sync


@case(
    "ignored: spec.tls.secret",
    {"note": "x"},
    optional={"tls": {"type": "object", "properties": {"on": FLAG, "secret": TEXT}}},
)
def a_nested_field_is_never_read(mended):
    def sync(client, app):
        tls = app["spec"].get("tls", {})
        secret = tls.get("secret", "") if mended else "fixed"
        config(client, app, note=app["spec"]["note"], tls=secret + "!" if tls.get("on") else "")

    return sync


@case(
    "history: ConfigMap default/a, data.example1",
    {},
    optional={"data": {"type": "object", "additionalProperties": TEXT}},
)
def a_key_cannot_be_removed(mended):
    def sync(client, app):
        live = None if mended else find(client, CONFIG_MAP, "a")
        config(client, app, **(live or {}).get("data", {}) | app["spec"].get("data", {}))

    return sync


@case("history: ConfigMap default/a, data.text", {"note": "x"}, others=[CONFIG_MAP.new("source", data={"text": "1"})])
def an_object_is_read_and_not_watched(mended):
    def sync(client, app):
        text = (find(client, CONFIG_MAP, "source") or {}).get("data", {}).get("text", "")
        config(client, app, text="" if mended else text, **app["spec"])

    return sync


@case("history: Secret default/second", {"note": "x"})
def only_the_first_of_two_secrets_is_looked_for(mended):
    def sync(client, app):
        if mended or not find(client, SECRET, "first"):
            for name in ("first", "second"):
                client.apply(SECRET.new(name, stringData={"key": secrets.token_hex()}), owner=app, create_only=True)
        config(client, app, **app["spec"])

    return sync


@case("stuck: StatefulSet default/a, spec.template.spec.containers.image", {"image": "db:1"})
def nothing_is_changed_while_a_pod_is_not_ready(mended):
    def sync(client, app):
        live = find(client, STATEFUL_SET, "a")
        if mended or not live or live["status"].get("readyReplicas"):
            client.apply(workload(STATEFUL_SET, app, image=app["spec"]["image"]), owner=app)

    return sync


@case("stuck: the deletion of App default/a", {"backup": True})
def the_finalizer_stays_once_its_feature_is_off(mended):
    def finalize(client, app):
        return mended or app["spec"]["backup"]

    return lambda client, app: config(client, app, on=str(app["spec"]["backup"])) and None, {"finalize": finalize}


@case("drift: ConfigMap default/a", {"note": "x"})
def the_children_are_not_watched(mended):
    return lambda client, app: config(client, app, **app["spec"]) and None, {"owned": OWNED if mended else ()}


@case("leak: ConfigMap default/a-metrics", {"metrics": False})
def a_child_stays_when_its_feature_is_turned_off(mended):
    def sync(client, app):
        if app["spec"]["metrics"]:
            config(client, app, "-metrics", port="9090")
        elif mended:
            client.delete(CONFIG_MAP.new("a-metrics", namespace="default"))

    return sync


class Buckets:
    def __init__(self):
        self.sizes = {}

    def put(self, name, size):
        self.sizes[name] = size

    def remove(self, name):
        self.sizes.pop(name, None)

    def state(self):
        return self.sizes


@case("leak: outside", {"size": "1Gi"}, outside=Buckets)
def a_bucket_outlives_its_object(mended):
    def finalize(client, app, buckets):
        buckets.remove(app.name if mended else app.key)

    return lambda client, app, buckets: buckets.put(app.name, app["spec"]["size"]), {"finalize": finalize}


@case("leak: a claim", {"replicas": 3})
def only_one_claim_goes_in_a_scale_down(mended):
    def sync(client, app):
        replicas = app["spec"]["replicas"]
        client.apply(workload(STATEFUL_SET, app, replicas=replicas), owner=app)
        for ordinal in range(replicas, 5 if mended else replicas + 1):
            if claim := find(client, CLAIM, f"data-a-{ordinal}"):
                client.delete(claim)

    return sync


@case("destroyed: PersistentVolumeClaim default/a", {"note": "x"})
def a_failed_read_is_taken_for_a_missing_claim(mended):
    def sync(client, app):
        claim = CLAIM.new("a", namespace="default", spec=DISK)
        if not find(client, CLAIM, "a", NotFoundError if mended else ApiError):
            client.delete(claim)
        client.apply(claim, owner=app)
        config(client, app, **app["spec"])

    return sync


@case("destroyed: Secret default/a", {"note": "x"})
def a_failed_read_is_taken_for_a_missing_password(mended):
    def sync(client, app):
        if not find(client, SECRET, "a", NotFoundError if mended else ApiError):
            client.apply(SECRET.new("a", stringData={"password": secrets.token_hex()}), owner=app)
        config(client, app, **app["spec"])

    return sync


@case("stale Pod: ConfigMap default/a", {"note": "x"})
def the_pods_keep_their_old_environment(mended):
    def sync(client, app):
        config(client, app, **app["spec"])
        env = [{"configMapRef": {"name": "a"}}]
        client.apply(workload(DEPLOYMENT, app, envFrom=env, annotations=app["spec"] if mended else None), owner=app)

    return sync


@case("stale Pod: ConfigMap default/a", {"note": "x"})
def a_crash_loses_the_restart_for_a_mounted_file(mended):
    def sync(client, app):
        changed = client.apply(CONFIG_MAP.new("a", data=app["spec"]), owner=app).operation == "updated"
        stamp = (find(client, DEPLOYMENT, "a") or {}).get("spec", {}).get("template", {}).get("metadata", {})
        marks = {"revision": str(app.generation)} if changed else stamp.get("annotations")
        mounts = [{"name": "config", "mountPath": "/config"}]
        wanted = workload(DEPLOYMENT, app, volumeMounts=mounts, annotations=app["spec"] if mended else marks)
        wanted["spec"]["template"]["spec"]["volumes"] = [{"name": "config", "configMap": {"name": "a"}}]
        client.apply(wanted, owner=app)

    return sync


@case("false Ready: App default/a", {"storage": "1Gi"})
def ready_is_written_before_the_work(mended):
    def sync(client, app):
        status, is_allowed = {}, app["spec"]["storage"] == "1Gi"
        set_condition(status, "Ready", is_allowed or not mended, "Seen", generation=app.generation, now=0)
        client.apply_status(app, status)
        if not is_allowed:
            raise PermanentError("spec.storage must be 1Gi")

    return sync


@case("history: ConfigMap default/a", {"note": "x"})
def the_child_of_a_deleted_namesake_is_taken_for_its_own(mended):
    def sync(client, app):
        live = find(client, CONFIG_MAP, "a")
        if mended or not live or is_owned_by(live, app):
            config(client, app, **app["spec"])

    return sync


@case("refused: patch secrets a_b", {"note": "x"})
def a_refusal_is_swallowed_while_the_conditions_look_well(mended):
    def sync(client, app):
        with suppress(InvalidError):
            client.apply(SECRET.new("a" if mended else "a_b", stringData=app["spec"]), owner=app)
        set_condition(status := {}, "Degraded", False, "AllIsWell", generation=app.generation, now=0)
        client.apply_status(app, status)

    return sync


@case("ignored: spec.size", {"size": "1Gi"}, outside=Buckets)
def a_field_is_ignored_beside_a_generated_password(mended):
    def sync(client, app, buckets):
        login = client.apply(SECRET.new("a", stringData={"key": secrets.token_hex()}), owner=app, create_only=True)
        buckets.put(app.name, f"{app['spec']['size'] * mended} {login.object['data']['key']}")

    return sync, {"finalize": lambda client, app, buckets: buckets.remove(app.name)}


def report_for(name, *, mended):
    function, _, spec, options = CASES[name]
    sync, more = made if isinstance(made := function(mended), tuple) else (made, {})
    options = options | more
    return report_of(explored, sync, spec, *options.pop("others", ()), **options)


@pytest.mark.parametrize("name", CASES)
def test_a_bug_is_found_by_its_rule(name):
    report = report_for(name, mended=False)

    assert [each for each in headings(report) if each.startswith(CASES[name][1])], report


@pytest.mark.parametrize("name", CASES)
def test_the_mended_controller_has_no_finding(name):
    assert report_for(name, mended=True) == ""
