"""Converts whole objects between the versions of a custom kind. Every conversion goes through one version, the hub."""

import functools
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, cast

from kit.objects.codec import Json, deep_copy, encode
from kit.objects.crd.kept_fields import KeptField, as_annotations, lost_fields, restored, take_kept
from kit.objects.crd.part_conversion import ConversionError, PartConversion
from kit.objects.crd.structural import Schema
from kit.objects.crd.value_rules import PatternError, RuleViolation, problems_of
from kit.objects.names import annotations_problem
from kit.objects.object import Kind, Object
from kit.objects.paths import FieldPath
from kit.objects.unconverted import UNCONVERTED, Unconverted, read_unconverted

WEBHOOK_PORT = 443


class Conversion:
    """`to_hub` has, for each other version, the conversions of its spec and of its status."""

    def __init__(self, hub: Kind, path: str, to_hub: Mapping[str, list[PartConversion]]) -> None:
        self.hub = hub
        self.path = path
        self.to_hub = to_hub
        self._versions = [hub.version, *to_hub]

    def convert(self, given: Mapping[str, Any], api_version: str) -> Object:
        """Return the object in that version, or raise a `ConversionError` that names it.

        If a function fails, the result has the fields that could be converted, and is marked as unconverted. An error
        would fail every list of the kind, and the API server could neither update nor delete that object, since it
        converts the old object first.
        """
        obj, source = Object(given), given.get("apiVersion")
        title = f"cannot convert {obj} from {source} to {api_version}"
        if not (self.has_version(api_version) and self.has_version(source)):
            raise ConversionError(f"{title}: this release knows only {', '.join(self._versions)} of {self.hub.group}")
        if source == api_version:
            return obj
        if source != self.hub.api_version:
            obj = self._step(obj, self.to_hub[obj.kind.version])
        if api_version != self.hub.api_version:
            obj = self._step(obj, [each.reversed() for each in self.to_hub[api_version.rpartition("/")[2]]])
        # Nothing can be left out to make it fit, because the API server may be about to store the result.
        if problem := annotations_problem(obj.annotations):
            raise ConversionError(
                f"{title}: the annotations cannot keep what that version lacks: {problem}. "
                f"Make the object or its annotations smaller in {source}, or delete it there"
            )
        return obj

    def has_version(self, api_version: object) -> bool:
        return any(api_version == f"{self.hub.group}/{each}" for each in self._versions)

    def _step(self, obj: Object, parts: list[PartConversion]) -> Object:
        annotations, changes = dict(obj.annotations), {}
        for part in parts:
            name, value = part.source.name, obj.get(part.source.name)
            note = read_unconverted(annotations, name)
            if note and note.version in (part.source.version, part.target.version):
                del annotations[UNCONVERTED[name]]  # the version in which it was written needs no mark
            if note and note.version == part.target.version and name == "spec" and note.original is not None:
                changes[name] = _original(part, value if isinstance(value, dict) else {}, note, annotations)
            elif isinstance(value, dict):
                changes[name] = _converted(part, value, annotations)
        api_version = f"{self.hub.group}/{parts[0].target.version}"
        return _annotated(obj | changes | {"apiVersion": api_version}, annotations)


def _converted(part: PartConversion, value: Json, annotations: dict[str, str]) -> Json:
    """Convert a spec or a status, and update the annotations.

    The mark of a spec holds its original. The fields of a status that fail are only kept, like any that the other
    version lacks, because a controller must be able to replace them and cannot change an annotation in that write.
    """
    name = part.source.name
    converted, results, failure = part.attempt(value)
    is_marked = UNCONVERTED[name] in annotations  # in a third version, and that mark stays
    result, lost = part.best_result(converted if name == "spec" and not is_marked else value, results)
    if failure is None and name == "spec" and lost:
        failure = _invalid_kept_field(part, value, lost)
    if failure is not None and not is_marked:
        if name == "spec":
            failure.original, failure.shown = value, result
        annotations[UNCONVERTED[name]] = encode(failure, sort=True).decode()
    return _restored_if_valid(result, _swap_kept(part, lost, annotations), part.target.schema)


def _original(part: PartConversion, value: Json, note: Unconverted, annotations: dict[str, str]) -> Json:
    """Return the original of an unconverted spec. Edits of what was shown in its place are kept in annotations."""
    source, original = part.source, note.original or {}
    is_same_hub = note.target == source.version
    shown = (note.shown or {}) if is_same_hub else part.reversed().attempt(original).results[-1]
    # A default that the API server has filled in is no edit.
    edited = {each.path for each in lost_fields(source.stored(value), source.stored(shown), source.schema)}
    edits = [each for each in lost_fields(value, shown, source.schema) if _is_in(each.path, edited)]
    _swap_kept(part, edits, annotations)
    return original


def _swap_kept(part: PartConversion, lost: list[KeptField], annotations: dict[str, str]) -> list[KeptField]:
    """Replace the kept fields of the source with `lost`. Remove those of the target, and return them."""
    name, version = part.source.name, part.source.version
    take_kept(annotations, version, name)
    annotations |= as_annotations(version, name, lost)
    return take_kept(annotations, part.target.version, name)


def _invalid_kept_field(part: PartConversion, spec: Json, lost: list[KeptField]) -> Unconverted | None:
    """A value that was stored before its schema became stricter would not be put back."""
    source, paths = part.source, {each.path for each in lost}
    for path, problem in sorted(_invalid_values(spec, source.schema), key=str):
        if path and _is_in(path, paths):
            cause = f"spec.{path[0]} does not fit the schema of {source.version}: {problem}"
            return Unconverted(source.version, part.target.version, cause)
    return None


def _is_in(path: FieldPath, fields: Collection[FieldPath]) -> bool:
    """Whether the path is one of the fields, is inside one, or contains one."""
    return any(path[: len(each)] == each[: len(path)] for each in fields)


def _invalid_values(value: Json, schema: Schema) -> set[RuleViolation]:
    """A missing field and a list that is too long do not count, since that is no reason to drop other data."""

    def counts(path: FieldPath, problem: str) -> bool:
        try:
            found = functools.reduce(lambda inner, step: inner[step], path, cast(Any, value))
        except KeyError:
            return False
        return not (isinstance(found, list) and problem.startswith("its size"))

    with suppress(PatternError):
        return {each for each in problems_of(value, schema) if counts(*each)}
    return set()


def _restored_if_valid(value: Json, kept: list[KeptField], schema: Schema) -> Json:
    """The API server does not validate the result of a conversion, and anyone may have edited the annotations."""

    def new_problems(candidate: Json) -> set[RuleViolation]:
        return _invalid_values(candidate, schema) - _invalid_values(value, schema)

    if kept and new_problems(restored(value, kept, schema)):
        kept = [each for each in kept if not new_problems(restored(value, [each], schema))]
    fields: Json = restored(value, kept, schema)
    return fields


def _annotated(obj: Object, annotations: dict[str, str]) -> Object:
    metadata = {name: value for name, value in obj.metadata.items() if name != "annotations"}
    return obj | {"metadata": metadata | ({"annotations": annotations} if annotations else {})}


class ConvertingCrd(Object):
    """A CRD that brings its conversion along, so that whatever installs the CRD can also convert its objects."""

    def __init__(self, crd: Mapping[str, Any], conversion: Conversion) -> None:
        super().__init__(crd)
        self.conversion = conversion

    def _like(self, content: Json) -> Object:
        return ConvertingCrd(content, self.conversion)


def conversion_of(crd: Mapping[str, Any]) -> Conversion | None:
    return crd.conversion if isinstance(crd, ConvertingCrd) else None


def webhook_conversion(client_config: Json) -> Json:
    """The `spec.conversion` of a CRD."""
    return {"strategy": "Webhook", "webhook": {"clientConfig": client_config, "conversionReviewVersions": ["v1"]}}


def with_service(crd: Mapping[str, Any], name: str, namespace: str, url: str | None = None) -> Mapping[str, Any]:
    """Name the Service of the conversion webhook, unless the CRD has no conversion or names a Service already.

    With `url`, the webhook is called there instead of at a Service.
    """
    if conversion_of(crd) is None:
        return crd
    named = Object(deep_copy(dict(crd)))
    config = named["spec"]["conversion"]["webhook"]["clientConfig"]
    if "service" in config and url:
        config["url"] = url + config.pop("service").get("path", "")
    elif "service" in config:
        config["service"] = {"name": name, "namespace": namespace} | config["service"]
    return named
