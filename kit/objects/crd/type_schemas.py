"""Turns Python types into the structural OpenAPI schemas that CRDs need."""

import enum
import functools
import inspect
import operator
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeAlias, get_origin

import msgspec
from msgspec import Meta
from msgspec import inspect as types

from kit.objects.codec import Json, deep_copy
from kit.objects.conditions import MESSAGE_LENGTH
from kit.objects.crd.annotations import class_of, field_annotations, type_info_of
from kit.objects.crd.cel_rules import IS_IMMUTABLE, add_immutability_rules
from kit.objects.crd.constraints import constraints_of
from kit.objects.crd.defaults import UNORDERED, default_of, with_default
from kit.objects.crd.extra_keywords import LIST_KEYS, LIST_TYPE, MAP_TYPE, with_extra_keywords
from kit.objects.crd.pydantic_types import ModelQuantity, fields_of_model
from kit.objects.official_models import is_model_class
from kit.objects.pydantic_fields import is_pydantic_class, is_root_model

_KEEP_UNKNOWN = {"x-kubernetes-preserve-unknown-fields": True}
_NUMBER = r"(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))"
_QUANTITY = rf"^{_NUMBER}(([KMGTPE]i)|[numkMGTPE]|([eE]{_NUMBER}))?$"

Int32: TypeAlias = Annotated[int, Meta(extra_json_schema={"format": "int32"})]
IntOrString: TypeAlias = int | str
Quantity: TypeAlias = Annotated[int | str, Meta(extra_json_schema={"pattern": _QUANTITY})]
Time: TypeAlias = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]
Schemaless: TypeAlias = dict[str, Any]

ATOMIC = Meta(extra_json_schema={MAP_TYPE: "atomic"})


def list_by(*keys: str) -> Meta:
    """Annotate a list as a map list with these fields as its keys, so that several field managers can share it."""
    return Meta(extra_json_schema={LIST_TYPE: "map", LIST_KEYS: list(keys)})


class Condition(msgspec.Struct, rename="camel", kw_only=True):
    """One aspect of an object's state."""

    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: Annotated[str, Meta(max_length=MESSAGE_LENGTH)]
    last_transition_time: Time
    observed_generation: int | None = None


_INT_OR_STRING = {"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": True}
# `x-kubernetes-int-or-string` would refuse `cpu: 0.5`, which a Pod accepts, and a schema cannot name two other types.
# So this has no type, and shuts out booleans, and lists and maps of every size.
_NUMBER_OR_QUANTITY = _KEEP_UNKNOWN | {
    "pattern": _QUANTITY,
    "not": {"enum": [True, False, [], {}]},
    "maxItems": 0,
    "maxProperties": 0,
}
_BYTES = {"type": "string", "format": "byte"}
_BASE64 = "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"
_DAY = "[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
_CLOCK = r"([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]+)?"
_ZONE = "(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])"
_SECONDS = r"[0-9]+(\.[0-9]+)?S"
_HOURS = f"T([0-9]+H([0-9]+M)?({_SECONDS})?|[0-9]+M({_SECONDS})?|{_SECONDS})"
_SCALARS: dict[type[types.Type], Json] = {
    types.StrType: {"type": "string"},
    types.IntType: {"type": "integer"},
    types.FloatType: {"type": "number"},
    types.BoolType: {"type": "boolean"},
    types.BytesType: _BYTES,
    types.ByteArrayType: _BYTES,
    types.MemoryViewType: _BYTES,
    types.DateTimeType: {"type": "string", "format": "date-time"},
    types.DateType: {"type": "string", "format": "date"},
    types.TimeDeltaType: {"type": "string", "pattern": f"^-?P([0-9]+D({_HOURS})?|{_HOURS})$"},
    types.UUIDType: {"type": "string", "format": "uuid"},
    types.DecimalType: {"type": "string", "pattern": f"^{_NUMBER}([eE][+-]?[0-9]{{1,9}})?$"},
    types.AnyType: _KEEP_UNKNOWN,
}
_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}
_Record = types.StructType | types.DataclassType | types.TypedDictType


def schema_of(annotation: Any, path: str) -> Json:
    """Return the type's schema. `path` is the path of the field that has this type, and is used in error messages."""
    schema = deep_copy(_schema(type_info_of(annotation, path), path, ()))
    add_immutability_rules(schema, path)
    _finish(schema)
    return schema


def _schema(info: types.Type, path: str, within: tuple[type, ...]) -> Json:
    """Return the schema of the type's values other than `None`. What `None` means depends on where the type is used."""
    schema: Json
    match info:
        case types.Metadata():
            schema = with_extra_keywords(_schema(info.type, path, within), info.extra_json_schema or {}, path)
            return schema | ({IS_IMMUTABLE: True} if IS_IMMUTABLE in (info.extra or ()) else {})
        case types.UnionType():
            return _union(info.types, path, within)
        case types.LiteralType() | types.NoneType():
            return _union((info,), path, within)
        case types.StructType(array_like=True) | types.NamedTupleType():
            raise TypeError(
                f"{path}: a CRD cannot describe {info.cls.__name__}, whose fields are stored by position; "
                "use a Struct without array_like"
            )
        case types.StructType() | types.DataclassType() | types.TypedDictType():
            return _struct(info, path, within)
        case types.CustomType() if is_pydantic_class(info.cls):
            return _model(info.cls, path, within)
        case types.CustomType() if info.cls is ModelQuantity:
            return _NUMBER_OR_QUANTITY
        case types.EnumType() if issubclass(info.cls, enum.Flag):
            everything = functools.reduce(operator.or_, (each.value for each in info.cls.__members__.values()))
            return _schema(types.IntType(ge=0, le=everything), path, within)
        case types.EnumType():
            return _enum([member.value for member in info.cls])
        case types.ListType() | types.VarTupleType():
            schema = {"type": "array", "items": _member(info.item_type, f"{path}[]", within)}
        case types.SetType() | types.FrozenSetType():
            schema = _set(info.item_type, path, within)
        case types.TupleType():
            schema = _fixed_tuple(info, path, within)
        case types.DictType():
            schema = _dict(info, path, within)
        case types.DateTimeType(tz=False):
            schema = {"type": "string", "pattern": f"^{_DAY}T{_CLOCK}$"}  # the format `date-time` demands a zone
        case types.TimeType():
            zone = {True: _ZONE, False: "", None: f"{_ZONE}?"}[info.tz]
            schema = {"type": "string", "pattern": f"^{_CLOCK}{zone}$"}
        case types.RawType():
            raise TypeError(f"{path}: spec_as cannot read a Raw; use Any")
        case _ if type(info) in _SCALARS:
            schema = _SCALARS[type(info)]
        case _:
            name = getattr(getattr(info, "cls", None), "__name__", type(info).__name__.removesuffix("Type"))
            raise TypeError(f"{path}: a CRD cannot describe a {name}")
    return schema | constraints_of(info, schema, path)


def _options(info: types.Type) -> list[types.Type]:
    """Return the members of a union, or else the type itself, without their metadata."""
    if isinstance(info, types.Metadata):
        return _options(info.type)
    return [each for option in info.types for each in _options(option)] if isinstance(info, types.UnionType) else [info]


def _names_none(info: types.Type) -> bool:
    return any(
        isinstance(option, types.NoneType) or (isinstance(option, types.LiteralType) and None in option.values)
        for option in _options(info)
    )


def _is_any(info: types.Type) -> bool:
    return any(isinstance(option, types.AnyType) for option in _options(info))


def _member(info: types.Type, path: str, within: tuple[type, ...]) -> Json:
    """Return the schema of a list's items or a dict's values."""
    return _schema(info, path, within) | ({"nullable": True} if _names_none(info) else {})


def _set(item: types.Type, path: str, within: tuple[type, ...]) -> Json:
    items = _member(item, f"{path}[]", within)
    if not _is_hashable(item):
        raise TypeError(f"{path}[]: the items of a set must be hashable, as strings, numbers and frozen Structs are")
    # The server takes no nullable items in a list of the type `set`, and cannot apply one that holds maps or lists.
    holds_scalars = items.get("type") not in ("object", "array") and not items.get("nullable")
    return {"type": "array", "items": items, UNORDERED: True} | ({LIST_TYPE: "set"} if holds_scalars else {})


def _is_hashable(info: types.Type) -> bool:
    match info:
        case types.Metadata() | types.UnionType():
            return all(map(_is_hashable, _options(info)))
        case types.StructType() | types.DataclassType():
            cls: Any = get_origin(info.cls) or info.cls
            # A Struct always has a `__hash__`, which raises unless the Struct is frozen.
            has_hash = cls.__struct_config__.frozen if isinstance(info, types.StructType) else cls.__hash__ is not None
            return has_hash and all(_is_hashable(field.type) for field in info.fields)
        case types.CustomType():
            return info.cls.__hash__ is not None
        case types.VarTupleType() | types.FrozenSetType():
            return _is_hashable(info.item_type)
        case types.TupleType():
            return all(map(_is_hashable, info.item_types))
    mutable = types.ListType | types.SetType | types.DictType | types.TypedDictType | types.ByteArrayType
    return not isinstance(info, mutable | types.AnyType)


def _fixed_tuple(info: types.TupleType, path: str, within: tuple[type, ...]) -> Json:
    items = [_member(each, f"{path}[]", within) for each in info.item_types]
    if not items or any(each != items[0] for each in items):
        raise TypeError(f"{path}: a CRD gives all items of a tuple one type; use a Struct")
    return {"type": "array", "items": items[0], "minItems": len(items), "maxItems": len(items)}


def _dict(info: types.DictType, path: str, within: tuple[type, ...]) -> Json:
    # A schema says nothing about keys, so their constraints are left to `spec_as`.
    forms = {form for option in _options(info.key_type) for form in _key_forms(option)}
    if len(forms) != 1 or not forms <= {"string", "integer", "number"}:
        raise TypeError(f"{path}: the keys of a dict must be all strings or all numbers")
    if isinstance(info.value_type, types.AnyType):
        return {"type": "object", **_KEEP_UNKNOWN}
    values = _member(info.value_type, f"{path}.*", within)
    return {"type": "object", "additionalProperties": values | ({"nullable": True} if _is_any(info.value_type) else {})}


def _key_forms(info: types.Type) -> set[str | None]:
    match info:
        case types.LiteralType():
            return {_JSON_TYPES.get(type(value)) for value in info.values}
        case types.EnumType():
            return {"string" if isinstance(member.value, str) else "integer" for member in info.cls}
        case types.AnyType() | types.TimeType():
            return {"string"}
    return {_SCALARS.get(type(info), {}).get("type") if _is_hashable(info) else None}


def _enum(values: list[Any]) -> Json:
    return {"type": _JSON_TYPES[type(deep_copy(values[0]))], "enum": values}


def _union(options: tuple[types.Type, ...], path: str, within: tuple[type, ...]) -> Json:
    literals: dict[type, list[Any]] = {}
    schemas = []
    for option in options:
        if isinstance(option, types.LiteralType):
            for value in option.values:
                if value is not None and value not in literals.setdefault(type(value), []):
                    literals[type(value)].append(value)
        elif not isinstance(option, types.NoneType):
            schemas.append(_schema(option, path, within))
    schemas += [_enum(values) for values in literals.values()]
    if not schemas:
        raise TypeError(f"{path}: a CRD cannot describe a value that is always None")
    if len(schemas) == 1:
        return schemas[0]
    by_type = {each.get("type"): each for each in schemas}
    if len(schemas) != 2 or by_type.keys() != {"integer", "string"}:
        raise TypeError(f"{path}: the only unions that a CRD can describe are `int | str` and `X | None`")
    return _int_or_string(by_type["integer"], by_type["string"], path)


def _int_or_string(integer: Json, string: Json, path: str) -> Json:
    """The server applies bounds only to an integer and a pattern only to a string, but `enum` and `format` to both."""
    if "format" in string or ("enum" in integer and "enum" not in string):
        raise TypeError(f"{path}: a CRD cannot describe this union of an integer and a string; use `int | str`")
    rules = {name: value for name, value in (integer | string).items() if name not in ("type", "format", "enum")}
    if "enum" in integer:
        rules["enum"] = integer["enum"] + string["enum"]
    elif "enum" in string:
        rules["pattern"] = f"^({'|'.join(map(re.escape, string['enum']))})$"
    return _INT_OR_STRING | rules


def _struct(info: _Record, path: str, within: tuple[type, ...]) -> Json:
    within = _entered(info.cls, path, within)
    properties = {}
    if isinstance(info, types.StructType) and info.tag_field is not None:
        properties[info.tag_field] = _enum([info.tag])
    annotations = {} if isinstance(info, types.TypedDictType) else field_annotations(info.cls)
    for field in info.fields:
        name = field.encode_name
        properties[name] = _field(field, annotations.get(name, Any), f"{path}.{name}", within)
    return _object(info.cls, properties, info.fields)


def _model(cls: Any, path: str, within: tuple[type, ...]) -> Json:
    within = _entered(cls, path, within)
    fields = list(fields_of_model(cls, path))
    if is_root_model(cls):
        return description_of(cls) | _schema(fields[0].type, path, within)
    properties = {each.encode_name: _field(each, Any, f"{path}.{each.encode_name}", within) for each in fields}
    return _object(cls, properties, fields) | (_KEEP_UNKNOWN if cls.model_config.get("extra") == "allow" else {})


def _entered(cls: type, path: str, within: tuple[type, ...]) -> tuple[type, ...]:
    if cls in within:
        raise TypeError(f"{path}: a CRD cannot describe {cls.__name__}, which contains itself")
    return (*within, cls)


def _object(cls: type, properties: Json, fields: Sequence[types.Field]) -> Json:
    schema: Json = {"type": "object", "properties": properties}
    if required := [field.encode_name for field in fields if field.required]:
        schema["required"] = required
    return description_of(cls) | schema


def _field(field: types.Field, annotation: Any, path: str, within: tuple[type, ...]) -> Json:
    schema, default = _schema(field.type, path, within), default_of(field, path)
    # The server drops a null unless the field is nullable. That loses nothing only where the default is `None`.
    if default is not None and (_names_none(field.type) or (_is_any(field.type) and not field.required)):
        schema = schema | {"nullable": True}
    if schema.get("format") == "byte" and default == b"":  # that format refuses empty bytes
        schema = {name: value for name, value in schema.items() if name != "format"} | {"pattern": _BASE64}
    return with_default(schema, default, annotation, path)


def _finish(schema: Json) -> None:
    """Edit the schema in place, at every depth, once nothing else needs to read it."""
    schema.pop(UNORDERED, None)
    # The server's `enum` refuses a null even if it lists null, but `allOf` is not applied to a null.
    if schema.get("nullable") and "enum" in schema:
        schema.setdefault("allOf", []).append({"enum": schema.pop("enum")})
    for inner in (*schema.get("properties", {}).values(), schema.get("items"), schema.get("additionalProperties")):
        if isinstance(inner, dict):
            _finish(inner)


def description_of(annotation: Any) -> Json:
    cls = class_of(annotation)
    return {"description": inspect.cleandoc(cls.__doc__)} if cls.__doc__ and not is_model_class(cls) else {}
