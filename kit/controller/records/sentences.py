"""The parts of a record in words, for log lines, spans and `why`."""

from collections.abc import Sequence

from kit.controller.records.sync_record import Read, SyncRecord, Trigger, Write

_CAUSES = {
    "start-up": "start-up",
    "resync": "the periodic resync",
    "retry": "a retry",
    "timer": "its timer",
    "enqueue": "a call of enqueue",
    "shard": "the takeover of its shard",
    "everything": "a sync of every object",
    "source": "the run of its source",
}
_CHANGES = {"created": "the creation of", "changed": "a change of", "deleted": "the deletion of"}
_VERBS = {
    "create": ("create", "created"),
    "update": ("update", "updated"),
    "patch": ("update", "updated"),
    "delete": ("delete", "deleted"),
    "deletecollection": ("delete", "deleted"),
    "request": ("send", "sent"),
}


def duration(seconds: float) -> str:
    """As Go writes it, such as `12ms`, `1.5s` or `2m5s`."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.3g}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60}m"


def trigger_text(trigger: Trigger) -> str:
    if trigger.cause in _CAUSES:
        return _CAUSES[trigger.cause]
    text = f"{_CHANGES[trigger.cause]} {trigger.kind} {trigger.key}"
    if trigger.paths:
        text += f" ({listing(trigger.paths, trigger.more_paths)})"
    return f"{text} by {listing(trigger.managers)}" if trigger.managers else text


def triggers_text(record: SyncRecord) -> str:
    return listing([trigger_text(each) for each in record.triggers], record.more_triggers)


def read_text(read: Read) -> str:
    if read.key:
        return f"{read.kind} {read.key}" + " (absent)" * (not read.found)
    place, by = f" in {read.namespace}" * bool(read.namespace), f" by {listing(read.by)}" * bool(read.by)
    return f"a list of {read.kind}{place}{by} ({read.found} found)"


def write_text(write: Write, *, dry_run: bool) -> str:
    target = f"{write.kind} {write.key}"
    if write.subresource:
        target = f"the {write.subresource} of {target}"
    present, past = ("call", "called") if write.subresource and write.verb == "create" else _VERBS[write.verb]
    if write.refused:
        # An apply is a patch that may also create.
        return f"could not {'write' if write.verb == 'patch' else present} {target} ({write.refused})"
    text = f"would {present} {target}" if dry_run else f"{past} {target}"
    return text if write.paths is None else f"{text} ({listing(write.paths, write.more_paths) or 'with no effect'})"


def writes_text(record: SyncRecord) -> str:
    texts = [write_text(each, dry_run=record.dry_run) for each in record.writes]
    return "; ".join([*texts, f"and {record.more_writes} more writes"] if record.more_writes else texts)


def next_text(record: SyncRecord) -> str:
    if record.next in ("change", "queued"):
        return "Waiting for the next change" if record.next == "change" else "It is queued again"
    return f"{'Trying' if record.next == 'retry' else 'Syncing'} again in {duration(record.next_in or 0)}"


def listing(texts: Sequence[str], more: int = 0) -> str:
    return ", ".join(texts) + f" and {more} more" * bool(more)
