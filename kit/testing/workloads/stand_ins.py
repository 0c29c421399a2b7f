"""Runs the stand-ins, one write at a time.

`on_fake.run_stand_ins(cluster)` turns them on for a `FakeCluster` and returns its one `FakeStandIns`, and
`on_fake.stand_ins_of(cluster)` returns that object, or `None` while they are off. It has these members:

- `step()` makes at most one write, and returns who made it, such as "the kubelet". It returns `None` if there is
  nothing to do until an object changes or the clock moves. If the cluster collects garbage at once, the collector's
  writes follow in the same call.
- `due_times()` lists the future times, on the clock's monotonic scale, at which a stand-in has something to do. It is
  up to date once `step()` has returned `None`.
- `has_made(uid)` tells whether a stand-in created the object with that UID, even if the object is gone by now.
- `workloads` is the public handle, with which a test makes Pods unhealthy.

Each stand-in is a function of a `ClusterView` and one object, and returns the next `Change` that the object needs,
or `None`. It is called again when the object, or anything that it read through the view, has changed.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

from kit.objects import Object
from kit.runtime import Clock
from kit.testing.workloads.changes import Change
from kit.testing.workloads.faults import Workloads
from kit.testing.workloads.view import ClusterView


class StandIn(NamedTuple):
    who: str
    next_change: Callable[[ClusterView, Object], Change | None]


class StandIns(ABC):
    """A subclass tells `view` of each change in its cluster, and carries out the writes."""

    def __init__(self, by_kind: Mapping[str, StandIn], clock: Clock, wall_time: Callable[[], float]) -> None:
        self.view = ClusterView(by_kind.keys(), wall_time)
        self.workloads: Workloads = self.view.faults
        self._by_kind = by_kind
        self._clock = clock
        self._soonest = math.inf  # of the view's timers

    @abstractmethod
    def step(self) -> str | None:
        """Bring the view up to date, and make at most one write."""

    def due_times(self) -> list[float]:
        now = self._clock.time()
        return [self._clock.monotonic() + due - now for due in self.view.timers.values() if due > now]

    def _step(self) -> str | None:
        view = self.view
        view.now = self._clock.time()
        view.queue_what_is_due()
        try:
            while view.queue:
                # An object stays first in the queue until it needs nothing more, as in one sync of a real controller.
                obj = view.begin(uid := next(iter(view.queue)))
                if obj is not None:
                    stand_in = self._by_kind[obj["kind"]]
                    if (change := stand_in.next_change(view, obj)) and self._write(change):
                        return change.who or stand_in.who
                del view.queue[uid]
            return None
        finally:
            self._soonest = min(view.timers.values(), default=math.inf)

    @abstractmethod
    def _write(self, change: Change) -> bool:
        """Returns whether anything was written."""
