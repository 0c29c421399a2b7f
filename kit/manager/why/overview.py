"""Ranks the objects whose syncs are remembered: the failing, the waiting, the slowest and the most often synced."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from kit.controller.core import KitCore
from kit.controller.leadership import Leadership
from kit.controller.records.history import LATEST_KEPT, KeyHistory
from kit.controller.records.sentences import duration, listing
from kit.manager.why.findings import controller_findings, hot_loop
from kit.manager.why.key_state import pod_of, whom_to_ask
from kit.manager.why.report import Overview, Ranking, Row
from kit.objects.object import split_key

ROWS_SHOWN = 10


def overview(kits: Sequence[KitCore], leadership: Leadership, namespace: str, now: datetime) -> Overview:
    """An empty `namespace` stands for all."""
    found = [each for kit in kits for each in _rows(kit, leadership, namespace)]
    rows = [row if outcome in ("running", "looping") else replace(row, message="") for row, outcome in found]
    return Overview(
        now,
        [
            *dict.fromkeys(each for kit in kits for each in controller_findings(kit, leadership)),
            *_other_replicas(leadership),
        ],
        _ranking([row for row, outcome in found if outcome == "failed"], "syncs"),
        _ranking([row for row, outcome in found if outcome in ("waiting", "postponed")], "syncs"),
        _ranking(rows, "slowest"),
        _ranking(rows, "syncs"),
    )


def _rows(kit: KitCore, leadership: Leadership, namespace: str) -> Iterator[tuple[Row, str]]:
    """Each with the outcome of its last sync, or with `running` or `looping`."""
    worker, clock = kit.worker, kit.client.clock
    histories = worker.history.all()
    ages = {each.key: clock.monotonic() - each.began for each in worker.active.running() if each.key}
    for key in histories.keys() | ages.keys():
        if namespace not in ("", split_key(worker.object_key(key))[0]) or leadership.others_lease(key):
            continue
        age = ages.get(key, 0.0)
        history = histories.get(key) or KeyHistory(datetime.fromtimestamp(clock.time() - age, UTC))
        last, slowest = history.last if history.stored else None, history.slowest
        outcome, message = (
            ("running", f"running for {duration(age)}")
            if age > max(slowest, 1) or not last
            else (last.outcome, last.message)
        )
        if history.syncs >= LATEST_KEPT and hot_loop(history.records, clock.time(), is_busy=kit.queue.has(key)):
            outcome, message = "looping", "it is in a hot loop"
        row = Row(kit.name, worker.title(key), history.syncs, history.since, max(slowest, age), message)
        yield row, outcome


def _ranking(rows: list[Row], by: str) -> Ranking:
    return Ranking(len(rows), sorted(rows, key=lambda row: (-getattr(row, by), row.title))[:ROWS_SHOWN])


def _other_replicas(leadership: Leadership) -> list[str]:
    others = leadership.others_leases()
    if len(others) <= 1:
        return [whom_to_ask(each) for each in others]
    pods = listing(sorted({pod_of(each) for each in others if each.holder})) or "none at the moment"
    return [f"This replica lists only the objects of its own shards. The replicas with the other shards are: {pods}."]
