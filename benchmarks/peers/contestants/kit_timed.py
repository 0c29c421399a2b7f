"""The kit's contestant, with a stopwatch on each step that makes or keeps a sync record.

Whenever the benchmark says `tell`, it prints the seconds of CPU that those steps have taken, and then those of the
log lines, which are on as they are by default. The stopwatches' own cost is counted in.
"""

import time
from collections.abc import Callable
from typing import Any

from benchmarks.peers.contestants import kit
from benchmarks.peers.contestants.cues import Cues
from kit.client import core
from kit.controller import worker
from kit.controller.records import causes, history, recording
from kit.manager import configure_logging
from kit.workqueue.queue import InspectableQueue

STEPS: dict[str, list[tuple[object, str]]] = {
    "records": [
        (causes, "_trigger_of"),
        (worker.Worker, "_new_record"),
        (core, "_add_effect"),
        *((recording.Recording, name) for name in ("got", "listed", "wrote")),
        (InspectableQueue, "due_at"),
        (history.SyncHistory, "add"),
    ],
    "log lines": [(worker, "log_sync")],
}


def timed(function: Callable[..., Any], times: list[float]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        began = time.thread_time()
        result = function(*arguments, **options)
        times.append(time.thread_time() - began)
        return result

    return call


class TimedCues(Cues):
    def __init__(self) -> None:
        super().__init__()
        self._times: dict[str, list[float]] = {group: [] for group in STEPS}
        for group, steps in STEPS.items():
            for owner, name in steps:
                setattr(owner, name, timed(getattr(owner, name), self._times[group]))

    def ready(self, versions: Callable[[], dict[str, str]] = dict) -> None:
        super().ready(lambda: {group: str(sum(times)) for group, times in self._times.items()})


if __name__ == "__main__":
    configure_logging()
    kit.main(TimedCues())
