"""Converts whole objects between the versions of a custom kind. Every conversion goes through one version, the hub."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from kit.objects.codec import Json, deep_copy, encode, same
from kit.objects.crd.kept_fields import KeptField, as_annotations, restored, take_kept
from kit.objects.crd.part_conversion import ConversionError, PartConversion
from kit.objects.crd.structural import Schema
from kit.objects.crd.value_rules import PatternError, RuleViolation, problems_of
from kit.objects.names import annotations_problem
from kit.objects.object import UNCONVERTED, Kind, Object

WEBHOOK_PORT = 443


class UnconvertedSpec(msgspec.Struct, omit_defaults=True):
    """The annotation of an object that could not be converted. It has the `status` only if that has failed too."""

    problem: str
    version: str
    spec: Json
    status: Json | None = None


def unconverted_spec(obj: Object) -> UnconvertedSpec | None:
    with suppress(KeyError, msgspec.DecodeError, RecursionError):  # anyone may have edited the annotation
        return msgspec.json.decode(obj.annotations[UNCONVERTED], type=UnconvertedSpec)
    return None


class Conversion:
    """`to_hub` has, for each other version, the conversions of its spec and of its status."""

    def __init__(self, hub: Kind, path: str, to_hub: Mapping[str, list[PartConversion]]) -> None:
        self.hub = hub
        self.path = path
        self.to_hub = to_hub
        parts = [part for steps in to_hub.values() for step in steps for part in (step.source, step.target)]
        self._specs = {each.version: each for each in parts if each.name == "spec"}
        self._statuses = {each.version: each for each in parts if each.name == "status"}

    def convert(self, given: Mapping[str, Any], api_version: str) -> Object:
        """Return the object in that version, or raise a `ConversionError` that names it.

        If a function fails, the result has an empty spec, and an annotation has the cause and the original. An error
        would fail every list of the kind, and the API server could neither update nor delete that object, since it
        converts the old object first.
        """
        obj, target = Object(given), api_version.rpartition("/")[2]
        try:
            if not (self.has_version(api_version) and self.has_version(obj.get("apiVersion"))):
                raise ConversionError(f"this release knows only {', '.join(self._specs)} of {self.hub.group}")
            obj = self._with_original_spec(obj)
            try:
                converted = self._through_hub(obj, target)
            except ConversionError as error:
                if not isinstance(obj.get("spec"), dict):
                    raise
                converted = self._unconverted(obj, target, str(error))
            if problem := annotations_problem(converted.annotations):
                raise ConversionError(f"the annotations cannot keep what that version lacks: {problem}")
        except ConversionError as error:
            message = f"cannot convert {obj} from {given.get('apiVersion')} to {api_version}: {error}"
            raise ConversionError(message) from error.__cause__
        return converted

    def has_version(self, api_version: object) -> bool:
        return any(api_version == f"{self.hub.group}/{each}" for each in self._specs)

    def _with_original_spec(self, obj: Object) -> Object:
        """An object whose spec could not be converted comes back when its status or its metadata is written."""
        if UNCONVERTED not in obj.annotations:
            return obj
        note = unconverted_spec(obj)
        obj = _annotated(obj, {key: text for key, text in obj.annotations.items() if key != UNCONVERTED})
        own = self._specs[obj.kind.version]
        if note and note.version in self._specs and same(own.stored(obj.get("spec") or {}), own.stored({})):
            if note.status is None:
                return self._through_hub(_without(obj, "spec"), note.version) | {"spec": note.spec}
            rest = self._through_hub(_without(obj, "spec", "status"), note.version)
            return rest | {"spec": note.spec, "status": note.status | self._untyped_status(obj)}
        return obj

    def _unconverted(self, obj: Object, target: str, problem: str) -> Object:
        note = UnconvertedSpec(problem, obj.kind.version, obj["spec"])
        try:
            rest = self._through_hub(_without(obj, "spec"), target)
        except ConversionError:
            rest = self._through_hub(_without(obj, "spec", "status"), target) | {"status": self._untyped_status(obj)}
            note.status = {name: value for name, value in obj["status"].items() if name not in rest["status"]}
        annotations = {**rest.annotations, UNCONVERTED: encode(note, sort=True).decode()}
        return _annotated(rest, annotations) | {"spec": self._specs[target].stored({})}

    def _untyped_status(self, obj: Object) -> Json:
        """The conditions, and the other fields that need no function."""
        known = self._statuses[obj.kind.version].known
        return {name: value for name, value in (obj.get("status") or {}).items() if name not in known}

    def _through_hub(self, obj: Object, target: str) -> Object:
        source = obj.kind.version
        if source == target:
            return obj
        if source != self.hub.version:
            obj = self._step(obj, self.to_hub[source])
        if target != self.hub.version:
            obj = self._step(obj, [each.reversed() for each in self.to_hub[target]])
        return obj

    def _step(self, obj: Object, parts: list[PartConversion]) -> Object:
        annotations, changes = dict(obj.annotations), {}
        for part in parts:
            name, source, target = part.source.name, part.source, part.target
            if not isinstance(obj.get(name), dict):
                continue
            converted, lost = part.convert(obj[name])
            take_kept(annotations, source.version, name)  # those are out of date
            annotations |= as_annotations(source.version, lost)
            kept = [
                msgspec.structs.replace(it, path=it.path[1:]) for it in take_kept(annotations, target.version, name)
            ]
            changes[name] = _restored_if_valid(converted, kept, target.schema)
        api_version = f"{self.hub.group}/{parts[0].target.version}"
        return _annotated(obj | changes | {"apiVersion": api_version}, annotations)


def _restored_if_valid(value: Json, kept: list[KeptField], schema: Schema) -> Json:
    """The API server does not validate the result of a conversion, and anyone may have edited the annotations."""

    def new_problems(candidate: Json) -> set[RuleViolation]:
        with suppress(PatternError):
            return set(problems_of(candidate, schema)) - set(problems_of(value, schema))
        return set()

    if kept and new_problems(restored(value, kept, schema)):
        kept = [each for each in kept if not new_problems(restored(value, [each], schema))]
    fields: Json = restored(value, kept, schema)
    return fields


def _without(obj: Object, *parts: str) -> Object:
    return Object({name: value for name, value in obj.items() if name not in parts})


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


def with_service(crd: Mapping[str, Any], name: str, namespace: str) -> Mapping[str, Any]:
    """Name the Service of the conversion webhook, unless the CRD has no conversion or names a Service already."""
    if conversion_of(crd) is None:
        return crd
    named = Object(deep_copy(dict(crd)))
    config = named["spec"]["conversion"]["webhook"]["clientConfig"]
    if "service" in config:
        config["service"] = {"name": name, "namespace": namespace} | config["service"]
    return named
