"""Declaring a kind's versions, converting between them, and checking the functions."""

import dataclasses
import itertools
import json
from typing import Annotated

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Meta, Struct

from events import EventfulError
from kit import CustomResource, Object
from kit.files import FileError
from kit.manager.serving.conversion import ConversionWebhook
from kit.objects import Column, Rule, Scale, deep_copy
from kit.objects.crd.conversion import conversion_of
from kit.objects.crd.item_matching import digest
from kit.operator import Version
from kit.testing import assert_round_trip
from tests.support.versions import SiteSpec, SiteSpecV1, SiteStatus, in_v1, site, to_v1, to_v2

SITE = site()
OLD = {"spec": SiteSpecV1, "to_hub": to_v2, "from_hub": to_v1}
KEPT = ["spec.legacy", "spec.hosts", "spec.ports.protocol", "spec.tls", "status.visits"]


def declare(*versions, **options):
    return CustomResource("a.example/v2", "Site", **{"spec": SiteSpec} | options, versions=list(versions))


def to(version, obj, kind=SITE):
    return conversion_of(kind.crd).convert(obj, f"{kind.group}/{version}")


def test_each_version_has_its_own_entry():
    kind = declare(
        Version("v1", **OLD, deprecated="use v2", scale=Scale(".spec.size", ".status.visits")),
        Version("v2beta1", served=False, deprecated=True),
        status=SiteStatus,
        storage_version="v1",
        columns=[Column("Hosts", ".spec.hosts[0]"), Column("Url", ".status.url")],
        scale=Scale(".spec.replicas", ".status.visits"),
        rules=[Rule("self.replicas < 9", "too many")],
    )

    def summary(entry):
        return (
            *(entry.get(each) for each in ("name", "served", "storage", "deprecated", "deprecationWarning")),
            " ".join(each["name"] for each in entry["additionalPrinterColumns"]),
            entry["subresources"]["scale"]["specReplicasPath"],
            "self.replicas" in str(entry["schema"]),
        )

    assert [summary(each) for each in kind.crd["spec"]["versions"]] == [
        ("v2", True, False, None, None, "Ready Hosts Url Age", ".spec.replicas", True),
        ("v1", True, True, True, "use v2", "Ready Url Age", ".spec.size", False),
        ("v2beta1", False, False, True, None, "Ready Hosts Url Age", ".spec.replicas", True),
    ]


def test_versions_of_one_type_need_no_webhook():
    crd = declare(Version("v1")).crd

    assert ("conversion" in crd["spec"], conversion_of(crd)) == (False, None)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: Version("a.example/v1"), "has no group"),
        (lambda: Version("v1", spec=SiteSpecV1, to_hub=to_v2), "give spec, to_hub and from_hub together"),
        (lambda: Version("v1", deprecated="é" * 129), "one line of 1 to 256 bytes"),
        (lambda: declare("v1"), "versions takes a list"),
        (lambda: declare(Version("v2")), "has the version v2 twice"),
        (
            lambda: declare(Version("v1"), storage_version="v3"),
            r"storage_version must be one of its versions \(v2, v1\)",
        ),
        (lambda: declare(Version("v1", status=SiteStatus, status_to_hub=id, status_from_hub=id)), "v2 needs one"),
        (lambda: declare(Version("v1", **OLD), scale=Scale(".spec.replicas", "")), "v1 has no .spec.replicas"),
    ],
)
def test_a_wrong_declaration_says_what_to_change(make, said):
    with pytest.raises((TypeError, ValueError), match=said):
        make()


def test_an_existing_crd_keeps_its_webhook_and_the_fields_that_no_type_knows():
    crd = deep_copy(declare(Version("v1", **OLD), Version("v0", **OLD)).crd)
    service = {"name": "theirs", "namespace": "theirs", "path": "/convert"}
    crd["spec"]["conversion"]["webhook"]["clientConfig"] = {"service": service, "caBundle": "b2xk"}
    for entry, names in zip(crd["spec"]["versions"], (["both", "new"], ["both"], []), strict=True):
        fields = entry["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
        fields |= {name: {"type": "string"} for name in names}
    with pytest.raises(ValueError, match=r"add Version\('v0'\)"):
        declare(Version("v1", **OLD), crd=crd)
    with pytest.raises(FileError, match="has no version v9; it has v2, v1, v0"):
        declare(Version("v9"), crd=crd)

    kind = declare(Version("v1", **OLD), Version("v0", **OLD), crd=crd)

    assert kind.crd["spec"]["conversion"]["webhook"]["clientConfig"] == {"service": service}
    assert conversion_of(kind.crd).path == "/convert"
    obj = kind.new("a", spec={"hosts": ["a"], "replicas": 1, "both": "b", "new": "n"})
    assert to("v1", obj, kind)["spec"] == {"host": "a", "size": 1, "both": "b"}
    assert to("v2", to("v0", to("v1", obj, kind), kind), kind) == obj


names = st.text(max_size=3)
port = st.fixed_dictionaries({"name": names, "port": st.integers(1, 3)}, optional={"protocol": names})
specs = st.fixed_dictionaries(
    {"hosts": st.lists(names, max_size=3), "replicas": st.integers(0, 3)},
    optional={
        "tls": st.fixed_dictionaries({"secretName": names}, optional={"strict": st.booleans()}),
        "ports": st.lists(port, max_size=3),
        "ofALaterRelease": st.dictionaries(st.text(), st.integers(0, 3) | st.just({}), max_size=2),
    },
)
statuses = st.fixed_dictionaries({}, optional={"url": names, "visits": st.integers(0, 3) | names})


@given(specs, statuses)
def test_an_object_comes_back_as_it_was(spec, status):
    if isinstance(status.get("visits"), str):  # an earlier release's, which is no longer valid
        assert to("v2", to("v1", SITE.new("a", spec=spec, status=status)))["spec"] == spec
        return
    conditions = {"conditions": [{"type": "Ready", "status": "True"}], "observedGeneration": 1}
    obj = SITE.new("a", metadata={"annotations": {"a": "b"}}, spec=spec, status=status | conditions)

    old = to("v1", obj)

    assert old["status"].items() >= conditions.items()
    assert to("v2", old) == obj


@pytest.mark.parametrize(
    "forged",
    [
        "{",
        "[]",
        json.dumps({"path": ["replicas"], "value": "many", "becomes": digest(1)}),
        json.dumps({"path": ["hosts"], "hidden": [[-9, 5]], "changed": [[9, None, []]], "hashes": ["a"]}),
    ],
)
def test_an_annotation_that_was_edited_cannot_store_an_invalid_value(forged):
    mark = {"controller-kit/unconverted": forged}
    annotations = {"v2.kept.controller-kit/spec.replicas": forged} | mark

    new = to("v2", in_v1(SITE).new("a", metadata={"annotations": annotations}, spec={"host": "a", "size": 1}))

    assert new == SITE.new("a", metadata={"annotations": mark}, spec={"hosts": ["a"], "replicas": 1})
    with pytest.raises(EventfulError, match="check it, and remove the annotation"):
        new.spec_as(SiteSpec)


def test_the_webhook_answers_a_review_or_says_why_not():
    webhook, obj = ConversionWebhook(conversion_of(SITE.crd)), in_v1(SITE).new("a", spec={"host": "a", "size": 2})

    def answer(version, *objects):
        request = {"uid": "1", "desiredAPIVersion": f"{SITE.group}/{version}", "objects": objects}
        reply = webhook.answer(json.dumps({"apiVersion": "apiextensions.k8s.io/v1", "request": request}).encode())
        return json.loads(reply.body)["response"]

    assert [each["spec"] for each in answer("v2", obj, obj)["convertedObjects"]] == [
        {"hosts": ["a"], "replicas": 2}
    ] * 2
    assert "Site a from versions.example.com/v1 to versions.example.com/v3" in answer("v3", obj)["result"]["message"]
    assert "does not convert Other" in answer("v2", Object(obj, kind="Other"))["result"]["message"]
    assert webhook.answer(b"{}").status == 400


@dataclasses.dataclass
class Seconds:
    seconds: Annotated[int, Meta(ge=0)]
    note: str | None = None
    mode: str = "fast"


class Duration(pydantic.BaseModel):
    time_out: str = pydantic.Field(alias="timeOut", pattern=r"^[1-9][0-9]?s$|^0s$")
    note: str | None = None
    mode: str = "fast"


def timed(to_hub=None, from_hub=None, **options):
    version = Version(
        "v1",
        spec=Seconds,
        to_hub=to_hub or (lambda old: Duration(timeOut=f"{old.seconds}s", note=old.note, mode=old.mode)),
        from_hub=from_hub or (lambda new: Seconds(int(new.time_out[:-1]), new.note, new.mode)),
    )
    return declare(version, spec=Duration, **options)


def test_dataclasses_and_pydantic_models_convert():
    kind = timed()

    assert to("v2", in_v1(kind).new("a", spec={"seconds": 5, "mode": "a"}), kind)["spec"] == {
        "timeOut": "5s",
        "mode": "a",
    }
    assert_round_trip(kind, runs=30)


def test_a_round_trip_names_each_lost_field():
    assert_round_trip(SITE, kept=KEPT, runs=30)
    for lost in KEPT:
        with pytest.raises(AssertionError, match=f"and back, {lost} ") as caught:
            assert_round_trip(SITE, kept=set(KEPT) - {lost}, runs=10)
        assert str(caught.value).count("and back") == 1


class Bounded(Struct):
    size: Annotated[int, Meta(le=1)]


class Unbounded(Struct):
    size: int


counter = itertools.count()


@pytest.mark.parametrize(
    ("kind", "said"),
    [
        (timed(from_hub=lambda new: Seconds(int(new.time_out[:-1]), new.mode, new.note or "")), "spec.mode comes back"),
        (timed(from_hub=lambda new: Seconds(int(new.time_out))), "<lambda> failed on the spec: ValueError"),
        (timed(from_hub=lambda new: {"seconds": 1}), "it must return a Seconds, not a dict"),
        (timed(from_hub=lambda new: Seconds(next(counter))), "gives different results for the same spec"),
        (
            timed(rules=[Rule("self.mode == 'rare'", "no")]),
            "cannot generate a valid spec of Site .* Give examples of it in `values`",
        ),
        (
            timed(rules=[Rule("!has(self.note) || self.note == 'rare'", "no")]),
            "cannot generate a valid spec.note of Site",
        ),
        (
            declare(
                Version("v1", spec=Bounded, to_hub=lambda it: Unbounded(it.size), from_hub=lambda it: Bounded(it.size)),
                spec=Unbounded,
            ),
            "v1 does not allow the result: spec.size",
        ),
    ],
)
def test_a_round_trip_finds_other_mistakes(kind, said):
    with pytest.raises(AssertionError, match=said):
        assert_round_trip(kind, runs=10)


def test_a_round_trip_takes_the_users_values():
    with pytest.raises(AssertionError, match="that host has no place in v2"):
        assert_round_trip(SITE, kept=KEPT, values={"spec.host": ["broken"]}, runs=2)
    with pytest.raises(ValueError, match=r"values names spec\.hots"):
        assert_round_trip(SITE, kept=KEPT, values={"spec.hots": ["a"]}, runs=2)
