"""Builds a pool's Pods, and reads their state. This module does no I/O."""

from controllers.sandbox.fields import dig, main_container
from controllers.sandbox.kinds import HASH_LABEL, LAST_APPLIED_ANNOTATION, Json
from controllers.sandbox.pool import marks
from controllers.sandbox.pool.marks import FAILED, IDLE, RUNNING, STARTING, STOPPING
from controllers.sandbox.pool.spec import PodRecipe, revision_of
from kit import Object, PermanentError
from kit.kinds import POD
from kit.objects import deep_copy, find_condition, owner_reference

# A Pod that inherited the marks of a claim would look claimed, and would never be used or removed.
_NOT_INHERITED = {*marks.OF_A_CLAIM, marks.LAST_CLAIM_TRIED, LAST_APPLIED_ANNOTATION}
_CACHED_METADATA = ("creationTimestamp", "deletionTimestamp", "finalizers", "ownerReferences")
_CACHED_STATUS = ("name", "containerID", "image", "imageID", "state", "lastState")


def new_pod(pool: Object, recipe: PodRecipe) -> Object:
    """Return an idle Pod, for which the API server picks the name."""
    template = deep_copy(recipe.template)
    if (container := main_container({"template": template})) is None:
        raise PermanentError("spec.template.spec.containers has no container")
    if recipe.uses_idle_image:
        container["image"] = recipe.idle_image
    labels = _inherited(pool, template, "labels") | {marks.POOL_LABEL: pool.name, marks.PHASE_LABEL: IDLE}
    if revision := revision_of(template):
        labels[HASH_LABEL] = revision
    metadata = {
        "generateName": f"{pool.name}-",
        "namespace": pool.namespace,
        "labels": labels,
        "annotations": _inherited(pool, template, "annotations"),
        "ownerReferences": [owner_reference(pool)],
    }
    return Object(apiVersion=POD.api_version, kind=POD.name, metadata=metadata, spec=template["spec"])


def _inherited(pool: Object, template: Json, name: str) -> Json:
    of_template = dig(template, "metadata", name) or {}
    if not isinstance(of_template, dict):
        raise PermanentError(f"spec.template.metadata.{name} must be a map")
    merged = of_template | (pool.metadata.get(name) or {})
    return {key: value for key, value in merged.items() if key not in _NOT_INHERITED}


def cached_part(pod: Object) -> Json:
    """Return the part of a Pod that this package reads. Each sync of a pool decodes all of its Pods."""
    metadata = {name: pod.metadata[name] for name in _CACHED_METADATA if name in pod.metadata}
    metadata["annotations"] = {key: pod.annotations[key] for key in marks.OF_A_CLAIM if key in pod.annotations}
    main, status = pod["spec"]["containers"][0], main_status(pod)
    return {
        "metadata": metadata,
        "spec": {"containers": [{"name": main["name"], "image": main.get("image")}]},
        "status": {
            "phase": dig(pod, "status", "phase"),
            "conditions": [{"type": "Ready", "status": str(_is_ready(pod))}],
            "containerStatuses": [{name: status[name] for name in _CACHED_STATUS if name in status}],
        },
    }


def phase_of(pod: Object) -> str:
    phase = pod.labels.get(marks.PHASE_LABEL)
    if phase not in marks.PHASES:
        phase = FAILED if dig(pod, "status", "phase") == "Failed" else IDLE
    if phase == IDLE and sandbox_id(pod) is not None:
        return RUNNING  # someone has reset the label of a claimed Pod, which must not go to a second user
    if phase == IDLE and marks.UPDATE_STATE in pod.annotations:
        return STOPPING  # Agent-Sandbox has made it idle again after a claim, so it may hold that user's files
    return phase


def sandbox_id(pod: Object) -> str | None:
    return pod.labels.get(marks.SANDBOX_ID, pod.annotations.get(marks.SANDBOX_ID))


def is_claimed(pod: Object) -> bool:
    return phase_of(pod) in (STARTING, RUNNING)


def is_claimable(pod: Object) -> bool:
    return phase_of(pod) == IDLE and _is_ready(pod) and not pod.deleting and not has_ended(pod)


def main_image(pod: Object) -> str:
    return str(pod["spec"]["containers"][0]["image"])


def has_ended(pod: Object) -> bool:
    """Whether the kubelet will never run this Pod's containers again."""
    return dig(pod, "status", "phase") in ("Failed", "Succeeded")


def main_status(pod: Object) -> Json:
    """Return the status of the first container. It is empty until the kubelet has reported one."""
    name = pod["spec"]["containers"][0]["name"]
    return next((each for each in dig(pod, "status", "containerStatuses") or () if each.get("name") == name), {})


def waiting_reason(pod: Object) -> str | None:
    """Return why the first container does not run, such as ImagePullBackOff."""
    reason: str | None = dig(main_status(pod), "state", "waiting", "reason")
    return reason


def _is_ready(pod: Object) -> bool:
    return bool(dig(find_condition(pod.get("status"), "Ready"), "status") == "True")
