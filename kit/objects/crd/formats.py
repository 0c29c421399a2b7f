"""The string formats that the API server checks in a custom resource. It ignores all others."""

import ipaddress
import re
import unicodedata
from collections.abc import Callable
from datetime import date
from fractions import Fraction

_SECOND = 10**9
_GO_UNITS = {"ns": 1, "us": 10**3, "\u00b5s": 10**3, "\u03bcs": 10**3, "ms": 10**6}
_GO_UNITS |= {"s": _SECOND, "m": 60 * _SECOND, "h": 3600 * _SECOND}
_UNITS = _GO_UNITS | {"hr": 3600 * _SECOND, "d": 86400 * _SECOND, "w": 604800 * _SECOND, "wk": 604800 * _SECOND}
# Any word that starts like one of these stands for its unit.
_UNIT_WORDS = {"nano": "ns", "micro": "us", "milli": "ms", "sec": "s", "min": "m", "hour": "h", "day": "d", "week": "w"}
_GO_AMOUNT = rf"([0-9]+\.?[0-9]*|\.[0-9]+)({'|'.join(_GO_UNITS)})"
_COLOR = r"\s*([1-9]?[0-9]|1[0-9][0-9]|2[0-4][0-9]|25[0-5])\s*"
_ATOM = r'[^\x00-\x20\x7f()<>\[\]:;@\\,."]+'
_MAILBOX = rf'({_ATOM}(\.{_ATOM})*|"([^"\\]|\\.)+")@ *({_ATOM}(\.{_ATOM})*|\[[0-9a-fA-F.:]+\])'
_CARD = r"4\d{12}(\d{3})?|5[1-5]\d{14}|6(011|5\d\d)\d{12}|3[47]\d{13}|3(0[0-5]|[68]\d)\d{11}|(2131|1800|35\d{3})\d{11}"


def has_format(text: str, name: str) -> bool:
    """Whether the API server accepts the text for a field with this `format`."""
    check = _CHECKS.get(name.replace("-", ""))
    return check is None or bool(check(text))


def nanoseconds(text: str) -> int | None:
    """The length of a `duration`, such as `1h30m` or `2 days`, or `None` if the text is not one."""
    if re.fullmatch(rf"[-+]?(0|({_GO_AMOUNT})+)", text):
        amounts = re.findall(rf"{_GO_AMOUNT}(?![a-z])", text)
        total = sum(int(Fraction(number) * _GO_UNITS[unit]) for number, unit in amounts)
        return -total if text[0] == "-" else total
    lengths = []
    for number, word in re.findall("([0-9]+)\\s*([a-z\u00b5]+)", text.lower()):
        unit = next((short for start, short in _UNIT_WORDS.items() if word.startswith(start)), word)
        if unit in _UNITS:
            lengths.append(int(number) * _UNITS[unit])
    return sum(lengths) if lengths else None


def _matching(pattern: str) -> Callable[[str], object]:
    return lambda text: re.fullmatch(pattern, text, re.ASCII)


def _is_date(text: str) -> bool:
    try:
        # Go has a year 0, which is a leap year as 2000 is.
        return bool(re.fullmatch(r"\d{4}-\d\d-\d\d", text) and date.fromisoformat(re.sub("^0000", "2000", text)))
    except ValueError:
        return False


def _is_date_time(text: str) -> bool:
    day, time, *_ = *text.lower().split("t"), ""
    clock = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(.\d+)?(z|[+-]\d\d:\d\d)"
    return _is_date(day) and bool(re.fullmatch(clock, time, re.ASCII))


def _is_ip(text: str) -> bool:
    """The server allows leading zeros in an address's numbers."""
    plain = re.sub(r"(?<![0-9a-fA-F])0+(?=[0-9a-fA-F])", "", text)
    try:
        return "%" not in text and ipaddress.ip_address(plain) is not None
    except ValueError:
        return False


def _is_ipv6(text: str) -> bool:
    """Only this format refuses more digits than a number needs."""
    return ":" in text and not re.search(r"[0-9a-fA-F]{5}|\.0\d|:0\d+\.", text) and _is_ip(text)


def _is_cidr(text: str) -> bool:
    address, _, bits = text.partition("/")
    return _is_ip(address) and bool(re.fullmatch("[0-9]{1,9}", bits)) and int(bits) <= (128 if ":" in address else 32)


def _is_mac(text: str) -> bool:
    digits = re.sub("[-:.]", "", text)
    forms = r"\w\w(:\w\w)+|\w\w(-\w\w)+|\w{4}(\.\w{4})+"
    return len(digits) in (12, 16, 40) and bool(re.fullmatch("[0-9a-fA-F]+", digits) and re.fullmatch(forms, text))


def _is_hostname(text: str) -> bool:
    if len(text.encode()) > 255 or any(len(label.encode()) > 63 for label in text.split(".")):
        return False
    # Each letter becomes "a". Each digit or symbol, such as an emoji, becomes "0".
    classes = {"L": "a", "S": "0"}
    shape = "".join(classes.get(unicodedata.category(each)[0], each) for each in re.sub("[0-9]", "+", text))
    return bool(re.fullmatch(r"[a0]-?[a0]*|([a0]([-a0]*[a0])?\.)+a{2,}", shape))


def _is_uri(text: str) -> bool:
    """An absolute URI or an absolute path."""
    if re.search(r"[\x00-\x1f\x7f]", text):
        return False
    scheme, rest = re.findall(r"^([a-zA-Z][-+.a-zA-Z0-9]*:)?([^?]*)", text)[0]
    if not rest.startswith("/"):
        return bool(scheme) or text == "*"
    if scheme and rest.startswith("//"):
        user = r"[-\w._:~!$&'()*+,;=%@]*@"
        host = r"\[[^/]*\](:\d*)?|(?!\[)([^ #/@\\^`{|}%]|%[89a-fA-F]|%25)*"
        authority = re.fullmatch(rf"({user})?(?P<host>{host})", rest[2:].partition("/")[0], re.ASCII)
        if not authority or re.search(r":(?!\d*$)[^:\]]*$", authority["host"]):
            return False
    return not re.search("%(?![0-9a-fA-F]{2})", rest)


def _is_email(text: str) -> bool:
    """An address, which may have a name before it, a comment after it, or a group around it."""
    address = rf'({_MAILBOX}|([^<>@,:;"]|"[^"]*")*<{_MAILBOX}>)(\s*\(.*\))?'
    return bool(re.fullmatch(rf"{address}|[^<>@,:;]+:\s*{address}\s*;", text.strip(" \t")))


def _is_isbn10(text: str) -> bool:
    digits = re.sub(r"[\s-]", "", text)
    if not re.fullmatch("[0-9]{9}[0-9X]", digits):
        return False
    return sum(place * "0123456789X".index(digit) for place, digit in enumerate(digits, 1)) % 11 == 0


def _is_isbn13(text: str) -> bool:
    digits = re.sub(r"[\s-]", "", text)
    if not re.fullmatch("[0-9]{13}", digits):
        return False
    return sum(int(digit) * (3 if place % 2 else 1) for place, digit in enumerate(digits)) % 10 == 0


def _is_credit_card(text: str) -> bool:
    digits = re.sub("[^0-9]", "", text)
    weighted = (int(digit) * (2 if place % 2 else 1) for place, digit in enumerate(reversed(digits)))
    return bool(re.fullmatch(_CARD, digits)) and sum(each // 10 + each % 10 for each in weighted) % 10 == 0


def _uuid(version: str, variant: str) -> Callable[[str], object]:
    digit = "[0-9a-f]"
    return _matching(f"(?i){digit}{{8}}-?{digit}{{4}}-?{version}{digit}{{3}}-?{variant}{digit}{{3}}-?{digit}{{12}}")


# The server ignores the dashes in a format's name.
_CHECKS: dict[str, Callable[[str], object]] = {
    "bsonobjectid": _matching("[0-9a-fA-F]{24}"),
    "byte": _matching("([A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}([A-Za-z0-9+/]{2}|[A-Za-z0-9+/]=|==)"),
    "cidr": _is_cidr,
    "creditcard": _is_credit_card,
    "date": _is_date,
    "datetime": _is_date_time,
    "duration": lambda text: nanoseconds(text) is not None,
    "email": _is_email,
    "hexcolor": _matching("#?([0-9a-fA-F]{3}){1,2}"),
    "hostname": _is_hostname,
    "ipv4": lambda text: "." in text and _is_ip(text),
    "ipv6": _is_ipv6,
    "isbn": lambda text: _is_isbn10(text) or _is_isbn13(text),
    "isbn10": _is_isbn10,
    "isbn13": _is_isbn13,
    "mac": _is_mac,
    "rgbcolor": _matching(rf"rgb\({_COLOR},{_COLOR},{_COLOR}\)"),
    "ssn": _matching(r"\d{3}[- ]\d\d[- ]\d{4}"),
    "uri": _is_uri,
    "uuid": _uuid("[0-9a-f]", "[0-9a-f]"),
    "uuid3": _uuid("3", "[0-9a-f]"),
    "uuid4": _uuid("4", "[89ab]"),
    "uuid5": _uuid("5", "[89ab]"),
}
