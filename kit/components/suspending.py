"""The pass of a suspended component."""

from collections.abc import Sequence

from kit.components.actions import Actions
from kit.components.conditions import Verdict, worst
from kit.components.entry import Entry
from kit.components.failures import together
from kit.components.statuses import GuardStatus, Reason, Report, SuspensionStatus, checked
from kit.runtime import NotOwnedError


def suspend(actions: Actions, entries: Sequence[Entry], *, may_create: bool) -> Verdict:
    """One resource that fails keeps no other running."""
    reports, errors = [], []
    for entry in entries:
        try:
            if not entry.read_only and (report := _suspend(actions, entry, may_create)):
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
        if part.produced_data() and (live := actions.fetch(part)) is not None:
            part.record_observation(live)
            part.extract_data()
        return None
    deletes = part.delete_on_suspend()
    if (deletes or not may_create) and ((live := actions.fetch(part)) is None or live.deleting):
        return None
    part.suspend()
    actions.apply(entry)
    part.extract_data()
    report = checked(part.suspension_status(), f"the suspension status of {part.identity}", SuspensionStatus)
    if deletes and report.status is SuspensionStatus.SUSPENDED:
        actions.delete(entry)
    return report
