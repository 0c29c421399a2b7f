"""Makes a dataclass that msgspec has read keep its defaults when it is written.

msgspec leaves a field's default on the class, and then encodes only the attributes of the instance. So a status with
`phase: str = "Pending"` would be written without its phase.
"""

import dataclasses
from typing import Any

import msgspec

_SCALARS = frozenset({str, int, float, bool, type(None)})


def store_defaults(value: Any) -> None:
    """Give each dataclass in `value` its defaults as attributes of its own. `None` means "not set", and is skipped."""
    waiting, seen = [value], set()
    while waiting:
        value = waiting.pop()
        if type(value) in _SCALARS or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, dict):
            waiting += value.values()
        elif isinstance(value, list | tuple | set | frozenset):
            waiting += value
        elif isinstance(value, msgspec.Struct):
            waiting += msgspec.structs.astuple(value)
        elif dataclasses.is_dataclass(type(value)):
            for field in dataclasses.fields(value):
                inner = getattr(value, field.name, None)
                if inner is not None and inner is field.default:
                    object.__setattr__(value, field.name, inner)  # the dataclass may be frozen
                waiting.append(inner)
