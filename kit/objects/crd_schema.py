"""What the API server would make of a custom resource, without asking it."""

from collections.abc import Iterator, Mapping
from typing import Any

from kit.objects.codec import Json
from kit.objects.names import label_problem, name_problem, namespace_problem
from kit.objects.object import Object
from kit.objects.paths import FieldPath, nearest
from kit.objects.rules import Problem, problems_of
from kit.objects.structural import ANYTHING, Schema, pruned_and_defaulted

_ANY = dict(ANYTHING.source)
_TEXT: Json = {"type": "string"}
_TEXTS = {"type": "object", "additionalProperties": _TEXT}
_UNREAD = (
    "generateName selfLink resourceVersion generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds "
    "ownerReferences finalizers managedFields"
)
_IDENTITY = {"name": _TEXT, "namespace": _TEXT}
_METADATA = dict.fromkeys(_UNREAD.split(), _ANY) | _IDENTITY
_METADATA |= {"uid": _TEXT, "labels": _TEXTS, "annotations": _TEXTS}


class CrdSchema:
    """That of a CRD's storage version. With no CRD, it asks only for a name. CEL rules are not evaluated."""

    def __init__(self, crd: Mapping[str, Any] | None = None) -> None:
        self._is_known = crd is not None
        metadata: Json = {"type": "object", "required": ["name"], "properties": _METADATA}
        root: Json = _ANY
        fields = {"apiVersion": _TEXT, "kind": _TEXT, "metadata": metadata}
        if crd is None:
            metadata |= _ANY | {"properties": _IDENTITY, "nullable": False}
        else:
            version = next(each for each in crd["spec"]["versions"] if each.get("storage"))
            root = version["schema"]["openAPIV3Schema"]
            if "status" in version.get("subresources", {}):
                fields["status"] = _ANY  # a write to the object ignores it
        required = ["metadata", *root.get("required", ())]
        self._schema = Schema(root | {"required": required, "properties": root.get("properties", {}) | fields})

    def with_defaults(self, obj: Mapping[str, Any]) -> Object:
        """And without unknown fields and nulls. Its schemaless parts are shared with `obj`."""
        return Object(pruned_and_defaulted(dict(obj), self._schema))

    def problems(self, obj: Mapping[str, Any]) -> list[tuple[FieldPath, str]]:
        """Why `kubectl apply` would be refused: the path of each field, and what is wrong with it."""
        unknown = list(_unknown_fields(obj, self._schema, ()))
        meant = {(*path[:-1], name) for path, _, name in unknown}
        stored = self.with_defaults(obj)
        found = [(path, cause) for path, cause, _ in unknown]
        found += [(path, cause) for path, cause in problems_of(stored, self._schema) if path not in meant]
        return found if found or not self._is_known else list(_of_names(stored))


def _unknown_fields(value: Any, schema: Schema, path: FieldPath) -> Iterator[tuple[FieldPath, str, str | None]]:
    """Each with the name that may have been meant."""
    if isinstance(value, list) and schema.items:
        for index, item in enumerate(value):
            yield from _unknown_fields(item, schema.items, (*path, index))
    elif isinstance(value, dict) and schema.type == "object" and not schema.is_embedded:
        for name, inner in value.items():
            if (field := schema.field(name)) is not None:
                yield from _unknown_fields(inner, field, (*path, name))
            elif meant := nearest(name, schema.fields):
                yield (*path, name), f"unknown field; did you mean {meant}?", meant
            else:
                yield (*path, name), f"unknown field; those here are {', '.join(sorted(schema.fields))}", None


def _of_names(obj: Object) -> Iterator[Problem]:
    if problem := name_problem(obj.name):
        yield ("metadata", "name"), problem
    if obj.namespace and (problem := namespace_problem(obj.namespace)):
        yield ("metadata", "namespace"), problem
    for part, pairs in (("labels", obj.labels), ("annotations", dict.fromkeys(obj.annotations, ""))):
        for key, value in pairs.items():
            if problem := label_problem(key if part == "labels" else key.lower(), value):
                yield ("metadata", part, key), problem
