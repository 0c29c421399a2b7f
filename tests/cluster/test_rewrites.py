"""`apply` compares values as the server stores them. Each rule for that is held to a real server here."""

import functools
import json
import operator
from datetime import UTC, datetime

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from kit import Kind, Object
from kit.client import Request
from kit.client.core import APPLY_PATCH
from kit.objects import deep_copy, without_nulls
from kit.objects.codec import decode, encode, same
from kit.objects.managed_fields import applied_fields, differences, is_applied, owned_part
from kit.objects.paths import path_text
from kit.objects.quantities import canonical_quantity, canonical_resource_amount
from kit.objects.rewrites import as_stored, merging_structs
from kit.runtime import ApiError
from kit.runtime.facade import core_of
from kit.testing import ControlPlane
from tests.support.ordinary import NAMESPACE, ordinary_objects
from tests.support.worlds import ThreadedWorld

pytestmark = pytest.mark.cluster

MANAGER = "ours"
REMOVED = object()
POD_SPEC = ("spec", "template", "spec")
ENV = (*POD_SPEC, "containers", 0, "env")


@pytest.fixture(scope="module")
def server(control_plane):
    """One of its own, since some of the objects are cluster-wide. The shared one has settled whether to skip."""
    with ControlPlane() as plane, ThreadedWorld(plane, NAMESPACE) as world:
        yield world


@pytest.fixture(scope="module")
def applied(server):
    objects = ordinary_objects()
    for obj in objects.values():
        if server.client.resource(obj.kind).namespaced:
            obj.metadata["namespace"] = NAMESPACE
        server.client.apply(obj, field_manager=MANAGER)
    return objects


class OpenApi:
    def __init__(self, client):
        self.types = {}
        for path in json.loads(client.request("GET", "/openapi/v3"))["paths"]:
            if path == "api/v1" or (path.startswith("apis/") and path.count("/") == 2):
                self.types |= json.loads(client.request("GET", f"/openapi/v3/{path}"))["components"]["schemas"]
        self.kinds = {
            Kind(f"{each['group']}/{each['version']}".lstrip("/"), each["kind"]): {"$ref": name}
            for name, schema in self.types.items()
            for each in schema.get("x-kubernetes-group-version-kind", ())
        }

    def resolved(self, schema):
        """With the name of its type as its `title`."""
        name = schema.get("allOf", [schema])[0].get("$ref", "").rpartition("/")[2]
        return self.types.get(name, {}) | schema | {"title": name}

    def fields(self, schema, path=(), within=()):
        """The path and schema of everything below, with `0` for a list's items and `key` for a map's values."""
        schema = self.resolved(schema)
        yield path, schema
        if not schema["title"] or schema["title"] not in within:
            inner = {0: schema.get("items"), "key": schema.get("additionalProperties")} | schema.get("properties", {})
            for step, each in inner.items():
                if isinstance(each, dict):
                    yield from self.fields(each, (*path, step), (*within, schema["title"]))


@pytest.fixture(scope="module")
def api(server):
    return OpenApi(server.user)


def at(value, path):
    return functools.reduce(operator.getitem, path, value)


def changed(obj, path, value):
    copy = deep_copy(obj)
    if value is REMOVED:
        del at(copy, path[:-1])[path[-1]]
    else:
        at(copy, path[:-1])[path[-1]] = value
    return Object(copy)


def content(obj):
    return {name: value for name, value in obj.items() if name not in ("apiVersion", "kind", "metadata", "status")}


def read(server, obj):
    return server.user.get(obj.kind, obj.name, namespace=obj.namespace)


def dry_run(server, obj):
    """What the server would store, or why it would refuse."""
    path = server.user.resource(obj.kind).path(obj.namespace, obj.name, None)
    query = {"fieldManager": MANAGER, "force": "true", "dryRun": "All"}
    try:
        return content(
            decode(core_of(server.user).sender.send(Request("PATCH", path, query, encode(obj), APPLY_PATCH)).body)
        )
    except ApiError as error:
        return str(error)


def writes(server, since):
    return [each for each in server.requests(since) if not each.startswith(("get", "list"))]


@pytest.mark.parametrize("cached", [True, False], ids=["from a cache", "from a GET"])
def test_no_ordinary_object_is_sent_again_after_a_restart(server, applied, cached):
    server.restart()
    for kind in {obj.kind for obj in applied.values()} if cached else ():
        server.informers.informer(kind).step()
    since = len(server.calls())

    assert not any(server.client.apply(obj, field_manager=MANAGER).changed for obj in applied.values())
    assert writes(server, since) == []


def variants(api, schema, value, live, path=()):
    """Small changes that a caller could make: each field left out, set to a zero or to another value, and reordered."""
    schema = api.resolved(schema)
    if path:
        zeros = {"string": ["", "x"], "integer": [0, 7], "boolean": [False, True], "array": [[]], "object": [{}]}
        others = [*zeros.get(schema.get("type"), [0, "", "7"]), live, REMOVED]
        if isinstance(value, list):
            others += [value[::-1], value + value[:1]]
        if isinstance(value, dict) and "additionalProperties" in schema:
            others += [value | {"added": "1"}]
        yield from ((path, each) for each in others if each is not None and (value is not None or each is not REMOVED))
    if isinstance(value, list) and "items" in schema:
        for index, (item, stored) in enumerate(zip(value, live or (), strict=False)):
            yield from variants(api, schema["items"], item, stored, (*path, index))
    elif isinstance(value, dict):
        if schema["title"].endswith("PropsOrArray"):
            schema = api.types[schema["title"].removesuffix("OrArray")]
        fields = schema.get("properties") or dict.fromkeys(value, schema.get("additionalProperties", {}))
        for name, inner in fields.items() if path else content(fields).items():
            yield from variants(api, inner, value.get(name), (live or {}).get(name), (*path, name))


@pytest.fixture
def compared(server, applied):
    """Each object as `apply` compares it, apart from metadata: what is wanted, what is live, and what we own."""
    found = []
    for obj in (Object(without_nulls(each)) for each in applied.values() if "stringData" not in each):
        live = read(server, obj)
        fields = {key: inner for key, inner in applied_fields(live, MANAGER, "").items() if key != "f:metadata"}
        assert is_applied(content(obj), live, fields)
        found.append((obj, live, fields))
    return found


def test_a_callers_change_is_skipped_only_if_the_server_would_store_the_same(server, compared, api):
    hidden, tried = [], set()
    for obj, live, fields in compared:
        for path, value in variants(api, api.kinds[obj.kind], obj, live):
            variant, case = changed(obj, path, value), (path[-4:], repr(value))
            if case not in tried and not same(variant, obj) and is_applied(content(variant), live, fields):
                tried.add(case)
                stored = dry_run(server, variant)
                # A few checks refuse an empty list where they accept an absent one. That stores nothing new either.
                if not (same(stored, content(live)) or (value == [] and isinstance(stored, str))):
                    hidden.append(f"{obj.name}: {path_text(path)} = {value!r}")

    assert hidden == []
    assert len(tried) > 300


def leaves(value, path=()):
    """Each scalar and each empty map, by its path."""
    if value and isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, step))
    elif value not in (None, []):
        yield path, value


def test_the_rules_give_no_value_that_the_server_does_not_store(compared):
    for obj, live, _ in compared:
        for path, value in leaves(content(as_stored(obj, live))):
            assert not value or same(at(live, path), value), (obj.name, path)


def test_any_other_value_in_our_fields_is_a_difference_even_while_we_own_it(compared):
    """As when a mutating webhook has changed it. This covers the defaults inside values that we own whole."""
    for obj, live, fields in compared:
        left_to_others = [path for path, value in leaves(obj) if value == {} and path[-1] in merging_structs(live)]
        for path, value in leaves(owned_part(live, fields)):
            if value != {} and not any(path[: len(each)] == each for each in left_to_others):
                other = not value if isinstance(value, bool) else value + (1 if isinstance(value, int) else "1")
                assert not is_applied(content(obj), changed(live, path, other), fields), (obj.name, path)


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("settings", ("data", "cpu"), "1"),
        ("sized", (*ENV, 0, "value"), "1"),
        ("sized", (*POD_SPEC, "containers", 0, "resources", "requests", "cpu"), "1001m"),
        ("downward", (*ENV, 1, "valueFrom", "resourceFieldRef", "divisor"), "1m"),
        (
            "downward",
            (*POD_SPEC, "volumes", 2, "projected", "sources", 0, "serviceAccountToken", "expirationSeconds"),
            600,
        ),
        ("from-a-chart", (*POD_SPEC, "containers", 0, "envFrom", 0, "configMapRef", "optional"), REMOVED),
        ("from-a-chart", (*POD_SPEC, "tolerations"), [{"operator": "Exists"}]),
        ("agent", (*POD_SPEC, "tolerations", 1, "tolerationSeconds"), REMOVED),
        ("headless", ("spec", "ports", 0, "targetPort"), 81),
        ("outside", ("subsets", 0, "ports", 0, "protocol"), "UDP"),
        ("outside-1", ("endpoints", 0, "conditions"), {"ready": False}),
        ("allow-web", ("spec", "ingress", 0, "from", 0, "namespaceSelector"), REMOVED),
        ("deny-all", ("spec", "ingress"), [{}]),
        ("readers", ("subjects", 1, "kind"), "Group"),
        ("nothing", ("rules",), [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]),
        ("checks", ("webhooks", 0, "rules", 0, "scope"), "Cluster"),
        ("by-load", ("spec", "metrics", 1, "external", "target", "value"), "31"),
        ("limits", ("spec", "limits", 0, "defaultRequest", "cpu"), "500m"),
        ("lock", ("spec", "renewTime"), "2026-01-02T03:04:05.123457Z"),
        ("started", ("firstTimestamp",), "2026-01-02T03:04:06Z"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
@pytest.mark.parametrize("editor", ["somebody", "the caller"])
def test_an_edit_is_undone(server, applied, name, path, value, editor):
    obj = applied[name]
    before = read(server, obj)
    if editor == "somebody":
        edited = server.user.update(changed(before, path, value), field_manager="them")
    else:
        ours = changed(server.user.extract(before, field_manager=MANAGER), path, value)
        edited = server.user.apply(ours, field_manager=MANAGER).object
    assert content(edited) != content(before)

    assert content(server.client.apply(obj, field_manager=MANAGER).object) == content(before)


@pytest.mark.parametrize(
    ("name", "status"),
    [
        (
            "web-service",
            {
                "conditions": [
                    {
                        "type": "A",
                        "status": "True",
                        "reason": "B",
                        "message": "",
                        "lastTransitionTime": datetime(2026, 1, 2, 3, 4, 5, 678, UTC),
                    }
                ]
            },
        ),
        ("balanced", {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}, {"ip": "", "hostname": "example.com"}]}}),
        ("machine", {"capacity": {"example.com/gpu": 4}}),
    ],
)
def test_a_status_is_not_sent_again_after_a_restart(server, applied, name, status):
    server.client.apply_status(applied[name], status, field_manager=MANAGER)
    server.restart()
    since = len(server.calls())

    server.client.apply_status(applied[name], status, field_manager=MANAGER)

    assert writes(server, since) == []


def test_a_rewritten_value_does_not_hide_another_order_or_an_item_of_somebody_elses(server):
    def pods(*names):
        containers = [{"name": name, "image": "app:1", "resources": {"limits": {"cpu": 1}}} for name in names]
        return server.new(Kind("v1", "PodTemplate"), "ordered", template={"spec": {"containers": containers}})

    def names_after(obj, manager):
        return [
            each["name"]
            for each in server.client.apply(obj, field_manager=manager).object["template"]["spec"]["containers"]
        ]

    names_after(pods("a", "b"), MANAGER)
    assert names_after(pods("b", "a"), MANAGER) == ["b", "a"]
    names_after(pods("c"), "them")
    assert names_after(pods("b", "c"), MANAGER) == ["b", "c"]


def test_differences_names_a_changed_quantity_and_no_rewritten_value(server, applied):
    live, cpu = read(server, applied["sized"]), (*POD_SPEC, "containers", 0, "resources", "limits", "cpu")

    assert differences(applied["sized"], live) == []
    assert differences(changed(applied["sized"], cpu, 3), live) == [cpu]


def with_rules(api):
    return {kind: schema for kind, schema in api.kinds.items() if merging_structs(kind.new("any"))}


@pytest.mark.parametrize(
    ("types", "written"),
    [(("Quantity",), "1000m"), ((".Time", ".MicroTime"), "2026-01-02T05:04:05.123456+02:00")],
    ids=["quantities", "times"],
)
def test_just_the_fields_of_that_type_are_rewritten(api, types, written):
    wrong, missed = [], []
    for kind, root in with_rules(api).items():
        for path, schema in api.fields(root):
            if schema.get("type") not in ("object", "array"):
                alone = functools.reduce(
                    lambda inner, step: [inner] if step == 0 else {step: inner}, path[::-1], written
                )
                is_rewritten = at(as_stored(alone, kind.new("any")), path) != written
                if is_rewritten and not schema["title"].endswith(types):
                    wrong.append((kind.name, path))
                elif not is_rewritten and schema["title"].endswith(types) and not {"status", "metadata"} & set(path):
                    missed.append((kind.name, path))

    assert (wrong, missed) == ([], [])


def test_no_struct_that_is_taken_to_merge_is_atomic(api):
    found = {
        (path[-1], schema.get("x-kubernetes-map-type", "granular"))
        for kind, root in with_rules(api).items()
        for path, schema in api.fields(root)
        if path and path[-1] in merging_structs(kind.new("any")) and schema.get("type") == "object"
    }

    assert found == {(name, "granular") for name in merging_structs(Kind("v1", "Pod").new("any"))}


digits = st.text("0001248", max_size=4) | st.sampled_from(["1024", "2048", "1000", "953125", "5"])
suffixes = st.sampled_from(
    ["", *"numkMGT", "Ki", "Mi", "Gi", "Ti", "e0", "e3", "E3", "e+2", "e-1", "e-4", "e-10", "e6"]
)
texts = st.builds(
    "{}{}{}{}".format,
    st.sampled_from(["", "", "+"]),
    digits.filter(bool),
    st.just("") | digits.map(".{}".format),
    suffixes,
)
quantities = texts | st.integers(0, 10**12) | st.integers(0, 10**8).map(lambda number: number / 10**4)


@settings(max_examples=20, phases=[Phase.explicit, Phase.generate])
@given(st.lists(quantities, min_size=25, max_size=25))
@example(
    [
        ".5",
        "1.",
        "1.500",
        "0.5Ki",
        "1.953125Ki",
        "1000Ki",
        "100u",
        "0.0",
        "0Gi",
        "7Ei",
        "1E",
        "8Pi",
        "0100Ti",
        "+1Ki",
        1e6,
        0.0,
    ]
)
def test_a_quantity_is_written_as_the_server_writes_it(server, values):
    containers = [
        {"name": f"c{index}", "image": "app:1", "resources": {"limits": {"cpu": each}}}
        for index, each in enumerate(values)
    ]
    volumes = [{"name": f"v{index}", "emptyDir": {"sizeLimit": each}} for index, each in enumerate(values)]
    wanted = server.new(
        Kind("v1", "PodTemplate"), "amounts", template={"spec": {"containers": containers, "volumes": volumes}}
    )

    live = server.user.apply(wanted).object
    server.user.delete(live)

    stored = live["template"]["spec"]
    limits = [each["resources"]["limits"]["cpu"] for each in stored["containers"]]
    assert [canonical_resource_amount(each) for each in values] == limits
    assert [canonical_quantity(each) for each in values] == [
        each["emptyDir"]["sizeLimit"] for each in stored["volumes"]
    ]
    assert differences(wanted, live) == []
