"""Applies a component's resources in order, and derives its condition from their statuses and the grace period."""

import logging
from collections.abc import Iterable

from kit.components.actions import Actions
from kit.components.conditions import Verdict, fold, unready_since, worst
from kit.components.entry import Entry
from kit.components.part import extract_data
from kit.components.statuses import (
    AliveStatus,
    GraceStatus,
    GuardStatus,
    IntegrationStatus,
    Reason,
    Report,
    TaskStatus,
    checked,
    reason_of,
)
from kit.objects.codec import Json
from kit.runtime import NotFoundError, NotOwnedError
from kit.runtime.facade import core_of

log = logging.getLogger(__name__)

# Seconds before an object that the owner does not own is checked again. A change to such an object triggers no sync,
# unless the handler watches it too.
RECHECK_DELAY = 30.0
_JUST_AFTER = 0.001


class ApplyPass:
    def __init__(self, actions: Actions) -> None:
        self.requeue_after: float | None = None
        self._actions = actions
        self._reports: list[Report] = []
        # The entries that count for health and have been applied or fetched in this pass.
        self._counted: list[tuple[Entry, Report | None]] = []
        self._waits_for_unowned = False

    def run(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            part = entry.resource
            guard = checked(part.guard_status(), f"the guard of {part.identity}", GuardStatus)
            blocked = guard if guard.status is GuardStatus.BLOCKED else self._converge(entry)
            if blocked is not None:
                self._reports.append(blocked)
                self.requeue_after = RECHECK_DELAY if self._waits_for_unowned else None
                return

    def verdict(self, last: Json, grace_period: float, now: float) -> Verdict:
        verdict = fold(self._reports, reason_of(last.get("reason")))
        if verdict.reason.holds or verdict.reason is Reason.BLOCKED or not grace_period:
            return verdict
        if (left := unready_since(last, now) + grace_period - now) >= 0:
            self.requeue_after = min(left + _JUST_AFTER, self.requeue_after or float("inf"))
            return verdict
        return self._after_grace(verdict)

    def _converge(self, entry: Entry) -> Report | None:
        """Apply or fetch the resource and record its status. If the resource is blocked, return a report of why."""
        part, operation = entry.resource, None
        reference = core_of(part).reference
        if not entry.read_only:
            try:
                operation = self._actions.apply(entry)
            except NotOwnedError as error:
                self._waits_for_unowned = True
                return Report(GuardStatus.BLOCKED, str(error))
        elif (live := self._actions.fetch(part)) is not None:
            part.record_observation(live)
        elif entry.block_on_absence or entry.ignore_if_absent:
            self._waits_for_unowned = True
            return Report(GuardStatus.BLOCKED, f"waiting for {reference}") if entry.block_on_absence else None
        else:
            raise NotFoundError(404, "NotFound", f"{reference} is only read, and does not exist")
        extract_data(part)
        if not entry.auxiliary:
            report = part.converge_status(operation)
            if part.live.deleting and not entry.read_only:
                report = Report(AliveStatus.CREATING, f"{part.live} is being deleted, and will be made again")
            if report is not None:
                who = f"the converging status of {part.identity}"
                self._reports.append(report := checked(report, who, AliveStatus, TaskStatus, IntegrationStatus))
            self._counted.append((entry, report))
        return None

    def _after_grace(self, verdict: Verdict) -> Verdict:
        graces = [
            (entry, report, checked(grace, f"the grace status of {entry.resource.identity}", GraceStatus))
            for entry, report in self._counted
            if (grace := entry.resource.grace_status()) is not None
        ]
        if not graces:
            return verdict._replace(reason=Reason.DOWN)
        if unwell := [grace for _, _, grace in graces if grace.status is not GraceStatus.HEALTHY]:
            return worst(unwell)
        for entry, report in self._counted:
            if report and not reason_of(report.status).holds and not entry.suppress_grace_warning:
                message = "%s is still %s after the grace period, yet every grace status is Healthy"
                log.warning(message, entry.resource.identity, report.status)
        return verdict
