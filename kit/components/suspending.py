"""The pass of a suspended component."""

from collections.abc import Sequence

from kit.components.actions import Actions
from kit.components.conditions import Verdict, worst
from kit.components.entry import Entry
from kit.components.failures import together
from kit.components.part import Part
from kit.components.running import Task
from kit.components.statuses import GuardStatus, Reason, Report, SuspensionStatus, checked
from kit.objects import Object
from kit.runtime import NotOwnedError, is_transient
from kit.runtime.errors import is_expected


def suspend(actions: Actions, entries: Sequence[Entry], *, may_create: bool) -> Verdict:
    """One resource that fails keeps no other running."""
    reports, errors = [], []
    for entry in entries:
        try:
            if not entry.read_only and entry._is_active() and (report := _suspend(actions, entry, may_create)):
                reports.append(report)
        except NotOwnedError as error:
            reports.append(Report(GuardStatus.BLOCKED, str(error)))
        except Exception as error:
            errors.append(error)
    if errors:
        raise together(errors)
    verdict = worst([each for each in reports if each.status is GuardStatus.BLOCKED] or reports) if reports else None
    if verdict is None or verdict.reason is Reason.SUSPENDED:
        return Verdict(Reason.SUSPENDED, "all resources are suspended")
    return verdict


def _suspend(actions: Actions, entry: Entry, may_create: bool) -> Report | None:
    part = entry.resource
    if not part.suspendable:
        if part._produced_data() and (live := actions.fetch(part)) is not None:
            part.record_observation(live)
            part._extract_data()
        return None
    deletes, lacks_data = part.delete_on_suspend(), not all(each.cell.is_set for each in part._consumed_data())
    # A task that is made without its data could not be mended later: a Job's template is immutable.
    may_create = may_create and not deletes and not (lacks_data and isinstance(part, Task))
    if not may_create and ((live := actions.fetch(part)) is None or live.deleting):
        return None
    part.suspend()
    try:
        actions.apply(entry, _stopped_as_it_is(actions, part) if lacks_data else None)
    except Exception as error:
        # A spec that cannot be applied must not keep it running.
        if not (is_transient(error) and is_expected(error)) and (obj := _stopped_as_it_is(actions, part)) is not None:
            actions.apply(entry, obj)
        raise
    part._extract_data()
    report = checked(part.suspend_status(), f"the suspension status of {part.identity}", SuspensionStatus)
    if deletes and report.status is SuspensionStatus.SUSPENDED:
        actions.delete(entry)
    return report


def _stopped_as_it_is(actions: Actions, part: Part) -> Object | None:
    """What was last applied, with the suspension. `None` if there is none, or if each pass would add to it."""
    if (obj := actions.as_applied(part)) is None:
        return None
    part._stop_in(obj)
    part._stop_in(again := obj.copy())
    return obj if again == obj else None
