"""Logs one line for each sync, from its record."""

import logging
import traceback
from collections.abc import Callable, Sequence

from kit.controller.records.sentences import duration, next_text, triggers_text, writes_text
from kit.controller.records.sync_record import SyncRecord
from kit.runtime import ConflictError
from kit.runtime.api_errors import DeletedMeanwhileError
from kit.runtime.errors import is_expected

# The worker's own logger, so that all lines about a sync's outcome share a name.
log = logging.getLogger("kit.controller.worker")


def log_sync(title: Callable[[], str], record: SyncRecord) -> None:
    """For a sync that has not failed. `title` names the object."""
    if not log.isEnabledFor(logging.INFO):
        return
    has_effect = record.more_writes or any(each.paths != () for each in record.writes)
    level = logging.INFO if has_effect or record.outcome == "stopped" else logging.DEBUG
    if log.isEnabledFor(level):
        message = (
            f"{record.outcome}: {record.message}" if record.outcome in ("waiting", "postponed") else record.message
        )
        what = "; ".join(filter(None, [writes_text(record), message])) or "wrote nothing"
        following = "" if record.next == "change" else f". {next_text(record)}"
        log.log(level, "%s: %s%s. %s", title(), what, following, _cause(record))


def log_failure(title: str, record: SyncRecord, errors: Sequence[Exception], redact: Callable[[str], str]) -> None:
    """Unlike the record, the line has the error's whole text. Each further error of a TaskGroup has its own line."""
    writes = f"It {writes_text(record)}" if record.writes else ""
    details = ". ".join(filter(None, [next_text(record), writes, _cause(record)]))
    for error in errors:
        _log_error(title, error, details if error is errors[0] else next_text(record), redact)


def _cause(record: SyncRecord) -> str:
    return f"Triggered by {triggers_text(record)}; took {duration(record.took)}"


def _log_error(title: str, error: Exception, details: str, redact: Callable[[str], str]) -> None:
    if is_expected(error):
        # These two only mean that the cache was a moment behind.
        level = logging.INFO if isinstance(error, ConflictError | DeletedMeanwhileError) else logging.ERROR
        log.log(level, "%s: %s. %s", title, redact(str(error)).removeprefix(f"{title}: "), details)
        return
    text, trace = repr(error), "".join(traceback.format_exception(error))
    if (redact(text), redact(trace)) == (text, trace):
        log.error("%s: %s. %s", title, text, details, exc_info=error)
    else:  # the log record must not carry the error itself
        log.error("%s: %s. %s\n%s", title, type(error).__name__, details, redact(trace).rstrip())
