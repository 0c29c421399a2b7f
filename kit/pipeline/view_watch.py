"""The changes of one view, waiting until they are asked for."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Self

from kit.client import WatchEvent
from kit.informers.record import Record
from kit.pipeline.query import Query

# Before and after. For a deletion, `None` comes after the last state.
Step = tuple[Record | None, Record | None]


class ViewWatch:
    """`poll` never waits; iterating does, until `close`. Unread events pile up, so close it when you are done."""

    def __init__(self, query: Query, existing: Iterable[Record], on_close: Callable[["ViewWatch"], None]) -> None:
        self.ended = False
        self._query = query
        self._steps: deque[Step] = deque((None, record) for record in existing)
        self._arrived = threading.Event()
        self._on_close = on_close
        self._on_offer: Callable[[], None] | None = None

    def poll(self) -> WatchEvent | None:
        """An object that enters the selection is `ADDED`, and one that leaves it is `DELETED`."""
        old, new = self._next() or (None, None)
        if new is not None:
            return WatchEvent("ADDED" if old is None else "MODIFIED", new.decode())
        return None if old is None else WatchEvent("DELETED", old.decode())

    def close(self) -> None:
        """From any thread."""
        self._on_close(self)
        self.ended = True
        self._arrived.set()

    def __iter__(self) -> Iterator[WatchEvent]:
        while not self.ended:
            if event := self.poll():
                yield event
            else:
                self._wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _offer(self, step: Step) -> None:
        """Called inside a write, so it only takes note."""
        self._steps.append(step)
        if not self._arrived.is_set():
            self._arrived.set()
        if self._on_offer is not None:
            self._on_offer()

    def _next(self) -> Step | None:
        while self._steps and not self.ended:
            step = self._steps.popleft()
            if self._query.is_everything:
                return step
            old, new = (each if each and self._query.matches(each.decode()) else None for each in step)
            if old or new:
                return old, new
        return None

    def _wait(self) -> None:
        self._arrived.clear()
        if not (self._steps or self.ended):
            self._arrived.wait()
