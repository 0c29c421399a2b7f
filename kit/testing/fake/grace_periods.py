"""Graceful deletion: the API server keeps a deleted Pod that is on a node, until the kubelet removes it."""

from datetime import datetime

from kit.objects import Object, timestamp
from kit.objects.codec import Json


def grace_period(pod: Object, asked: int | None) -> int:
    """The Pod's grace period after a delete that asks for this one. A later delete can only shorten it."""
    if asked is not None and asked < 0:
        asked = 1
    if pod.deleting:
        current: int = pod.metadata.get("deletionGracePeriodSeconds", 0)
        return current if asked is None else min(asked, current)
    spec = pod.get("spec") or {}
    if not spec.get("nodeName") or (pod.get("status") or {}).get("phase") in ("Succeeded", "Failed"):
        return 0
    return int(spec.get("terminationGracePeriodSeconds", 30)) if asked is None else asked


def shortened(obj: Object, grace: int) -> Json:
    """The changes in the metadata of an object that is being deleted, and whose grace period is now this one."""
    if not (saved := obj.metadata.get("deletionGracePeriodSeconds", 0) - grace):
        return {}
    deadline = datetime.fromisoformat(obj.metadata["deletionTimestamp"]).timestamp() - saved
    return {"deletionTimestamp": timestamp(deadline), "deletionGracePeriodSeconds": grace}
