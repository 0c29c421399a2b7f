"""Reads decoded JSON as a pydantic model. Errors have msgspec's form, with the field's path and without its value."""

import dataclasses
import functools
import re
import typing
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from kit.objects.official_models import is_model_class, quantity_fields_of
from kit.objects.pydantic_fields import is_pydantic_class, is_root_model, model_fields, options_of

AT = " - at `$"  # how msgspec introduces a path


class _Shape:
    """What an annotation says of a value. Finding that out is slow, so each answer is kept."""

    def __init__(self, annotation: Any) -> None:
        self.is_any = annotation is Any
        options = options_of(annotation)
        self.type: Any = options[0] if len(options) == 1 else None  # `None` for a union, which pydantic reads alone
        self.is_root_model = is_root_model(self.type)
        self.is_official_model = is_model_class(self.type)
        self.is_pydantic_model = is_pydantic_class(self.type)
        self._origin: Any = typing.get_origin(self.type) or self.type
        self._arguments = typing.get_args(self.type)
        self.is_record = is_msgspec_record(self._origin)

    @functools.cached_property
    def item(self) -> "_Shape":
        """Of a list."""
        return _Shape(self._arguments[0] if self._arguments else Any)

    @functools.cached_property
    def map_value(self) -> "_Shape | None":
        """`None` unless it is a map."""
        is_map = len(self._arguments) == 2 and issubclass(self._origin, Mapping)
        return _Shape(self._arguments[1]) if is_map else None


@functools.lru_cache(4096)
def _field_shape(cls: Any, name: str) -> _Shape:
    return _Shape(model_fields(cls)[name].info.annotation)


@dataclasses.dataclass(frozen=True)
class ModelReader:
    """pydantic reads a user's model, once the Structs, dataclasses and official models in it have been read.

    `convert` reads a Struct or a dataclass. With `fills_required`, an official model may lack a required field,
    and a null in one of its maps counts as absent.
    """

    convert: Callable[[Any, Any], Any]
    fills_required: bool = False

    def read(self, value: Any, cls: Any, path: str = "") -> Any:
        if not (isinstance(value, dict) and is_model_class(cls)):
            prepared = self._prepared(value, _Shape(cls), path)
            with _TranslatedErrors(prepared, path):
                # In strict mode, pydantic would refuse the strings in which JSON holds dates and enums.
                return cls.model_validate(prepared, strict=False, by_alias=True)
        return self._official_model(value, cls, path)

    def _official_model(self, value: dict[str, Any], cls: Any, path: str) -> Any:
        fields, quantities = model_fields(cls), quantity_fields_of(cls)
        given = {name: inner for name, inner in value.items() if name in fields and inner is not None}
        for name, inner in given.items():
            if name in quantities:
                given[name] = inner = _as_text(inner)
            if isinstance(inner, (dict, list)):
                given[name] = self._prepared(inner, _field_shape(cls, name), f"{path}.{name}")
        blanks: dict[str, Any] = {
            field.attribute: [] if is_list else None for name, field, is_list in _required(cls) if name not in given
        }
        if not (blanks and self.fills_required):
            with _TranslatedErrors(given, path):
                return cls.model_validate(given)
        model = cls.model_construct(**blanks)
        for name, inner in given.items():
            with _TranslatedErrors(None, f"{path}.{name}"):
                setattr(model, fields[name].attribute, inner)  # these models validate an assignment
        return model

    def _prepared(self, value: Any, shape: _Shape, path: str) -> Any:
        """Return what pydantic is to validate. A user's model stays a dict, as its "before" validators expect."""
        if shape.type is None or not isinstance(value, (dict, list)):
            return value
        if shape.is_root_model:
            return self._prepared(value, _Shape(shape.type.model_fields["root"].annotation), path)
        if isinstance(value, list):
            return [self._prepared(each, shape.item, f"{path}[{index}]") for index, each in enumerate(value)]
        if shape.is_official_model:
            return self._official_model(value, shape.type, path)
        if shape.is_pydantic_model:
            return self._fields_prepared(value, shape.type, path)
        if shape.is_record:
            try:
                return self.convert(value, shape.type)
            except msgspec.ValidationError as error:
                cause, _, inner = str(error).partition(AT)
                raise _error(cause, path + inner.rstrip("`")) from None
        if of_values := shape.map_value:
            if self.fills_required and not of_values.is_any:
                value = {key: each for key, each in value.items() if each is not None}
            return {key: self._prepared(each, of_values, f"{path}[...]") for key, each in value.items()}
        return value

    def _fields_prepared(self, value: dict[str, Any], cls: Any, path: str) -> dict[str, Any]:
        fields = model_fields(cls)
        prepared = {name: inner for name, inner in value.items() if name not in fields}
        for name, field in fields.items():
            if name in value:
                prepared[field.input_key] = self._prepared(value[name], _field_shape(cls, name), f"{path}.{name}")
        return prepared


def is_msgspec_record(cls: Any) -> bool:
    """Whether it is a Struct or a plain dataclass, which msgspec reads and writes even inside a pydantic model."""
    from pydantic.dataclasses import is_pydantic_dataclass

    if not isinstance(cls, type):
        return False
    return issubclass(cls, msgspec.Struct) or (dataclasses.is_dataclass(cls) and not is_pydantic_dataclass(cls))


@functools.lru_cache(2048)
def _required(cls: Any) -> list[tuple[str, Any, bool]]:
    """Return the name of each required field, the field, and whether it is a list."""
    fields = model_fields(cls).items()
    return [
        (name, field, typing.get_origin(field.info.annotation) is list)
        for name, field in fields
        if field.info.is_required()
    ]


def _as_text(quantities: Any) -> Any:
    if isinstance(quantities, dict):
        return {name: _as_text(each) for name, each in quantities.items()}
    if isinstance(quantities, list):
        return [_as_text(each) for each in quantities]
    return repr(quantities).removesuffix(".0") if type(quantities) in (int, float) else quantities


class _TranslatedErrors:
    """Turns pydantic's error about `given` into msgspec's."""

    def __init__(self, given: Any, path: str) -> None:
        self._given, self._path = given, path

    def __enter__(self) -> None:
        return

    def __exit__(self, _: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            return
        from pydantic import ValidationError

        if not isinstance(error, ValidationError):
            return
        first, given, path = error.errors(include_url=False)[0], self._given, self._path
        # A location also has steps that name a member of a union. Those are not in the input.
        for step in first["loc"]:
            if isinstance(given, list) and isinstance(step, int) and step < len(given):
                given, path = given[step], f"{path}[{step}]"
            elif isinstance(given, dict) and step in given:
                given, path = given[step], f"{path}.{step}"
        raise _error(_cause(first), path) from None


def _cause(detail: Mapping[str, Any]) -> str:
    message: str = " ".join(detail["msg"].split())
    match detail["type"]:
        case "missing":
            return f"Object missing required field `{detail['loc'][-1]}`"
        case "union_tag_invalid":
            return f"{detail['ctx']['discriminator']} should be one of {detail['ctx']['expected_tags']}"
        case "value_error" | "assertion_error":
            message = message.removeprefix("Value error, ")
            # A validator often quotes its input, and so does `int(text)`.
            for text in sorted(_texts_in(detail["input"]), key=len, reverse=True):
                message = re.sub(rf"(?<!\w){re.escape(text)}(?!\w)", "...", message) if text in message else message
            return message
    # A parser's own error, which follows the comma, may quote the input.
    return message.partition(", ")[0] if "error" in detail.get("ctx", ()) else message


def _texts_in(value: Any) -> set[str]:
    if isinstance(value, dict | list):
        return {text for each in (value.values() if isinstance(value, dict) else value) for text in _texts_in(each)}
    return {" ".join(value.split()), repr(value)[1:-1]} - {""} if isinstance(value, str) else set()


def _error(cause: str, path: str) -> msgspec.ValidationError:
    return msgspec.ValidationError(f"{cause}{AT}{path}`" if path else cause)
