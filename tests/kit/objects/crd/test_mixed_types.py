"""Structs, dataclasses and pydantic models, in each other and around the official client's models."""

import dataclasses
import enum
from datetime import UTC, date, datetime, timedelta
from ipaddress import IPv4Address
from pathlib import PurePosixPath
from typing import Annotated, Literal, TypedDict
from uuid import UUID, uuid4

import msgspec
import pydantic
import pytest
from kubernetes import client as k8s
from msgspec import Meta, Struct
from pydantic import AliasPath, BaseModel, ConfigDict, Field, RootModel, create_model
from pydantic.alias_generators import to_camel

from events import EventfulError
from kit import Kind
from kit.objects import Quantity, Rule, custom_resource_definition, deep_copy, without_nulls
from kit.objects.codec import convert, encode
from kit.objects.crd.type_schemas import schema_of
from kit.objects.crd.wire_fields import wire_fields
from kit.runtime import InvalidError

KIND = Kind("mixed.example/v1", "Mixed")


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, arbitrary_types_allowed=True)


class InnerStruct(Struct, rename="kebab"):
    max_size: Annotated[int, Meta(ge=1)] = 1
    resources: k8s.V1ResourceRequirements | None = None


@dataclasses.dataclass
class InnerDataclass:
    max_size: Annotated[int, Meta(ge=1)] = 1
    resources: k8s.V1ResourceRequirements | None = None


class InnerModel(Camel):
    max_size: int = Field(1, ge=1)
    resources: k8s.V1ResourceRequirements | None = None


FIELDS = {
    "structs": list[InnerStruct],
    "dataclasses": dict[str, InnerDataclass],
    "models": list[InnerModel],
    "template": k8s.V1PodTemplateSpec,
    "other": k8s.V1PodTemplateSpec,
    "selector": k8s.V1LabelSelector,
    "tolerations": list[k8s.V1Toleration],
    "affinity": k8s.V1Affinity,
    "env": dict[str, list[k8s.V1EnvVar]],
    "claims": list[k8s.V1PersistentVolumeClaim],
}
OPTIONAL = [(name, annotation | None, None) for name, annotation in FIELDS.items()]
each_outer_type = pytest.mark.parametrize(
    "outer",
    [
        msgspec.defstruct("Outer", OPTIONAL),
        dataclasses.make_dataclass("Outer", OPTIONAL),
        create_model("Outer", __base__=Camel, **{name: (annotation, None) for name, annotation, _ in OPTIONAL}),
    ],
    ids=["struct", "dataclass", "pydantic"],
)


def full_spec(half, giga):
    resources = {"limits": {"cpu": half, "memory": giga}, "requests": {"memory": "1Gi"}}
    container = {
        "name": "web",
        "resources": resources,
        "livenessProbe": {"httpGet": {"port": "http"}},
        "readinessProbe": {"tcpSocket": {"port": 80}},
    }
    term = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}
    return {
        "structs": [{"max-size": 2, "resources": resources}],
        "dataclasses": {"a": {"max_size": 3, "resources": resources}},
        "models": [{"maxSize": 4, "resources": resources}],
        "template": {
            "metadata": {"labels": {"app": "web"}, "annotations": {"a/b": "c"}},
            "spec": {"containers": [container], "volumes": [{"name": "tmp", "emptyDir": {"sizeLimit": giga}}]},
        },
        "selector": term,
        "tolerations": [{"key": "spot", "tolerationSeconds": 5}],
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}},
        "env": {"web": [{"name": "A", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu", "divisor": half}}}]},
        "claims": [{"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": giga}}}}],
    }


@each_outer_type
def test_nested_types_are_read_as_their_classes_and_written_under_the_same_names(outer):
    spec = KIND.new("a", spec=full_spec(0.5, 1e9)).spec_as(outer)

    inner = [spec.structs[0], spec.dataclasses["a"], spec.models[0]]
    assert [(type(each), each.max_size) for each in inner] == [(InnerStruct, 2), (InnerDataclass, 3), (InnerModel, 4)]
    assert all(each.resources.limits == {"cpu": "0.5", "memory": "1000000000"} for each in inner)
    assert spec.template.spec.containers[0].liveness_probe.http_get.port == "http"
    assert {"other": None} | deep_copy(spec) == {"other": None} | full_spec("0.5", "1000000000")


@pytest.mark.cluster
@each_outer_type
def test_the_real_server_prunes_nothing_and_checks_quantities(real, install, outer):
    kind, sent = install(outer, outer), full_spec(0.5, 10**9)

    stored = real.client.apply(kind.new("a", namespace=real.namespace, spec=sent)).object
    status = without_nulls(deep_copy(stored.spec_as(outer)))

    assert stored["spec"] == sent
    assert real.client.update_status(stored | {"status": status})["status"] == full_spec("0.5", "1000000000")
    for wrong in ("lots", True, [], [1], {}, {"a": 1}):
        with pytest.raises(InvalidError, match=r"limits\.cpu"):
            real.client.create(kind.new("b", namespace=real.namespace, spec=full_spec(wrong, 1)))


@each_outer_type
def test_a_crd_with_two_pod_templates_fits_in_the_annotation_of_kubectl_apply(outer):
    assert len(encode(custom_resource_definition(KIND, plural="mixeds", spec=outer))) < 256 * 1024 / 2


def test_the_fake_cluster_judges_quantities_as_the_real_one_does(fake):
    fake.install(custom_resource_definition(KIND, plural="mixeds", spec=InnerStruct))

    def create(name, cpu):
        return fake.client.create(
            KIND.new(name, namespace=fake.namespace, spec={"resources": {"limits": {"cpu": cpu}}})
        )

    for index, cpu in enumerate((0.5, 1, 0, "500m")):
        assert create(f"good-{index}", cpu)["spec"]["resources"]["limits"]["cpu"] == cpu
    for wrong in ("lots", True, [], [1], {}, {"a": 1}):
        with pytest.raises(InvalidError, match=r"limits\.cpu"):
            create("bad", wrong)


@each_outer_type
@pytest.mark.parametrize(
    ("spec", "start"),
    [
        ({"structs": [{}, {"max-size": 0}]}, "spec.structs[1].max-size: Expected `int` >= 1"),
        ({"dataclasses": {"a": {"max_size": 0}}}, "spec.dataclasses[...].max_size: Expected `int` >= 1"),
        ({"models": [{"maxSize": "hunter2"}]}, "spec.models[0].maxSize: Input should be a valid integer"),
        ({"structs": [{"resources": {"limits": {"cpu": ["hunter2"]}}}]}, "spec.structs[0].resources.limits.cpu: Input"),
        ({"env": {"a": [{"value": "hunter2"}]}}, "spec.env[...][0]: Object missing required field `name`"),
        ({"selector": "hunter2"}, "spec.selector: Input should be"),
        ({"template": {"metadata": {"creationTimestamp": "hunter2"}}}, "spec.template.metadata.creationTimestamp: "),
    ],
)
def test_a_spec_that_does_not_fit_is_reported_with_its_path_and_without_its_value(outer, spec, start):
    with pytest.raises(EventfulError) as raised:
        KIND.new("a", spec=spec).spec_as(outer)

    assert str(raised.value).startswith(f"Mixed a: {start}")
    assert "hunter2" not in str(raised.value)


class Colour(enum.Enum):
    RED = "red"


class Cat(BaseModel):
    type: Literal["cat"]


class Dog(BaseModel):
    type: Literal["dog"]


def holding(annotation, default=...):
    return create_model("Spec", __base__=Camel, value=(annotation, default))


@pytest.mark.parametrize(
    "cls",
    [
        msgspec.defstruct("Spec", [("value", Colour)]),
        msgspec.defstruct("Spec", [("value", Literal["a"])]),
        holding(Colour),
        holding(UUID),
        holding(int | float),
        holding(Annotated[str, pydantic.AfterValidator(int)]),
    ],
)
@pytest.mark.parametrize("text", ["hunter2", 'it\'s "hunter2"\n - at `$'])
def test_no_error_quotes_the_value(cls, text):
    with pytest.raises(msgspec.ValidationError, match=r"^[^\n]* - at `\$\.value`$") as raised:
        convert({"value": text}, cls)

    assert "hunter2" not in str(raised.value)


def test_an_unknown_tag_is_not_quoted():
    with pytest.raises(msgspec.ValidationError, match=r"^'type' should be one of 'cat', 'dog' - at `\$\.value`$"):
        convert({"value": {"type": "hunter2"}}, holding(Annotated[Cat | Dog, Field(discriminator="type")]))


class Range(Camel):
    low_end: int
    high_end: int

    @pydantic.model_validator(mode="after")
    def ordered(self):
        if self.low_end > self.high_end:
            raise ValueError("lowEnd is above highEnd")
        return self


class Host(Camel):
    host_name: str
    ports: Range

    @pydantic.field_validator("host_name")
    @classmethod
    def lower(cls, name):
        return name.lower()

    @pydantic.field_validator("ports", mode="before")
    @classmethod
    def one_port(cls, ports):
        return {"highEnd": ports["lowEnd"]} | ports


def test_pydantic_validators_run_inside_a_struct():
    spec = msgspec.defstruct("Spec", [("host", Host)])

    host = convert({"host": {"hostName": "SHOP", "ports": {"lowEnd": 80}}}, spec).host
    assert (host.host_name, host.ports.high_end) == ("shop", 80)
    with pytest.raises(EventfulError, match=r"spec\.host\.ports: lowEnd is above highEnd$"):
        KIND.new("a", spec={"host": {"hostName": "a", "ports": {"lowEnd": 2, "highEnd": 1}}}).spec_as(spec)


class Aliased(BaseModel):
    both: int = Field(alias="bothWays")
    reading: int = Field(validation_alias="forReading")
    writing: int = Field(0, serialization_alias="forWriting")

    @pydantic.computed_field
    def total(self) -> int:
        return self.both + self.reading


def test_a_field_has_one_name_in_json_whichever_alias_it_was_given():
    wire = {"bothWays": 1, "forReading": 2, "forWriting": 3}

    assert deep_copy(convert(wire, Aliased)) == wire
    assert list(schema_of(Aliased, "spec")["properties"]) == list(wire)
    assert wire_fields(Aliased) == {"bothWays": False, "forReading": False, "forWriting": True}


class Names(RootModel[list[InnerModel]]):
    pass


class Open(BaseModel, extra="allow"):
    pass


class Varied(Camel, strict=True):
    """Several of pydantic's own types."""

    replicas: pydantic.PositiveInt | None = Field(None, ge=2, le=9, description="How many.")
    ports: list[Annotated[int, Field(lt=65536)]] = Field([80], max_length=3)
    name: Annotated[str, pydantic.StringConstraints(pattern="^[a-z]+$", min_length=2)] = "web"
    ratio: int | float = 0.5
    url: pydantic.HttpUrl = pydantic.HttpUrl("https://example.com/")
    address: IPv4Address | None = None
    folder: PurePosixPath = Field(default_factory=lambda: PurePosixPath("/data"))
    at: pydantic.AwareDatetime = datetime(2030, 1, 2, tzinfo=UTC)
    local: pydantic.NaiveDatetime = datetime.fromisoformat("2030-01-02T03:04:05")
    every: timedelta = timedelta(days=400)
    raw: bytes = b"text"
    colours: set[Colour] = {Colour.RED}
    pair: tuple[int, ...] = (1, 2)
    size: Quantity = "1Gi"
    inner: InnerModel = InnerModel(maxSize=7)
    names: Names | None = None
    extras: Open | None = None
    anything: pydantic.JsonValue = None
    title: str = Field(default_factory=lambda fields: fields["name"].title())


def test_pydantic_constraints_and_descriptions_go_into_the_schema():
    schema = schema_of(Varied, "spec")
    fields = schema["properties"]

    assert schema["description"] == "Several of pydantic's own types."
    assert fields["replicas"] == {"type": "integer", "minimum": 2, "maximum": 9, "description": "How many."}
    items = {"type": "integer", "maximum": 65536, "exclusiveMaximum": True}
    assert fields["ports"] == {"type": "array", "items": items, "maxItems": 3, "default": [80]}
    assert fields["name"] == {"type": "string", "pattern": "^[a-z]+$", "minLength": 2, "default": "web"}
    assert fields["title"] == {"type": "string"}


@pytest.mark.cluster
def test_pydantic_types_and_their_defaults_survive_the_real_server(real, install):
    kind = install(Varied)
    given = {"address": "10.0.0.1", "names": [{"maxSize": 2}], "extras": {"any": {"thing": 1}}, "anything": [{"a": 1}]}
    for name, spec in [("empty", {}), ("given", given), ("written", deep_copy(convert(given, Varied)))]:
        stored = real.client.create(kind.new(name, namespace=real.namespace, spec=spec))

        assert stored.spec_as(Varied) == convert(spec, Varied)
        assert stored["spec"]["inner"] == {"maxSize": 7}


class Tree(BaseModel):
    children: list["Tree"] = []


@pytest.mark.parametrize(
    ("cls", "message"),
    [
        (holding(Tree), r"spec\.value\.children\[\]: a CRD cannot describe Tree, which contains itself"),
        (holding(Cat | Dog), r"spec\.value: "),
        (holding(pydantic.SecretStr), r"spec\.value: .* have the field name a Secret"),
        (holding(Exception), r"spec\.value: a CRD cannot describe a Exception"),
        (holding(int, Field(0, ge=1)), r"spec\.value: the default 0 does not fit"),
        (holding(UUID, Field(default_factory=uuid4)), r"spec\.value: its default_factory does not always give"),
        (holding(date, Field(default_factory=date.today)), r"spec\.value: its default_factory does not always give"),
        (holding(int, Field(validation_alias=AliasPath("a", 0))), r"Spec\.value: a field needs one name in JSON"),
    ],
)
def test_a_model_that_no_crd_can_describe_is_refused_in_one_line(cls, message):
    with pytest.raises(TypeError, match=f"^{message}.*$"):
        schema_of(cls, "spec")


def test_reading_warns_of_a_pydantic_default_that_differs_at_each_read(caplog):
    KIND.new("a", spec={}).spec_as(holding(UUID, Field(default_factory=uuid4)))

    assert "an object has no spec.value" in caplog.text


@each_outer_type
def test_a_status_is_made_from_nothing_then_edited_and_copied(outer):
    status = convert({"models": []}, outer)
    status.models.append(InnerModel(maxSize=2))
    status.structs = [InnerStruct()]
    status.selector = k8s.V1LabelSelector(match_labels={"a": "b"})

    assert without_nulls(deep_copy(status)) == {
        "models": [{"maxSize": 2}],
        "structs": [{"max-size": 1}],
        "selector": {"matchLabels": {"a": "b"}},
    }


@dataclasses.dataclass(frozen=True)
class Progress:
    step: int = 1


@dataclasses.dataclass
class DataclassStatus:
    steps: list[Progress]
    phase: str = "Pending"


@pytest.mark.parametrize(
    "status",
    [
        DataclassStatus,
        msgspec.defstruct("Status", [("steps", list[Progress]), ("phase", str, "Pending")]),
        create_model("Status", steps=list[Progress], phase=(str, "Pending")),
    ],
)
def test_defaults_that_were_never_assigned_are_written(status):
    assert deep_copy(convert({"steps": [{}]}, status)) == {"steps": [{"step": 1}], "phase": "Pending"}


@pytest.mark.parametrize(
    ("cls", "fields"),
    [
        (InnerStruct, {"max-size": True, "resources": True}),
        (Annotated[InnerDataclass, Rule("true", "always")], {"max_size": True, "resources": True}),
        (dataclasses.make_dataclass("Spec", [("size", int)]), {"size": False}),
        (Annotated[Range, Rule("true", "always")], {"lowEnd": False, "highEnd": False}),
        (k8s.V1EnvVar, {"name": False, "value": True, "valueFrom": True}),
    ],
)
def test_wire_fields_says_which_fields_have_a_default(cls, fields):
    assert wire_fields(cls) == fields


@pytest.mark.parametrize("other", [dict, dict[str, int], TypedDict("Spec", {}), Names, InnerDataclass(), None])
def test_wire_fields_refuses_other_types(other):
    with pytest.raises(TypeError, match=r"^expected a msgspec Struct, a dataclass or a pydantic model .*, not [\w ]+$"):
        wire_fields(other)
