"""The writes that take a Pod from one phase to the next, and when each is due. This module does no I/O.

Each write is a strategic merge patch with the Pod's resourceVersion as a precondition. So of two writers who have
read the same Pod, only one succeeds.
"""

import json
import math
from typing import Any, NamedTuple

from controllers.sandbox.env.image_reference import is_same_image
from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import Json
from controllers.sandbox.pool import marks
from controllers.sandbox.pool.marks import RUNNING, STARTING, STOPPING
from controllers.sandbox.pool.pods import main_image, main_status, phase_of
from controllers.sandbox.pool.times import latest_time, seconds_in
from kit import Object
from kit.objects import timestamp

DEFAULT_STARTUP_TIMEOUT = 120


class Terms(NamedTuple):
    """What one claim asks for. The timeouts are in seconds."""

    sandbox_id: str
    image: str
    startup_timeout: int
    idle_timeout: int | None


class Stop(NamedTuple):
    """Why a claim ends."""

    reason: str
    failure: str | None = None


def claiming(pod: Object, terms: Terms, now: float) -> Json:
    main, status = pod["spec"]["containers"][0], main_status(pod)
    annotations = dict.fromkeys(marks.OF_A_CLAIM) | {
        marks.SANDBOX_ID: terms.sandbox_id,
        marks.CLAIMED_AT: timestamp(now),
        marks.STARTUP_TIMEOUT: str(terms.startup_timeout),
        marks.IDLE_TIMEOUT: str(terms.idle_timeout) if terms.idle_timeout else None,
    }
    state = {
        "phase": STARTING,
        "targetPodPhase": RUNNING,
        "updateTimestamp": timestamp(now),
        "targetImages": {main["name"]: terms.image},
        "lastContainerStatuses": {main["name"]: {name: status.get(name, "") for name in ("imageID", "containerID")}},
    }
    if terms.image == main_image(pod):
        patch = _patch(pod, RUNNING, annotations | _marks_of_start(pod, state, now))
    else:
        patch = _patch(pod, STARTING, annotations | {marks.UPDATE_STATE: json.dumps(state)})
        patch["spec"] = {"containers": [{"name": main["name"], "image": terms.image}]}
    patch["metadata"]["labels"][marks.SANDBOX_ID] = terms.sandbox_id
    return patch


def starting_to_running(pod: Object, now: float) -> Json:
    return _patch(pod, RUNNING, _marks_of_start(pod, _update_state(pod), now))


def keeping_alive(pod: Object, now: float) -> Json:
    return _patch(pod, phase_of(pod), {marks.LAST_ACTIVE: timestamp(now)})


def stopping(pod: Object, stop: Stop, now: float) -> Json:
    reasons = {marks.STOP_REASON: stop.reason, marks.FAILURE_REASON: stop.failure}
    return _patch(pod, STOPPING, {marks.TERMINATED_AT: timestamp(now)} | reasons)


def has_started(pod: Object) -> bool:
    """Whether a starting Pod now runs the image that was claimed.

    A new container alone does not tell, because the idle container may just have been restarted.
    """
    status = main_status(pod)
    if dig(status, "state", "running") is None:
        return False
    before = dig(_update_state(pod), "lastContainerStatuses", status["name"])
    has_new_image = dig(before, "imageID") not in (None, "", status.get("imageID"))
    has_target_image = is_same_image(status.get("image", ""), main_image(pod))
    return status.get("containerID") != dig(before, "containerID") and (has_new_image or has_target_image)


def deadline_of(pod: Object) -> float:
    """Return the time at which a claimed Pod times out, unless it starts or is kept alive before then."""
    if phase_of(pod) == STARTING:
        timeout = seconds_in(pod.annotations.get(marks.STARTUP_TIMEOUT)) or DEFAULT_STARTUP_TIMEOUT
        return latest_time(pod, marks.CLAIMED_AT) + timeout
    idle_timeout = seconds_in(pod.annotations.get(marks.IDLE_TIMEOUT)) or math.inf
    return latest_time(pod, marks.LAST_ACTIVE, marks.STARTED_AT) + idle_timeout


def due_stop(pod: Object, now: float) -> Stop | None:
    """Return why the controller must end the claim of this Pod now, or `None`."""
    if phase_of(pod) == STARTING:
        return Stop("Released", "StartupTimeout") if now >= deadline_of(pod) else None
    status = main_status(pod)
    recorded = dig(_update_state(pod), "stableContainerStatuses", status.get("name", ""), "containerID")
    if recorded and status.get("containerID") not in (None, "", recorded):
        return Stop("Failed", dig(status, "lastState", "terminated", "reason") or "UnexpectedRestart")
    return Stop("Released", "IdleTimeout") if now >= deadline_of(pod) else None


def _marks_of_start(pod: Object, state: Json, now: float) -> Json:
    stable = {pod["spec"]["containers"][0]["name"]: {"containerID": main_status(pod).get("containerID", "")}}
    completed = json.dumps(state | {"phase": "completed", "stableContainerStatuses": stable})
    return {marks.STARTED_AT: timestamp(now), marks.LAST_ACTIVE: timestamp(now), marks.UPDATE_STATE: completed}


def _update_state(pod: Object) -> Json:
    try:
        state = json.loads(pod.annotations.get(marks.UPDATE_STATE, ""))
    except (ValueError, RecursionError):
        return {}
    return state if isinstance(state, dict) else {}


def _patch(pod: Object, phase: str, annotations: dict[str, Any]) -> Json:
    """An annotation whose value is `None` is removed."""
    changes = {key: value for key, value in annotations.items() if value is not None or key in pod.annotations}
    metadata: Json = {"labels": {marks.PHASE_LABEL: phase}, "annotations": changes}
    return {"metadata": metadata | {"resourceVersion": pod.resource_version}}
