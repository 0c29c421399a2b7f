"""Generates types, each with a way to make its values. Some of the types are ones that no CRD can describe."""

import dataclasses
import enum
import itertools
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, NotRequired, TypedDict, TypeVar
from uuid import UUID, uuid4

import msgspec
from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from kit.objects import ATOMIC, Int32, Quantity, list_by

T = TypeVar("T")
INDIA = timezone(timedelta(hours=5, minutes=30))
NOON = datetime(2030, 5, 6, 12, tzinfo=UTC)

Colour = enum.Enum("Colour", {"RED": "red", "BLUE": "dark blue"})
Level = enum.IntEnum("Level", {"LOW": 0, "HIGH": 7})
Rights = enum.Flag("Rights", "READ WRITE")
Mixed = enum.Enum("Mixed", {"A": "a", "ONE": 1})
Nothing = enum.Enum("Nothing", {"A": "a", "NONE": None})
Switch = enum.Enum("Switch", {"ON": True, "OFF": False})


class Box(Struct, Generic[T], frozen=True):
    content: T


@dataclasses.dataclass
class Crate(Generic[T]):
    content: T


class Sample(NamedTuple):
    annotation: Any
    value: Callable[[], Any]


def having(annotation, **constraints):
    return Annotated[annotation, Meta(**constraints)]


# Each type, and then values of it.
SCALARS = [
    (str, "", "yes", "é\n", "null"),
    (int, 0, -1, 2**63 - 1, -(2**63)),
    (float, 0.0, 2.0, -0.25, 1e19, 1e300, 5e-324),
    (bool, True, False),
    (bytes, b"a", b"\xff\xfe\xfd\x00"),
    (bytearray, bytearray(b"ab")),
    (datetime, NOON, NOON.replace(microsecond=50).astimezone(INDIA)),
    (having(datetime, tz=True), NOON),
    (having(datetime, tz=False), datetime(2030, 12, 31, 23, 59, 59, 5), datetime(1, 1, 1)),
    (date, date(2030, 5, 6), date.min, date.max),
    (time, time(), time(23, 59, 59, 999_999), time(1, tzinfo=INDIA)),
    (having(time, tz=True), time(1, tzinfo=UTC)),
    (having(time, tz=False), time(1, 2)),
    (timedelta, timedelta(), timedelta(days=2), timedelta(microseconds=-1), timedelta(days=1, minutes=90)),
    (UUID, UUID(int=0), UUID(int=2**128 - 1)),
    (Decimal, Decimal("1.10"), Decimal("-1E+30"), Decimal("1E-30"), Decimal(0)),
    (Colour, *Colour),
    (Level, *Level),
    (Rights, Rights.READ, Rights.READ | Rights.WRITE, Rights(0)),
    (Literal["a", "b"], "a", "b"),
    (Literal[0, -5], 0, -5),
    (Literal["a", None], "a", None),
    (Literal[1, None], 1, None),
    (Literal[True], True),
    (Literal[False, True, None], False, True, None),
    (Literal["a", 1], "a", 1),
    (Literal["a", 1, None], "a", 1, None),
    (Literal["a"] | Literal["b"], "a", "b"),
    (Literal["a.b c", "(x"] | int, "a.b c", "(x", 3),
    (Colour | Level, Colour.BLUE, Level.LOW),
    (int | str, 1, "1"),
    (having(Int32, ge=1) | having(str, pattern="%$"), 1, "20%"),
    (Quantity, 1, "500m"),
    (NewType("Name", str), "a"),
    (NewType("Port", having(int, ge=1)), 1),
    (having(int, gt=0, lt=3), 1, 2),
    (having(int, ge=-(2**63), le=2**63 - 1), 0, 2**63 - 1, -(2**63)),
    (having(int, ge=2**53 + 3, le=2**60 + 1), 2**53 + 3, 2**60 + 1),
    (having(int, multiple_of=5), 0, -10, 15),
    (having(float, gt=0, lt=1), 0.5, 1e-9),
    (having(float, gt=-0.5, lt=0.5), 0.0, 0.49, -0.49),
    (having(float, gt=0.5, le=2.5), 1.0, 2.0, 2.5),
    (having(float, ge=-1e30, le=1e30), 0.0, 1e30),
    (having(float, multiple_of=2), 0.0, 4.0, -6.0),
    (having(str, min_length=2, max_length=2), "ab", "é😀"),
    (having(str, pattern=r"^(?i:[a-z])\w{0,9}$"), "A", "a_1"),
    (having(str, title="A", description="An a.", examples=["a", "b"]), "a"),
    (having(bytes, min_length=4, max_length=4), b"abcd"),
    (Any, 1, "a", [None, {"a": None}], {"a": {"b": 1.5}}),
    (dict[str, Any], {}, {"a": None, "b": [1]}),
    (list, [], [None, 1]),
]
DOUBTFUL = [
    (Mixed, *Mixed),
    (Nothing, *Nothing),
    (Switch, *Switch),
    (Literal[True, "a"], True, "a"),
    (Literal[True, 2], True, 2),
    (Literal[2**70], 2**70),
    (Literal[None], None),
    (Literal[1] | str, 1, "a"),
    (UUID | int, 1, UUID(int=1)),
    (Raw, Raw(b"1")),
    (complex, 1j),
    (having(float, multiple_of=0.5), 0.5, 2.0),
    (having(float, multiple_of=2.5), 5.0),
    (having(str, pattern="^(?!x)"), "a"),
    (having(str, pattern="^a{,2}$"), "aa"),
    (having(str, extra_json_schema={"deprecated": True}), "a"),
    (having(str, ge=1), "a"),
]
WRONG_DEFAULTS = ["", "x", -7, 1.5, True, 2**70, b"", [0], {"z": 1}, datetime(2030, 1, 1)]


class Types:
    def __init__(self, random):
        self.random = random
        self.numbers = itertools.count()

    def spec(self):
        return self.struct(2)

    def any(self, depth):
        if depth == 0 or self.random.random() < 0.35:
            return self.scalar()
        makers = [self.optional, self.optional, self.list, self.set, self.tuple, self.dict, self.keyed_list]
        makers += [self.struct, self.struct, self.dataclass, self.typed_dict, self.generic]
        return self.random.choice(makers if self.sometimes(0.95) else [self.named_tuple, self.union, self.atomic])(
            depth - 1
        )

    def sometimes(self, chance=0.04):
        return self.random.random() < chance

    def scalar(self):
        annotation, *values = self.random.choice(DOUBTFUL if self.sometimes() else SCALARS)
        return Sample(annotation, lambda: self.random.choice(values))

    def some(self, sample):
        return [sample.value() for _ in range(self.random.randrange(3))]

    def optional(self, depth):
        inner = self.any(depth)
        return Sample(inner.annotation | None, lambda: None if self.sometimes(0.4) else inner.value())

    def union(self, depth):
        # msgspec crashes the interpreter on some unions of a scalar that has constraints and a container.
        options = [Sample(str, lambda: "a"), self.random.choice([self.tuple, self.struct, self.dict])(depth)]
        return Sample(options[0].annotation | options[1].annotation, lambda: self.random.choice(options).value())

    def atomic(self, depth):
        inner = self.any(depth)
        return Sample(Annotated[inner.annotation, ATOMIC], inner.value)

    def list(self, depth):
        item = self.any(depth)
        return Sample(having(list[item.annotation], max_length=2), lambda: self.some(item))

    def set(self, depth):
        item, kind = self.any(depth), self.random.choice([set, frozenset])
        return Sample(kind[item.annotation], lambda: kind(self.some(item)))

    def tuple(self, depth):
        item = self.any(depth)
        if self.sometimes(0.5):
            return Sample(tuple[item.annotation, ...], lambda: tuple(self.some(item)))
        other = self.any(depth) if self.sometimes(0.2) else item
        return Sample(tuple[item.annotation, other.annotation], lambda: (item.value(), other.value()))

    def dict(self, depth):
        key, inner = self.scalar(), self.any(depth)
        key = Sample(str, lambda: "k") if key.annotation is Any or self.sometimes(0.3) else key
        return Sample(dict[key.annotation, inner.annotation], lambda: {each: inner.value() for each in self.some(key)})

    def generic(self, depth):
        inner, cls = self.any(depth), self.random.choice([Box, Crate])
        return Sample(cls[inner.annotation], lambda: cls(inner.value()))

    def keyed_list(self, depth):
        item = self.struct(0)

        def value():
            made = item.value()
            return [] if made.field_0 is None or made.field_0 is UNSET else [made]

        key = "missing" if self.sometimes() else item.annotation.__struct_encode_fields__[0]
        return Sample(Annotated[list[item.annotation], list_by(key)], value)

    def fields(self, depth):
        return {f"field_{number}": self.any(depth) for number in range(self.random.randint(1, 3))}

    def record(self, make, fields):
        return lambda: make(**{name: each.value() for name, each in fields.items()})

    def declared(self, fields, field):
        """Yield each field as `defstruct` and `make_dataclass` take it."""
        for name, (annotation, value) in fields.items():
            chance = self.random.random()
            if chance < 0.35:
                yield name, annotation
            elif chance < 0.45:
                yield name, annotation | UnsetType, UNSET
            elif chance < 0.55:
                yield name, annotation | None, None
            elif chance < 0.57:
                yield name, annotation, field(default_factory=self.random.choice([uuid4, date.today]))
            else:
                default = self.random.choice(WRONG_DEFAULTS) if chance < 0.6 else value()
                yield name, annotation, field(default_factory=lambda default=default: default)

    def struct(self, depth):
        fields = self.fields(depth)
        options = {name: self.sometimes(0.3) for name in ("frozen", "omit_defaults", "forbid_unknown_fields")}
        options |= {"tag": self.random.choice([None, None, True, 7]), "rename": self.random.choice([None, "camel"])}
        declared = list(self.declared(fields, msgspec.field))
        cls = msgspec.defstruct(self.name(), declared, kw_only=True, array_like=self.sometimes(0.02), **options)
        return Sample(cls, self.record(cls, fields))

    def dataclass(self, depth):
        fields = self.fields(depth)
        declared = list(self.declared(fields, dataclasses.field))
        cls = dataclasses.make_dataclass(self.name(), declared, kw_only=True, frozen=self.sometimes(0.5))
        return Sample(cls, self.record(cls, fields))

    def typed_dict(self, depth):
        fields = self.fields(depth)
        declared = {name: each.annotation for name, each in fields.items()}
        return Sample(TypedDict(self.name(), declared | {"spare": NotRequired[int]}), self.record(dict, fields))

    def named_tuple(self, depth):
        fields = self.fields(depth)
        cls = NamedTuple(self.name(), [(name, each.annotation) for name, each in fields.items()])
        return Sample(cls, self.record(cls, fields))

    def name(self):
        return f"Type{next(self.numbers)}"
