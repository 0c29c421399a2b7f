"""The parts from which `rewrites` describes how the API server stores a field.

A rule takes a field's value and returns what is stored, with `None` for "absent" on both sides. A value of the wrong
type is returned as it is, so that it differs from the live one, is sent, and gets the server's own error.
"""

import functools
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from kit.objects.codec import Json

FieldRule = Callable[[Any], Any]


def struct(**rules: FieldRule) -> FieldRule:
    """For a struct or a list of structs. In all fields, with a rule or not, a null and an empty list mean "absent"."""

    @functools.cache  # not computed at once, since a rule may refer to one that is defined later
    def defaulted() -> list[str]:
        return [name for name, rule in rules.items() if rule(None) is not None]

    def stored(value: Any) -> Any:
        if isinstance(value, list):
            return [stored(item) for item in value] or None
        if not isinstance(value, dict):
            return value
        fields = {}
        for name, inner in value.items():
            if name in rules or isinstance(inner, (dict, list)):
                inner = rules.get(name, _plain)(inner)
            if inner is not None:
                fields[name] = inner
        for name in defaulted():
            if name not in value:
                fields[name] = rules[name](None)
        return fields

    return stored


_plain = struct()


def verbatim(value: Any) -> Any:
    return value


def map_of(rule: FieldRule = verbatim) -> FieldRule:
    """Unlike an empty struct, an empty map is left out."""
    return lambda value: (
        ({key: rule(each) for key, each in value.items()} or None) if isinstance(value, dict) else value
    )


def omit(zero: object) -> FieldRule:
    """For a field that is no pointer in Go, so that its zero value means "absent"."""
    return lambda value: None if type(value) is type(zero) and value == zero else value


def default(filled: object, rule: FieldRule = verbatim) -> FieldRule:
    """For a field that gets the value `filled` where `rule` leaves it absent."""
    return lambda value: rule(filled) if (stored := rule(value)) is None else stored


def completed(rule: FieldRule, defaults: Callable[[Json], Json]) -> FieldRule:
    """For a struct, or a list of structs, with defaults that depend on its other fields."""

    def complete(value: Any) -> Any:
        if isinstance(value, list):
            return [complete(item) for item in value]
        return value | defaults(value) if isinstance(value, dict) else value

    return lambda value: complete(rule(value))


def rfc3339(fraction: str, precision: str) -> FieldRule:
    """For a time, which is stored in UTC. `fraction` is the pattern that the server accepts after the seconds."""
    form = re.compile(rf"\d{{4}}-\d\d-\d\dT\d\d:\d\d:\d\d{fraction}(Z|[+-]\d\d:[0-5]\d)")

    def stored(value: Any) -> Any:
        if not (isinstance(value, str) and form.fullmatch(value)):
            return value
        try:
            return datetime.fromisoformat(value).astimezone(UTC).isoformat(timespec=precision).replace("+00:00", "Z")
        except (ValueError, OverflowError):
            return value

    return stored


def unwrapped(value: Any) -> Any:
    """For base64, in which the server skips line breaks."""
    return value.replace("\n", "").replace("\r", "") if isinstance(value, str) else value
