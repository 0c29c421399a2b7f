"""Turns the constraints of `msgspec.Meta` into a schema's keywords, so that the server accepts what msgspec accepts."""

import math

from msgspec import inspect as types

from kit.objects.codec import Json
from kit.objects.crd.go_patterns import go_problem

INT64 = range(-(2**63), 2**63)

_LENGTHS = {"string": "Length", "array": "Items", "object": "Properties"}


def constraints_of(info: types.Type, schema: Json, path: str) -> Json:
    """`schema` is the type's schema without its constraints."""
    found: Json = {}
    if isinstance(info, types.IntType | types.FloatType):
        lower, upper = _bound(info.ge, info.gt, -1), _bound(info.le, info.lt, 1)
        bounds = {name: bound for name, bound in (("minimum", lower), ("maximum", upper)) if bound}
        found = {name: value for name, (value, _) in bounds.items()}
        if info.multiple_of is not None:
            if info.multiple_of % 1:
                raise TypeError(
                    f"{path}: multiple_of must be a whole number. The API server cuts off its fraction when it checks "
                    "a whole value, and so refuses valid values"
                )
            found["multipleOf"] = info.multiple_of
        found |= {f"exclusive{name.title()}": True for name, (_, is_exclusive) in bounds.items() if is_exclusive}
    if isinstance(info, types.StrType) and info.pattern is not None:
        if problem := go_problem(info.pattern):
            raise TypeError(f"{path}: the API server reads the pattern {info.pattern} with Go's rules, where {problem}")
        found["pattern"] = info.pattern
    for end in ("min", "max"):
        if (length := getattr(info, f"{end}_length", None)) is not None:
            is_base64 = isinstance(info, types.BytesType | types.ByteArrayType | types.MemoryViewType)
            found[end + _LENGTHS[schema["type"]]] = 4 * math.ceil(length / 3) if is_base64 else length
    return found


def _bound(inclusive: float | None, exclusive: float | None, outward: int) -> tuple[float, bool] | None:
    """Return the bound to give to the server, and whether it is exclusive. `outward` is 1 for a maximum, or else -1.

    The server keeps a bound as a float64, and casts that to an int64 to compare it with a whole value.
    """
    value = exclusive if inclusive is None else inclusive
    if value is None:
        return None
    is_exclusive = inclusive is None
    if float(value) != value:
        value, is_exclusive = int(math.nextafter(value, outward * math.inf)), False
    if int(value) not in INT64:
        return None  # the cast would overflow, and every whole value could be refused
    if is_exclusive and value % 1 and outward * value > 0:
        return math.nextafter(value, 0), False  # or "less than 0.5" would become "less than 0", which refuses 0
    return value, is_exclusive
