"""The kinds that the fake serves: a few built-in ones, and those of its CRDs."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from kit.objects import Kind
from kit.objects.codec import Json
from kit.testing.fake.refusals import NotModelledError

_TEXTS = {"type": "object", "additionalProperties": {"type": "string"}}
ANYTHING: Json = {"x-kubernetes-preserve-unknown-fields": True}
_METADATA = ANYTHING | {
    "properties": {
        "labels": _TEXTS,
        "annotations": _TEXTS,
        "finalizers": {"type": "array", "x-kubernetes-list-type": "set", "items": {"type": "string"}},
        "ownerReferences": {
            "type": "array",
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["uid"],
            "items": ANYTHING | {"x-kubernetes-map-type": "atomic"},
        },
    }
}


class Served(NamedTuple):
    kind: Kind
    plural: str
    namespaced: bool
    schema: Json
    custom: bool = False
    has_status: bool = False


def _whole(schema: Mapping[str, Any]) -> Json:
    common = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": _METADATA}
    return {**schema, "properties": schema.get("properties", {}) | common}


def _built_in(name: str, plural: str, *, namespaced: bool = True, **properties: Json) -> Served:
    return Served(Kind("v1", name), plural, namespaced, _whole(ANYTHING | {"properties": properties}))


BUILT_IN = (
    _built_in("ConfigMap", "configmaps", data=_TEXTS, binaryData=_TEXTS),
    _built_in("Event", "events"),
    _built_in("Namespace", "namespaces", namespaced=False),
    _built_in("Secret", "secrets", data=_TEXTS),
    Served(Kind("coordination.k8s.io/v1", "Lease"), "leases", True, _whole(ANYTHING)),
)
# Discovery lists these, so that using one is "not modelled" and not "no such kind".
OTHER_CORE = {
    f"{name.lower()}s": name
    for name in (
        "LimitRange",
        "Node",
        "PersistentVolume",
        "PersistentVolumeClaim",
        "Pod",
        "ResourceQuota",
        "Service",
        "ServiceAccount",
    )
}


def served_by(crd: Mapping[str, Any]) -> Iterator[Served]:
    spec = crd["spec"]
    versions = [version for version in spec["versions"] if version["served"]]
    if len(versions) > 1:
        raise NotModelledError(f"{crd['metadata']['name']} serves several versions, and the fake converts none")
    for version in versions:
        yield Served(
            Kind(f"{spec['group']}/{version['name']}", spec["names"]["kind"]),
            spec["names"]["plural"],
            spec["scope"] == "Namespaced",
            _whole(version["schema"]["openAPIV3Schema"]),
            custom=True,
            has_status="status" in version.get("subresources", {}),
        )


def field_schema(schema: Json, name: str) -> Json | None:
    """`None` for a field that the schema does not allow."""
    found: Json | None = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
    return ANYTHING if found is None and schema.get("x-kubernetes-preserve-unknown-fields") else found
