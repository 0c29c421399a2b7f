"""What the server refuses with 422: by the rules of metadata, by a CRD's schema, and for ConfigMaps and Secrets."""

import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from kit.objects import Object, label_problem, name_problem
from kit.objects.codec import same
from kit.testing.fake.kinds import Served
from kit.testing.fake.memo import by_content
from kit.testing.fake.ownership import item_keys
from kit.testing.fake.refusals import NotModelledError, invalid
from kit.testing.fake.schema import ANYTHING, Schema

# A field's path, and what is wrong with it.
Problem = tuple[str, str]

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_NAMES = {
    "CronJob": ".{1,52}",
    "Job": ".{1,63}",
    "Namespace": _LABEL,
    "Service": f"(?=[a-z]){_LABEL}",
    "StatefulSet": _LABEL,
}
_CHECKED = ("labels", "annotations", "ownerReferences", "finalizers")
_SECRET_KEYS = {
    "kubernetes.io/tls": ("tls.crt", "tls.key"),
    "kubernetes.io/dockerconfigjson": (".dockerconfigjson",),
    "kubernetes.io/dockercfg": (".dockercfg",),
    "kubernetes.io/ssh-auth": ("ssh-privatekey",),
}
_DATE_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.IGNORECASE)
_SIZES: dict[type, str] = {str: "Length", list: "Items", dict: "Properties"}
_ANNOTATION_BYTES = 256 * 1024
_DATA_BYTES = 1024 * 1024


def validate(new: Object, old: Object | None, served: Served) -> None:
    problems = list(_of_metadata(new, old, served))
    if served.custom:
        problems += _of_fields(new, served.schema, _of_part)
    elif served.kind.name in ("ConfigMap", "Secret"):
        problems += _of_data(new, old)
    if problems:
        raise invalid(*((path.lstrip("."), problem) for path, problem in problems))


def _of_metadata(new: Object, old: Object | None, served: Served) -> Iterator[Problem]:
    if old is None and (problem := _of_name(new.name, served)):
        yield "metadata.name", problem
    before, metadata = old.metadata if old else {}, new.metadata
    if not any(name in metadata and metadata[name] != before.get(name) for name in _CHECKED):
        return
    if new.labels != before.get("labels"):
        yield from (
            ("metadata.labels", each) for key, value in new.labels.items() if (each := label_problem(key, value))
        )
    if new.annotations != before.get("annotations"):
        yield from (("metadata.annotations", each) for key in new.annotations if (each := label_problem(key.lower())))
        if sum(len(key) + len(value.encode()) for key, value in new.annotations.items()) > _ANNOTATION_BYTES:
            yield "metadata.annotations", f"Too long: may not be more than {_ANNOTATION_BYTES} bytes"
    for reference in new.owner_references:
        for name in ("apiVersion", "kind", "name", "uid"):
            if not reference.get(name):
                yield f"metadata.ownerReferences.{name}", "must not be empty"
    if sum(bool(reference.get("controller")) for reference in new.owner_references) > 1:
        yield "metadata.ownerReferences", "Only one reference can have Controller set to true"
    finalizers = metadata.get("finalizers", ())
    for each in finalizers:
        is_strict = not served.custom and served.kind.name not in ("Event", "Lease", "PodDisruptionBudget")
        unqualified = is_strict and "/" not in each and each not in ("kubernetes", "orphan", "foregroundDeletion")
        if problem := label_problem(each) or (f"{each!r} is not a fully qualified name" if unqualified else None):
            yield "metadata.finalizers", problem
    if old and old.deleting and set(finalizers) - set(before.get("finalizers", ())):
        yield "metadata.finalizers", "no new finalizers can be added if the object is being deleted"


def _of_name(name: str, served: Served) -> str | None:
    if not name:
        return "Required value: name or generateName is required"
    if served.kind.group == "rbac.authorization.k8s.io" or served.kind.name == "Event":
        return f"{name!r} may not be a path" if name in (".", "..") or re.search("[/%]", name) else None
    if not served.custom and not re.fullmatch(_NAMES.get(served.kind.name, ".*"), name):
        return f"{name!r} must match {_NAMES[served.kind.name]}"
    return name_problem(name) or next((problem for _, problem in _of_value(name, served.name_rules)), None)


def _of_data(new: Object, old: Object | None) -> Iterator[Problem]:
    size = 0.0
    for field in ("data", "binaryData"):
        is_text = (new["kind"], field) == ("ConfigMap", "data")
        for key, value in new.get(field, {}).items():
            size += len(value.encode()) if is_text else len(value.rstrip("=")) * 3 // 4
            if not re.fullmatch(r"(?!\.\.|\.$)[-._a-zA-Z0-9]{1,253}", key):
                yield f"{field}[{key}]", "a valid config key must consist of alphanumeric characters, '-', '_' or '.'"
    for key in new.get("data", {}).keys() & new.get("binaryData", {}).keys():
        yield f"data[{key}]", "duplicate of key present in binaryData"
    for key in _SECRET_KEYS.get(new.get("type", ""), ()):
        if key not in new.get("data", {}):
            yield f"data[{key}]", "Required value"
    if old and old.get("type", "Opaque") != new.get("type", "Opaque"):
        yield "type", "field is immutable"
    if size > _DATA_BYTES:
        yield "data", f"Too long: may not be more than {_DATA_BYTES} bytes"
    for field in ("immutable", "data", "binaryData") if old and old.get("immutable") else ():
        if old and old.get(field) != new.get(field):
            yield field, "Forbidden: field is immutable when `immutable` is set"


def _of_value(value: Any, schema: Schema) -> tuple[Problem, ...]:
    if schema is ANYTHING or (value is None and (schema.nullable or not schema.type)):
        return ()
    if not schema.has_type_of(value):
        return (("", f"must be of type {schema.type or 'integer or string'}"),)
    problems = [("", problem) for problem in _by_rules(value, schema.source)]
    if isinstance(value, dict):
        problems += _of_fields(value, schema, _of_value)
    elif isinstance(value, list) and schema.items:
        for index, item in enumerate(value):
            problems += [(f"[{index}]{path}", problem) for path, problem in _of_value(item, schema.items)]
        keys = (schema.list_type != "atomic" and item_keys(value, schema)) or []
        problems += [(f"[{index}]", "Duplicate value") for index, key in enumerate(keys) if key in keys[:index]]
    return tuple(problems)


_of_part = by_content(_of_value)


def _of_fields(value: Mapping[str, Any], schema: Schema, check: Any) -> Iterator[Problem]:
    yield from ((f".{name}", "Required value") for name in schema.source.get("required", ()) if name not in value)
    for name, inner in value.items():
        if (field := schema.field(name)) and not (name == "metadata" and isinstance(value, Object)):
            yield from ((f".{name}{path}", problem) for path, problem in check(inner, field))


def _by_rules(value: Any, rules: Mapping[str, Any]) -> Iterator[str]:
    if "enum" in rules and not any(same(value, each) for each in rules["enum"]):
        yield f"Unsupported value: supported values: {rules['enum']}"
    if type(value) in (int, float):
        for bound, sign, word in (("minimum", 1, "greater"), ("maximum", -1, "less")):
            exclusive = rules.get(f"exclusive{bound.title()}")
            if bound in rules and (sign * value < sign * rules[bound] or (exclusive and value == rules[bound])):
                yield f"should be {word} than {'' if exclusive else 'or equal to '}{rules[bound]}"
        if "multipleOf" in rules and abs((times := value / rules["multipleOf"]) - round(times)) > 1e-9:
            yield f"should be a multiple of {rules['multipleOf']}"
    elif unit := _SIZES.get(type(value)):
        least, most = rules.get(f"min{unit}", 0), rules.get(f"max{unit}", len(value))
        if not least <= len(value) <= most:
            yield f"its size should be at least {least}" if len(value) < least else f"its size may be at most {most}"
    if isinstance(value, str):
        if "pattern" in rules and not _compiled(rules["pattern"]).search(value):
            yield f"should match {rules['pattern']}"
        if rules.get("format") == "date-time" and not _DATE_TIME.fullmatch(value):
            yield "must be of type date-time"
    for name in ("allOf", "anyOf", "oneOf", "not"):
        if name in rules:
            options = rules[name] if name != "not" else [rules[name]]
            met = sum(not _of_value(value, Schema(each)) for each in options)
            if not {"allOf": met == len(options), "anyOf": met > 0, "oneOf": met == 1, "not": met == 0}[name]:
                yield f"must validate the schema's {name}"


@functools.lru_cache(1024)
def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        if "[[:" not in pattern:
            # In Go, `$` does not match before a last line break.
            return re.compile(re.sub(r"\\z|(?<!\\)\$(?=$|[|)])", r"\\Z", pattern), re.ASCII)
    except re.error:
        pass
    raise NotModelledError(f"the fake cluster cannot read the pattern {pattern!r}, which is Go's and not Python's")
