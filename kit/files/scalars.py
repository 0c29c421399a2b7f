"""What an unquoted value means to kubectl, which differs from what it means to PyYAML: `y`, `1e3`, `08`, a date."""

import base64
import math
import re
import struct

Scalar = str | int | float | bool | None

_WORDS: dict[str, Scalar] = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False), ("~ null", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_WORDS |= {"": None} | dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan)
_WORDS |= {f"{sign}.{word}": float(f"{sign}inf") for sign in ("", "+", "-") for word in ("inf", "Inf", "INF")}
_NUMBER_STARTS = frozenset("+-.0123456789")
_INTEGER = re.compile(r"[-+]?(?:(?P<octal>0[0-7]+)|0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|0|[1-9][0-9]{0,19})")
_DECIMAL = re.compile(r"[-+]?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]++)?")
_TYPES_OF_TAGS: dict[str, tuple[type, ...]] = {
    "bool": (bool,),
    "int": (int,),
    "float": (int, float),
    "null": (type(None),),
}


def unquoted(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in _NUMBER_STARTS or text.startswith("._"):
        return text
    digits = text.replace("_", "")
    if (found := _INTEGER.fullmatch(digits)) and -(2**63) <= (whole := int(digits, 8 if found["octal"] else 0)) < 2**64:
        return whole if whole < 2**63 else float(whole)
    if _DECIMAL.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def tagged(tag: str, text: str) -> Scalar:
    """Under an unknown tag, a value is text. Raises `ValueError` if it does not fit a known one."""
    name = tag.removeprefix("tag:yaml.org,2002:")
    if name == "binary":
        return base64.b64decode("".join(text.split()), validate=True).decode()
    if name not in _TYPES_OF_TAGS:
        return text
    if type(value := unquoted(text)) not in _TYPES_OF_TAGS[name]:
        raise ValueError(name)
    return value


def as_key(value: str | float) -> str:
    """JSON's keys are text, so `on` becomes "true", and a fraction has the digits of a 32-bit float."""
    if isinstance(value, float) and abs(value) < 3e38:
        single = struct.pack("f", value)
        return next(text for n in range(6, 10) if struct.pack("f", float(text := f"{value:.{n}g}")) == single)
    return str(value).lower() if isinstance(value, bool) else str(value)
