"""Prints the fake cluster's table of built-in kinds, from a real API server.

python -m scripts.built_in_kinds > kit/testing/fake/built_in.json

Discovery gives the kinds, and OpenAPI gives their fields. OpenAPI does not tell which zeros Go leaves out, and has few
defaults. So each struct is sent to the server twice, once empty and once full of zeros. The server refuses most of
these objects, but its audit log shows what it made of them.
"""

import contextlib
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from kit import Client
from kit.runtime import ApiError
from kit.testing import ControlPlane, wait_for

# Go parses these itself, and the fake knows them by these names.
PARSED = {
    "api.resource.Quantity": "quantity",
    "meta.v1.MicroTime": "micro-time",
    "meta.v1.Time": "time",
    "util.intstr.IntOrString": "int-or-string",
    "apiextensions.v1.JSONSchemaProps": "any",
}
# These defaults are not constants. See kit/testing/fake/built_ins/defaults.py.
CONDITIONAL = {
    "apps.v1.DaemonSetUpdateStrategy": "rollingUpdate",
    "apps.v1.DeploymentStrategy": "rollingUpdate",
    "apps.v1.RollingUpdateDaemonSet": "maxUnavailable",
    "apps.v1.StatefulSetUpdateStrategy": "type rollingUpdate",
    "autoscaling.v2.HPAScalingRules": "selectPolicy policies",
    "autoscaling.v2.HorizontalPodAutoscalerBehavior": "scaleUp scaleDown",
    "core.v1.Container": "imagePullPolicy",
    "core.v1.EphemeralContainer": "imagePullPolicy",
    "core.v1.ImageVolumeSource": "pullPolicy",
    "core.v1.ServiceSpec": "internalTrafficPolicy",
    "core.v1.Volume": "emptyDir",
    "networking.v1.NetworkPolicySpec": "policyTypes",
    "resource.v1.DeviceTaint": "timeAdded",
}
ZEROS = {"string": "", "byte": "", "boolean": False, "int32": 0, "integer": 0}
MERGING = {
    "x-kubernetes-list-map-keys": "x-kubernetes-list-map-keys",
    "x-kubernetes-list-type": "x-kubernetes-list-type",
    "x-kubernetes-map-type": "x-kubernetes-map-type",
    "x-kubernetes-patch-merge-key": "patchKey",
    "x-kubernetes-patch-strategy": "patchStrategy",
}
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Request", "users": ["admin"], "verbs": ["create"]}, {"level": "None"}],
}
Json = dict[str, Any]


class Occurrence(NamedTuple):
    """Where a struct was first seen. In `path`, 0 stands for an item of a list."""

    url: str
    path: tuple[str | int, ...]
    openapi: Json


def table() -> str:
    """A kind that the server stores has a `schema`, which is a key of `types`."""
    with tempfile.TemporaryDirectory() as folder:
        policy, log = Path(folder, "policy.json"), Path(folder, "audit.log")
        policy.write_text(json.dumps(AUDIT_POLICY))
        with ControlPlane(f"--audit-policy-file={policy}", f"--audit-log-path={log}") as plane:
            reader = TypeReader(plane.client())
            resources = dict(reader.resources())
            reader.add_zeros_and_defaults(log)
    return f'{{"resources": {_lines(resources)},\n"types": {_lines(reader.types)}}}\n'


class TypeReader:
    def __init__(self, client: Client) -> None:
        self.types: Json = {}
        self._client = client
        self._schemas: Json = {}
        self._structs: dict[str, Occurrence] = {}

    def _get(self, path: str) -> Any:
        return json.loads(self._client.request("GET", path))

    def resources(self) -> Iterator[tuple[str, Json]]:
        """The core group is last, so that a Pod's spec is first seen in a template, which has fewer defaults."""
        versions = [each["groupVersion"] for group in self._get("/apis")["groups"] for each in group["versions"]]
        for api_version in [*sorted(versions), "v1"]:
            root = f"/api{'s' * ('/' in api_version)}/{api_version}"
            self._schemas = self._get(f"/openapi/v3{root}")["components"]["schemas"]
            listed = self._get(root)["resources"]
            for each in (each for each in listed if "/" not in each["name"]):
                parts = (other["name"].partition("/") for other in listed)
                entry = {"kind": each["kind"], "namespaced": each["namespaced"]}
                entry["subresources"] = [inner for plural, _, inner in parts if inner and plural == each["name"]]
                if "watch" in each["verbs"]:
                    ending = f".{api_version.split('/')[-1]}.{each['kind']}"
                    [name] = [name for name in self._schemas if name.endswith(ending)]
                    url = f"{root}{'/namespaces/default' * each['namespaced']}/{each['name']}"
                    entry["schema"] = self._shape({"$ref": name}, url, ())
                yield f"{api_version}/{each['name']}", entry

    def _shape(self, schema: Json, url: str, path: tuple[str | int, ...]) -> Any:
        """Fields, their types and how they merge. A string stands for a scalar type, or for an entry of `types`."""
        merging = {
            MERGING[name]: value
            for name, value in schema.items()
            if name in MERGING and (name, value) != ("x-kubernetes-list-type", "atomic") and value != "retainKeys"
        }
        if reference := schema.get("allOf", [schema])[0].get("$ref"):
            name = reference.rpartition("/")[2]
            short = ".".join(name.split(".")[-3:])
            if short not in self.types:
                self.types[short] = PARSED.get(short) or self._shape(self._schemas[name], url, path)
                if isinstance(self.types[short], dict):
                    self._structs[short] = Occurrence(url, path, self._schemas[name])
            return {"like": short} | merging if merging else short
        if "properties" in schema:
            fields = {name: self._shape(each, url, (*path, name)) for name, each in schema["properties"].items()}
            return {"type": "object", "properties": fields} | merging
        if "additionalProperties" in schema:
            values = self._shape(schema["additionalProperties"], url, (*path, "key"))
            return {"type": "object", "additionalProperties": values} | merging
        if "items" in schema:
            item = schema["items"]
            name = item.get("allOf", [item])[0].get("$ref", "").rpartition("/")[2]
            fields = self._schemas.get(name, {}).get("properties", {})
            # A key's default is part of an item's identity even where the item leaves it out.
            keys = merging.get("x-kubernetes-list-map-keys", ())
            defaults = {key: fields[key]["default"] for key in keys if "default" in fields[key]}
            shape = {"type": "array", "items": self._shape(item, url, (*path, 0))} | merging
            return shape | ({"keyDefaults": defaults} if defaults else {})
        if schema.get("format") in ("byte", "int32"):
            return schema["format"]
        return "any" if schema.get("type", "object") == "object" else schema["type"]

    def add_zeros_and_defaults(self, log: Path) -> None:
        """Give each struct up to three more entries.

        `omitted` has the fields whose zero counts as not set. `always` has the fields that Go writes even if they are
        not set. `filled` has the defaults.
        """
        zeros = {name: _zeros_of(self.types[name]) for name in self._structs}
        for name, struct in self._structs.items():
            self._send(f"{name}-empty", struct, {})
            self._send(f"{name}-zeros", struct, zeros[name])
        wait_for(lambda: log.read_text().count("\n") >= 2 * len(zeros), "the audit log")
        events = map(json.loads, log.read_text().splitlines())
        decoded = {parse_qs(each["requestURI"])["fieldManager"][0]: each["requestObject"] for each in events}
        for name, struct in self._structs.items():
            empty, zeroed = (_at(decoded[f"{name}-{probe}"], struct.path) for probe in ("empty", "zeros"))
            always: Json = {}
            filled: Json = {}
            for field, value in empty.items():
                declared = struct.openapi["properties"][field]
                is_parsed = str(self.types[name]["properties"][field]) in PARSED
                if declared.get("default") == {}:
                    always[field] = {}
                elif declared.get("default") in ("", 0) or value is None or (is_parsed and value in (0, "0")):
                    always[field] = declared.get("default", value)
                is_typing = not struct.path and field in ("apiVersion", "kind")
                is_conditional = field in CONDITIONAL.get(name, "").split()
                if always.get(field, ...) not in ({}, value) and not is_typing and not is_conditional:
                    filled[field] = value
            omitted = [field for field, zero in zeros[name].items() if zeroed.get(field) != zero]
            found = {"omitted": omitted, "always": always, "filled": filled}
            self.types[name] |= {key: value for key, value in found.items() if value}

    def _send(self, label: str, struct: Occurrence, content: Any) -> None:
        for step in reversed(struct.path):
            content = [content] if step == 0 else {step: content}
        with contextlib.suppress(ApiError):
            self._client.request("POST", struct.url, query={"dryRun": "All", "fieldManager": label}, body=content)


def _zeros_of(shape: Json) -> Json:
    return {name: ZEROS[each] for name, each in shape["properties"].items() if isinstance(each, str) and each in ZEROS}


def _at(value: Any, path: tuple[str | int, ...]) -> Json:
    for step in path:
        value = value[step] if step == 0 else value.get(step, {})
    return dict(value)


def _lines(entries: Json) -> str:
    lines = (f"{json.dumps(name)}:{json.dumps(entries[name], separators=(',', ':'))}" for name in sorted(entries))
    return "{\n" + ",\n".join(lines) + "\n}"


if __name__ == "__main__":
    print(table(), end="")
