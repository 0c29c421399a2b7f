"""The `scale` subresource: a view of an object's replicas."""

from typing import Any

from kit.client.client import APPLY_PATCH
from kit.objects import LabelSelector, Object, Scale
from kit.objects.codec import Json
from kit.objects.patches import merge_patched
from kit.testing.fake.ownership import Manager
from kit.testing.fake.patching import patched
from kit.testing.fake.refusals import NotModelledError, RefusedError, bad_request, invalid
from kit.testing.fake.storage import Stored
from kit.testing.fake.writes import Target, Writes

_IDENTITY = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp")


def read_scale(stored: Stored, paths: Scale) -> Json:
    if stored.served.custom and _at(stored.obj, paths.spec_replicas) is None:
        raise RefusedError(500, "InternalError", f'the spec replicas field "{paths.spec_replicas}" does not exist')
    return _view(stored, paths)


def write_scale(writes: Writes, target: Target, paths: Scale, body: Any, patch_type: str | None, manager: str) -> Json:
    """`patch_type` is `None` for an update."""
    if patch_type == APPLY_PATCH:
        raise NotModelledError("the fake cluster takes no apply of a scale; use a merge patch")
    old = writes.require(target)
    current = _view(old, paths)
    wanted = Object(patched(current, body, patch_type, target.served) if patch_type else body)
    replicas = _at(wanted, ".spec.replicas")
    if replicas is None and patch_type and target.served.custom and _at(old.obj, paths.spec_replicas) is None:
        raise bad_request(f'the spec replicas field "{paths.spec_replicas}" cannot be empty')
    change: Any = replicas or 0
    if type(change) is not int or change < 0:
        raise invalid(("spec.replicas", "must be an integer, and at least 0"))
    for name in reversed(paths.spec_replicas.split(".")[1:]):
        change = {name: change}
    new = Object(merge_patched(old.obj, change | {"metadata": {"resourceVersion": wanted.resource_version or None}}))
    return _view(writes.store(target, old, new, Manager(manager, "Update", "scale")), paths)


def _view(stored: Stored, paths: Scale) -> Json:
    obj = stored.obj
    wanted, selector = _at(obj, paths.spec_replicas), _at(obj, paths.label_selector or ".")
    wanted = 1 if wanted is None and not stored.served.custom else wanted
    status = {"replicas": _at(obj, paths.status_replicas) or 0}
    if selector:
        status["selector"] = selector if isinstance(selector, str) else str(LabelSelector(selector))
    metadata = {name: obj.metadata[name] for name in _IDENTITY if name in obj.metadata}
    spec = {"replicas": wanted} if wanted else {}
    return {"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": metadata, "spec": spec, "status": status}


def _at(value: Any, path: str) -> Any:
    for name in path.split(".")[1:]:
        value = value.get(name) if isinstance(value, dict) else None
    return value
