"""Describes the fields of a pydantic model in msgspec's terms, so that one builder makes every schema."""

import functools
import operator
import re
import typing
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta
from types import UnionType
from typing import Annotated, Any, Literal, Union

from msgspec import Meta
from msgspec import inspect as types

from kit.objects.crd.annotations import type_info_of
from kit.objects.official_models import is_model_class, quantity_fields_of
from kit.objects.pydantic_fields import alias_target, is_pydantic_class, model_fields
from kit.objects.pydantic_reading import is_msgspec_record
from kit.objects.pydantic_writing import holds_record

_BOUNDS = ("gt", "ge", "lt", "le", "multiple_of")
_LENGTHS = ("min_length", "max_length")
_SCALARS = {"string": str, "integer": int, "number": float, "boolean": bool}
_FORMATS = {"date-time": datetime, "date": date}


class ModelQuantity:
    """Stands for a quantity in one of the official client's models, which declare it as a string."""


def fields_of_model(cls: Any, path: str) -> Iterator[types.Field]:
    """The official client's descriptions are left out. With them, two pod templates are too big for `kubectl apply`."""
    is_official, quantities = is_model_class(cls), quantity_fields_of(cls)
    for name, (attribute, _, info) in model_fields(cls).items():
        try:
            annotation = _translated(info.annotation, info.metadata if is_official else [info], name in quantities)
        except (TypeError, ValueError, re.error) as error:
            raise TypeError(f"{path}.{name}: {error}") from None
        field = types.Field(attribute, name, type_info_of(annotation, f"{path}.{name}"), required=info.is_required())
        if info.default_factory is None and not field.required:
            field.default = _plain(info.default)
        elif info.default_factory and not info.default_factory_takes_validated_data:
            field.default_factory = functools.partial(_plain_result, info.default_factory)
        yield field


def _plain(default: Any) -> Any:
    """A default that pydantic cannot write without its type, such as a `PurePath`, is written as its text."""
    from pydantic_core import to_jsonable_python

    return default if holds_record(default) else to_jsonable_python(default, fallback=str)


def _plain_result(factory: Any) -> Any:
    return _plain(factory())


def _translated(annotation: Any, metadata: Iterable[Any], is_quantity: bool, aliases: tuple[Any, ...] = ()) -> Any:
    """Return an annotation that msgspec understands, with pydantic's constraints as `Meta`."""
    from pydantic import JsonValue

    if annotation is JsonValue:
        annotation = Any
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _translated(arguments[0], [*arguments[1:], *metadata], is_quantity, aliases)
    if (target := alias_target(annotation)) is not None:
        if annotation in aliases:
            raise TypeError(f"a CRD cannot describe {annotation.__name__}, which contains itself")
        return _translated(target, metadata, is_quantity, (*aliases, annotation))
    metadata = list(_flattened(metadata))
    metas = [each for each in metadata if isinstance(each, Meta)]
    constraints = [each for each in metadata if not isinstance(each, Meta)]
    if origin in (Union, UnionType):
        members = [_translated(each, constraints, is_quantity, aliases) for each in arguments]
        has_float = any(float in (each, getattr(each, "__origin__", None)) for each in members)
        numbers_as_one = (
            each for each in members if not (has_float and int in (each, getattr(each, "__origin__", None)))
        )
        result = functools.reduce(operator.or_, numbers_as_one)
    else:
        if origin is None:
            result = ModelQuantity if is_quantity and annotation is str else _scalar_for(annotation)
        elif origin is Literal or is_msgspec_record(origin) or not arguments:
            result = annotation
        else:
            # The keys of a map of quantities are plain strings.
            keys = [_translated(each, (), False, aliases) for each in arguments[:-1]]
            result = origin[*keys, _translated(arguments[-1], (), is_quantity, aliases)]
        metas = _constraints_as_meta(result, constraints) + metas
    return Annotated[result, *metas] if metas else result


def _flattened(metadata: Iterable[Any]) -> Iterator[Any]:
    from annotated_types import GroupedMetadata
    from pydantic.fields import FieldInfo

    for each in metadata:
        if isinstance(each, FieldInfo):
            extra = each.json_schema_extra if isinstance(each.json_schema_extra, dict) else None
            examples = each.examples and _plain(each.examples)
            yield Meta(title=each.title, description=each.description, examples=examples, extra_json_schema=extra)
            yield from _flattened(each.metadata)
        elif isinstance(each, GroupedMetadata):
            yield from _flattened(each)
        else:
            yield each


def _constraints_as_meta(annotation: Any, constraints: list[Any]) -> list[Meta]:
    """Only pydantic checks a constraint that a schema cannot state, such as a bound on a date."""
    if annotation in (int, float):
        names: tuple[str, ...] = _BOUNDS
    elif annotation is str:
        names = (*_LENGTHS, "pattern")
    else:
        names = _LENGTHS if (typing.get_origin(annotation) or annotation) in (list, set, frozenset, dict) else ()
    found = {name: value for each in constraints for name in names if (value := getattr(each, name, None)) is not None}
    if isinstance(found.get("pattern"), re.Pattern):
        found["pattern"] = found["pattern"].pattern
    for exclusive, inclusive, tighter in (("gt", "ge", max), ("lt", "le", min)):
        if exclusive in found and inclusive in found:  # a `Meta` takes only one of them
            del found[inclusive if tighter(found[exclusive], found[inclusive]) == found[exclusive] else exclusive]
    return [Meta(**found)] if found else []


def _scalar_for(annotation: Any) -> Any:
    """Return the JSON type of a class that only pydantic knows, such as `HttpUrl`. Other types stay as they are."""
    from pydantic import NaiveDatetime, PydanticUserError, TypeAdapter

    if annotation is NaiveDatetime:
        return Annotated[datetime, Meta(tz=False)]
    if annotation in (bytes, timedelta):
        return str  # pydantic does not write these as msgspec does
    if not isinstance(annotation, type) or is_pydantic_class(annotation) or is_msgspec_record(annotation):
        return annotation
    schema = {}
    if isinstance(types.type_info(annotation), types.CustomType):
        with suppress(PydanticUserError):  # the builder then says that no CRD can describe the class
            schema = TypeAdapter(annotation).json_schema()
    if schema.get("writeOnly"):
        raise TypeError(
            f"a custom resource does not keep a {annotation.__name__} secret; have the field name a Secret instead"
        )
    return _FORMATS.get(schema.get("format", "")) or _SCALARS.get(schema.get("type", ""), annotation)
