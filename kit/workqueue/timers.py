"""One deadline for each key."""

import heapq
import itertools
from collections.abc import Iterator
from typing import NamedTuple


class Timer(NamedTuple):
    due: float
    order: int
    key: str
    background: bool


class Timers:
    """Not thread-safe."""

    def __init__(self) -> None:
        # `_set` is the truth. The heap also holds timers that were cancelled or replaced, and skips them.
        self._set: dict[str, Timer] = {}
        self._heap: list[Timer] = []
        self._order = itertools.count()

    def set(self, key: str, due: float, background: bool) -> None:
        """If the key has a timer, the sooner time and the higher priority win."""
        if earlier := self._set.get(key):
            due, background = min(due, earlier.due), background and earlier.background
        self._set[key] = timer = Timer(due, next(self._order), key, background)
        heapq.heappush(self._heap, timer)
        if len(self._heap) > 2 * len(self._set) + 64:
            self._heap = sorted(self._set.values())

    def cancel(self, key: str) -> None:
        self._set.pop(key, None)

    def next_due(self) -> float | None:
        while self._heap and self._set.get(self._heap[0].key) is not self._heap[0]:
            heapq.heappop(self._heap)
        return self._heap[0].due if self._heap else None

    def due_at(self, key: str) -> float | None:
        return timer.due if (timer := self._set.get(key)) else None

    def due_times(self) -> list[float]:
        return [timer.due for timer in self._set.values()]

    def take_due(self, now: float) -> Iterator[Timer]:
        while (due := self.next_due()) is not None and due <= now:
            yield self._set.pop(heapq.heappop(self._heap).key)
