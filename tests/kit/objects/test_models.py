import json
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
from kubernetes import client as k8s

from kit import Kind
from kit.objects import deep_copy
from kit.objects.models import as_model, is_model_class, kind_of_model
from kit.objects.object import as_object
from kit.objects.official_models import quantity_fields_of
from kit.runtime import PermanentError


class OurDeployment(k8s.V1Deployment):
    pass


@pytest.mark.parametrize(
    ("model", "api_version", "name"),
    [
        (k8s.V1Deployment, "apps/v1", "Deployment"),
        (OurDeployment, "apps/v1", "Deployment"),
        (k8s.CoreV1Event, "v1", "Event"),
        (k8s.EventsV1Event, "events.k8s.io/v1", "Event"),
        (k8s.V2HorizontalPodAutoscaler, "autoscaling/v2", "HorizontalPodAutoscaler"),
        (k8s.V1Eviction, "policy/v1", "Eviction"),
    ],
)
def test_a_top_level_model_stands_for_its_kind(model, api_version, name):
    assert kind_of_model(model) == Kind(api_version, name)


@pytest.mark.parametrize(
    "other", [k8s.V1PodSpec, k8s.V1PodList, k8s.V1OwnerReference, k8s.CoreV1ResourceClaim, dict, k8s.V1Pod(), "Pod"]
)
def test_anything_else_is_refused_with_what_to_write(other):
    with pytest.raises(TypeError, match=r"^[\w ]+ does not stand for a kind; write .*V1Deployment.*Kind\(.*$"):
        kind_of_model(other)


def test_only_the_official_classes_are_model_classes():
    candidates = [k8s.V1Pod, k8s.V1PodSpec, OurDeployment, k8s.V1Pod(), k8s.ApiClient, dict, Kind("v1", "Pod"), []]

    assert [each for each in candidates if is_model_class(each)] == candidates[:3]


def test_each_model_that_the_installed_client_can_create_has_the_version_in_its_url():
    creation = re.compile(r"def create_\w+\(\n.*?\) -> (\w+):.*?resource_path='([^']+)'", re.DOTALL)
    sources = (file.read_text() for file in Path(k8s.__file__).with_name("api").glob("*_api.py"))
    urls = {name: url for source in sources for name, url in creation.findall(source) if "{name}" not in url}
    urls.pop("object", None)  # custom objects

    assert len(urls) > 80
    for name, url in urls.items():
        assert re.match(f"/apis?/{kind_of_model(getattr(k8s, name)).api_version}/", url), name


def served_schemas(client):
    """Yield the model and the OpenAPI schema of each built-in type that both the server and the client know."""
    for path in json.loads(client.request("GET", "/openapi/v3"))["paths"]:
        if re.fullmatch(r"api/v1|apis/([a-z]+|.*\.k8s\.io)/v\w+", path):
            for name, schema in json.loads(client.request("GET", f"/openapi/v3/{path}"))["components"][
                "schemas"
            ].items():
                group, version, short = name.split(".")[-3:]
                names = (f"{prefix}{version.capitalize()}{short}" for prefix in (group.capitalize(), ""))
                if model := next((getattr(k8s, each) for each in names if hasattr(k8s, each)), None):
                    yield model, schema


@pytest.mark.cluster
def test_kinds_and_quantities_are_those_of_the_real_server(real):
    kinds = set()
    for model, schema in served_schemas(real.client):
        fields = schema.get("properties", {})
        quantities = {name for name, field in fields.items() if "resource.Quantity" in json.dumps(field)}
        assert quantities == set(quantity_fields_of(model)) & fields.keys(), model
        if "ObjectMeta" in json.dumps(fields.get("metadata")) and "kind" in fields:
            kind = kind_of_model(model)
            served = {"group": kind.group, "version": kind.version, "kind": kind.name}
            assert served in schema["x-kubernetes-group-version-kind"]
            kinds.add(kind)
    assert len(kinds) > 50


def pod(**container):
    return Kind("v1", "Pod").new("web", namespace="shop", spec={"containers": [{"name": "web", **container}]})


def test_fields_that_the_model_lacks_are_dropped_at_any_depth():
    newer = pod(novel=1, resources={"novel": {}, "limits": {"cpu": "1"}}) | {"novel": True}

    assert deep_copy(as_model(newer, k8s.V1Pod)) == pod(resources={"limits": {"cpu": "1"}})


def test_required_fields_may_be_absent_or_null():
    status = {"conditions": [{"type": "Ready", "status": None, "lastProbeTime": "2030-01-02T03:04:05Z"}]}

    model = as_model({"spec": {"containers": None, "nodeName": "a"}, "status": status}, k8s.V1Pod)

    assert (model.spec.containers, model.spec.node_name) == ([], "a")
    [condition] = model.status.conditions
    assert (condition.status, condition.last_probe_time) == (None, datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC))
    assert deep_copy(condition) == {"type": "Ready", "lastProbeTime": "2030-01-02T03:04:05+00:00"}


def test_a_null_in_a_map_is_read_as_absent():
    assert as_model({"data": {"empty": None, "full": "YQ=="}}, k8s.V1Secret).data == {"full": "YQ=="}


def test_a_quantity_given_as_a_number_is_read_as_text():
    model = as_model(pod(resources={"limits": {"cpu": 0.5, "memory": 1e9, "pods": 3}}), k8s.V1Pod)

    assert model.spec.containers[0].resources.limits == {"cpu": "0.5", "memory": "1000000000", "pods": "3"}


def test_an_error_names_the_object_and_the_field_but_not_the_value():
    with pytest.raises(PermanentError) as raised:
        as_model(pod(ports=[{"containerPort": "hunter2"}]), k8s.V1Pod)

    assert str(raised.value) == (
        "Pod shop/web does not fit V1Pod: spec.containers[0].ports[0].containerPort: Input should be a valid integer"
    )
    assert raised.value.__suppress_context__


def test_a_model_keeps_the_version_that_it_was_given_and_a_part_gets_none():
    assert as_object(k8s.V1Role(api_version="rbac.example/v2")) == {"apiVersion": "rbac.example/v2", "kind": "Role"}
    assert as_object(k8s.V1Toleration(key="a")) == {"key": "a"}


def test_a_model_without_its_kind_is_written_and_read_back(world):
    def secret(name):
        return k8s.V1Secret(metadata=k8s.V1ObjectMeta(name=name, namespace=world.namespace), data={"key": b"\xff"})

    for stored in (world.client.create(secret("created")), world.client.apply(secret("applied")).object):
        model = as_model(stored, k8s.V1Secret)
        assert (model.kind, model.data, model.metadata.uid) == ("Secret", {"key": "/w=="}, stored.uid)


def test_whoever_uses_no_model_imports_neither_pydantic_nor_the_official_client():
    program = """
import sys, msgspec
from kit.objects import Kind, custom_resource_definition
from kit.objects.models import is_model_class
from kit.objects.object import as_object
Spec, kind = msgspec.defstruct("Spec", [("size", int, 1)]), Kind("example.com/v1", "Thing")
custom_resource_definition(kind, plural="things", spec=Spec)
as_object(kind.new("a", spec=Spec())).spec_as(Spec)
is_model_class(Spec)
print([name for name in sys.modules if name.startswith(("pydantic", "kubernetes"))])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
