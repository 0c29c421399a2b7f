"""Fills in a record from what the client, the caches and the worker say during the sync."""

from collections.abc import Iterable
from itertools import islice

from events.event import causes
from kit.client.witness import SentWrite
from kit.controller.records.sync_record import (
    MESSAGE_LENGTH,
    PATH_LENGTH,
    PATHS_KEPT,
    READS_KEPT,
    WARNINGS_KEPT,
    WRITES_KEPT,
    Outcome,
    Read,
    SyncRecord,
    Write,
    kept_paths,
)
from kit.objects import Kind
from kit.runtime import ApiError, shortened
from kit.runtime.errors import text_for_users
from kit.runtime.redaction import Redactor

_KEY_LENGTH = 320  # room for a namespace and a name; anything longer is no object's key


class Recording:
    """An `Operator`'s sync sets `redactor`, to take Secret data out of what is reported."""

    __slots__ = ("record", "redactor")

    def __init__(self, record: SyncRecord) -> None:
        self.record = record
        self.redactor: Redactor | None = None

    def redacted(self, text: str) -> str:
        return self.redactor(text) if self.redactor else text

    def got(self, kind: Kind, key: str, *, is_found: bool) -> None:
        self._add_read(Read(kind.name, int(is_found), _storable(key, _KEY_LENGTH)))

    def listed(self, kind: Kind, namespace: str | None, by: Iterable[str], count: int) -> None:
        names = tuple(_storable(each, PATH_LENGTH) for each in islice(by, PATHS_KEPT))
        self._add_read(Read(kind.name, count, "", _storable(namespace or "", _KEY_LENGTH), names))

    def wrote(self, write: SentWrite) -> None:
        record, verb, target, error = self.record, write.verb, write.target, write.error
        if len(record.writes) >= WRITES_KEPT:
            record.more_writes += 1
            if error is None:
                return
            del record.writes[-1]  # a refusal tells more than one more success
        kind, key = target["kind"], _storable(target.key, _KEY_LENGTH)
        if record.reads and verb == "create" and error is None and (absent := Read(kind, 0, key)) in record.reads:
            record.reads = [each for each in record.reads if each != absent]  # it was no dependency
        kept, more = (None, 0) if write.paths is None else kept_paths(write.paths)
        subresource, manager = _storable(write.subresource, PATH_LENGTH), _storable(write.manager, _KEY_LENGTH)
        record.writes.append(Write(verb, kind, key, subresource, manager, kept, more, _refusal(error) if error else ""))

    def waits(self, message: str) -> None:
        if self.record.outcome == "running":
            self.ends("waiting", message)

    def warned(self, message: str) -> None:
        if len(self.record.warnings) < WARNINGS_KEPT:
            self.record.warnings.append(self._kept(message))

    def ends(self, outcome: Outcome, message: str) -> None:
        self.record.outcome, self.record.message = outcome, self._kept(message)

    def fails(self, error: Exception) -> None:
        """The message is the one that an Event may have, but without the values that the server has quoted."""
        message = text_for_users(error)
        for cause in causes(error):
            if isinstance(cause, ApiError) and cause.permanent and cause.message:
                message = message.replace(cause.message, _without_values(cause))
        self.ends("failed", message)

    def _add_read(self, read: Read) -> None:
        if read in (reads := self.record.reads):
            return
        if len(reads) < READS_KEPT:
            reads.append(read)
        else:
            self.record.more_reads += 1

    def _kept(self, message: str) -> str:
        return _storable(self.redacted(message), MESSAGE_LENGTH)


def _storable(given: object, length: int) -> str:
    """A handler may ask for any name, even one that is no text or has a lone surrogate, which cannot be encoded."""
    if isinstance(given, str) and len(given) <= length and given.isascii():
        return given
    return shortened(str(given).encode(errors="backslashreplace").decode(), length)


def _refusal(error: Exception) -> str:
    if isinstance(error, ApiError):
        return f"HTTP {error.status} {_storable(error.reason, PATH_LENGTH)}".rstrip()
    return "no answer came, so it may have taken effect"


def _without_values(refusal: ApiError) -> str:
    fields = [f"{each.get('field') or 'a field'}: {each.get('reason', '')}" for each in refusal.causes]
    return f"the API server refused a request ({'; '.join(fields) or 'no field is named'}); the log has its answer"
