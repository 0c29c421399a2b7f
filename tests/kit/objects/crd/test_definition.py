import enum
from typing import Annotated, Optional

import pytest
from msgspec import Meta, Struct, field

from kit import Kind
from kit.objects import Int32, IntOrString, custom_resource_definition
from kit.runtime import InvalidError
from tests.support.kinds import Part

KIND = Kind("schemas.example/v1", "Sample")


class Mode(enum.Enum):
    FAST = "Fast"
    SAFE = "Safe"


class Spec(Struct, rename="camel"):
    """What a sample is."""

    image_name: Annotated[str, Meta(min_length=1, description="Which image.")]
    ratio: Annotated[float, Meta(gt=0, le=1)] = 0.5
    port: Annotated[Int32, Meta(ge=1)] | None = None
    surge: IntOrString | None = None
    mode: Mode = Mode.SAFE
    tags: Annotated[list[str], Meta(max_length=3)] = []
    part: Part = field(default_factory=lambda: Part("main"))


class Tree(Struct):
    child: Optional["Tree"] = None


class Either(Struct):
    value: list[str] | bool


def test_a_struct_becomes_a_structural_schema():
    crd = custom_resource_definition(KIND, plural="samples", spec=Spec)

    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert (crd.name, spec["description"], spec["required"]) == (
        "samples.schemas.example",
        "What a sample is.",
        ["imageName"],
    )
    assert spec["properties"].pop("part")["default"] == {"name": "main", "protocol": "TCP"}
    assert spec["properties"] == {
        "imageName": {"type": "string", "minLength": 1, "description": "Which image."},
        "ratio": {"type": "number", "minimum": 0, "exclusiveMinimum": True, "maximum": 1, "default": 0.5},
        "port": {"type": "integer", "format": "int32", "minimum": 1},
        "surge": {"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": True},
        "mode": {"type": "string", "enum": ["Fast", "Safe"], "default": "Safe"},
        "tags": {"type": "array", "items": {"type": "string"}, "maxItems": 3},
    }


def test_the_server_gives_the_defaults_that_the_type_gives_and_holds_its_bounds(world):
    world.install(custom_resource_definition(KIND, plural="samples", spec=Spec))
    with pytest.raises(InvalidError, match="ratio"):
        world.create(KIND, "a", spec={"imageName": "x", "ratio": 0})

    stored = world.create(KIND, "a", spec={"imageName": "x"})

    assert stored["spec"] == {
        "imageName": "x",
        "ratio": 0.5,
        "mode": "Safe",
        "part": {"name": "main", "protocol": "TCP"},
    }
    assert stored.spec_as(Spec) == Spec("x")


@pytest.mark.parametrize(
    ("spec", "problem"), [(Tree, r"spec\.child: .* contains itself"), (Either, r"spec\.value: .* unions")]
)
def test_a_type_that_no_crd_can_describe_is_named(spec, problem):
    with pytest.raises(TypeError, match=problem):
        custom_resource_definition(KIND, plural="samples", spec=spec)
