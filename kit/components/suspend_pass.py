"""Suspends a component's resources, and derives its condition from their suspension statuses."""

from collections.abc import Sequence

from kit.components.actions import Actions
from kit.components.callback_errors import together
from kit.components.callback_parts import Task
from kit.components.conditions import SUSPENDED, Verdict, worst
from kit.components.entry import Entry, is_active
from kit.components.part import Part, extract_data, run_suspend_mutation
from kit.components.statuses import GuardStatus, Reason, Report, SuspensionStatus, checked
from kit.objects import Object
from kit.runtime import NotFoundError, NotOwnedError, is_transient
from kit.runtime.containment import contained
from kit.runtime.errors import is_expected


def suspend(actions: Actions, entries: Sequence[Entry], *, may_create: bool) -> Verdict:
    """If one resource fails, the others are still suspended. The errors are raised together at the end."""
    reports, errors = [], []
    for entry in entries:
        try:
            if not entry.read_only and is_active(entry) and (report := _suspend(actions, entry, may_create)):
                reports.append(report)
        except NotOwnedError as error:
            reports.append(Report(GuardStatus.BLOCKED, str(error)))
        except BaseException as raised:
            errors.append(contained(raised))
    if errors:
        raise together(errors)
    verdict = worst([each for each in reports if each.status is GuardStatus.BLOCKED] or reports) if reports else None
    if verdict is None or verdict.reason is Reason.SUSPENDED:
        return SUSPENDED
    return verdict


def _suspend(actions: Actions, entry: Entry, may_create: bool) -> Report | None:
    part = entry.resource
    if not part.suspendable:
        if part.produced_data() and (live := actions.fetch(part)) is not None:
            part.record_observation(live)
            extract_data(part)
        return None
    deletes, lacks_data = part.delete_on_suspend(), not all(each.cell.is_set for each in part.consumed_data())
    # A task created without its input data could not be fixed later, because a Job's template is immutable.
    may_create = may_create and not deletes and not (lacks_data and isinstance(part, Task))
    uid = ""
    if not may_create:
        if (live := actions.fetch(part)) is None or live.deleting:
            return None
        uid = live.uid  # the cache may not show yet that the object is gone
    part.suspend()
    try:
        actions.apply(entry, _last_applied_suspended(actions, part) if lacks_data else None, uid=uid)
    except BaseException as raised:
        error = contained(raised)
        if uid and isinstance(error, NotFoundError):
            return None
        # If the new spec cannot be applied, the resource is suspended with its last applied spec.
        may_clear_up = is_transient(error) and is_expected(error)
        if not may_clear_up and (obj := _last_applied_suspended(actions, part)) is not None:
            actions.apply(entry, obj)
        raise
    extract_data(part)
    report = checked(part.suspend_status(), f"the suspension status of {part.identity}", SuspensionStatus)
    if deletes and report.status is SuspensionStatus.SUSPENDED:
        actions.delete(entry)
    return report


def _last_applied_suspended(actions: Actions, part: Part) -> Object | None:
    """Return the last applied object with the suspend mutation run on it.

    Return `None` if nothing was applied, or if the mutation is not idempotent and would change the object on each pass.
    """
    if (obj := actions.as_applied(part)) is None:
        return None
    run_suspend_mutation(part, obj)
    run_suspend_mutation(part, again := obj.copy())
    return obj if again == obj else None
