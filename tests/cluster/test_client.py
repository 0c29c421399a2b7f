"""What only the real API server can show about the client and the informers."""

import base64
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from kubernetes.client import V1ConfigMap, V1ObjectMeta

from controllers.sandbox import POOL
from events import Event, EventRecorder
from kit import Client, Kind
from kit.client import Request
from kit.client.event_sink import ClientSink
from kit.objects.codec import encode
from kit.runtime import ApiError, ForbiddenError, TransportError, UnauthorizedError, is_transient
from tests.support.kinds import CONFIG_MAP, EVENT, SECRET, THING

DEPLOYMENT = Kind("apps/v1", "Deployment")
ROLE = Kind("rbac.authorization.k8s.io/v1", "Role")
# Every character up to the end of the punctuation that YAML treats specially, and some from far beyond.
AWKWARD = "".join(map(chr, range(0x2100))) + "\ufeff\ufffd\ufffe\uffff\U0001f600\U0010ffff \\u0085 &a *a <<: ? #"


def deployment(real, **container):
    container = {"name": "app", "image": "app:1"} | container
    template = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [container], "hostNetwork": False}}
    return real.new(DEPLOYMENT, "a", spec={"selector": {"matchLabels": {"app": "a"}}, "template": template})


def watched(real, kind):
    """What the watch alone reports, by name."""
    seen = {}
    real.informers.informer(kind).subscribe(lambda change: seen.update({change.object.name: change.new}))
    real.start()
    return seen


@pytest.mark.parametrize("verb", ["apply", "patch"])
def test_any_text_survives_a_write_and_a_watch(real, mocker, verb):
    mocker.patch("kit.client.http.connection.READ_SIZE", 7)
    seen = watched(real, THING)
    real.create(THING, "a", spec={})

    @given(st.text())
    @example(AWKWARD)
    @example("<<")
    @example("null")
    def check(text):
        key = text[:100]
        wanted = real.new(THING, "a", spec={"text": text, "free": {key: [text]}})
        real.client.apply(wanted) if verb == "apply" else real.client.patch(wanted, wanted)
        real.until(lambda: (spec := seen.get("a", {}).get("spec", {})).get("text") == text and key in spec["free"])
        assert seen["a"]["spec"]["free"][key] == [text]

    check()


def test_so_does_text_up_to_the_servers_limit(real):
    seen = watched(real, CONFIG_MAP)
    unit = 'é😀\n\u0085"x'
    count, rest = divmod(2**20, len(unit.encode()))
    text = unit * count + "x" * rest

    real.client.apply(real.new(CONFIG_MAP, "big", data={"k": text}))

    assert real.until(lambda: seen.get("big"))["data"]["k"] == text
    for too_much, code in ((text + "x", 422), (text * 4, 413)):
        with pytest.raises(ApiError) as caught:
            real.client.apply(real.new(CONFIG_MAP, "big", data={"k": too_much}))
        assert (caught.value.status, is_transient(caught.value)) == (code, False)


@pytest.mark.parametrize("name", ["system:a b", "a?watch=true&b#c", "é😀+;=,\\", "...", "a\nb", "x" * 253])
def test_an_odd_but_legal_name_survives_every_verb_and_gets_its_event(real, name):
    seen = watched(real, ROLE)
    recorder = EventRecorder("tester", ClientSink(real.client, "tester"), real.client.clock)

    role = real.client.apply(real.new(ROLE, name)).object
    real.client.patch(role, {"metadata": {"labels": {"k": "v"}}})
    real.until(lambda: name in seen and seen[name].labels)
    assert [
        each.name for each in real.client.list(ROLE, namespace=real.namespace, field_selector={"metadata.name": name})
    ] == [name]
    recorder.record(role, Event("Normal", "Seen", name))
    recorder.step()
    assert real.events(role) == [Event("Normal", "Seen", name)]

    assert real.client.delete(role)
    real.until(lambda: seen[name] is None)


def test_repeats_of_an_event_are_counted_on_one_and_survive_its_expiry(real):
    recorder, thing = (
        EventRecorder("tester", ClientSink(real.client, "tester"), real.client.clock),
        real.create(THING, "a", spec={}),
    )

    def repeat():
        recorder.record(thing, Event("Warning", "Failed", "again"))
        recorder.step()
        [stored] = real.user.list(EVENT, namespace=real.namespace)
        return stored

    first, second = repeat(), repeat()
    assert (first["count"], second["count"]) == (1, 2)
    real.user.delete(second)
    assert repeat()["count"] == 3
    assert "again" in real.plane.kubectl("describe", "thing", "a", "-n", real.namespace)


def test_an_object_too_deep_for_python_stops_no_other(real, caplog):
    def store_deep(name):
        body = encode(real.new(THING, name, spec={"free": {"k": "DEEP"}})).replace(b'"DEEP"', b"[" * 3000 + b"]" * 3000)
        path = real.user.resource(THING).collection_path(real.namespace)
        assert real.user.transport.request(Request("POST", path, body=body)).status == 201

    store_deep("listed")
    seen = watched(real, THING)
    store_deep("watched")
    real.create(THING, "plain", spec={"text": '[{"' * 300})

    assert real.until(lambda: seen.get("plain"))["spec"]["text"] == '[{"' * 300
    for name in ("listed", "watched"):  # newer Pythons can read it
        assert (name in seen) != (f"/{name} is ignored, since its fields are nested too deeply" in caplog.text)
    assert all(real.user.delete(real.new(THING, name)) for name in ("listed", "watched"))


def test_the_servers_defaults_cause_no_second_apply_even_after_a_restart(real):
    wanted = deployment(real, ports=[{"containerPort": 80}], env=[{"name": "A", "value": ""}], resources={})
    real.client.apply(wanted)
    real.restart()
    since = len(real.calls())

    assert not real.client.apply(wanted).changed
    assert real.requests(since) == ["get deployments"]


def test_a_value_that_the_server_rewrites_costs_one_request_per_process_and_drift_is_still_seen(real):
    wanted = deployment(real, imagePullPolicy="")
    real.client.apply(wanted)
    real.restart()
    real.informers.informer(DEPLOYMENT).step()
    since = len(real.calls())

    assert not real.client.apply(wanted).changed
    real.client.patch(wanted, {"metadata": {"labels": {"k": "v"}}})
    assert not real.client.apply(wanted).changed
    assert real.requests(since) == ["patch deployments"] * 2

    real.client.patch(wanted, deployment(real, imagePullPolicy="Never"), type="strategic")
    assert real.client.apply(wanted).changed


def test_json_and_strategic_patches(real):
    made = real.client.create(deployment(real))
    sidecar = {"spec": {"template": {"spec": {"containers": [{"name": "side", "image": "side:1"}]}}}}

    merged = real.client.patch(made, sidecar, type="strategic")
    replaced = real.client.patch(made, [{"op": "replace", "path": "/spec/replicas", "value": 3}], type="json")

    assert {each["name"] for each in merged["spec"]["template"]["spec"]["containers"]} == {"app", "side"}
    assert replaced["spec"]["replicas"] == 3


def test_a_write_to_scale_shows_in_the_cache_at_once(real):
    pool = real.create(POOL, "p", spec={"replicas": 1})
    informer = real.informers.informer(POOL)
    informer.step()

    scale = real.client.get(POOL, "p", namespace=real.namespace, subresource="scale")
    real.client.update(scale | {"spec": {"replicas": 4}}, subresource="scale", of=pool)

    assert informer.list()[0]["spec"]["replicas"] == 4


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        (Kind("v1", "Pod"), {"containers": [{"name": "a", "image": "a"}]}),
        (Kind("v1", "Service"), {"ports": [{"port": 1}]}),
    ],
    ids=["Pod", "Service"],
)
def test_a_delete_that_is_answered_with_the_object_shows_in_the_cache_at_once(real, kind, spec):
    made = real.create(kind, "a", spec=spec)
    informer = real.informers.informer(kind)
    informer.step()

    real.client.delete(made)

    assert (informer.list(), real.find(kind, "a")) == ([], None)


def test_a_model_of_the_official_client_is_an_object(real):
    model = V1ConfigMap(api_version="v1", kind="ConfigMap", metadata=V1ObjectMeta(name="a", namespace=real.namespace))

    assert real.client.create(model).name == "a"
    assert not real.client.apply(model).changed
    assert real.client.delete(model)


@pytest.mark.parametrize("write", ["apply", "patch", "update"])
def test_the_refusal_of_a_secret_quotes_none_of_its_data(real, write):
    encoded = base64.b64encode(b"hunter2").decode()
    real.create(SECRET, "s", data={"old": encoded})
    wrong = real.new(SECRET, "s", data={"pin": 73310042})

    with pytest.raises(ApiError, match="the Secret was refused") as caught:
        getattr(real.client, write)(*[wrong] * (2 if write == "patch" else 1))

    told = f"{caught.value} {caught.value.causes}"
    assert ("73310042" in told, encoded in told, is_transient(caught.value)) == (False, False, False)


def test_missing_rights_and_wrong_credentials_come_with_their_remedy(real, tmp_path):
    kubeconfig = real.plane.service_account("powerless", namespace=real.namespace)
    (tmp_path / "config").write_text(kubeconfig.read_text().replace('"token": "', '"token": "x'))

    with pytest.raises(ForbiddenError, match=r"cannot list .* grant that permission"):
        Client.from_kubeconfig(kubeconfig).list(THING)
    with pytest.raises(UnauthorizedError, match="renew them"):
        Client.from_kubeconfig(tmp_path / "config").list(THING)


def test_closing_a_watch_wakes_its_reader(real):
    version, reading = real.client.list(THING, namespace=real.namespace).resource_version, threading.Event()
    real.create(THING, "a", spec={})
    watch = real.client.watch(THING, resource_version=version, namespace=real.namespace, seconds=3600)

    def read():
        try:
            for _ in watch:
                reading.set()
        except TransportError:
            return

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    assert reading.wait(60)
    watch.close()
    reader.join(60)

    assert not reader.is_alive()


def test_reads_follow_writes_while_the_watch_races_them(real):
    informer = real.informers.informer(CONFIG_MAP)
    real.start()

    def stale_reads(name):
        stale = 0
        for number in range(40):
            wanted = None if number % 4 == 3 else {"n": str(number)}
            obj = real.new(CONFIG_MAP, name, data=wanted)
            real.client.apply(obj) if wanted else real.client.delete(obj)
            stale += (informer.get(name, namespace=real.namespace) or {}).get("data") != wanted
        return stale

    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(stale_reads, "abcd")) == [0] * 4
    assert "get configmaps" not in real.requests()


def test_false_after_none_is_sent(real):
    for value in (None, False):
        result = real.client.apply(
            deployment(real, securityContext={"allowPrivilegeEscalation": value, "runAsUser": 5})
        )

    [container] = result.object["spec"]["template"]["spec"]["containers"]
    assert container["securityContext"] == {"allowPrivilegeEscalation": False, "runAsUser": 5}


def test_a_value_that_the_server_cannot_parse_is_permanent_and_named(real):
    wrong = {
        "quantities": deployment(real, resources={"limits": {"cpu": "lots"}}),
        "base64": real.new(SECRET, "s", data={"k": "!"}),
    }

    for cause, obj in wrong.items():
        with pytest.raises(ApiError, match=cause) as caught:
            real.client.apply(obj)
        assert not is_transient(caught.value)


def test_a_subresource_that_the_kind_lacks_is_named(real):
    with pytest.raises(ApiError, match=r"ConfigMap \(v1\) has no status subresource"):
        real.client.update_status(real.create(CONFIG_MAP, "a"))


def test_an_owner_needs_a_right_that_the_error_names(real):
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "create", "patch"]}]
    role = Kind(ROLE.api_version, "ClusterRole").new(real.namespace, rules=rules)
    client = Client.from_kubeconfig(real.plane.service_account("limited", role=role, namespace=real.namespace))

    with pytest.raises(ForbiddenError, match="grant update on the finalizers subresource"):
        client.apply(CONFIG_MAP.new("child"), owner=real.create(THING, "owner", spec={}))
