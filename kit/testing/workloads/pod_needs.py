"""What a Pod needs before it can be scheduled, and before its containers can start."""

from collections.abc import Iterable

from kit.objects import Object
from kit.objects.codec import Json
from kit.testing.workloads.templates import spec_of, status_of
from kit.testing.workloads.view import ClusterView


def why_unschedulable(view: ClusterView, pod: Object) -> str | None:
    for volume in spec_of(pod).get("volumes") or ():
        if source := volume.get("persistentVolumeClaim"):
            name = source.get("claimName", "")
            if (claim := view.find("PersistentVolumeClaim", pod.namespace, name)) is None:
                return f'persistentvolumeclaim "{name}" not found'
            if claim.deleting:
                return f'persistentvolumeclaim "{name}" is being deleted'
            if status_of(claim).get("phase") != "Bound":
                return "pod has unbound immediate PersistentVolumeClaims"
    return None


def why_not_started(view: ClusterView, pod: Object, container: Json) -> Json | None:
    """The container's `waiting` state, if something that it needs is missing."""
    if why_unschedulable(view, pod) or _lacks_volume(view, pod):
        return {"reason": "ContainerCreating"}
    needs: list[tuple[str, Json | None]] = []
    for each in container.get("envFrom") or ():
        needs += [("ConfigMap", each.get("configMapRef")), ("Secret", each.get("secretRef"))]
    for each in container.get("env") or ():
        if source := each.get("valueFrom"):
            needs += [("ConfigMap", source.get("configMapKeyRef")), ("Secret", source.get("secretKeyRef"))]
    for kind, reference in needs:
        if reference and (message := _missing(view, pod, kind, reference, [reference] if "key" in reference else [])):
            return {"reason": "CreateContainerConfigError", "message": message}
    return None


def _lacks_volume(view: ClusterView, pod: Object) -> bool:
    for volume in spec_of(pod).get("volumes") or ():
        for source in (volume, *((volume.get("projected") or {}).get("sources") or ())):
            for kind, reference in (("ConfigMap", source.get("configMap")), ("Secret", source.get("secret"))):
                if reference and _missing(view, pod, kind, reference, reference.get("items") or ()):
                    return True
    return False


def _missing(view: ClusterView, pod: Object, kind: str, reference: Json, items: Iterable[Json]) -> str | None:
    if reference.get("optional"):
        return None
    name = reference.get("name") or reference.get("secretName", "")
    if (found := view.find(kind, pod.namespace, name)) is None:
        return f'{kind.lower()} "{name}" not found'
    for item in items:
        if not any(item["key"] in (found.get(field) or ()) for field in ("data", "binaryData")):
            return f"couldn't find key {item['key']} in {kind} {found.key}"
    return None
