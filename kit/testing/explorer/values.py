"""Values for a field, from its schema, its name and the value that the sample gives it."""

import base64
import re
from collections.abc import Iterator
from random import Random
from typing import Any

from rstr.xeger import Xeger

from kit.objects.codec import encode
from kit.objects.crd.structural import ANYTHING, Schema
from kit.objects.crd.value_rules import PatternError, problems_of

MOST_OF_A_COUNT = 5
_MOST_CHOICES = 8
_LONGEST_TEXT = 1000
_DEEPEST = 6
_COUNT = re.compile(r"replica|count|size$|nodes|members|instances|shards|workers|servers|copies", re.IGNORECASE)
_MEASURE = re.compile(
    r"port$|seconds|minutes|hours|days|millis|timeout|period|interval|percent|[mg]i?b$", re.IGNORECASE
)
_BY_FORMAT = {
    "byte": "ZXhhbXBsZQ==",
    "cidr": "192.0.2.0/24",
    "date": "2030-01-01",
    "date-time": "2030-01-01T00:00:00Z",
    "duration": "1m",
    "email": "user@example.com",
    "hostname": "a.example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "mac": "02:00:00:00:00:01",
    "uri": "https://a.example.com/",
    "uuid": "00000000-0000-4000-a000-000000000001",
}
# A controller can do more with a plausible value, and a finding with such a value is more likely to matter.
_TEXT_BY_NAME = {
    r"pullpolicy": "Always",
    r"^protocol$": "TCP",
    r"^operator$": "In",
    r"^effect$": "NoSchedule",
    r"servicetype$": "NodePort",
    r"accessmodes?$": "ReadWriteOnce",
    r"image$": "registry.example.com/app:1",
    r"version$|tag$": "1.0.1",
    r"cpu$": "100m",
    r"(memory|storage|size|capacity|disk)$": "1Gi",
    r"schedule$|cron$": "0 1 * * *",
    r"(timeout|interval|period|duration|ttl)$": "30s",
    r"(host|hosts|hostname|domain)$": "a1.example.com",
    r"(url|uri|endpoint)$": "https://a1.example.com/",
    r"(path|dir)$": "/example1",
    r"(cidr|cidrs|ranges)$": "192.0.2.0/24",
    r"(^ip|ips|address|(balancer|cluster|external)ip)$": "192.0.2.1",
}
# Kubernetes has given these names a meaning, and rules that a CRD's schema does not show.
_WELL_KNOWN: dict[str, Any] = {
    "resources": {"requests": {"memory": "1Gi"}},
    "securityContext": {"runAsUser": 1000},
    "podSecurityContext": {"runAsUser": 1000},
    "tolerations": {"key": "example1", "operator": "Exists"},
    "matchExpressions": {"key": "example1", "operator": "DoesNotExist"},
    "env": {"name": "EXAMPLE1", "value": "example1"},
    "affinity": {
        "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "example.com/zone"}]}
    },
}


def is_switch(schema: Schema) -> bool:
    return schema.type == "boolean" or "enum" in schema.source


def is_count(name: str, schema: Schema, current: Any) -> bool:
    """Whether this number may say how many things to make."""
    if schema.type != "integer" and not (schema is ANYTHING and type(current) is int):
        return False
    return not _MEASURE.search(name) and (bool(_COUNT.search(name)) or (current or 0) <= MOST_OF_A_COUNT)


def next_value(value: Any) -> Any:
    """A value close to this scalar: `1Gi` becomes `2Gi`, and `db:1` becomes `db:2`."""
    if isinstance(value, bool):
        return not value
    if not isinstance(value, str):
        return value + 1
    if found := re.search(r"(\d+)(\D*)$", value):
        return f"{value[: found.start()]}{int(found[1]) + 1:0{len(found[1])}}{found[2]}"
    return re.sub(r"""["'\s}\]]*$""", r"2\g<0>", value, count=1)  # so that JSON or YAML stays valid


def next_base64(value: str) -> str:
    """For a value of a Secret."""
    text = base64.b64decode(value).decode(errors="surrogateescape")
    return base64.b64encode(next_value(text).encode(errors="surrogateescape")).decode()


def other_values(name: str, schema: Schema, current: Any) -> list[Any]:
    """Scalars that the schema allows in place of `current`, which may be `None`. The most ordinary one is first."""
    if "enum" in schema.source:
        candidates = schema.source["enum"][:_MOST_CHOICES]
    elif schema.type == "boolean" or isinstance(current, bool):
        candidates = [True, False]
    elif schema.type in ("integer", "number") or isinstance(current, int | float):
        candidates = _numbers(name, schema, current)
    else:
        ordinary = (each for each in _texts(name, schema, current) if each != current and _fits(each, schema))
        first = next(ordinary, None)
        candidates = [first, next_value(first) if first is not None and current is None else None]
        candidates += _at_length_bounds(schema, first or current or "a")
    return list({encode(each): each for each in candidates if each != current and _fits(each, schema)}.values())


def new_value(name: str, schema: Schema, *, filled: bool, depth: int = 0) -> Any:
    """A value for a field that is absent, or `None` if none can be made up.

    An object has its required fields. If it is `filled`, it also has each optional field that is a scalar.
    """
    if depth > _DEEPEST:
        return None
    if schema.type == "array":
        item = new_value(name, schema.items or ANYTHING, filled=filled, depth=depth + 1)
        return None if item is None else _items(name, schema, item)
    known = _WELL_KNOWN.get(name, {})
    if filled and known and known.keys() <= schema.fields.keys() and _fits(known, schema):
        return known
    if schema.fields:
        required = schema.source.get("required", ())
        wanted = (
            (key, inner)
            for key, inner in schema.fields.items()
            if key in required or (filled and _is_plain(inner) and not is_pause(key))
        )
        values = {key: new_value(key, inner, filled=filled, depth=depth + 1) for key, inner in wanted}
        return {key: value for key, value in values.items() if value is not None}
    if schema.values:
        key = new_key(name, {})
        value = new_value(key, schema.values, filled=filled, depth=depth + 1)
        return None if value is None else {key: value}
    if schema.type == "object" or schema.keeps_unknown:
        return _WELL_KNOWN.get(name, {} if depth else None)
    if "default" in schema.source and schema.type != "boolean":
        return schema.source["default"]
    return next(iter(other_values(name, schema, None)), None)


def new_key(name: str, taken: dict[str, Any]) -> str:
    key = next((each for each in ("memory", "cpu") if each not in taken), "") if name in ("requests", "limits") else ""
    key = key or "example1"
    while key in taken:
        key = next_value(key)
    return key


def next_item(name: str, schema: Schema, item: Any) -> Any:
    """An item that can stand beside `item` in the list whose schema is given."""
    items = schema.items or ANYTHING
    if not isinstance(item, dict):
        return None if isinstance(item, list) else next(iter(other_values(name, items, item)), None)
    identifying = re.compile(r"^(name|key|id|host)$|(Name|[pP]ort|[pP]ath)$")
    keys = [key for key in item if key in schema.list_keys or identifying.search(key)] or list(item)[:1]
    scalars = (key for key in keys if not isinstance(item[key], dict | list) and key != "protocol")
    return item | {
        key: next(iter(other_values(key, items.field(key) or ANYTHING, item[key])), item[key]) for key in scalars
    }


def is_pause(text: object) -> bool:
    """Whether the name of a field, or a value of it, says that the controller should leave things as they are."""
    return bool(
        re.search(r"pause|suspend|unmanaged|freeze|frozen|^hold|dry-?run|maintenance", str(text), re.IGNORECASE)
    )


def _is_plain(schema: Schema) -> bool:
    return schema.type not in ("object", "array") and not schema.keeps_unknown


def _fits(value: Any, schema: Schema) -> bool:
    try:
        return value is not None and not problems_of(value, schema)
    except PatternError:  # the fake cannot check this pattern, so the field is listed as not varied
        return False


def _items(name: str, schema: Schema, first: Any) -> list[Any]:
    items = [first]
    while len(items) < min(schema.source.get("minItems", 1), _MOST_CHOICES):
        items.append(next_item(name, schema, items[-1]))
    return items


def _numbers(name: str, schema: Schema, current: Any) -> list[Any]:
    rules, step = schema.source, schema.source.get("multipleOf", 1)
    lowest, highest = rules.get("minimum"), rules.get("maximum")
    lowest = lowest + step if lowest is not None and rules.get("exclusiveMinimum") else lowest
    highest = highest - step if highest is not None and rules.get("exclusiveMaximum") else highest
    # The limits of an int32 or an int64 say nothing about the field.
    lowest, highest = (None if each is None or abs(each) >= 2**31 - 1 else each for each in (lowest, highest))
    if is_count(name, schema, current):
        most = max(MOST_OF_A_COUNT, current or 0, (lowest or 0) + step)
        near = [2 * step, step] if current is None else [current + step, current - step]
        bounds = [max(lowest or 0, 0), most if highest is None else min(highest, most)]
        return [each for each in (*near, *bounds) if 0 <= each <= most or each == lowest]
    start = current if current is not None else 8080 if name.lower().endswith("port") else 30
    near = [start, start + step] if current is None else [start + step]
    is_harmless = highest is not None and (highest <= 100 or bool(_MEASURE.search(name)))
    lowest = 0 if lowest is None and not _MEASURE.search(name) else lowest
    candidates = [*near, *_examples(schema), lowest, highest if is_harmless else None]
    return candidates if any(_fits(each, schema) for each in near) else [start - step, *candidates, highest]


def _texts(name: str, schema: Schema, current: str | None) -> Iterator[Any]:
    if current:
        yield next_value(current)
        yield f"{current}s"
    guesses: list[Any] = [text for pattern, text in _TEXT_BY_NAME.items() if re.search(pattern, name.lower())]
    if schema.source.get("x-kubernetes-int-or-string") and "pattern" not in schema.source:
        guesses = ["1Gi"] if "1Gi" in guesses else [1]
    by_format = _BY_FORMAT.get(schema.source.get("format", ""))
    for guess in (*_examples(schema), *([by_format] if by_format else [*guesses, "example1", "example", "1Gi", "1"])):
        yield guess
        yield next_value(guess)
    if (pattern := schema.source.get("pattern")) and "[:" not in pattern:  # Python has no [[:alpha:]]
        yield from _matches(pattern)
    yield from _at_length_bounds(schema, "a")


def _examples(schema: Schema) -> list[Any]:
    examples = [schema.source.get("example"), *schema.source.get("examples", ())]
    return [each for each in examples if isinstance(each, str | int | float)]


def _matches(pattern: str) -> list[str]:
    """Short and plain ones come first."""
    maker = Xeger(Random(0), star_plus_limit=3)
    try:
        found = {maker.xeger(pattern) for _ in range(20)}
    except (re.error, LookupError, ValueError):  # the field is then listed as not varied
        return []
    return sorted((each for each in found if each.isprintable()), key=lambda each: (not each, len(each), each))


def _at_length_bounds(schema: Schema, like: Any) -> list[str]:
    lengths = (schema.source.get(each) for each in ("minLength", "maxLength"))
    return [str(like)[:each].ljust(each, "a") for each in lengths if each is not None and each <= _LONGEST_TEXT]
