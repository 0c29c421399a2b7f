"""A report as text for a person, as JSON, or as a Mermaid graph."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import count, groupby
from typing import Literal, get_args

import msgspec

from kit.controller.records.sentences import duration, listing, next_text, read_text, triggers_text, write_text
from kit.controller.records.sync_record import SyncRecord
from kit.manager.why.report import KeyReport, Node, ObjectReport, Overview, Ranking, Report
from kit.runtime import one_line

Output = Literal["text", "json", "mermaid"]
OUTPUTS = get_args(Output)
SLOW = 1.0  # the stack of a sync that has run for less is only noise


def printed(report: Report, output: Output = "text") -> str:
    """`mermaid` needs the report about one object."""
    if output not in OUTPUTS:
        raise ValueError(f"the output is one of {listing(OUTPUTS)}, not {output!r}")
    if output == "json":
        return msgspec.json.format(msgspec.json.encode(report), indent=2).decode() + "\n"
    if isinstance(report, Overview):
        lines = _overview(report)
    else:
        lines = _mermaid(report.tree) if output == "mermaid" else _object(report)
    return _joined(lines)


def printed_key(report: KeyReport, now: datetime) -> str:
    return _joined(_key(report, now))


def _joined(lines: Iterator[str]) -> str:
    return "".join(f"{one_line(line).rstrip()}\n" for line in lines)


def _object(report: ObjectReport) -> Iterator[str]:
    for each in report.controllers:
        yield from _key(each, report.now)
        yield ""
    yield report.tree.title
    yield from _branches(report.tree, "")


def _key(report: KeyReport, now: datetime) -> Iterator[str]:
    yield f"{report.title}, in {report.controller}: {report.state}"
    yield from (f"  {each}" for each in (report.summary, *report.findings))
    if report.stack and report.syncs[0].took >= SLOW:
        yield "  It is at (innermost call last):"
        yield from (f"    {each}" for each in report.stack)
    for record, repeats in _without_repeats(report.syncs):
        yield ""
        yield from _sync(record, now)
        if repeats:
            yield (
                f"    The previous {repeats} syncs were the same."
                if repeats > 1
                else "    The previous sync was the same."
            )


def _without_repeats(records: list[SyncRecord]) -> list[tuple[SyncRecord, int]]:
    """Each with the number of syncs right before it that had the same triggers and did the same."""
    # The numbers count down, so a number plus its position stays the same until a sync is missing.
    runs = groupby(enumerate(records), lambda each: (each[0] + each[1].number, _essence(each[1])))
    return [(next(run)[1], len(list(run))) for _, run in runs]


def _essence(record: SyncRecord) -> object:
    return record.triggers, record.reads, record.writes, record.outcome, record.message, record.warnings


def _sync(record: SyncRecord, now: datetime) -> Iterator[str]:
    ago = duration(max((now - record.started).total_seconds(), 0))
    times = f"began {ago} ago, after {duration(record.waited)} in the queue, and ran for {duration(record.took)}"
    yield f"  Sync {record.number} {times}."
    rows = [("trigger", triggers_text(record))]
    if record.reads:
        rows.append(("read", listing([read_text(each) for each in record.reads], record.more_reads)))
    rows += [("write", write_text(each, dry_run=record.dry_run)) for each in record.writes]
    if record.more_writes:
        rows.append(("write", f"and {record.more_writes} more"))
    rows.append(("outcome", f"{record.outcome}: {record.message}" if record.message else record.outcome))
    if record.outcome != "running":
        rows.append(("next", (text := next_text(record))[0].lower() + text[1:]))
    if record.trace_id:
        rows.append(("trace", record.trace_id))
    yield from (f"    {name:9}{text}" for name, text in rows)


def _branches(node: Node, indent: str) -> Iterator[str]:
    for child in node.children:
        is_last = child is node.children[-1]
        yield f"{indent}{'`- ' if is_last else '|- '}{child.relation} {_label(child)}"
        yield from _branches(child, indent + ("   " if is_last else "|  "))


def _label(node: Node) -> str:
    return f"{node.title} ({node.note})" if node.note else node.title


def _mermaid(root: Node) -> Iterator[str]:
    numbers = count()

    def drawn(node: Node, parent: str) -> Iterator[str]:
        name = f"n{next(numbers)}"
        # Mermaid reads `#35;` as the character with that code, so no name can end the label or become markup.
        label = re.sub(r"[^\w ./(),-]", lambda found: f"#{ord(found[0])};", _label(node))
        yield f'    {name}["{label}"]'
        if parent:
            yield f"    {parent} {'-->' if node.relation == 'owns' else '-.->'}|{node.relation}| {name}"
        for child in node.children:
            yield from drawn(child, name)

    yield "flowchart LR"
    yield from drawn(root, "")


def _overview(report: Overview) -> Iterator[str]:
    for note in report.notes:
        yield from (note, "")
    yield from _ranking("Failing", report.failing, report.now)
    for heading, ranking in (
        ("Waiting", report.waiting),
        ("Slowest", report.slowest),
        ("Most often synced", report.most_synced),
    ):
        yield ""
        yield from _ranking(heading, ranking, report.now)


def _ranking(heading: str, ranking: Ranking, now: datetime) -> Iterator[str]:
    if not ranking.rows:
        yield f"{heading}: none"
        return
    yield f"{heading} ({len(ranking.rows)} of {ranking.total}):" if ranking.total > len(ranking.rows) else f"{heading}:"
    table = [("OBJECT", "CONTROLLER", "SYNCS", "SLOWEST", "")]
    for row in ranking.rows:
        syncs = f"{row.syncs} in {duration(max((now - row.since).total_seconds(), 0))}"
        table.append((row.title, row.controller, syncs, duration(row.slowest), row.message))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True))
