"""What the server adds to an object between reading and validating it. No manager owns these fields.

That is the work of the admission plugins that a `ControlPlane` runs, and of each kind's own storage code.
"""

from collections.abc import Callable

from kit.objects import Object
from kit.objects.codec import Json
from kit.objects.quantities import amount_of
from kit.testing.fake.built_ins.allocations import allocated
from kit.testing.fake.built_ins.defaults import TEMPLATE_GENERATION, name_label
from kit.testing.fake.built_ins.job_rules import UID_LABEL, generated_labels
from kit.testing.fake.built_ins.pod_rules import CONTAINER_LISTS
from kit.testing.fake.built_ins.volume_rules import requested_size
from kit.testing.fake.kinds import Served, built_in_kind
from kit.testing.fake.refusals import RefusedError
from kit.testing.fake.storage import Storage

CLAIM_PROTECTION = "kubernetes.io/pvc-protection"
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_STORAGE_CLASSES = "storage.k8s.io/v1/storageclasses"
_NOT_RESIZABLE = (
    "only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize"
)
_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


def has_admission_steps(served: Served) -> bool:
    """Whether `admitted` or `after_validation` may do anything for this kind."""
    return served.kind.name in _BY_KIND


def admitted(new: Object, old: Object | None, storage: Storage) -> Json:
    """The top-level fields to replace. `new` has its name and UID, and is not changed."""
    step = _BY_KIND.get(new["kind"])
    return step(new, old, storage) if step else {}


def after_validation(new: Object, old: Object | None, storage: Storage) -> Json:
    """Like `admitted`, for the few steps that come after validation."""
    if old and new["kind"] == "PersistentVolumeClaim":
        _check_resize(new, old, storage)
    if new["kind"] == "Service" and "clusterIP" in new["spec"]:  # the server adds this whenever it reads a Service
        return {"spec": {"clusterIPs": [new["spec"]["clusterIP"]]} | new["spec"]}
    return {}


def _check_resize(new: Object, old: Object, storage: Storage) -> None:
    if requested_size(new) > requested_size(old):
        name = old["spec"].get("storageClassName")
        if not any(each.name == name and each.get("allowVolumeExpansion") for each in _all(storage, _STORAGE_CLASSES)):
            raise _forbidden("persistentvolumeclaims", new, _NOT_RESIZABLE)


def _all(storage: Storage, key: str) -> list[Object]:
    return [each.obj for each in storage.snapshot(built_in_kind(key), storage.version)]


def _forbidden(plural: str, obj: Object, reason: str) -> RefusedError:
    return RefusedError(403, "Forbidden", f'{plural} "{obj.name}" is forbidden: {reason}')


def _pod(new: Object, old: Object | None, storage: Storage) -> Json:
    spec = new["spec"] | {"tolerations": _with_node_tolerations(new["spec"].get("tolerations", []))}
    if old:
        return {"spec": {name: old["spec"][name] for name in ("priority", "preemptionPolicy")} | spec}
    return {"spec": spec | _priority(new, storage), "status": {"phase": "Pending", "qosClass": _qos_class(spec)}}


def _with_node_tolerations(given: list[Json]) -> list[Json]:
    keys = {each.get("key") for each in given if each.get("effect") in (None, "NoExecute")}
    return given + [
        {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
        if not keys & {key, None}
    ]


def _priority(pod: Object, storage: Storage) -> Json:
    name, classes = pod["spec"].get("priorityClassName"), _all(storage, "scheduling.k8s.io/v1/priorityclasses")
    matching = [each for each in classes if (each.name == name if name else each.get("globalDefault"))]
    if matching:
        chosen = min(matching, key=lambda each: each["value"])
        found = {
            "priorityClassName": chosen.name,
            "priority": chosen["value"],
            "preemptionPolicy": chosen["preemptionPolicy"],
        }
    elif name is None or name in _SYSTEM_PRIORITIES:
        found = {"priority": _SYSTEM_PRIORITIES.get(name, 0), "preemptionPolicy": "PreemptLowerPriority"}
    else:
        raise _forbidden("pods", pod, f"no PriorityClass with name {name} was found")
    for field in ("priority", "preemptionPolicy"):
        if pod["spec"].get(field, found[field]) != found[field]:
            raise _forbidden(
                "pods", pod, f"{field} must not be provided in pod spec; its PriorityClass gives {found[field]}"
            )
    return found


def _qos_class(spec: Json) -> str:
    pairs = [
        [amount_of(container["resources"].get(part, {}).get(name, "0")) for part in ("requests", "limits")]
        for kind in CONTAINER_LISTS
        for container in spec.get(kind) or ()
        for name in ("cpu", "memory")
    ]
    if not any(map(any, pairs)):
        return "BestEffort"
    return "Guaranteed" if all(limit and request == limit for request, limit in pairs) else "Burstable"


def _job(new: Object, old: Object | None, _: Storage) -> Json:
    spec = new["spec"]
    if old or spec["manualSelector"]:
        return {}
    template, selector = spec["template"], spec.get("selector", {})
    labels = generated_labels(new) | template["metadata"].get("labels", {})
    generated = {
        "selector": selector | {"matchLabels": {UID_LABEL: new.uid} | selector.get("matchLabels", {})},
        "template": template | {"metadata": template["metadata"] | {"labels": labels}},
    }
    # A Job without labels has taken those of its template: not a copy, so it gets the generated ones too.
    is_shared = new.metadata.get("labels") is template["metadata"].get("labels")
    return {"spec": spec | generated} | ({"metadata": new.metadata | {"labels": labels}} if is_shared else {})


def _daemon_set(new: Object, old: Object | None, _: Storage) -> Json:
    if old:
        count = int(old.annotations[TEMPLATE_GENERATION]) + (new["spec"]["template"] != old["spec"]["template"])
    else:
        given = new.annotations.get(TEMPLATE_GENERATION, "")
        count = max(int(given), 1) if given.isdecimal() else 1
    return {"metadata": new.metadata | {"annotations": {**new.annotations, TEMPLATE_GENERATION: str(count)}}}


def _service(new: Object, old: Object | None, storage: Storage) -> Json:
    spec = allocated(new, old, _all(storage, "v1/services"))
    return {"spec": spec} | ({} if spec["type"] == "LoadBalancer" else {"status": new["status"] | {"loadBalancer": {}}})


def _claim(new: Object, old: Object | None, storage: Storage) -> Json:
    if old:
        return {}
    spec = new["spec"]
    if "storageClassName" not in spec:
        defaults = [each for each in _all(storage, _STORAGE_CLASSES) if each.annotations.get(_DEFAULT_CLASS) == "true"]
        if defaults:
            newest = max(defaults, key=lambda each: each.metadata["creationTimestamp"])
            spec = spec | {"storageClassName": newest.name}
    finalizers = list(dict.fromkeys([*new.metadata.get("finalizers", ()), CLAIM_PROTECTION]))
    return {"spec": spec, "metadata": new.metadata | {"finalizers": finalizers}}


def _namespace(new: Object, old: Object | None, _: Storage) -> Json:
    finalizers = list(dict.fromkeys([*new["spec"].get("finalizers", ()), "kubernetes"]))
    return {"spec": old["spec"] if old else {"finalizers": finalizers}} | name_label(new)


def _role(new: Object, _old: Object | None, _: Storage) -> Json:
    return {"rules": new["rules"] or None}


def _definition(new: Object, _old: Object | None, _: Storage) -> Json:
    """The fake serves a CRD's kind at once, so the CRD is established from the start."""
    conditions = [
        {"type": kind, "status": "True", "reason": reason, "lastTransitionTime": new.metadata["creationTimestamp"]}
        for kind, reason in (("NamesAccepted", "NoConflicts"), ("Established", "InitialNamesAccepted"))
    ]
    stored = [each["name"] for each in new["spec"]["versions"] or () if each["storage"]]
    versions = list(dict.fromkeys([*(new["status"]["storedVersions"] or ()), *stored]))
    return {"status": {"conditions": conditions, "acceptedNames": new["spec"]["names"], "storedVersions": versions}}


_BY_KIND: dict[str, Callable[[Object, Object | None, Storage], Json]] = {
    "ClusterRole": _role,
    "CustomResourceDefinition": _definition,
    "DaemonSet": _daemon_set,
    "Job": _job,
    "Namespace": _namespace,
    "PersistentVolumeClaim": _claim,
    "Pod": _pod,
    "PriorityClass": lambda new, _old, _: {"metadata": new.metadata | {"generation": 1}},
    "Role": _role,
    "Service": _service,
}
