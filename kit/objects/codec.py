"""JSON in and out, and copies and comparisons by JSON's rules."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from kit.objects.dataclass_defaults import store_defaults
from kit.objects.official_models import is_model_class, model_to_json
from kit.objects.pydantic_fields import is_pydantic_class
from kit.objects.pydantic_reading import AT, ModelReader
from kit.objects.pydantic_writing import pydantic_to_json
from kit.runtime import PermanentError

T = TypeVar("T")
Json = dict[str, Any]

_DEEPEST = 200
_CUT_NUMBER = "1e999999"  # no float64, so no server sends it
_CUT_MARK = f"\t{_CUT_NUMBER}".encode()  # and no JSON string has a tab
STRINGS_AND_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\[\]{}]')
_QUOTED_VALUE = re.compile(r"""^(Invalid (?:enum )?value) (?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\S+)(?= - at `|$)""")


class TooDeepError(PermanentError):
    pass


_TOO_DEEP = "the object's fields are nested too deeply to be read"


class _Cut:
    """What `decode` leaves in place of a value that is nested too deeply. It cannot be stored or sent back."""


def _plain(value: Any) -> Any:
    if isinstance(value, _Cut):
        raise TooDeepError(_TOO_DEEP)
    if isinstance(value, Mapping):
        return dict(value)
    if is_model_class(type(value)):
        return model_to_json(value)
    if is_pydantic_class(type(value)):
        return pydantic_to_json(value)
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


_encoder = msgspec.json.Encoder(enc_hook=_plain)
_sorting_encoder = msgspec.json.Encoder(enc_hook=_plain, order="sorted")


def encode(value: Any, *, sort: bool = False) -> bytes:
    """Compact UTF-8 JSON."""
    try:
        return (_sorting_encoder if sort else _encoder).encode(value)
    except UnicodeEncodeError as error:
        surrogate = ord(error.object[error.start])
        raise PermanentError(f"text with the lone surrogate U+{surrogate:04X} cannot be sent") from None


def packed(value: Any) -> bytes:
    """`encode`, for what is kept: without the encoder's spare room, which can be half as much again."""
    data = bytes(memoryview(encode(value)))
    if b"\t" in data and _CUT_MARK in data:
        raise TooDeepError(_TOO_DEEP)
    return data


def decode(data: bytes | msgspec.Raw) -> Any:
    """Parse JSON. The server stores deeper nesting than Python can parse, and one such object must not spoil a list."""
    try:
        return msgspec.json.decode(data)
    except (RecursionError, msgspec.ValidationError) as error:
        if not (isinstance(error, RecursionError) or _CUT_MARK in bytes(data)):
            raise
        decoder = msgspec.json.Decoder(float_hook=lambda text: _Cut() if text == _CUT_NUMBER else float(text))
        return decoder.decode(_without_depths(bytes(data)))


def decode_as(decoder: msgspec.json.Decoder[T], data: bytes | msgspec.Raw) -> T:
    """For a type that leaves the depths `Raw`. Where those are too deep, `decode` and `packed` will know."""
    try:
        return decoder.decode(data)
    except RecursionError:
        return decoder.decode(_without_depths(bytes(data)))


def _without_depths(data: bytes) -> bytes:
    kept, start, depth = [], 0, 0
    for token in STRINGS_AND_BRACKETS.finditer(data):
        if token[0] in b"[{":
            depth += 1
            if depth == _DEEPEST:
                kept += [data[start : token.start()], _CUT_MARK]
        elif token[0] in b"]}":
            if depth == _DEEPEST:
                start = token.end()
            depth -= 1
    return b"".join([*kept, data[start:]])


def deep_copy(value: T) -> T:
    """A copy by way of JSON: tuples become lists, and Structs, dataclasses and pydantic models become dicts."""
    copy: T = msgspec.json.decode(encode(value))
    return copy


def convert(value: Any, to: type[T]) -> T:
    """Read decoded JSON as a type. JSON's keys are all strings, so a key of another type is parsed from its string."""
    try:
        typed = msgspec.convert(value, to, str_keys=True, dec_hook=_read_model)
    except msgspec.ValidationError as error:
        # An error in a model has two paths: the one within the model, and then the one that leads to the model.
        cause, *paths = _QUOTED_VALUE.sub(r"\1", str(error)).split(AT)
        path = "".join(each.removesuffix("`") for each in reversed(paths))
        raise msgspec.ValidationError(f"{cause}{AT}{path}`" if paths else cause) from None
    store_defaults(typed)
    return typed


def _read_model(cls: type, value: Any) -> Any:
    if not is_pydantic_class(cls):
        return value  # msgspec refuses it, unless it is an instance of the class
    try:
        return ModelReader(convert).read(value, cls)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None  # msgspec adds its path to this error, but not to one of its own


def same(a: Any, b: Any) -> bool:
    """Equal as JSON. Python alone would take `true` for `1`."""
    if a != b:
        return False
    if not isinstance(a, dict | list):
        return isinstance(a, bool) == isinstance(b, bool)
    return a is b or encode(a, sort=True) == encode(b, sort=True) or _bools_agree(a, b)


def _bools_agree(a: Any, b: Any) -> bool:
    if isinstance(a, dict):
        return all(_bools_agree(value, b[key]) for key, value in a.items())
    if isinstance(a, list):
        return all(map(_bools_agree, a, b))
    return isinstance(a, bool) == isinstance(b, bool)
