"""Prints the fake cluster's table of built-in kinds, from a real API server's discovery and OpenAPI.

python -m scripts.built_in_kinds > kit/testing/fake/built_in.json
"""

import json
from typing import Any

from kit import Client
from kit.testing import ControlPlane

KINDS = {
    "v1": "ConfigMap Event Namespace PersistentVolumeClaim Pod Secret Service ServiceAccount",
    "apps/v1": "DaemonSet Deployment ReplicaSet StatefulSet",
    "autoscaling/v2": "HorizontalPodAutoscaler",
    "batch/v1": "CronJob Job",
    "coordination.k8s.io/v1": "Lease",
    "networking.k8s.io/v1": "Ingress NetworkPolicy",
    "policy/v1": "PodDisruptionBudget",
    "rbac.authorization.k8s.io/v1": "ClusterRole ClusterRoleBinding Role RoleBinding",
}
# Go parses these itself, and the fake knows them by these names.
PARSED = {
    "api.resource.Quantity": "quantity",
    "meta.v1.MicroTime": "micro-time",
    "meta.v1.Time": "time",
    "util.intstr.IntOrString": "int-or-string",
}
Json = dict[str, Any]


def table(client: Client) -> str:
    """`resources` has all of each group version; only those of `KINDS` have a `schema`, which is a key of `types`."""
    resources: Json = {}
    types: Json = {}
    for api_version, names in KINDS.items():
        root = f"/api{'s' * ('/' in api_version)}/{api_version}"
        schemas = json.loads(client.request("GET", f"/openapi/v3{root}"))["components"]["schemas"]
        listed = json.loads(client.request("GET", root))["resources"]
        for each in (each for each in listed if "/" not in each["name"]):
            parts = (other["name"].partition("/") for other in listed)
            entry = {"kind": each["kind"], "namespaced": each["namespaced"]}
            entry["subresources"] = [inner for plural, _, inner in parts if inner and plural == each["name"]]
            if each["kind"] in names.split():
                [name] = [name for name in schemas if name.endswith(f".{api_version.split('/')[-1]}.{each['kind']}")]
                entry["schema"] = _shape({"$ref": name}, schemas, types)
            resources[f"{api_version}/{each['name']}"] = entry
    return f'{{"resources": {_lines(resources)},\n"types": {_lines(types)}}}\n'


def _shape(schema: Json, schemas: Json, types: Json) -> Any:
    """Fields, their types and how they merge. A string stands for a scalar type, or for an entry of `types`."""
    merging = {
        name: value
        for name, value in schema.items()
        if name in ("x-kubernetes-list-map-keys", "x-kubernetes-list-type", "x-kubernetes-map-type")
    }
    if reference := schema.get("allOf", [schema])[0].get("$ref"):
        name = reference.rpartition("/")[2]
        short = ".".join(name.split(".")[-3:])
        if short not in types:
            types[short] = PARSED.get(short) or _shape(schemas[name], schemas, types)
        return types[short] | merging if merging else short
    if "properties" in schema:
        fields = {name: _shape(each, schemas, types) for name, each in schema["properties"].items()}
        return {"type": "object", "properties": fields} | merging
    if "additionalProperties" in schema:
        return {
            "type": "object",
            "additionalProperties": _shape(schema["additionalProperties"], schemas, types),
        } | merging
    if "items" in schema:
        item = schema["items"]
        fields = schemas.get(item.get("allOf", [item])[0].get("$ref", "").rpartition("/")[2], {}).get("properties", {})
        # The one use of a default: it is part of an item's identity even where the item leaves it out.
        keys = merging.get("x-kubernetes-list-map-keys", ())
        defaults = {key: fields[key]["default"] for key in keys if "default" in fields[key]}
        shape = {"type": "array", "items": _shape(item, schemas, types)} | merging
        return shape | ({"keyDefaults": defaults} if defaults else {})
    if schema.get("format") in ("byte", "int32"):
        return schema["format"]
    return "any" if schema.get("type", "object") == "object" else schema["type"]


def _lines(entries: Json) -> str:
    lines = (f"{json.dumps(name)}:{json.dumps(entries[name], separators=(',', ':'))}" for name in sorted(entries))
    return "{\n" + ",\n".join(lines) + "\n}"


if __name__ == "__main__":
    with ControlPlane() as plane:
        print(table(plane.client()), end="")
