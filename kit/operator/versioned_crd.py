"""Joins the versions of a `CustomResource` into one CRD, and gives that CRD its conversion."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from kit.objects import Kind, Object
from kit.objects.codec import Json
from kit.objects.crd.conversion import WEBHOOK_PORT, Conversion, ConvertingCrd, webhook_conversion
from kit.objects.crd.definition import schema_of_version
from kit.objects.crd.part_conversion import PartConversion, VersionedPart
from kit.objects.crd.structural import Schema
from kit.operator.existing_crd import schema_in
from kit.operator.version import DeclaredVersion, Version
from kit.runtime.facade import core_of


def other_versions(kind: Kind, hub: DeclaredVersion, versions: Sequence[Version]) -> list[DeclaredVersion]:
    """The versions, with the hub's types where they have none of their own."""
    if not isinstance(versions, Sequence) or not all(isinstance(each, Version) for each in versions):
        raise TypeError(f"{kind.name}: versions takes a list, as in versions=[Version('v1')]")
    others, names = [core_of(each) for each in versions], [hub.name]
    for each in others:
        if each.name in names:
            raise ValueError(f"{kind.name} has the version {each.name} twice; versions has only the other versions")
        if each.status is not None and hub.status is None:
            raise TypeError(f"{kind.name}: {each.name} has a status type, so {hub.name} needs one to convert it to")
        names.append(each.name)
    return [replace(each, spec=each.spec or hub.spec, status=each.status or hub.status) for each in others]


def joined_versions(
    generate: Callable[[DeclaredVersion], Object], hub: DeclaredVersion, others: list[DeclaredVersion], stored: str
) -> Object:
    """`generate` makes the CRD of a single version."""
    crd = generate(hub)
    entries, kind = crd["spec"]["versions"], crd["spec"]["names"]["kind"]
    for each in others:
        schema = schema_of_version(generate(each)["spec"]["versions"][0])
        entries += generate(_with_options_of(hub, each, schema, kind))["spec"]["versions"]
    if stored not in (names := [each["name"] for each in entries]):
        raise ValueError(f"{kind}: storage_version must be one of its versions ({', '.join(names)}), not {stored!r}")
    for entry, version in zip(entries, (hub, *others), strict=True):
        entry |= {"served": version.served, "storage": version.name == stored}
        entry |= {"deprecated": True} if version.deprecated else {}
        entry |= {"deprecationWarning": version.deprecated} if isinstance(version.deprecated, str) else {}
        entry["schema"] = entry.pop("schema")  # the longest field is printed last
    return crd


def with_conversion(crd: Object, kind: Kind, hub: DeclaredVersion, others: list[DeclaredVersion]) -> Object:
    """If no version has functions, the CRD needs no webhook: the API server then only changes the `apiVersion`."""
    if not any(to_hub for each in others for to_hub, _ in each.functions.values()):
        return crd
    entries = {each["name"]: each for each in crd["spec"]["versions"]}
    if missing := sorted(entries.keys() - {each.name for each in (hub, *others)}):
        raise ValueError(f"{kind.name}: the CRD also has {missing[0]}, so add Version({missing[0]!r}) to versions")

    def part(version: DeclaredVersion, name: str) -> VersionedPart:
        schema = schema_in(schema_of_version(entries[version.name]), name) or {}
        return VersionedPart(version.name, name, getattr(version, name), Schema(schema))

    to_hub = {
        each.name: [PartConversion(part(each, name), part(hub, name), *pair) for name, pair in each.functions.items()]
        for each in others
    }
    path = f"/convert-{crd.name}"
    if config := ((crd["spec"].get("conversion") or {}).get("webhook") or {}).get("clientConfig"):
        path = _path_in(config)
    else:
        config = {"service": {"path": path, "port": WEBHOOK_PORT}}
    config.pop("caBundle", None)  # a saved one would replace the current one at each apply
    crd["spec"]["conversion"] = webhook_conversion(config)
    return ConvertingCrd(crd, Conversion(kind, path, to_hub))


def _path_in(config: Json) -> str:
    path: str = (config.get("service") or {}).get("path") or re.sub(r"^https://[^/]*", "", config.get("url") or "")
    return path or "/"


def _with_options_of(hub: DeclaredVersion, version: DeclaredVersion, schema: Json, kind: str) -> DeclaredVersion:
    if version.columns is None:
        version = replace(version, columns=[each for each in hub.columns or () if _has_field(schema, each.path)])
    if version.rules is None and version.spec is hub.spec:
        version = replace(version, rules=hub.rules)
    if version.scale is None and hub.scale is not None:
        if missing := [path for path in hub.scale if path and not _has_field(schema, path)]:
            raise ValueError(f"{kind}: {version.name} has no {missing[0]}, so give that Version a scale of its own")
        version = replace(version, scale=hub.scale)
    return version


def _has_field(root: Json, json_path: str) -> bool:
    """Only the part of the JSONPath before its first bracket is checked."""
    names = json_path.partition("[")[0].strip(".").split(".")
    schema: Json | None = root
    for name in () if names[0] == "metadata" else names:
        schema = schema_in(schema, name)
    return schema is not None
