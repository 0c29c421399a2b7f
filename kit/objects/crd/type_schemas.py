"""Turns msgspec types into the structural OpenAPI schemas that CRDs need."""

import inspect
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
from msgspec import Meta
from msgspec import inspect as types

from kit.objects.codec import Json, deep_copy
from kit.objects.conditions import MESSAGE_LENGTH
from kit.objects.patches import without_nulls

_KEEP_UNKNOWN = {"x-kubernetes-preserve-unknown-fields": True}
_NUMBER = r"(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))"

Int32: TypeAlias = Annotated[int, Meta(extra_json_schema={"format": "int32"})]
IntOrString: TypeAlias = int | str
Quantity: TypeAlias = Annotated[
    int | str, Meta(extra_json_schema={"pattern": rf"^{_NUMBER}(([KMGTPE]i)|[numkMGTPE]|([eE]{_NUMBER}))?$"})
]
Time: TypeAlias = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]
Schemaless: TypeAlias = dict[str, Any]

ATOMIC = Meta(extra_json_schema={"x-kubernetes-map-type": "atomic"})


def list_by(*keys: str) -> Meta:
    """Annotate a list as a map list with these fields as its keys, so that several field managers can share it."""
    return Meta(extra_json_schema={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": list(keys)})


class Condition(msgspec.Struct, rename="camel", kw_only=True):
    """One aspect of an object's state."""

    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: Annotated[str, Meta(max_length=MESSAGE_LENGTH)]
    last_transition_time: Time
    observed_generation: int | None = None


_SCALARS: dict[type[types.Type], Json] = {
    types.StrType: {"type": "string"},
    types.IntType: {"type": "integer"},
    types.FloatType: {"type": "number"},
    types.BoolType: {"type": "boolean"},
    types.BytesType: {"type": "string", "format": "byte"},
    types.DateTimeType: {"type": "string", "format": "date-time"},
    types.DateType: {"type": "string", "format": "date"},
    types.UUIDType: {"type": "string", "format": "uuid"},
    types.AnyType: _KEEP_UNKNOWN,
}
_LENGTHS = {"string": "Length", "array": "Items", "object": "Properties"}


def schema_of(annotation: Any, path: str) -> Json:
    """Return the type's schema. `path` is the path of the field that has this type, and is used in error messages."""
    return deep_copy(_schema(types.type_info(annotation), path, ()))


def _schema(info: types.Type, path: str, within: tuple[type, ...]) -> Json:
    schema: Json
    match info:
        case types.Metadata():
            return _schema(info.type, path, within) | (info.extra_json_schema or {})
        case types.UnionType():
            return _union(info, path, within)
        case types.StructType() | types.DataclassType():
            return _struct(info, path, within)
        case types.LiteralType():
            return _enum(list(info.values))
        case types.EnumType():
            return _enum([member.value for member in info.cls])
        case types.ListType() | types.VarTupleType():
            schema = {"type": "array", "items": _schema(info.item_type, f"{path}[]", within)}
        case types.DictType(value_type=types.AnyType()):
            schema = {"type": "object", **_KEEP_UNKNOWN}
        case types.DictType():
            schema = {"type": "object", "additionalProperties": _schema(info.value_type, f"{path}.*", within)}
        case _ if type(info) in _SCALARS:
            schema = _SCALARS[type(info)]
        case _:
            raise TypeError(f"{path}: a CRD cannot describe a {type(info).__name__.removesuffix('Type')}")
    return schema | _bounds(info, _LENGTHS.get(str(schema.get("type")), ""))


def _bounds(info: types.Type, length: str) -> Json:
    names = {"ge": "minimum", "gt": "minimum", "le": "maximum", "lt": "maximum", "multiple_of": "multipleOf"}
    names |= {"pattern": "pattern", "min_length": f"min{length}", "max_length": f"max{length}"}
    given = {name: value for name in names if (value := getattr(info, name, None)) is not None}
    exclusive = {"gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}
    return {names[name]: value for name, value in given.items()} | {
        keyword: True for name, keyword in exclusive.items() if name in given
    }


def _enum(values: list[Any]) -> Json:
    return {"type": "string" if isinstance(values[0], str) else "integer", "enum": values}


def _union(info: types.UnionType, path: str, within: tuple[type, ...]) -> Json:
    options = [option for option in info.types if not isinstance(option, types.NoneType)]
    if len(options) == 1:
        return _schema(options[0], path, within)
    if {type(option) for option in options} == {types.IntType, types.StrType}:
        return {"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": True}
    raise TypeError(f"{path}: the only unions that a CRD can describe are `int | str` and `X | None`")


def _struct(info: types.StructType | types.DataclassType, path: str, within: tuple[type, ...]) -> Json:
    if info.cls in within:
        raise TypeError(f"{path}: a CRD cannot describe {info.cls.__name__}, which contains itself")
    properties = {}
    for field in info.fields:
        schema = _schema(field.type, f"{path}.{field.encode_name}", (*within, info.cls))
        default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        if default not in (msgspec.NODEFAULT, msgspec.UNSET, None, [], {}, ()):
            schema = schema | {"default": without_nulls(deep_copy(default))}
        properties[field.encode_name] = schema
    schema = {"type": "object", "properties": properties}
    if required := [field.encode_name for field in info.fields if field.required]:
        schema["required"] = required
    return description_of(info.cls) | schema


def description_of(cls: type) -> Json:
    return {"description": inspect.cleandoc(cls.__doc__)} if cls.__doc__ else {}
