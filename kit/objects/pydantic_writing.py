"""Turns a user's pydantic model into values that msgspec can encode."""

from collections import deque
from collections.abc import Mapping
from typing import Any

from kit.objects.pydantic_fields import is_pydantic_class, is_root_model, model_fields
from kit.objects.pydantic_reading import is_msgspec_record


def pydantic_to_json(model: Any) -> Any:
    """pydantic writes the plain fields. Nested models, Structs and dataclasses are left to the caller's encoder."""
    cls: Any = type(model)
    if is_root_model(cls):
        return model.root if holds_record(model.root) else _dumped(model, set())
    fields = model_fields(cls)
    nested = {
        field.attribute: value
        for field in fields.values()
        if not field.info.exclude and holds_record(value := getattr(model, field.attribute, None))
    }
    values = _dumped(model, set(nested)) | nested
    named = {name: values.pop(field.attribute) for name, field in fields.items() if field.attribute in values}
    return named | values


def holds_record(value: Any) -> bool:
    """Whether it is a model, a Struct or a dataclass, or a collection with one in it."""
    if isinstance(value, Mapping):
        return any(map(holds_record, value.values()))
    if isinstance(value, list | tuple | set | frozenset | deque):
        return any(map(holds_record, value))
    return is_pydantic_class(type(value)) or is_msgspec_record(type(value))


def _dumped(model: Any, exclude: set[str]) -> Any:
    # `round_trip` leaves out computed fields, which no CRD has. A warning about a value's type would quote the value.
    return model.model_dump(mode="json", by_alias=False, exclude=exclude, round_trip=True, warnings=False)
