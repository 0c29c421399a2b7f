import dataclasses
from typing import Annotated, Any

import pytest
from kubernetes.client import V1LabelSelector, V1PodTemplateSpec, V1ResourceRequirements
from msgspec import Meta, Struct, defstruct
from pydantic import create_model

from kit.objects import ATOMIC, IMMUTABLE, Quantity, Rule, Schemaless, list_by
from kit.objects.crd.type_schemas import schema_of
from kit.runtime import InvalidError

ODD = Rule("self % 2 == 1", "must be odd")


def struct(**fields):
    return defstruct("Spec", [(name, *each) for name, each in fields.items()], kw_only=True)


def dataclass(**fields):
    return dataclasses.make_dataclass("Spec", [(name, *each) for name, each in fields.items()], kw_only=True)


def model(**fields):
    declared = {name: each if each[1:] else each[0] for name, each in fields.items()}
    return create_model("Spec", __config__={"arbitrary_types_allowed": True}, **declared)


class Stored:
    """An object on the real API server."""

    def __init__(self, real, kind, spec, name="one"):
        self.client = real.client
        self.obj = self.client.create(kind.new(name, namespace=real.namespace, spec=spec))

    def change(self, spec):
        self.obj = self.client.update(self.obj | {"spec": spec})
        return self.obj["spec"]

    def refusal(self, spec):
        with pytest.raises(InvalidError) as raised:
            self.change(spec)
        return str(raised.value)


@pytest.mark.cluster
@pytest.mark.parametrize("record", [struct, dataclass, model])
def test_the_server_enforces_rules_and_immutability_in_each_kind_of_type(real, install, record):
    spec = record(
        size=(Annotated[int, ODD, Meta(le=9), Rule("self != 5", "must not be five")],),
        spare=(Annotated[Annotated[int, ODD] | None, Rule("self > 0", "must be positive")], None),
        engine=(Annotated[str, IMMUTABLE, Meta(max_length=5), Rule("self != ''", "must not be empty")],),
        zone=(Annotated[str | None, IMMUTABLE], None),
        region=(Annotated[str, IMMUTABLE] | None, None),
        tier=(Annotated[str, IMMUTABLE], "free"),
    )
    kind = install(Annotated[spec, Rule("!has(self.spare) || self.spare < self.size", "spare must be below size")])
    first = {"size": 3, "engine": "pg", "zone": "a", "tier": "free"}
    stored = Stored(real, kind, first)

    for change, refusal in [
        ({"size": 2}, "must be odd"),
        ({"size": 5}, "must not be five"),
        ({"size": 11}, "less than or equal to 9"),
        ({"spare": 2}, "must be odd"),
        ({"spare": -1}, "must be positive"),
        ({"spare": 7}, "spare must be below size"),
        ({"engine": "my"}, "is immutable"),
        ({"zone": "b"}, "is immutable"),
        ({"zone": None}, "cannot be set or unset later"),
        ({"region": "eu"}, "cannot be set or unset later"),
        ({"tier": "paid"}, "is immutable"),
    ]:
        message = stored.refusal(first | change)
        assert refusal in message
        assert "below" in refusal or f"spec.{next(iter(change))}: " in message
    assert stored.change(first | {"size": 7, "spare": 1})["size"] == 7


@pytest.mark.cluster
def test_an_optional_immutable_field_may_have_a_name_that_cel_must_escape(real, install):
    names = ["namespace", "if", "max-size", "example.com/zone", "a__b", "a___b", "_x", "self"]
    fields = [(f"f{index}", Annotated[str | None, IMMUTABLE], None) for index in range(len(names))]
    kind = install(defstruct("Spec", fields, rename={f"f{index}": name for index, name in enumerate(names)}))
    empty, full = Stored(real, kind, {}, "empty"), Stored(real, kind, dict.fromkeys(names, "x"), "full")

    for name in names:
        assert "cannot be set or unset" in empty.refusal({name: "x"})
        assert "cannot be set or unset" in full.refusal(full.obj["spec"] | {name: None})


class Disk(Struct):
    name: str
    medium: Annotated[str, IMMUTABLE, Meta(max_length=63)]
    zone: Annotated[int | None, IMMUTABLE] = None
    size: int = 1


@pytest.mark.cluster
def test_an_immutable_field_cannot_be_changed_by_way_of_its_optional_parent_or_a_null(real, install):
    kind = install(struct(disk=(Annotated[Disk | None, ATOMIC], None), limit=(Annotated[int | None, IMMUTABLE], 5)))
    disk = {"name": "a", "medium": "ssd"}
    with_disk, without = Stored(real, kind, {"disk": disk}, "with"), Stored(real, kind, {"limit": None}, "without")

    assert "spec.disk.medium" in with_disk.refusal({})
    assert "spec.disk.medium" in without.refusal({"limit": None, "disk": disk})
    assert "spec.limit" in with_disk.refusal({"disk": disk, "limit": None})
    assert "spec.limit" in without.refusal({"limit": 1})
    assert with_disk.change({"disk": disk | {"size": 2}})["disk"]["size"] == 2


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("annotation", "holding"),
    [
        (Annotated[list[Disk], list_by("name"), Meta(max_length=100)], list),
        (Annotated[dict[str, Disk], Meta(max_length=100)], lambda disks: {disk["name"]: disk for disk in disks}),
    ],
    ids=["list_by", "dict"],
)
def test_items_may_come_and_go_but_their_immutable_fields_stay(real, install, annotation, holding):
    a, b = {"name": "a", "medium": "ssd"}, {"name": "b", "medium": "hdd", "zone": 1}
    stored = Stored(real, install(struct(disks=(annotation,))), {"disks": holding([a])})

    assert "is immutable" in stored.refusal({"disks": holding([a | {"medium": "hdd"}])})
    assert "cannot be set or unset" in stored.refusal({"disks": holding([a | {"zone": 1}])})
    assert len(stored.change({"disks": holding([b, a])})["disks"]) == 2
    assert len(stored.change({"disks": holding([b])})["disks"]) == 1


def template(cpu):
    return {"spec": {"containers": [{"name": "a", "resources": {"limits": {"cpu": cpu}}}]}}


@pytest.mark.cluster
def test_whole_values_of_any_shape_can_be_immutable(real, install):
    cases = {
        "tags": (list[str], ["a"], ["a", "b"]),
        "size": (Quantity, 1, "2Gi"),
        "free": (Schemaless, {"a": {"b": 1}}, {"a": {"b": 2}}),
        "selector": (V1LabelSelector, {"matchLabels": {"a": "b"}}, {"matchLabels": {"a": "c"}}),
        "resources": (V1ResourceRequirements, {"limits": {"cpu": 0.5}}, {"limits": {"cpu": "2"}}),
        "template": (V1PodTemplateSpec, template(1), template(2)),
    }
    fields = {name: (Annotated[annotation | None, IMMUTABLE], None) for name, (annotation, _, _) in cases.items()}
    first = {name: value for name, (_, value, _) in cases.items()}
    stored = Stored(real, install(struct(other=(int, 0), **fields)), first)

    for name, (_, _, changed) in cases.items():
        assert f"spec.{name}: " in stored.refusal(first | {name: changed})
    assert stored.change(first | {"other": 1})["other"] == 1


@pytest.mark.cluster
def test_a_whole_spec_can_be_immutable(real, install):
    stored = Stored(real, install(Annotated[struct(size=(int | None, None)), IMMUTABLE]), {})

    assert "is immutable" in stored.refusal({"size": 1})


@pytest.mark.cluster
def test_an_immutable_status_field_can_be_set_once(real, install):
    status = struct(phase=(str, ""), id=(Annotated[str | None, IMMUTABLE], None))
    obj = Stored(real, install(struct(), status), {}).obj
    for fields in ({"phase": "Creating"}, {"id": "a"}):
        obj = real.client.update_status(obj | {"status": fields})

    for fields in ({"id": "b"}, {"phase": "Lost"}):
        with pytest.raises(InvalidError, match=r"status\.id: .*is immutable"):
            real.client.update_status(obj | {"status": fields})


@pytest.mark.parametrize("record", [struct, dataclass, model])
@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (
            list[Disk],
            r"spec\.value\[\]\.medium: IMMUTABLE cannot work here.* items of spec\.value; give that list list_by",
        ),
        (set[Annotated[str, IMMUTABLE]], r"spec\.value\[\]: IMMUTABLE cannot work here"),
        (list[Annotated[list[Disk], list_by("name")]], r"spec\.value\[\]\[\]\.medium: .* items of spec\.value;"),
        (dict[str, Annotated[str, IMMUTABLE]], r"spec\.value\.\*: IMMUTABLE on a string .* needs size limits"),
        (Annotated[list[Any], IMMUTABLE], r"spec\.value: IMMUTABLE cannot work on Any"),
        (
            defstruct("Odd", [("a", Annotated[str | None, IMMUTABLE], None)], rename={"a": "2nd"}),
            r"spec\.value\.2nd: .* CEL cannot spell",
        ),
    ],
)
def test_immutability_that_the_server_cannot_check_is_refused_in_one_line(record, annotation, message):
    with pytest.raises(TypeError, match=f"^{message}.*$"):
        schema_of(record(value=(annotation,)), "spec")


@pytest.mark.parametrize("arguments", [("", "empty"), ("self > 0", " "), ("self > 0", "two\nlines"), (len, "no text")])
def test_a_rule_that_the_server_would_refuse_is_refused_at_once(arguments):
    with pytest.raises(ValueError, match="a Rule takes a CEL expression and a message of one line"):
        Rule(*arguments)
