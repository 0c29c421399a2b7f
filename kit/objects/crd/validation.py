"""Predicts how the API server would default, apply and validate a custom resource, without sending a request."""

from collections.abc import Iterator, Mapping
from typing import Any

from kit.objects.codec import Json
from kit.objects.crd.structural import ANYTHING, Schema, item_keys, pruned_and_defaulted
from kit.objects.crd.value_rules import RuleViolation, problems_of
from kit.objects.names import annotations_problem, label_problem, name_problem, namespace_problem
from kit.objects.object import Object
from kit.objects.patches import without_nulls
from kit.objects.paths import FieldPath, nearest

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
    """The schema of a CRD's storage version. CEL rules are not evaluated.

    Without a CRD, the schema requires only that the object has a name.
    """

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
                fields["status"] = _ANY  # the API server ignores `status` in a write to the main resource
        required = ["metadata", *root.get("required", ())]
        self._schema = Schema(root | {"required": required, "properties": root.get("properties", {}) | fields})

    def with_defaults(self, obj: Mapping[str, Any]) -> Object:
        """Return the object with defaults filled in, and with unknown fields and nulls pruned.

        The schemaless parts of the result are not copied: they are shared with `obj`.
        """
        return Object(pruned_and_defaulted(dict(obj), self._schema))

    def after_apply(self, live: Mapping[str, Any], earlier: Mapping[str, Any], now: Mapping[str, Any]) -> Object:
        """Predict `live` after a server-side apply of `now` by a field manager that owns the fields in `earlier`.

        Other managers of those fields are not known here, so the result may lack a field that the server would keep.
        """
        return self.with_defaults(_applied(dict(live), dict(earlier), without_nulls(dict(now)), self._schema))

    def problems(self, obj: Mapping[str, Any]) -> list[tuple[FieldPath, str]]:
        """Return the reasons why `kubectl apply` would be refused, each as a field's path and a message."""
        unknown = list(_unknown_fields(obj, self._schema, ()))
        meant = {(*path[:-1], name) for path, _, name in unknown}
        stored = self.with_defaults(obj)
        found = [(path, cause) for path, cause, _ in unknown]
        found += [(path, str(cause)) for path, cause in problems_of(stored, self._schema) if path not in meant]
        return found if found or not self._is_known else list(_of_names(stored))


def _unknown_fields(value: Any, schema: Schema, path: FieldPath) -> Iterator[tuple[FieldPath, str, str | None]]:
    """Yield the path of each unknown field, a message, and the known field that was probably meant, if any."""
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


def _of_names(obj: Object) -> Iterator[RuleViolation]:
    if problem := name_problem(obj.name):
        yield ("metadata", "name"), problem
    if obj.namespace and (problem := namespace_problem(obj.namespace)):
        yield ("metadata", "namespace"), problem
    yield from (
        (("metadata", "labels", key), each) for key in obj.labels if (each := label_problem(key, obj.labels[key]))
    )
    if problem := annotations_problem(obj.annotations):
        yield ("metadata", "annotations"), problem


def _applied(live: Any, earlier: Any, now: Any, schema: Schema) -> Any:
    if isinstance(live, dict) and isinstance(now, dict) and not schema.atomic_map:
        earlier, result = earlier if isinstance(earlier, dict) else {}, {}
        for name in live | now:
            field = schema.field(name) or ANYTHING
            if name in now:
                result[name] = _applied(live.get(name), earlier.get(name), now[name], field)
            elif name not in earlier:
                result[name] = live[name]
            elif isinstance(live[name], dict | list):
                theirs = _applied(live[name], earlier[name], type(live[name])(), field)
                if theirs and theirs != field.defaults:
                    result[name] = theirs
        return result
    if isinstance(live, list) and isinstance(now, list) and schema.list_type != "atomic":
        stored, before, after = (
            dict(zip(item_keys(each, schema) or (), each, strict=False)) for each in (live, earlier or [], now)
        )
        theirs = [key for key in stored if key not in before and key not in after]
        order = [key for key in stored if key in after or key not in before]
        order = order if [key for key in order if key in after] == list(after) else [*after, *theirs]
        items = schema.items or ANYTHING
        return [
            _applied(stored.get(key), before.get(key), after[key], items) if key in after else stored[key]
            for key in order
        ]
    return now
