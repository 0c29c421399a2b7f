import dataclasses
import datetime
import enum
import functools
import itertools
import random
import time
from datetime import UTC, date, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict
from uuid import uuid4

import pytest
from msgspec import Meta, Raw, Struct, defstruct, field

from kit import Kind
from kit.objects import ATOMIC, custom_resource_definition, list_by
from kit.runtime import InvalidError
from tests.kit.objects.crd.generated_types import DOUBTFUL, SCALARS, Box, Mixed, having
from tests.test_docs import run

KIND = Kind("types.example/v1", "Typed")


class Port(Struct, rename="camel"):
    port_name: str
    alias: str | None = None
    hosts: list[str] = []


class Pair(NamedTuple):
    left: int
    right: int


class Row(Struct, array_like=True):
    left: int


class Choices(TypedDict):
    mixed: NotRequired[list[Mixed]]


@dataclasses.dataclass
class Unresolved:
    other: "Missing"  # noqa: F821


class Dated(Struct):
    day: date = field(default_factory=date.today)


def holding(annotation, *default):
    return defstruct("Spec", [("value", annotation, *default)])


def schema(spec, part="spec"):
    crd = custom_resource_definition(KIND, plural="typeds", **{"spec": Port, part: spec})
    return crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][part]["properties"]["value"]


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ((Literal["fast", "safe", None], None), {"type": "string", "enum": ["fast", "safe"]}),
        ((Literal[True],), {"type": "boolean", "enum": [True]}),
        ((int | None, 5), {"type": "integer", "nullable": True, "default": 5}),
        ((set[str],), {"type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "set"}),
        ((having(bytes, max_length=4),), {"type": "string", "format": "byte", "maxLength": 8}),
        ((having(str, examples=["a", "b"]),), {"type": "string", "example": "a"}),
        ((float, float("inf")), {"type": "number"}),
        ((Any,), {"x-kubernetes-preserve-unknown-fields": True}),
    ],
)
def test_the_schema_of_a_field(declared, expected):
    assert schema(holding(*declared)) == expected


def test_every_scalar_that_the_random_search_expects_to_work_has_a_crd():
    assert all(schema(holding(annotation)) for annotation, *_ in SCALARS)


@pytest.mark.parametrize("annotation", [each[0] for each in DOUBTFUL], ids=str)
def test_a_scalar_that_no_crd_can_describe_is_refused_by_path(annotation):
    with pytest.raises(TypeError, match=r"^spec\.value\.content\[\]: "):
        schema(holding(Box[list[annotation]]))


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ((Pair,), ": .* Pair, whose fields are stored by position"),
        ((Row,), ": .* Row, whose fields are stored by position"),
        ((tuple[int, str],), ": .* all items of a tuple one type"),
        ((set[holding(int)],), r"\[\]: .* hashable"),
        ((dict[bool, Any],), ": the keys"),
        ((Raw,), ": .* use Any"),
        ((dict[str, Choices],), r"\.\*\.mixed\[\]: Enums must"),
        ((Unresolved,), ": name 'Missing' is not defined"),
        ((having(str, pattern=r"(a)\1"),), r": .* `\\1` is not supported"),
        ((having(str, pattern="a{01}"),), r": .* `\{01\}` is not supported"),
        ((Annotated[list[int], ATOMIC],), ": ATOMIC is for"),
        ((Annotated[list[str], list_by("name")],), ": list_by is for a list of Structs"),
        ((Annotated[list[Port], list_by()],), ": list_by needs at least one key"),
        ((Annotated[list[Port], list_by("port_name")],), ": .* are portName, alias, hosts"),
        ((Annotated[list[Port], list_by("alias")],), r"\[\]\.alias: .* must be required"),
        ((Annotated[list[Port], list_by("hosts")],), r"\[\]\.hosts: .* must be a string"),
        ((Annotated[int, Meta(ge=1)], 0), ": the default 0 does not fit"),
        ((int, 2**63), ": the default .* 64 bits"),
        ((having(float, multiple_of=2), 2.0**70), ": the default .* so large a float"),
        ((date, "soon"), ": the default 'soon' does not fit"),
        ((datetime.datetime, datetime.datetime(2030, 1, 1)), ": the default .* date-time"),
        ((int, field(default_factory=lambda: 1 // 0)), ": its default_factory .*ZeroDivisionError"),
    ],
)
def test_a_refusal_has_the_path_and_the_cause(declared, message):
    with pytest.raises(TypeError, match=rf"^spec\.value{message}"):
        schema(holding(*declared))


def test_the_server_refuses_what_the_type_refuses(world):
    wrong = {
        "optional": (Literal["a"] | None, "b"),
        "mixed": (Literal["a", 1], 2),
        "word": (Literal["a.b"] | int, "axb"),
        "count": (having(int, ge=1) | str, 0),
        "below": (having(float, lt=0.5), 0.5),
        "twice": (set[str], ["a", "a"]),
        "pair": (tuple[int, int], [1]),
        "clock": (datetime.time, "25:00:00"),
        "zoned": (having(datetime.time, tz=True), "01:00:00"),
        "naive": (having(datetime.datetime, tz=False), "2030-01-01T00:00:00Z"),
        "duration": (timedelta, "1h"),
        "price": (Decimal, "cheap"),
        "flags": (enum.Flag("Rights", "READ WRITE"), 4),
    }
    spec = defstruct("Spec", [(name, annotation) for name, (annotation, _) in wrong.items()])
    world.install(custom_resource_definition(KIND, plural="typeds", spec=spec))

    with pytest.raises(InvalidError) as caught:
        world.create(KIND, "a", spec={name: value for name, (_, value) in wrong.items()})

    assert [name for name in wrong if f"spec.{name}" not in str(caught.value.causes)] == []


def test_a_default_that_is_a_set_has_the_same_order_in_every_process():
    letters = "abcdefghijklmnop"

    assert schema(holding(frozenset[str], frozenset(letters)))["default"] == list(letters)
    assert schema(holding(frozenset[str | None], frozenset(letters)))["default"] == list(letters)


def this_year():
    return datetime.date.today().year


@pytest.mark.parametrize(
    "factory",
    [
        uuid4,
        datetime.datetime.now,
        date.today,
        functools.partial(datetime.datetime.now, UTC),
        lambda: int(time.time()),
        lambda: [this_year() for _ in "a"],
        lambda: random.choice("ab"),
        itertools.count().__next__,
        Dated,
    ],
)
def test_a_factory_whose_value_changes_is_never_frozen_into_a_crd(factory):
    typed = holding(Any, field(default_factory=factory))

    with pytest.raises(TypeError, match=r"^spec\.value: its default_factory does not always give the same value"):
        schema(typed)
    assert "default" not in schema(typed, "status")


@pytest.mark.parametrize(
    ("factory", "default"),
    [
        (lambda: datetime.time(3), "03:00:00"),
        (lambda: date(2030, 1, 2).strftime("%Y"), "2030"),
        (functools.partial(dict, a=1), {"a": 1}),
        (["a"].copy, ["a"]),
    ],
)
def test_a_constant_factory_gives_the_default(factory, default):
    assert schema(holding(Any, field(default_factory=factory)))["default"] == default


def test_reading_a_default_that_changes_is_warned_of_once(caplog):
    spec = holding(list[Dated] | None, None)
    for given in ({}, {"value": [{"day": "2030-01-02"}]}):
        KIND.new("a", spec=given).spec_as(spec)
    assert caplog.messages == []

    for _ in range(2):
        KIND.new("a", spec={"value": [{}]}).spec_as(spec)

    [message] = caplog.messages
    assert "has no spec.value.*.day" in message


def test_the_page_on_typed_specs(world):
    page = run("docs/typed-specs.md")
    world.install(page["crd"])

    site = world.create(page["SITE"], "shop", spec=page["site"]["spec"])

    assert site["spec"]["ports"] == [{"name": "web", "number": 80}]
