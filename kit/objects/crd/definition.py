"""Builds a CustomResourceDefinition from the types of a kind's spec and status."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from kit.objects.codec import Json
from kit.objects.crd.type_schemas import description_of, schema_of
from kit.objects.object import Kind, Object

CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")


class Column(NamedTuple):
    """A column of `kubectl get`, filled from a JSONPath such as `.spec.replicas`."""

    name: str
    path: str
    type: Literal["string", "integer", "number", "boolean", "date"] = "string"


class Scale(NamedTuple):
    """The JSONPaths of the fields that the `scale` subresource exposes."""

    spec_replicas: str
    status_replicas: str
    label_selector: str | None = None


def custom_resource_definition(
    kind: Kind,
    *,
    plural: str,
    spec: Any,
    status: Any = None,
    namespaced: bool = True,
    short_names: Sequence[str] = (),
    columns: Sequence[Column] = (),
    scale: Scale | None = None,
) -> Object:
    """Return a CRD with a single version.

    `spec` and `status` are Structs, dataclasses or pydantic models, and may be `Annotated` with rules.
    Passing a `status` type enables the status subresource. An Age column is added after `columns`.
    """
    properties: Json = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"}}
    properties["spec"] = schema_of(spec, "spec")
    subresources: Json = {}
    if status is not None:
        properties["status"] = schema_of(status, "status")
        subresources["status"] = {}
    if scale is not None:
        paths = zip(("specReplicasPath", "statusReplicasPath", "labelSelectorPath"), scale, strict=True)
        subresources["scale"] = {name: path for name, path in paths if path}

    schema = description_of(spec) | {"type": "object", "required": ["spec"], "properties": properties}
    version: Json = {"name": kind.version, "served": True, "storage": True}
    if subresources:
        version["subresources"] = subresources
    version["additionalPrinterColumns"] = [
        {"name": column.name, "type": column.type, "jsonPath": column.path}
        for column in (*columns, Column("Age", ".metadata.creationTimestamp", "date"))
    ]
    version["schema"] = {"openAPIV3Schema": schema}

    names: Json = {"kind": kind.name, "listKind": f"{kind.name}List", "plural": plural, "singular": kind.name.lower()}
    if short_names:
        names["shortNames"] = list(short_names)
    scope = "Namespaced" if namespaced else "Cluster"
    return CRD.new(
        f"{plural}.{kind.group}", spec={"group": kind.group, "names": names, "scope": scope, "versions": [version]}
    )


def schema_of_version(entry: Mapping[str, Any]) -> Json:
    """The schema in one entry of a CRD's `spec.versions`."""
    return (entry.get("schema") or {}).get("openAPIV3Schema") or {}


def stored_version(crd: Mapping[str, Any]) -> Json:
    """The entry of `spec.versions` in which objects are stored. A CRD with one version need not mark it."""
    versions: list[Json] = crd["spec"]["versions"]
    return next((each for each in versions if each.get("storage")), versions[0])
