"""Queues a key together with the reason for its sync, and reads those reasons back when the sync starts."""

import functools
import logging

from kit.controller.records.sync_record import Cause, Trigger, kept_paths
from kit.informers import Change
from kit.informers.change import difference_of
from kit.workqueue.queue import DUE, InspectableQueue, Ticket

log = logging.getLogger(__name__)

_START_UP, _RESYNC, _RETRY, _TIMER, _ENQUEUE = (
    Trigger("start-up"),
    Trigger("resync"),
    Trigger("retry"),
    Trigger("timer"),
    Trigger("enqueue"),
)
_BY_TYPE: dict[str, Cause] = {"added": "created", "updated": "changed", "deleted": "deleted"}


def queue_for_change(queue: InspectableQueue, key: str, change: Change) -> None:
    if change.initial or change.resync:
        queue.add_because(key, lambda: _START_UP if change.initial else _RESYNC, background=True)
    else:
        queue.add_because(key, lambda: _trigger_of(change))


def queue_for(queue: InspectableQueue, key: str, cause: Cause, *, background: bool = False) -> None:
    queue.add_because(key, functools.partial(Trigger, cause), background=background)


def triggers_on(ticket: Ticket, *, is_failing: bool) -> list[Trigger]:
    due = _RETRY if is_failing else _TIMER
    return [each if isinstance(each, Trigger) else due if each is DUE else _ENQUEUE for each in ticket.causes]


def _trigger_of(change: Change) -> Trigger:
    try:
        kind, paths, managers = difference_of(change)
        return Trigger(_BY_TYPE[change.type], kind, change.key, *kept_paths(paths), tuple(managers[:3]))
    except Exception as error:  # the sync must happen, whatever its record can say
        log.debug("cannot tell what has changed in %s: %s", change.key, type(error).__name__)
        return Trigger(_BY_TYPE[change.type], "object", change.key)
