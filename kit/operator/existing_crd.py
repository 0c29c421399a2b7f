"""Reads the CRD that a `CustomResource` was given, and checks it against the resource's types."""

import logging
import os
from collections.abc import Iterator, Mapping
from typing import Any

from kit.files import FileError, read_manifests
from kit.objects import Kind, Object
from kit.objects.codec import Json
from kit.objects.crd.definition import CRD, schema_of_version
from kit.objects.crd.wire_fields import wire_fields
from kit.objects.object import as_object
from kit.operator.version import DeclaredVersion

log = logging.getLogger(__name__)

CrdSource = Mapping[str, Any] | str | os.PathLike[str]

_OPEN = "x-kubernetes-preserve-unknown-fields"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def read_crd(source: CrdSource, kind: Kind, spec: type, status: type | None) -> Object:
    where = _title(source)
    found = [as_object(source)] if isinstance(source, Mapping) else [it.to_object() for it in read_manifests(source)]
    crd = next((each for each in found if version_in(each, kind)), None)
    if crd is None:
        others = ", ".join(name for each in found for name in _served_by(each)) or "no apiextensions.k8s.io/v1 CRD"
        raise FileError(f"{where}: no CustomResourceDefinition serves {kind}; it has {others}")
    if status is not None and not has_status(crd, kind):
        raise FileError(f"{where}: {kind} has no status subresource; add `subresources: {{status: {{}}}}` to it")
    for part, cls in (("spec", spec), ("status", status)):
        if cls is not None:
            _check_fields(where, part, cls, schema_in(root_schema(crd, kind), part))
    # A file from `kubectl get` also has what the server added, and could then be applied only once.
    annotations = {name: value for name, value in crd.annotations.items() if name != _LAST_APPLIED}
    metadata = {name: it for name, it in {"labels": dict(crd.labels), "annotations": annotations}.items() if it}
    return CRD.new(crd.name, metadata=metadata, spec=crd["spec"])


def check_version(crd: Object, source: CrdSource, version: DeclaredVersion) -> None:
    """Check one of the other versions, which need not be served."""
    entries = {each["name"]: each for each in crd["spec"]["versions"]}
    if version.name not in entries:
        raise FileError(f"{_title(source)}: {crd.name} has no version {version.name}; it has {', '.join(entries)}")
    for part, cls in (("spec", version.spec), ("status", version.status)):
        if cls is not None:
            schema = schema_in(schema_of_version(entries[version.name]), part)
            _check_fields(f"{_title(source)}, version {version.name}", part, cls, schema)


def _title(source: CrdSource) -> str:
    return "crd=" if isinstance(source, Mapping) else os.fspath(source)


def version_in(crd: Object, kind: Kind) -> Json:
    """The entry of `spec.versions` that serves the kind. It is empty if the object is not a CRD of that kind."""
    return next((version for served, version in _versions(crd) if served == (kind.api_version, kind.name)), {})


def has_status(crd: Object, kind: Kind) -> bool:
    return "status" in (version_in(crd, kind).get("subresources") or ())


def root_schema(crd: Object, kind: Kind) -> Json:
    return schema_of_version(version_in(crd, kind))


def schema_in(schema: Json | None, name: str) -> Json | None:
    """The schema of one field of an object, or `None` if the object cannot have that field."""
    if schema is None:
        return None
    found = (schema.get("properties") or {}).get(name, schema.get("additionalProperties"))
    if isinstance(found, dict):
        return found
    return {_OPEN: True} if found or schema.get(_OPEN) else None


def _versions(crd: Object) -> list[tuple[tuple[str, str], Json]]:
    """Each served version's apiVersion and kind, with its entry. Any other object has none."""
    try:
        spec = crd["spec"] if crd.kind == CRD else {"versions": []}
        served = [each for each in spec["versions"] if each["served"]]
        return [((f"{spec['group']}/{each['name']}", spec["names"]["kind"]), each) for each in served]
    except (KeyError, TypeError):
        return []


def _served_by(crd: Object) -> Iterator[str]:
    return (f"{name} ({api_version})" for (api_version, name), _ in _versions(crd))


def _check_fields(where: str, part: str, cls: type, schema: Json | None) -> None:
    """The server drops a field that the CRD lacks, so the function would always see that field's default."""
    declared = {_letters(name): name for name in (schema or {}).get("properties") or ()}
    missing = [name for name in wire_fields(cls) if schema_in(schema, name) is None]
    for name in missing:
        if theirs := declared.get(_letters(name)):
            raise FileError(
                f"{where}: the CRD has {part}.{theirs}, but the type has {name}; give the type the CRD's names, "
                'as with a Struct\'s rename="camel"'
            )
    if missing:
        log.warning("%s: the CRD does not declare %s.%s, so that is never stored", where, part, ", ".join(missing))


def _letters(name: str) -> str:
    return name.replace("_", "").lower()
