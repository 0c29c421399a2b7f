"""Lists the top-level fields of a spec or status type."""

import dataclasses
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import inspect as types

from kit.objects.codec import Json, convert, deep_copy
from kit.objects.crd.annotations import class_of, type_info_of
from kit.objects.pydantic_fields import is_pydantic_class, is_root_model, model_fields


def wire_fields(cls: Any) -> dict[str, bool]:
    """Return each field's name in JSON, and whether the field has a default. `cls` may be `Annotated`."""
    bare = class_of(cls)
    if is_pydantic_class(bare) and not is_root_model(bare):
        return {name: not field.info.is_required() for name, field in model_fields(bare).items()}
    if not (isinstance(bare, type) and (issubclass(bare, msgspec.Struct) or dataclasses.is_dataclass(bare))):
        given = bare.__name__ if isinstance(bare, type) else f"an instance of {type(bare).__name__}"
        raise TypeError(f"expected a msgspec Struct, a dataclass or a pydantic model with named fields, not {given}")
    info: Any = type_info_of(cls, bare.__name__)
    if isinstance(info, types.Metadata):
        info = info.type
    tag = {info.tag_field: True} if isinstance(info, types.StructType) and info.tag_field else {}
    return tag | {field.encode_name: not field.required for field in info.fields}


def fitting_fields(fields: Json, cls: Any) -> Json:
    """Return those of the fields that a type, in which every field has a default, can read together."""
    fitting: Json = {}
    for name, value in fields.items():
        with suppress(Exception):  # the type's own validators may raise anything
            convert(deep_copy(fitting | {name: value}), cls)
            fitting[name] = value
    return fitting
