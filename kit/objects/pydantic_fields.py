"""Recognises pydantic models, and names their fields as JSON does. Only a model makes it import pydantic."""

import functools
import typing
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeGuard, Union

if TYPE_CHECKING:
    from pydantic import BaseModel
    from pydantic.fields import FieldInfo


class ModelField(NamedTuple):
    attribute: str
    # The key under which the model validates the field. It is the JSON name, unless the field's aliases differ.
    input_key: str
    info: "FieldInfo"


def is_pydantic_class(value: object) -> "TypeGuard[type[BaseModel]]":
    """The official client's models are pydantic classes too."""
    return _descends_from(value, "pydantic.main", "BaseModel")


def is_root_model(value: object) -> bool:
    """Whether it is a `RootModel`, which JSON holds as the value of its one field, `root`."""
    return _descends_from(value, "pydantic.root_model", "RootModel")


def _descends_from(value: object, module: str, name: str) -> bool:
    return isinstance(value, type) and any(
        each.__name__ == name and each.__module__ == module for each in value.__mro__
    )


@functools.lru_cache(2048)
def model_fields(cls: "type[BaseModel]") -> Mapping[str, ModelField]:
    """Return the fields by their names in JSON. One name serves for reading, for writing and for the CRD."""
    from pydantic import AliasChoices

    cls.model_rebuild()  # resolves forward references
    fields = {}
    for attribute, info in cls.model_fields.items():
        alias = info.validation_alias or attribute
        keys = [key for key in (alias.choices if isinstance(alias, AliasChoices) else [alias]) if isinstance(key, str)]
        if not keys:
            raise TypeError(
                f"{cls.__name__}.{attribute}: a field needs one name in JSON; use a string, not an AliasPath"
            )
        name = info.serialization_alias or keys[0]
        fields[name] = ModelField(attribute, name if name in keys else keys[0], info)
    return fields


def options_of(annotation: Any) -> list[Any]:
    """Return the members of a union other than `None`, or else the type itself, without metadata or aliases."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (Annotated, typing.Required, typing.NotRequired):
        return options_of(arguments[0])
    if origin in (Union, UnionType):
        return [option for each in arguments for option in options_of(each)]
    if (target := alias_target(annotation)) is not None:
        return options_of(target)
    return [] if annotation in (None, NoneType) else [annotation]


def alias_target(annotation: Any) -> Any:
    """Return the type that a `NewType` or a `type` statement stands for, or else `None`."""
    if isinstance(annotation, typing.NewType):
        return annotation.__supertype__
    return annotation.__value__ if type(annotation).__name__ == "TypeAliasType" else None
