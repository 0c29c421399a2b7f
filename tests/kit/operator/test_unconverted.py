"""An object that cannot be converted keeps its original, and nothing takes what is shown in its place for data."""

import pytest
from msgspec import Struct

from events import EventfulError
from kit import CustomResource, Kind, Operator
from kit.objects import deep_copy
from kit.objects.crd.part_conversion import ConversionError
from kit.operator import Version
from kit.runtime import ApiError
from tests.support.versions import (
    DiskSpec,
    DiskSpecV1,
    SiteSpec,
    SiteSpecV1,
    converted,
    disk,
    disk_to_v2,
    in_v1,
    site,
    to_v1,
    to_v2,
)

MARK = "controller-kit/unconverted"
DISK, SITE = disk(), site()
BAD = {"size": "10Gi", "image": "mine", "replicas": 7}
REFUSAL = (
    "the spec could not be converted from v1: disk_to_v2 failed on the spec: ValueError (see spec.size). "
    f"Correct it in v1, or write the whole spec in v2 and remove the annotation {MARK}"
)


def test_the_refusal_has_the_cause_and_no_value_whatever_is_edited():
    shown = converted(DISK, in_v1(DISK).new("a", spec=BAD), "v2")
    shown["spec"]["size"] = 10

    with pytest.raises(EventfulError) as caught:
        shown.spec_as(DiskSpec)

    assert str(caught.value) == f"Disk a: {REFUSAL}"


def test_a_fixed_function_converts_the_original_and_keeps_the_edits():
    shown = converted(DISK, in_v1(DISK).new("a", spec=BAD), "v2")
    shown["spec"]["tier"] = "fast"
    fixed = disk(to_hub=lambda old: DiskSpec(int(old.size.removesuffix("Gi")), old.image, old.replicas))

    again = converted(fixed, converted(fixed, shown, "v1"), "v2")

    assert again.spec_as(DiskSpec) == DiskSpec(10, "mine", 7, "fast")


def test_what_only_the_hub_has_outlives_a_failure():
    old = converted(SITE, SITE.new("a", spec={"hosts": ["a", "b"], "replicas": 1, "tls": {"secretName": "s"}}), "v1")
    old["spec"]["host"] = "broken"
    old = converted(SITE, converted(SITE, old, "v2"), "v1")

    old["spec"]["host"] = "c"

    assert converted(SITE, old, "v2")["spec"] == {"hosts": ["c", "b"], "replicas": 1, "tls": {"secretName": "s"}}


def fail(_):
    raise RuntimeError


@pytest.mark.parametrize("route", ["v2 v1", "v0 v1", "v0 v2 v0 v1"])
def test_the_original_outlives_a_second_failure_in_a_third_version(route):
    old = [Version(name, spec=DiskSpecV1, to_hub=disk_to_v2, from_hub=fail) for name in ("v1", "v0")]
    kind = CustomResource("a.example/v2", "Disk", spec=DiskSpec, versions=old)
    obj = original = in_v1(kind).new("a", spec=BAD)

    for version in route.split():
        obj = converted(kind, obj, version)

    assert obj == original


class Endpoint(Struct):
    host: str
    port: int


class Address(Struct):
    address: str


class EndpointStatus(Struct):
    at: Endpoint | None = None


class AddressStatus(Struct):
    at: Address | None = None


@pytest.mark.parametrize(
    "address_of",
    [lambda it: f"{it.host}:{it.port}", lambda it: f"{it.host}:{443 if it.port == 443 else 80}", fail],
    ids=["is in the result", "decides the result", "fails the function"],
)
def test_a_placeholder_for_a_required_field_marks_the_object(address_of):
    def endpoint_of(new):
        host, _, port = new.address.partition(":")
        return Endpoint(host, int(port))

    version = Version(
        "v1",
        spec=Endpoint,
        to_hub=lambda old: Address(address_of(old)),
        from_hub=endpoint_of,
        status=EndpointStatus,
        status_to_hub=lambda old: AddressStatus(old.at and Address(f"{old.at.host}:{old.at.port}")),
        status_from_hub=lambda new: EndpointStatus(new.at and endpoint_of(new.at)),
    )
    kind = CustomResource("a.example/v2", "Db", spec=Address, status=AddressStatus, versions=[version])
    original = in_v1(kind).new("a", spec={"host": "db"}, status={"at": {"host": "db"}})

    shown = converted(kind, original, "v2")

    with pytest.raises(EventfulError, match=r"the required field spec\.port is missing"):
        shown.spec_as(Address)
    assert (shown["status"], "status.at.port is missing" in shown.annotations[f"{MARK}-status"]) == ({}, True)
    assert converted(kind, shown, "v1") == original


def test_an_applier_that_leaves_a_required_field_to_the_hubs_default_is_not_marked(fake_world):
    version = Version(
        "v1",
        spec=Endpoint,
        to_hub=lambda old: DiskSpec(old.port, old.host),
        from_hub=lambda new: Endpoint(new.image or "", new.size),
    )
    kind = CustomResource("a.example/v2", "Db", spec=DiskSpec, versions=[version])
    fake_world.install(kind.crd)

    for each, spec in (in_v1(kind), {"host": "a", "port": 5}), (kind, {"image": "b"}):
        live = fake_world.client.apply(each.new("a", namespace="default", spec=spec), field_manager="user").object

    assert live.spec_as(DiskSpec).image == "b"


def site_with(version, field, **rules):
    """The file of its CRD has rules that its types lack."""
    crd = deep_copy(dict(SITE.crd))
    [entry] = (each for each in crd["spec"]["versions"] if each["name"] == version)
    entry["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"][field] |= rules
    old = Version("v1", spec=SiteSpecV1, to_hub=to_v2, from_hub=to_v1)
    return CustomResource(SITE.api_version, "Site", spec=SiteSpec, versions=[old], crd=crd)


def test_a_kept_field_that_its_schema_no_longer_allows_marks_the_object():
    kind = site_with("v1", "legacy", maxLength=1)
    original = in_v1(kind).new("a", spec={"host": "a", "size": 1, "legacy": "long"})

    shown = converted(kind, original, "v2")

    assert "spec.legacy does not fit the schema of v1" in shown.annotations[MARK]
    assert converted(kind, shown, "v1") == original


def test_a_list_that_becomes_too_long_loses_no_field():
    kind, udp = site_with("v2", "ports", maxItems=1), {"name": "a", "port": 1, "protocol": "UDP"}
    old = converted(kind, kind.new("a", spec={"hosts": ["a"], "ports": [udp]}), "v1")
    old["spec"]["ports"].append({"name": "b", "port": 2})

    assert converted(kind, old, "v2")["spec"]["ports"] == [udp, {"name": "b", "port": 2}]


def test_only_the_item_that_fails_is_not_shown():
    def to_hub(old):
        assert all(each.port != 13 for each in old.ports or ())
        return to_v2(old)

    version = Version("v1", spec=SiteSpecV1, to_hub=to_hub, from_hub=to_v1)
    kind = CustomResource("a.example/v2", "Site", spec=SiteSpec, versions=[version])
    ports = [{"name": f"port-{number}", "port": number} for number in range(500)]

    shown = converted(kind, in_v1(kind).new("a", spec={"host": "a", "size": 2, "ports": ports}), "v2")

    assert shown["spec"] == {"hosts": ["a"], "replicas": 2, "ports": ports[:13] + ports[14:]}


def test_a_status_fails_no_conversion_of_an_object_without_a_spec():
    original = in_v1(SITE).new("a", status={"address": "broken", "observedGeneration": 1})

    shown = converted(SITE, original, "v2")

    assert (shown["status"], converted(SITE, shown, "v1")) == ({"observedGeneration": 1}, original)


def test_a_large_spec_is_in_the_annotations_only_once():
    original = in_v1(DISK).new("a", spec=BAD | {"image": "x" * 200_000})

    assert converted(DISK, converted(DISK, original, "v2"), "v1") == original


def test_annotations_that_are_full_fail_the_conversion_and_say_what_to_do():
    full = {"annotations": {"a": "x" * (256 * 1024 - 10)}}

    with pytest.raises(ConversionError, match=r"Site a .* smaller in versions\.example\.com/v1, or delete it there"):
        converted(SITE, in_v1(SITE).new("a", metadata=full, spec={"host": "a", "legacy": "x"}), "v2")


@pytest.mark.parametrize("stored", ["v1", "v2"])
def test_the_controller_and_the_finalizer_wait_for_a_correction_and_say_so(fake_world, stored):
    kind, operator, seen = disk(storage_version=stored), Operator("disks"), []

    @operator.controller(kind)
    def sync(ctx):
        seen.append(ctx.spec.size)

    @sync.finalizer
    def finalize(ctx):
        seen.append(f"deleted {ctx.spec.size}")

    def assert_waits(expected):
        fake_world.settle()
        fake_world.assert_has(kind, "a", status={"conditions": [{"reason": "InvalidSpec", "message": REFUSAL}]})
        assert list(dict.fromkeys(seen)) == expected

    fake_world.add(operator)
    obj = fake_world.create(in_v1(kind), "a", spec=BAD)
    fake_world.patch(kind, "a", spec={"size": 10})
    assert_waits([])

    fake_world.patch(kind, "a", metadata={"annotations": {MARK: None}})
    fake_world.settle()
    fake_world.patch(in_v1(kind), "a", spec={"size": "20Gi"})
    fake_world.client.delete(obj)
    assert_waits([10])

    fake_world.patch(in_v1(kind), "a", spec={"size": "20"})
    fake_world.settle()
    assert (seen[-1], list(fake_world.client.list(kind))) == ("deleted 20", [])


def test_the_controller_runs_despite_a_status_that_cannot_be_converted(fake_world):
    operator, seen = Operator("sites"), []
    operator.controller(SITE)(lambda ctx: seen.append(ctx.spec))
    fake_world.add(operator)
    obj = fake_world.create(in_v1(SITE), "a", spec={"host": "a"})
    fake_world.client.patch(obj, {"status": {"address": "broken"}}, subresource="status")

    fake_world.settle()

    assert seen[-1] == SiteSpec(hosts=["a"])
    fake_world.assert_has(in_v1(SITE), "a", status={"address": "broken", "conditions": [{"status": "True"}]})


def test_a_typed_admission_function_refuses_with_the_cause(fake_world):
    operator = Operator("disks")
    operator.validating(DISK)(lambda ctx: None)
    fake_world.add(operator)

    with pytest.raises(ApiError) as caught:
        fake_world.create(in_v1(DISK), "a", spec=BAD)

    assert REFUSAL in str(caught.value)


def test_a_mutating_function_on_a_plain_kind_keeps_the_original(fake_world):
    operator = Operator("disks")

    @operator.mutating(Kind(DISK.api_version, DISK.name))
    def add_tier(ctx):
        ctx.new["spec"].setdefault("tier", "fast")

    fake_world.install(DISK.crd)
    fake_world.add(operator)

    assert fake_world.create(in_v1(DISK), "a", spec=BAD)["spec"] == BAD
    fake_world.assert_has(DISK, "a", spec={"tier": "fast"})
