"""Causes of trouble that no single record shows."""

from collections.abc import Sequence

from kit.controller.core import KitCore
from kit.controller.fights import FORGET_AFTER
from kit.controller.leadership import Leadership
from kit.controller.records.history import LATEST_KEPT
from kit.controller.records.sentences import listing
from kit.controller.records.sync_record import SyncRecord
from kit.runtime.facade import core_of

RECENTLY = 5.0  # a loop whose last sync is older has ended


def controller_findings(kit: KitCore, leadership: Leadership) -> list[str]:
    """What holds for all of the kit's objects."""
    found = ["This is a dry run, so nothing that it writes is stored."] if kit.client.is_dry_run else []
    found += [f"Leader election does not work: {each}." for each in leadership.problems()]
    for informer in (each for factory in kit.factories for each in core_of(factory).informers()):
        if not informer.has_synced:
            found.append(f"The cache of {informer.kind.name} is not filled: {informer.start_up_problem}.")
        elif informer.is_served and any(each.last_error for each in informer.reflectors):
            found.append(f"The cache of {informer.kind.name} may be out of date: {informer.problem}.")
    return found


def findings_in(records: Sequence[SyncRecord], now: float, *, is_busy: bool) -> list[str]:
    """`records` has the oldest first. `is_busy` says that the key is running or ready to run."""
    done = [each for each in records if each.outcome != "postponed"]
    if not done:
        return []
    last, found = done[-1], hot_loop(records, now, is_busy=is_busy)
    if is_busy and last.message:
        found.append(f"The outcome of its last sync was {last.outcome}: {last.message}.")
    # The syncs that follow a warning of a fight often write nothing, so the warning counts for a while.
    recent = [each for each in done if each is last or now - each.started.timestamp() < FORGET_AFTER]
    if warned := next((each for each in reversed(recent) if each.warnings), None):
        found += [f"Sync {warned.number} warned: {text}." for text in warned.warnings]
    if absent := [f"{each.kind} {each.key}" for each in last.reads if each.key and not each.found]:
        found.append(f"Its last sync did not find {listing(absent)}.")
    return found


def hot_loop(history: Sequence[SyncRecord], now: float, *, is_busy: bool) -> list[str]:
    """One finding, or none."""
    records = history[-LATEST_KEPT:]
    if len(records) < LATEST_KEPT or not (is_busy or now - records[-1].started.timestamp() < RECENTLY):
        return []
    if fields := set.intersection(*map(_rewritten, records)):
        named = listing([f"{path} of {kind} {key}" for kind, key, path in sorted(fields)])
        return [
            f"It is in a hot loop: each sync writes a new value to {named}, and that write triggers the next sync. "
            "Write such a field, like a timestamp or a counter, only when something else has changed."
        ]
    if all(each.next == "queued" and [it.cause for it in each.triggers] == ["timer"] for each in records):
        return ["It is in a hot loop: each sync asks for the next one at once, with a requeue_after of 0."]
    return []


def _rewritten(record: SyncRecord) -> set[tuple[str, str, str]]:
    """The fields that the sync has changed, after it was triggered by its own manager's change of the same fields."""
    return {
        (write.kind, write.key, path)
        for write in record.writes
        for trigger in record.triggers
        if (trigger.kind, trigger.key) == (write.kind, write.key) and trigger.managers == (write.manager,)
        for path in write.paths or ()
        if path in trigger.paths
    }
