"""The rules that hold for any controller and need no schema: crash, refused, false Ready and destroyed."""

import re
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from events.event import causes
from kit.objects import Kind, Object, find_condition
from kit.runtime import ApiError
from kit.runtime.errors import is_bug, is_terminal
from kit.testing.sync_log import RefusedWrite, SyncOutcome

# Deleting one of these loses data, a password, an address or a quorum, even if the object is made again.
PRECIOUS = ("PersistentVolumeClaim", "Secret", "Service", "StatefulSet")
# Controllers expect these answers, and handle them. They count only if the sync fails with them.
_ROUTINE = (404, 409)
_BAD_WHEN_TRUE = re.compile(
    r"Degraded|Fail|Error|Stall|Stuck|Invalid|Blocked|Rejected|Refused|Denied|^Not[A-Z]|^Un[a-z]|Paused|Suspended"
)
_TELLS_PROGRESS = re.compile(r"ing$|InProgress$")  # such a condition may rightly be true or false
_KITS_OWN = ("SyncFailed", "FieldFight")  # the reasons of Warnings that a controller has not chosen to give


class Violation(NamedTuple):
    """`about` is the object, call or line of code at fault. `kind` and `path` are the object's kind and field."""

    rule: str
    about: str
    text: str
    kind: str = ""
    path: str = ""
    cause: BaseException | None = None


def crash(title: str, error: BaseException) -> Violation:
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return Violation("crash", f"{type(error).__name__}{place}", f"The sync of {title} raises {error!r}.", cause=error)


def violations_at_rest(
    outcomes: Iterable[SyncOutcome], find: Callable[[Kind, str], Object | None], has_warning: Callable[[Object], bool]
) -> Iterator[Violation]:
    """`find` returns the live object of a kind and key."""
    for outcome in outcomes:
        error, subject = outcome.error, find(*outcome.subject) if outcome.subject else None
        if error and is_bug(error):
            yield crash(outcome.title, error)
        is_reported = subject is not None and (has_warning(subject) or any(map(is_bad, conditions_of(subject))))
        if not (is_terminal(error) if error else is_reported):
            for call, kind, answer in lasting_refusals(outcome):
                text = f"The API server keeps refusing `{call}` in the sync of {outcome.title}: {answer}"
                yield Violation("refused", str(call), text, kind)
        if error and subject and _claims_to_be_ready(subject):
            text = f"{subject} is Ready for its current generation, while its sync fails with {error!r}."
            yield Violation("false Ready", str(subject), text, subject["kind"])


def lasting_refusals(outcome: SyncOutcome) -> list[RefusedWrite]:
    raised = {each.message for each in causes(outcome.error) if isinstance(each, ApiError)}
    return [each for each in outcome.refused if each.answer.status not in _ROUTINE or each.answer.message in raised]


def destroyed(with_faults: Iterable[Object], without_faults: Iterable[Object], kept: set[str]) -> Iterator[Violation]:
    """The first two list what the controller has deleted in each run, while the owner stayed the same.

    `kept` has the titles of the objects that it wants in the run without faults. To make another object by mistake,
    and to delete that again, destroys nothing.
    """
    allowed = Counter(map(str, without_faults))
    for obj in with_faults:
        allowed[title := str(obj)] -= 1
        if allowed[title] < 0 and title in kept:
            text = f"The controller deletes {title} here. In the run without faults, it does not make this deletion."
            yield Violation("destroyed", title, text, obj["kind"])


def conditions_of(obj: Object) -> list[dict[str, object]]:
    status = obj.get("status")
    listed = status.get("conditions") if isinstance(status, dict) else None
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []


def is_bad(condition: Mapping[str, object]) -> bool:
    """Whether it tells of a problem. The name of its type says which status does that."""
    name = str(condition.get("type"))
    bad_status = "True" if _BAD_WHEN_TRUE.search(name) else "False"
    return condition.get("status") == bad_status and not _TELLS_PROGRESS.search(name)


def is_own_warning(event: Mapping[str, object]) -> bool:
    return event.get("type") == "Warning" and event.get("reason") not in _KITS_OWN


def _claims_to_be_ready(obj: Object) -> bool:
    ready = find_condition({"conditions": conditions_of(obj)}, "Ready")
    if ready is None or ready.get("status") != "True":
        return False
    return bool(ready.get("observedGeneration", obj["status"].get("observedGeneration")) == obj.generation)
