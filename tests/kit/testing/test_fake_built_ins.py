"""What the random comparison of built-in kinds cannot show, since it writes one object at a time."""

import json

import pytest

from events import Event
from kit import Kind
from kit.kinds import CUSTOM_RESOURCE_DEFINITION
from kit.runtime import InvalidError
from kit.testing import FakeCluster, NotModelledError
from tests.support.built_in_fields import CLAIM, pod_spec, workload
from tests.support.kinds import CONFIG_MAP, ROOT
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


def blamed(call):
    def fields(side):
        with pytest.raises(InvalidError) as caught:
            call(side)
        return sorted({each["field"] for each in caught.value.causes})

    return fields


def test_an_address_that_an_update_gives_to_an_external_name_is_listed_and_blocks_later_writes(twins):
    def replace(side):
        side.client.create(side.new(SERVICE, "a", spec={"ports": [{"port": 80}]}))
        spec = {"type": "ExternalName", "externalName": "a.example", "clusterIP": "192.168.0.1"}
        return side.client.update(side.new(SERVICE, "a", spec=spec))["spec"]["clusterIPs"]

    def label(side):
        side.client.patch(side.new(SERVICE, "a"), {"metadata": {"labels": {"a": "b"}}})

    assert twins.same(replace) == ["192.168.0.1"]
    assert twins.same(blamed(label)) == ["spec.clusterIPs"]


@pytest.mark.parametrize(("requests", "is_another_spec"), [(None, True), ({"storage": None}, False)])
def test_a_bound_claim_without_requests_differs_from_one_with_empty_requests(twins, requests, is_another_spec):
    def change(side):
        claim = side.client.create(side.new(VOLUME_CLAIM, "a", spec=CLAIM | {"volumeName": "a"}))
        side.client.patch(claim, {"status": {"phase": "Bound", "capacity": {"storage": "1Gi"}}}, subresource="status")
        side.client.patch(claim, {"spec": {"resources": {"requests": requests}}})

    assert ("spec" in twins.same(blamed(change))) is is_another_spec


def test_the_first_apply_to_an_untracked_object_gives_its_deletion_fields_an_owner(twins):
    def apply(side):
        obj = side.client.create(side.new(CONFIG_MAP, "a", metadata={"finalizers": ["a.example/a"]}))
        side.client.patch(obj, {"metadata": {"managedFields": [{}]}})
        side.client.delete(obj)
        return side.client.apply(side.new(CONFIG_MAP, "a", data={"a": "b"})).object

    owned = twins.same(apply)["metadata"]["managedFields"]["before-first-apply Update "]

    assert "f:deletionTimestamp" in owned["f:metadata"]


OLDER_EVENT, NEWER_EVENT = Kind("v1", "Event"), Kind("events.k8s.io/v1", "Event")


def newer_event(namespace):
    return NEWER_EVENT.new(
        "a",
        namespace=namespace,
        regarding={"kind": "Pod", "namespace": namespace, "name": "a"},
        eventTime="2030-01-01T00:00:00.000000Z",
        **dict.fromkeys(("action", "note", "reason", "reportingController", "reportingInstance"), "Tried"),
        type="Normal",
    )


def test_an_event_is_one_object_in_both_of_its_api_groups(twins):
    def older(side):
        about, at = {"kind": "Pod", "namespace": side.namespace, "name": "b"}, "2030-01-01T00:00:00Z"
        counted = {"count": 2, "firstTimestamp": at, "lastTimestamp": at, "source": {"component": "b"}}
        return side.client.create(side.new(OLDER_EVENT, "b", involvedObject=about, message="b", **counted))

    twins.same(lambda side: side.client.create(newer_event(side.namespace)))
    twins.same(older)

    assert [each["message"] for each in twins.same(lambda side: side.list(OLDER_EVENT))] == ["Tried", "b"]
    assert [each["note"] for each in twins.same(lambda side: side.list(NEWER_EVENT))] == ["Tried", "b"]
    assert len(twins.same(lambda side: side.list(NEWER_EVENT, field_selector={"regarding.name": "b"}))) == 1


def test_the_clusters_events_include_those_of_the_newer_api_group():
    cluster = FakeCluster()

    cluster.client().create(newer_event("a"))

    assert cluster.events() == [Event("Normal", "Tried", "Tried")]


@pytest.mark.parametrize("versions", [("v1", "v2"), ("v2", "v1")])
def test_an_autoscaler_is_not_said_to_be_missing_in_its_other_version(versions):
    client = FakeCluster().client()
    written, other = (Kind(f"autoscaling/{each}", "HorizontalPodAutoscaler") for each in versions)
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}, "maxReplicas": 2}
    client.create(written.new("a", namespace="a", spec=spec))

    assert len(client.list(written)) == 1
    with pytest.raises(NotModelledError, match=f"from {written.api_version} to {other.api_version}"):
        client.get(other, "a", namespace="a")
