"""How a workload controller makes objects from its template, and finds the objects that it controls."""

import functools
import zlib

from kit.objects import LabelSelector, Object
from kit.objects.codec import Json, decode, encode
from kit.objects.owners import owner_reference
from kit.testing.workloads.changes import Edit, without_zeros
from kit.testing.workloads.view import ClusterView

_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"  # that of Kubernetes' generated names


def spec_of(obj: Json) -> Json:
    return obj.get("spec") or {}


def status_of(obj: Json) -> Json:
    return obj.get("status") or {}


def replicas_of(workload: Object) -> int:
    return int(spec_of(workload).get("replicas", 1))


def template_of(workload: Object) -> Json:
    return spec_of(workload).get("template") or {}


def template_hash(template: Json) -> str:
    """It looks like the hash of a real controller, but is not the same."""
    return "".join(_ALPHABET[ord(digit) % len(_ALPHABET)] for digit in str(zlib.crc32(encode(template, sort=True))))


def new_pod(
    view: ClusterView, owner: Object, template: Json, labels: Json, *, name: str = "", **spec: object
) -> Object:
    """A Pod of this template, with more labels and more fields in its spec. With no name, it gets a generated one."""
    given, prefix = template.get("metadata") or {}, f"{owner.name}-"
    metadata = without_zeros(
        name=name or _unused_name(view, owner.namespace, prefix),
        generateName=prefix,
        namespace=owner.namespace,
        labels=(given.get("labels") or {}) | labels,
        annotations=given.get("annotations"),
        finalizers=given.get("finalizers"),
        ownerReferences=[owner_reference(owner)],
    )
    return Object(apiVersion="v1", kind="Pod", metadata=metadata, spec=spec_of(template) | spec)


def adopt_or_release(view: ClusterView, owner: Object, kind: str, *, prefix: str = "") -> Edit | None:
    """Adopt an object that the owner's selector matches and that has no controller, or release one that it does not.

    With a `prefix`, only an object whose name is that prefix and a number is adopted.
    """
    if owner.deleting or not (given := spec_of(owner).get("selector")):
        return None
    selector, namespace = _selector(encode(given)), owner.namespace
    for each in view.controlled(kind, namespace, owner.uid):
        if not selector.matches(each.labels) and not each.deleting:
            return Edit(each, {"ownerReferences": [ref for ref in each.owner_references if ref["uid"] != owner.uid]})
    for each in view.controlled(kind, namespace, ""):
        has_name = not prefix or (each.name.startswith(prefix) and each.name.removeprefix(prefix).isdecimal())
        if has_name and selector.matches(each.labels) and not each.deleting:
            return Edit(each, {"ownerReferences": [*each.owner_references, owner_reference(owner)]})
    return None


@functools.lru_cache(256)
def _selector(encoded: bytes) -> LabelSelector:
    return LabelSelector(decode(encoded))


def _unused_name(view: ClusterView, namespace: str, prefix: str) -> str:
    while True:
        number, base = view.serial("name") * 7_654_321, len(_ALPHABET)
        name = prefix[:58] + "".join(_ALPHABET[number // base**place % base] for place in range(5))
        if view.find("Pod", namespace, name) is None:
            return name
