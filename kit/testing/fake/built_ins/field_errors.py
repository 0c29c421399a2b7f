"""The server's kinds of field error, and the checks that many kinds share.

The texts are the server's, since programs match on them. They leave out its examples and regular expressions.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from kit.objects import annotations_problem, label_problem, name_problem
from kit.objects.codec import Json, encode

# A field's path, and what is wrong with it.
InvalidField = tuple[str, str]
Problems = Iterator[InvalidField]

_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")
_ENDS = "and must start and end with an alphanumeric character"
_OPERATORS = {"In": True, "NotIn": True, "Exists": False, "DoesNotExist": False}  # whether it takes values


def _shown(value: Any) -> str:
    return encode(value).decode()


def required(path: str, detail: str = "") -> InvalidField:
    return path, f"Required value: {detail}" if detail else "Required value"


def wrong(path: str, value: Any, detail: str) -> InvalidField:
    return path, f"Invalid value: {_shown(value)}: {detail}".removesuffix(": ")


def forbidden(path: str, detail: str) -> InvalidField:
    return path, f"Forbidden: {detail}"


def duplicate(path: str, value: Any) -> InvalidField:
    return path, f"Duplicate value: {_shown(value)}"


def unsupported(path: str, value: Any, supported: Iterable[str]) -> InvalidField:
    return path, f"Unsupported value: {_shown(value)}: supported values: {', '.join(map(_shown, supported))}"


def one_of(path: str, value: Any, *supported: str) -> Problems:
    """`None` stands for a field that is not set, here and in the other checks."""
    if value is not None and value not in supported:
        yield unsupported(path, value, supported)


def present(path: str, struct: Json, *names: str) -> Problems:
    return (required(f"{path}.{name}") for name in names if not struct.get(name))


def not_negative(path: str, struct: Json, *names: str) -> Problems:
    for name in names:
        if struct.get(name, 0) < 0:
            yield wrong(f"{path}.{name}", struct[name], "must be greater than or equal to 0")


def between(path: str, value: int | None, lowest: int, highest: int) -> Problems:
    if value is not None and not lowest <= value <= highest:
        yield wrong(path, value, f"must be between {lowest} and {highest}, inclusive")


def unchanged(path: str, new: Json, old: Json, *names: str) -> Problems:
    for name in names:
        if new.get(name) != old.get(name):
            yield wrong(f"{path}.{name}".lstrip("."), new.get(name), "field is immutable")


def items(path: str, struct: Json, name: str) -> Iterator[tuple[str, Any]]:
    """Each item of a list, with its path."""
    return ((f"{path}.{name}[{index}]".lstrip("."), each) for index, each in enumerate(struct.get(name) or ()))


def dns_label(path: str, name: str | None) -> Problems:
    if name is None:
        return
    if len(name) > 63:
        yield wrong(path, name, "must be no more than 63 characters")
    if _DNS_LABEL.fullmatch(name):
        return
    if name_problem(name):
        rule = f"a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', {_ENDS}"
        yield wrong(path, name, rule)
    else:
        yield wrong(path, name, "must not contain dots")


def subdomain(path: str, name: str | None) -> Problems:
    if name is not None and name_problem(name):
        rule = f"a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', {_ENDS}"
        yield wrong(path, name, "must be no more than 253 characters" if len(name) > 253 else rule)


def config_key(path: str, key: str) -> Problems:
    if len(key) > 253:
        yield wrong(path, key, "must be no more than 253 characters")
    if not re.fullmatch(r"[-._a-zA-Z0-9]+", key):
        yield wrong(path, key, "a valid config key must consist of alphanumeric characters, '-', '_' or '.'")
    if key in (".", ".."):
        yield wrong(path, key, f"must not be '{key}'")
    elif key.startswith(".."):
        yield wrong(path, key, "must not start with '..'")


def port(path: str, value: int | str | None) -> Problems:
    """A port's number or its name."""
    if not isinstance(value, str):
        yield from between(path, value, 1, 65535)
        return
    broken = {
        "must be no more than 15 characters": len(value) > 15,
        "must contain only alpha-numeric characters (a-z, 0-9), and hyphens (-)": not re.fullmatch("[-a-z0-9]+", value),
        "must contain at least one letter (a-z)": not re.search("[a-z]", value),
        "must not contain consecutive hyphens": "--" in value,
        "must not begin or end with a hyphen": value.strip("-") != value,
    }
    yield from (wrong(path, value, rule) for rule, is_broken in broken.items() if is_broken)


def protocol(path: str, struct: Json) -> Problems:
    return one_of(f"{path}.protocol", struct["protocol"], "SCTP", "TCP", "UDP")


def percentage(value: int | str) -> int | None:
    return int(value[:-1]) if isinstance(value, str) and re.fullmatch("[0-9]+%", value) else None


def count_or_percentage(path: str, value: int | str | None, *, at_most_all: bool = True) -> Problems:
    if isinstance(value, int) and value < 0:
        yield wrong(path, value, "must be greater than or equal to 0")
    elif isinstance(value, str):
        if (share := percentage(value)) is None:
            yield wrong(path, value, "a valid percent string must be a numeric string followed by an ending '%'")
        elif at_most_all and share > 100:
            yield wrong(path, value, "must not be greater than 100%")


def labels(path: str, given: Json | None) -> Problems:
    for key, value in (given or {}).items():
        if problem := label_problem(key, value):
            yield path, f"Invalid value: {problem}"


def annotations(path: str, given: Json | None) -> Problems:
    if given and (problem := annotations_problem(given)):
        yield path, f"Invalid value: {problem}"


def selector(path: str, given: Json | None) -> Problems:
    yield from labels(f"{path}.matchLabels", (given or {}).get("matchLabels"))
    for at, each in items(path, given or {}, "matchExpressions"):
        takes_values = _OPERATORS.get(each["operator"])
        if takes_values is None:
            yield wrong(f"{at}.operator", each["operator"], "not a valid selector operator")
        else:
            yield from operator_values(at, each, takes_values=takes_values)
        yield from labels(f"{at}.key", {each["key"]: ""})
        for inner, value in items(at, each, "values"):
            yield from labels(inner, {"key": value})


def operator_values(path: str, expression: Json, *, takes_values: bool) -> Problems:
    if takes_values and "values" not in expression:
        yield required(f"{path}.values", "must be specified when `operator` is 'In' or 'NotIn'")
    elif not takes_values and "values" in expression:
        yield forbidden(f"{path}.values", "may not be specified when `operator` is 'Exists' or 'DoesNotExist'")


def only_one(path: str, struct: Json, names: Sequence[str], what: str) -> Problems:
    """`names` are in the order in which the server looks at them."""
    given = [name for name in names if name in struct]
    if not given:
        yield required(path, f"must specify a {what} type")
    yield from (forbidden(f"{path}.{name}", f"may not specify more than 1 {what} type") for name in given[1:])
