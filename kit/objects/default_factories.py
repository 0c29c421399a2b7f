"""Tells a `default_factory` that always gives the same value from one that does not, such as `uuid4`."""

import dataclasses
import dis
import functools
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import msgspec
from msgspec import inspect as types

from kit.objects.codec import encode
from kit.objects.official_models import is_model_class
from kit.objects.pydantic_fields import is_pydantic_class, model_fields

log = logging.getLogger(__name__)

# A factory that tosses a coin gives the same value this many times once in four billion runs.
_CALLS = 33
_EACH = "*"  # a step of a path, for each item of a list or value of a dict
_CLOCKS = "time time_ns monotonic monotonic_ns localtime gmtime strftime ctime asctime"


def varies(factory: Callable[[], Any]) -> bool:
    """Calling it again does not expose a slow clock such as `date.today`, so its code is searched for clocks too."""
    if _reads_clock(factory, set()):
        return True
    first = encode(factory())
    return any(encode(factory()) != first for _ in range(_CALLS - 1))


def warn_of_varying_defaults(spec_type: Any, spec: Any) -> None:
    """Log once for each field that `spec` lacks and that gets another default at each read."""
    for path in _varying_fields(spec_type):
        if _lacks(spec, path):
            _warn_once(spec_type, path)


@functools.cache
def _warn_once(spec_type: Any, path: tuple[str, ...]) -> None:
    log.warning(
        "an object has no spec.%s, and the default_factory of that field in %s does not always give the same value, "
        "so each sync may see another. Make the field required, or make the value once and keep it in the status",
        ".".join(path),
        getattr(spec_type, "__name__", spec_type),
    )


@functools.lru_cache(256)
def _varying_fields(spec_type: Any) -> tuple[tuple[str, ...], ...]:
    with suppress(Exception):  # a warning is no reason to fail a read that has worked
        return tuple(_varying_within(types.type_info(spec_type), (), ()))
    return ()


def _varying_within(info: types.Type, path: tuple[str, ...], within: tuple[type, ...]) -> Iterator[tuple[str, ...]]:
    match info:
        case types.Metadata():
            yield from _varying_within(info.type, path, within)
        case types.UnionType():
            for option in info.types:
                yield from _varying_within(option, path, within)
        case types.CollectionType(item_type=inner) | types.DictType(value_type=inner):
            yield from _varying_within(inner, (*path, _EACH), within)
        case types.StructType() | types.DataclassType() | types.TypedDictType() if info.cls not in within:
            for field in info.fields:
                if field.default_factory is not msgspec.NODEFAULT and varies(field.default_factory):
                    yield *path, field.encode_name
                yield from _varying_within(field.type, (*path, field.encode_name), (*within, info.cls))
        case types.CustomType(cls=cls) if is_pydantic_class(cls) and not (is_model_class(cls) or cls in within):
            for name, (_, _, declared) in model_fields(cls).items():
                factory: Any = None if declared.default_factory_takes_validated_data else declared.default_factory
                if factory and varies(factory):
                    yield *path, name
                yield from _varying_within(types.type_info(declared.annotation), (*path, name), (*within, cls))


def _lacks(value: Any, path: tuple[str, ...]) -> bool:
    if not path or not isinstance(value, dict | list):
        return False
    if path[0] == _EACH:
        return any(_lacks(each, path[1:]) for each in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, dict) and (_lacks(value[path[0]], path[1:]) if path[0] in value else len(path) == 1)


def _reads_clock(value: Any, seen: set[object]) -> bool:
    if isinstance(value, BuiltinFunctionType):
        if value.__self__ is time:
            return value.__name__ in _CLOCKS.split()
        is_of_date = isinstance(value.__self__, type) and issubclass(value.__self__, date)
        return is_of_date and value.__name__ in ("now", "utcnow", "today")
    if not isinstance(value, FunctionType | MethodType | functools.partial | type) or value in seen:
        return False
    seen.add(value)
    return any(_reads_clock(each, seen) for each in _used_by(value))


def _used_by(value: Any) -> list[Any]:
    """Return what a function or a class may call."""
    if isinstance(value, functools.partial):
        return [value.func, *value.args]
    if isinstance(value, MethodType):
        return [value.__func__]
    if isinstance(value, type):
        if is_pydantic_class(value):
            return [field.default_factory for field in value.model_fields.values()]
        if issubclass(value, msgspec.Struct):
            return [field.default_factory for field in msgspec.structs.fields(value)]
        return [field.default_factory for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    variables = dict(value.__globals__)
    for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
        with suppress(ValueError):  # that variable of the enclosing function has no value yet
            variables[name] = cell.cell_contents
    return list(_named_in(value.__code__, variables))


def _named_in(code: CodeType, variables: dict[str, Any]) -> Iterator[Any]:
    """Yield the value of each name in the code, such as `uuid4` or `datetime.date.today`."""
    named = None
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            named = variables.get(step.argval)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(named, ModuleType | type):
            named = getattr(named, step.argval, None)
        else:
            named = None
        yield named
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _named_in(inner, variables)
