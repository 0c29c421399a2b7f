"""A watch of one view. Its changes wait in a queue until they are read."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Self

from kit.client import WatchEvent
from kit.informers.query import Query
from kit.informers.record import Record
from kit.runtime.facade import CoreAttribute

# An object before and after a write. The first is `None` for a creation, and the second for a deletion.
Transition = tuple[Record | None, Record | None]


class ViewFeed:
    """The queue behind a `ViewWatch` or a view's informer."""

    def __init__(self, query: Query, existing: Iterable[Record], on_close: Callable[["ViewFeed"], None]) -> None:
        self.ended = False
        self.on_offer: Callable[[], None] | None = None
        self.waiting: deque[Transition] = deque((None, record) for record in existing)
        self._query = query
        self._arrived = threading.Event()
        self._on_close = on_close

    def offer(self, transition: Transition) -> None:
        """It is called inside a write, so it only queues the change."""
        self.waiting.append(transition)
        if not self._arrived.is_set():
            self._arrived.set()
        if self.on_offer is not None:
            self.on_offer()

    def take(self) -> Transition | None:
        """The next change that the query selects. A state that the query does not select is given as `None`."""
        while self.waiting and not self.ended:
            transition = self.waiting.popleft()
            if self._query.is_everything:
                return transition
            old, new = (each if each and self._query.matches(each.decode()) else None for each in transition)
            if old or new:
                return old, new
        return None

    def wait(self) -> None:
        """Until a change is queued, or the feed is closed."""
        self._arrived.clear()
        if not (self.waiting or self.ended):
            self._arrived.wait()

    def close(self) -> None:
        self._on_close(self)
        self.ended = True
        self._arrived.set()


class ViewWatch:
    """`poll` never waits, but iterating waits until `close`. Unread events pile up, so close it when you are done."""

    ended = CoreAttribute[bool]()

    def __init__(self, feed: ViewFeed) -> None:
        self._kit_core = feed

    def poll(self) -> WatchEvent | None:
        """An object that enters the selection is `ADDED`, and an object that leaves it is `DELETED`."""
        old, new = self._kit_core.take() or (None, None)
        if new is not None:
            return WatchEvent("ADDED" if old is None else "MODIFIED", new.decode())
        return None if old is None else WatchEvent("DELETED", old.decode())

    def close(self) -> None:
        """Any thread may call it."""
        self._kit_core.close()

    def __iter__(self) -> Iterator[WatchEvent]:
        while not self.ended:
            if event := self.poll():
                yield event
            else:
                self._kit_core.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
