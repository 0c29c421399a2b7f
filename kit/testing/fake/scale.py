"""The `scale` subresource: a view of an object's replicas."""

from typing import Any

from kit.client.core import APPLY_PATCH
from kit.objects import LabelSelector, Object, Scale
from kit.objects.codec import Json
from kit.objects.patches import merge_patched
from kit.testing.fake.ownership import FieldManager
from kit.testing.fake.patching import patched
from kit.testing.fake.refusals import NotModelledError, RefusedError, bad_request, conflict, invalid
from kit.testing.fake.storage import Stored
from kit.testing.fake.writes import RequestTarget, Tracking, Writes

_IDENTITY = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp")


def read_scale(stored: Stored, paths: Scale) -> Json:
    if stored.served.custom and _at(stored.obj, paths.spec_replicas) is None:
        raise RefusedError(500, "InternalError", f'the spec replicas field "{paths.spec_replicas}" does not exist')
    return _view(stored, paths)


def write_scale(
    writes: Writes, target: RequestTarget, paths: Scale, body: Any, patch_type: str | None, manager: str
) -> Json:
    """`patch_type` is `None` for an update."""
    if patch_type == APPLY_PATCH:
        raise NotModelledError("the fake cluster takes no apply of a scale; use a merge patch")
    old = writes.require(target)
    current = _view(old, paths)
    wanted = Object(patched(current, body, patch_type, target.served) if patch_type else body)
    if wanted.uid not in ("", old.obj.uid) and not (patch_type and target.served.custom):
        raise conflict(f"Precondition failed: the UID is not {wanted.uid}")
    replicas = _at(wanted, ".spec.replicas")
    if replicas is None and patch_type and target.served.custom and _at(old.obj, paths.spec_replicas) is None:
        raise bad_request(f'the spec replicas field "{paths.spec_replicas}" cannot be empty')
    if type(replicas or 0) is not int or (replicas or 0) < 0:
        raise invalid(("spec.replicas", "must be an integer, and at least 0"))
    new = _with(old.obj, paths.spec_replicas, replicas or 0)
    new = _with(new, ".metadata.resourceVersion", wanted.resource_version)
    # A Scale leaves out a zero, so scaling to it counts as removing the field. And one with no manager is not tracked.
    path = tuple(f"f:{name}" for name in paths.spec_replicas.split(".")[1:])
    is_tracked = (replicas or 0) != current["spec"].get("replicas", 0) and any(
        path in each for each in old.owners.values()
    )
    tracking = Tracking(_with(old.obj, paths.spec_replicas, replicas or None) if is_tracked else old.obj)
    return _view(writes.store(target, old, new, FieldManager(manager, "Update", "scale"), tracking), paths)


def _with(obj: Object, path: str, value: Any) -> Object:
    for name in reversed(path.split(".")[1:]):
        value = {name: value}
    return Object(merge_patched(obj, value))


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
