"""From the statuses of resources to one condition, and from several conditions to one."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from kit.components.statuses import Reason, Report, reason_of
from kit.components.sync_notes import Reporter, sync_notes
from kit.objects import Object, find_condition, set_condition
from kit.objects.codec import Json

# While it has one of these reasons, it waits for something else, which must not use up the grace period.
_WAITING = {Reason.UNKNOWN, Reason.PREREQUISITE_NOT_MET, Reason.FEATURE_GATE_ERROR, Reason.BLOCKED}
# Prerequisites are checked only while the component's condition has one of these reasons.
NOT_STARTED = {Reason.UNKNOWN, Reason.PREREQUISITE_NOT_MET, Reason.DISABLED, Reason.FEATURE_GATE_ERROR}
_IN_PROGRESS = {Reason.CREATING, Reason.UPDATING, Reason.SCALING}
# The reasons whose texts are shown together.
_TIERS = [
    {Reason.CREATING, Reason.OPERATION_PENDING, Reason.TASK_PENDING, Reason.BLOCKED},
    {Reason.SCALING, Reason.TASK_RUNNING},
    {Reason.FAILING, Reason.OPERATION_FAILING, Reason.TASK_FAILING},
    {Reason.DOWN, Reason.DEGRADED},
]


class Verdict(NamedTuple):
    reason: Reason
    message: str


HEALTHY = Verdict(Reason.HEALTHY, "all resources are ready")
SUSPENDED = Verdict(Reason.SUSPENDED, "all resources are suspended")
DISABLED = Verdict(Reason.DISABLED, "its gate is off")
FIXED_MESSAGES = [HEALTHY.message, SUSPENDED.message, DISABLED.message]


def conditions_by_type(status: Json) -> dict[str, Json]:
    return {each.get("type"): each for each in status.get("conditions") or ()}


def worst(reports: Sequence[Report]) -> Verdict:
    reason = max((reason_of(each.status) for each in reports), key=lambda each: each.priority)
    tier = next((each for each in _TIERS if reason in each), {reason})
    return Verdict(reason, "; ".join(each.message for each in reports if each.message and each.status in tier))


def fold(reports: Sequence[Report], last: Reason) -> Verdict:
    """Without regard to the grace period. One stretch of progress keeps the reason that it began with."""
    unready = [each for each in reports if not reason_of(each.status).holds]
    if not unready:
        return HEALTHY
    verdict = worst(unready)
    return verdict._replace(reason=last) if {verdict.reason, last} <= _IN_PROGRESS else verdict


def unready_since(condition: Json, now: float) -> float:
    """When the grace period began, if this pass too finds it not ready."""
    if condition.get("status") != "False" or reason_of(condition.get("reason")) in _WAITING:
        return now
    return _moved_at(condition) or now


def stage(owner: Object, type: str, verdict: Verdict, now: float) -> None:
    """Set a component's condition in memory. Its time also moves when the component stops waiting."""
    status = _staging(owner, type)
    if (earlier := find_condition(status, type)) is not None:
        last = reason_of(earlier.get("reason"))
        if (last in _WAITING and verdict.reason != last) or not _moved_at(earlier):
            earlier.pop("status", None)  # so that its time moves
    restate(owner, type, verdict, now)


def restate(owner: Object, type: str, verdict: Verdict, now: float) -> None:
    """Set a condition in memory. Its time moves only with its status."""
    reason, message = verdict
    set_condition(
        _staging(owner, type), type, reason.holds, reason.value, message, generation=owner.generation, now=now
    )


def _staging(owner: Object, type: str) -> Json:
    """The owner's status. That condition becomes a new dict, by which the flush knows that this pass has staged it."""
    status: Json = owner.get("status") or {}
    status["conditions"] = [dict(each) if each.get("type") == type else each for each in status.get("conditions") or ()]
    owner["status"] = status
    return status


def aggregate(type: str, owner: Object, components: Iterable[Reporter]) -> Json:
    """Stage, and return, a condition that is `True` only if those of all the components are.

    Its reason and message are those of the highest priority: among the ones that are not `True`, if there are any.
    """
    notes, components = sync_notes(), list(components)
    notes.aggregates.setdefault(owner.uid, {})[type] = components
    found = [(each.name, each.condition(owner)) for each in components]
    untrue = [(name, condition) for name, condition in found if condition.get("status") != "True"]
    holds, reason, message = False, str(Reason.UNKNOWN), "there are no components"
    if found:
        name, shown = max(untrue or found, key=lambda each: reason_of(each[1].get("reason")).priority)
        holds, reason, message = not untrue, shown.get("reason") or reason, f"{name}: {shown.get('message', '')}"
    # It changes when one of them does, except when it recovers from an error in the handler's own code.
    created = _seconds(owner.metadata.get("creationTimestamp"))
    now = max([created, *(_moved_at(condition) for _, condition in found)])
    status = _staging(owner, type)
    if (moved_at := _moved_at(find_condition(status, type) or {})) >= now:
        now = notes.clock.time() if notes.clock else moved_at
    set_condition(status, type, holds, reason, message, generation=owner.generation, now=now)
    return dict(find_condition(status, type) or {})


def _moved_at(condition: Mapping[str, Any]) -> float:
    return _seconds(condition.get("lastTransitionTime"))


def _seconds(text: Any) -> float:
    """0 for what is no time."""
    try:
        return datetime.fromisoformat(text).timestamp()
    except (TypeError, ValueError):
        return 0.0
