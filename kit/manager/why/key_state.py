"""Says what a controller is doing about one key at this moment."""

import os
import traceback
from copy import copy
from datetime import UTC, datetime
from itertools import dropwhile
from pathlib import Path

from kit.controller import worker as worker_module
from kit.controller.core import KitCore
from kit.controller.leadership import Leadership, OthersLease
from kit.controller.records.sentences import duration
from kit.controller.records.sync_record import SyncRecord
from kit.manager.why.findings import controller_findings, findings_in
from kit.manager.why.report import KeyReport, State
from kit.runtime.facade import core_of

FRAMES_SHOWN = 12
_KIT_FOLDER = f"{Path(worker_module.__file__).parent.parent}{os.sep}"


def key_report(kit: KitCore, key: str, leadership: Leadership, *, exists: bool) -> KeyReport:
    worker, clock = kit.worker, kit.client.clock
    history = worker.history.of(key)
    records = history.records if history else []
    report = KeyReport(
        kit.name, worker.title(key), "unknown", "", syncs=records[::-1], findings=controller_findings(kit, leadership)
    )
    running = worker.active.with_stack(key)
    due, theirs = kit.queue.due_at(key), leadership.others_lease(key)
    due_in = None if due is None else due - clock.monotonic()
    if running and (unfinished := copy(running[0].record)) and unfinished.id not in [each.id for each in records]:
        unfinished.took, unfinished.number = clock.monotonic() - running[0].began, history.syncs + 1 if history else 1
        unfinished.outcome = "running"
        report.syncs.insert(0, unfinished)
        report.state, report.summary = "running", f"A sync has been running for {duration(unfinished.took)}."
        report.stack = _frames(running[1])
    elif not kit.subscriptions.connected and not all(core_of(each).has_synced for each in kit.factories):
        report.state, report.summary = "starting", "The controller syncs nothing until its caches are filled."
    elif theirs and exists:
        report.state, report.summary, report.ask = "other-replica", whom_to_ask(theirs), pod_of(theirs)
        return report
    elif not kit.subscriptions.connected and not theirs:
        report.state, report.summary = "starting", "The controller has not begun to sync yet."
    elif due_in is not None and due_in <= 0:
        report.state, report.summary = "queued", f"It has been waiting for a free worker for {duration(abs(due_in))}."
    else:
        if due_in is not None:
            report.next_sync = datetime.fromtimestamp(clock.time() + due_in, UTC)
        following = _following(report.next_sync, due_in)
        report.state, report.summary = _idle_state(kit, key, records[-1] if records else None, following, exists)
    report.findings += findings_in(records, clock.time(), is_busy=report.state in ("running", "queued"))
    return report


def pod_of(theirs: OthersLease) -> str:
    """A replica's identity is its host's name, which in a cluster is its Pod's name, then `_` and a random id."""
    return theirs.holder.partition("_")[0]


def whom_to_ask(theirs: OthersLease) -> str:
    if not theirs.holder:
        return f"No replica holds the Lease {theirs.lease} at the moment, as far as this replica knows."
    return f"This replica does not hold the Lease {theirs.lease}. Ask {pod_of(theirs)}, which holds it."


def _idle_state(kit: KitCore, key: str, last: SyncRecord | None, following: str, exists: bool) -> tuple[State, str]:
    """For a key that is neither running nor ready to run."""
    now = kit.client.clock.monotonic()
    since = kit.worker.retries.failing_since(key)
    # A worker may have ended another sync since `last` was read, so a record that says `retry` is believed.
    if since is not None or (last and last.outcome == "failed" and last.next in ("retry", "queued")):
        lasted, cause = "" if since is None else f" for {duration(now - since)}", f": {last.message}" if last else ""
        return "retrying", f"Its syncs have been failing{lasted}{cause}. {following}"
    if wait := kit.worker.fights.wait(key):
        pause = f"so the controller does not write it again for {duration(wait)}"
        return "fighting", f"Another writer keeps reverting what its syncs write, {pause}."
    if last is None and exists:
        return "unknown", f"No record of it is left, because so many other objects were synced since. {following}"
    if not exists:
        return "unknown", "It has been deleted, or no longer matches the controller's selector."
    assert last is not None
    if last.outcome == "failed":
        return "failed", f"Its last sync failed with an error that a retry cannot fix: {last.message}. {following}"
    if last.outcome in ("waiting", "stopped"):
        return "waiting", f"It is waiting: {last.message}. {following}"
    return "resting", f"Its last sync succeeded. {following}"


def _following(at: datetime | None, seconds: float | None) -> str:
    if at is None or seconds is None:
        return "The next sync follows a change."
    return f"The next sync is in {duration(seconds)}, at {at:%H:%M:%S} UTC, or after a change."


def _frames(stack: traceback.StackSummary) -> list[str]:
    """From the handler's own frame inwards. Lines of code are left out, because they can hold values."""
    from_worker = dropwhile(lambda each: each.filename != worker_module.__file__, stack)
    frames = list(dropwhile(lambda each: each.filename.startswith(_KIT_FOLDER), from_worker))
    texts = [f"{each.filename}:{each.lineno} in {each.name}" for each in frames or stack]
    half = FRAMES_SHOWN // 2
    return texts if len(texts) <= FRAMES_SHOWN else [*texts[:half], "...", *texts[-half:]]
