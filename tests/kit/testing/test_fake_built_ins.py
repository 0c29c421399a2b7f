"""What the random comparison of built-in kinds cannot show, since it writes one object at a time."""

import json

import pytest

from kit import Kind
from kit.kinds import CUSTOM_RESOURCE_DEFINITION
from kit.runtime import InvalidError
from kit.testing import FakeCluster, NotModelledError
from tests.support.built_in_fields import CLAIM, pod_spec, workload
from tests.support.kinds import ROOT
from tests.support.rich import RICH, RICH_CRD
from tests.support.twins import Twins

SERVICE, POD, VOLUME_CLAIM = (Kind("v1", name) for name in ("Service", "Pod", "PersistentVolumeClaim"))
NODE_PORT = {"type": "NodePort", "ports": [{"port": 80}]}


@pytest.fixture
def twins(control_plane):
    return Twins(control_plane.client())


def test_every_kind_that_the_server_stores_can_be_listed():
    client = FakeCluster().client()
    resources = json.loads((ROOT / "kit/testing/fake/built_in.json").read_text())["resources"]
    stored = [Kind(key.rpartition("/")[0], each["kind"]) for key, each in resources.items() if "schema" in each]

    assert len(stored) > 50
    assert [kind for kind in stored if list(client.list(kind))] == []


def test_a_crd_that_a_client_creates_is_established_and_served():
    client = FakeCluster().client()

    conditions = client.create(RICH_CRD)["status"]["conditions"]

    assert {each["type"]: each["status"] for each in conditions} == {"NamesAccepted": "True", "Established": "True"}
    assert client.create(RICH.new("a", namespace="a", spec={}))["spec"]["mode"] == "slow"
    with pytest.raises(NotModelledError, match="cannot delete a CustomResourceDefinition"):
        client.delete(RICH_CRD)


def test_a_crd_that_the_test_installed_is_not_said_to_be_missing():
    with pytest.raises(NotModelledError, match="no object for the installed CRD"):
        FakeCluster(RICH_CRD).client().get(CUSTOM_RESOURCE_DEFINITION, RICH_CRD["metadata"]["name"])


def test_allocations_are_distinct_and_do_not_depend_on_the_order_of_creation():
    def allocations(names):
        client = FakeCluster().client()
        specs = {name: client.create(SERVICE.new(name, namespace="a", spec=NODE_PORT))["spec"] for name in names}
        return {name: (spec["clusterIP"], spec["ports"][0]["nodePort"]) for name, spec in specs.items()}

    assert allocations("abc") == allocations("cba")
    assert len({each for pair in allocations("abc").values() for each in pair}) == 6


@pytest.mark.parametrize("field", ["clusterIP", "ports"])
def test_what_one_service_has_is_refused_to_another(twins, field):
    def take_twice(side):
        first = side.client.create(side.new(SERVICE, "a", spec=NODE_PORT))
        with pytest.raises(InvalidError, match="is already allocated") as caught:
            side.client.create(side.new(SERVICE, "b", spec=NODE_PORT | {field: first["spec"][field]}))
        return [each["field"] for each in caught.value.causes]

    assert len(twins.same(take_twice)) == 1


def test_a_pod_gets_the_value_of_its_priority_class(twins):
    def priority(side):
        side.client.create(Kind("scheduling.k8s.io/v1", "PriorityClass").new(side.namespace, value=7))
        return side.client.create(side.new(POD, "a", spec=pod_spec(priorityClassName=side.namespace)))["spec"][
            "priority"
        ]

    assert twins.same(priority) == 7


def test_a_claim_template_that_spells_its_size_differently_is_unchanged(twins):
    def generation(side, size):
        claim = {"metadata": {"name": "data"}, "spec": CLAIM | {"resources": {"requests": {"storage": size}}}}
        wanted = side.new(Kind("apps/v1", "StatefulSet"), "a", **workload(volumeClaimTemplates=[claim]))
        return side.client.apply(wanted).object.generation

    assert twins.same(lambda side: [generation(side, size) for size in ("1Gi", "1024Mi")]) == [1, 1]
    assert twins.same(lambda side: generation(side, "2Gi"))["refused"] == 422


def test_a_refusal_names_the_object_as_the_server_does(twins):
    def message(side):
        with pytest.raises(InvalidError) as caught:
            side.client.create(side.new(Kind("apps/v1", "Deployment"), "a", **workload(replicas=-1)))
        return caught.value.message

    assert twins.same(message).startswith('Deployment.apps "a" is invalid: spec.replicas: Invalid value: -1')


def test_a_claim_gets_the_default_class_and_its_deletion_finishes():
    client, default = FakeCluster().client(), {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    client.create(Kind("storage.k8s.io/v1", "StorageClass").new("usual", metadata=default, provisioner="a"))

    claim = client.create(VOLUME_CLAIM.new("a", namespace="a", spec=CLAIM))
    client.delete(claim)

    assert claim["spec"]["storageClassName"] == "usual"
    assert claim.metadata["finalizers"] == ["kubernetes.io/pvc-protection"]
    assert list(client.list(VOLUME_CLAIM)) == []
