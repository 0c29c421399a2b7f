"""Quantities as the API server writes them back."""

import functools
import math
import re
from fractions import Fraction
from typing import Any

_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_DECIMAL_SUFFIXES = {exponent: suffix for suffix, exponent in _DECIMAL.items()}
_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_QUANTITY = re.compile(r"([+-]?)([0-9]{0,30})(?:\.([0-9]{0,30}))?([KMGTPE]i|[numkMGTPE]?|[eE][+-]?[0-9]{1,2})")
_LARGEST = 2**63 - 1  # beyond this the server caps some forms and not others


def canonical_quantity(value: Any) -> Any:
    """`0.5` as `"500m"`, and `"1024Mi"` as `"1Gi"`, which is how the API server stores them.

    The notation is kept, so `"1Ki"` and `"1024"` stay different. What is not a quantity is returned as it is.
    """
    return _canonical(_as_text(value), -9) or value


def canonical_resource_amount(value: Any) -> Any:
    """Like `canonical_quantity`, for a request or a limit, which the API server rounds up to a multiple of `1m`."""
    return _canonical(_as_text(value), -3) or value


@functools.lru_cache(256)
def _canonical(text: str, finest: int) -> str | None:
    """Rounded up to a multiple of 10 to the power `finest`."""
    match = _QUANTITY.fullmatch(text)
    if not match or not (match[2] or match[3]):
        return None
    sign, whole, fraction, suffix = match.groups("")
    digits = (whole.lstrip("0") or "0") + fraction
    is_binary = suffix.endswith("i")
    if is_binary:
        power = _BINARY.index(suffix)
        amount = Fraction(int(digits) * 1024**power, 10 ** len(fraction))
        looks_canonical = len(digits) <= 14 - 3 * power and not fraction and int(digits) % 8 != 0
    else:
        scale = (_DECIMAL[suffix] if suffix in _DECIMAL else int(suffix[1:])) - len(fraction)
        amount = int(digits) * Fraction(10) ** scale
        is_shortest = digits[0] != "0" and not digits.endswith("000")
        looks_canonical = len(digits) <= 18 and scale >= finest and scale % 3 == 0 and is_shortest
    # The server keeps the text where its quick check takes that for canonical, even `+1` and `1.500`.
    if looks_canonical or amount > _LARGEST:
        return text
    if not amount:
        return "0"
    steps = math.ceil(amount * 10**-finest)
    if is_binary and steps % (1024 * 10**-finest) == 0:
        number, power = _factored(steps // 10**-finest, 1024)
        return f"{sign.strip('+')}{number}{_BINARY[power]}"
    number, power = _factored(steps, 1000)
    exponent = finest + 3 * power
    has_exponent = not is_binary and suffix not in _DECIMAL and exponent != 0
    return f"{sign.strip('+')}{number}{f'e{exponent}' if has_exponent else _DECIMAL_SUFFIXES[exponent]}"


@functools.lru_cache(256)
def amount_of(quantity: str) -> Fraction:
    """The number that a valid quantity stands for."""
    number, suffix = re.findall(r"([-+.0-9]+)(.*)", quantity)[0]
    if suffix.endswith("i"):
        return Fraction(number) * Fraction(1024) ** _BINARY.index(suffix)
    return Fraction(number) * Fraction(10) ** (_DECIMAL[suffix] if suffix in _DECIMAL else int(suffix[1:]))


def _as_text(value: Any) -> str:
    """Empty for other types, and for a float that Go and Python may spell differently."""
    if type(value) is float and (value == 0 or 1e-4 <= abs(value) < 1e15):
        return repr(value).removesuffix(".0")
    return str(value) if type(value) is str or (type(value) is int and abs(value) <= _LARGEST) else ""


def _factored(number: int, base: int) -> tuple[int, int]:
    power = 0
    while number % base == 0:
        number, power = number // base, power + 1
    return number, power
