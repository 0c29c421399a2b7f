"""Reads a user's annotations, and finds the field whose annotation msgspec refuses."""

import dataclasses
import typing
from typing import Any, NotRequired, Required

import msgspec
from msgspec import inspect as types

# An unknown forward reference gives a `NameError`, and a Literal beyond 64 bits a `NotImplementedError`.
_REFUSALS = (TypeError, ValueError, NameError, NotImplementedError)


def type_info_of(annotation: Any, path: str) -> types.Type:
    """Call `msgspec.inspect.type_info`, whose own errors do not say which field is at fault."""
    try:
        return types.type_info(annotation)
    except _REFUSALS as error:
        raise TypeError(_refusal_within(annotation, path, []) or f"{path}: {error}") from None


def class_of(annotation: Any) -> Any:
    """Return `Box` for `Box`, for `Box[int]` and for `Annotated[Box, ...]`."""
    origin = typing.get_origin(annotation)
    return class_of(typing.get_args(annotation)[0]) if origin is typing.Annotated else origin or annotation


def field_annotations(cls: Any) -> dict[str, Any]:
    """Return the annotation of each field of a class, by the field's name in JSON."""
    origin = typing.get_origin(cls) or cls
    if not isinstance(origin, type):
        return {}
    if issubclass(origin, msgspec.Struct):
        return {field.encode_name: field.type for field in msgspec.structs.fields(cls)}
    has_fields = typing.is_typeddict(origin) or issubclass(origin, tuple) or hasattr(origin, "__attrs_attrs__")
    return typing.get_type_hints(origin, include_extras=True) if has_fields or dataclasses.is_dataclass(origin) else {}


def _refusal_within(annotation: Any, path: str, seen: list[Any]) -> str | None:
    """Return the message for the innermost part of the annotation that msgspec refuses."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (Required, NotRequired):
        return _refusal_within(arguments[0], path, seen)
    if annotation in seen:
        return None
    try:
        types.type_info(annotation)
    except _REFUSALS as error:
        cause = error
    else:
        return None
    try:
        parts = [(inner, f"{path}.{name}") for name, inner in field_annotations(annotation).items()]
    except _REFUSALS:
        parts = []
    if origin is not typing.Literal and not parts:
        step = "[]" if origin in (list, set, frozenset, tuple) else ".*" if origin is dict else ""
        parts = [(inner, path + step) for inner in (arguments[:1] if origin is typing.Annotated else arguments)]
    found = (_refusal_within(inner, inner_path, [*seen, annotation]) for inner, inner_path in parts)
    return next(filter(None, found), f"{path}: {cause}")
