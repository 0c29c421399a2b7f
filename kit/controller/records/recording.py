"""Fills in a record from what the client, the caches and the worker say during the sync."""

import re
from collections.abc import Iterable
from itertools import islice

import msgspec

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
from kit.runtime import ApiError, NotFoundError, shortened
from kit.runtime.api_errors import is_from_rbac
from kit.runtime.errors import DryRunError
from kit.runtime.redaction import Redactor

_REFUSER = re.compile(
    r"admission webhook \"[^\"]+\"|ValidatingAdmissionPolicy '[^']+'|violates PodSecurity \"[^\"]+\""
    r"|(?:exceeded|failed) quota: [\w.-]+|namespace [\w-]+ because it is being terminated"
    r"|\.[\w.-]+: field not declared in schema"
)
_KEY_LENGTH = 320  # room for a namespace and a name; anything longer is no object's key


class Recording(msgspec.Struct, eq=False):
    """An `Operator`'s sync sets `redactor`, to take Secret data out of what is reported."""

    record: SyncRecord
    redactor: Redactor | None = None
    stop: DryRunError | None = None  # where a dry run has stopped, even if the handler has caught that
    _has_refusal: bool = False

    def redacted(self, text: str) -> str:
        return self.redactor(text) if self.redactor else text

    def got(self, kind: Kind, key: str, *, is_found: bool) -> None:
        self._add_read(Read(kind.name, int(is_found), _storable(key, _KEY_LENGTH)))

    def listed(self, kind: Kind, namespace: str | None, by: Iterable[str], count: int) -> None:
        names = tuple(_storable(each, PATH_LENGTH) for each in islice(by, PATHS_KEPT))
        self._add_read(Read(kind.name, count, "", _storable(namespace or "", _KEY_LENGTH), names))

    def wrote(self, write: SentWrite) -> None:
        record, new = self.record, _as_write(write)
        if self._has_refusal:
            # Only the last attempt counts, because a conflict that another attempt resolves is routine.
            record.writes = [each for each in record.writes if not (each.refused and _is_same_request(each, new))]
        if record.reads and new.verb == "create" and not new.refused:
            absent = Read(new.kind, 0, new.key)
            record.reads = [each for each in record.reads if each != absent]  # it was no dependency
        if len(record.writes) >= WRITES_KEPT:
            record.more_writes += 1
            if not new.refused:
                return
            del record.writes[-1]  # a refusal tells more than one more success
        record.writes.append(new)
        self._has_refusal |= bool(new.refused)

    def waits(self, message: str) -> None:
        if self.record.outcome == "running":
            self.ends("waiting", message)

    def warned(self, message: str) -> None:
        if len(self.record.warnings) < WARNINGS_KEPT:
            self.record.warnings.append(self._kept(message))

    def ends(self, outcome: Outcome, message: str) -> None:
        self.record.outcome, self.record.message = outcome, self._kept(message)

    def stopped(self, stop: DryRunError) -> None:
        self.stop = self.stop or stop
        self.ends("stopped", str(self.stop))

    def fails(self, message: str, error: Exception) -> None:
        """`message` is that of the error's Event. It is kept without the values that the server has quoted."""
        for cause in causes(error):
            if isinstance(cause, ApiError) and cause.message and _may_quote_values(cause):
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


def _as_write(sent: SentWrite) -> Write:
    kind, key = sent.target["kind"], _storable(sent.target.key, _KEY_LENGTH)
    if sent.verb == "delete" and isinstance(sent.error, NotFoundError):
        return Write(sent.verb, kind, key, paths=())
    paths, more = (None, 0) if sent.paths is None else kept_paths(sent.paths)
    refused = _refusal(sent.error) if sent.error else ""
    return Write(sent.verb, kind, key, sent.subresource, sent.manager, paths, more, refused)


def _is_same_request(one: Write, other: Write) -> bool:
    return (one.verb, one.kind, one.key, one.subresource) == (other.verb, other.kind, other.key, other.subresource)


def _storable(given: object, length: int) -> str:
    """A handler may ask for any name, even one that is no text or has a lone surrogate, which cannot be encoded."""
    if isinstance(given, str) and len(given) <= length and given.isascii():
        return given
    return shortened(str(given).encode(errors="backslashreplace").decode(), length)


def _refusal(error: Exception) -> str:
    if isinstance(error, ApiError):
        return f"HTTP {error.status} {_storable(error.reason, PATH_LENGTH)}".rstrip()
    return "no answer came, so it may have taken effect"


def _may_quote_values(refusal: ApiError) -> bool:
    """A 403 from RBAC has only names. Any other 403 comes from admission, which has looked at the object."""
    is_rbac = is_from_rbac(refusal.message)
    return refusal.permanent or (refusal.status == 403 and not is_rbac and "blockOwnerDeletion" not in refusal.message)


def _without_values(refusal: ApiError) -> str:
    named = _REFUSER.findall(refusal.message)
    named += [f"{each['field']}: {each.get('reason', '')}" for each in refusal.causes if each.get("field")]
    return f"the API server refused a request ({'; '.join(named) or 'no field is named'}); the log has its answer"
