"""A pipeline's start. It runs the function for every object, then writes the outputs, and then counts as filled."""

import threading
from collections.abc import Callable, Collection, Iterable

from kit.controller.records.causes import queue_for, queue_for_change
from kit.informers import Change
from kit.objects import Kind
from kit.pipeline.sources.group import SourceGroup
from kit.pipeline.views.readiness import ViewParticipant
from kit.runtime import Clock, is_transient
from kit.runtime.errors import is_expected
from kit.workqueue.queue import InspectableQueue

# A key that fails with a transient error is retried for this many seconds before the view counts as filled without it.
PATIENCE = 10.0


class InitialSync(ViewParticipant):
    """It holds writes back until every object has been tried.

    When two objects produce the same output, the lower key wins. Writing earlier could let the other key win for a
    moment, and a restart must change nothing.
    """

    def __init__(
        self,
        name: str,
        everyone: list[ViewParticipant],
        writes: Callable[[], Kind | None],
        sources: SourceGroup,
        queue: InspectableQueue,
        clock: Clock,
    ) -> None:
        super().__init__(name, everyone, reads=sources.views, writes=writes)
        self._sources = sources
        self._queue = queue
        self._clock = clock
        self._lock = threading.Lock()
        self._untried: set[str] = set()  # source keys
        self._unknown: set[str] = set()  # source keys for which the function has never returned
        self._pending: set[str] = set()  # the source and output keys that must end before it is `filled`
        self._held: dict[str, None] | None = {}
        self._failing_since: dict[str, float] = {}

    def begin(self, last: Iterable[str]) -> None:
        """The keys in `last` are queued once every object has been tried."""
        with self._lock:
            initial, self._sources.initial = self._sources.initial, set()
            self._untried, self._unknown, self._pending = set(initial), set(initial), initial
            self._held = dict.fromkeys(last)
            self._advance()

    def ask(self, keys: list[str], *, source: str | None = None, change: Change | None = None) -> None:
        """Queue these writes, or hold them if it is too early.

        `source` is the key whose function has just returned, and `change` is that of an output which may need a repair.
        """
        if self.filled and source not in self._unknown:
            for key in keys:
                self._queue_write(key, change)
            return
        with self._lock:
            if source in self._pending or source in self._unknown:
                self._pending.update(() if self.filled else keys)
            if self._held is not None:
                self._held.update(dict.fromkeys(keys))
            else:
                for key in keys:
                    self._queue_write(key, change)
            self._unknown.discard(source or "")

    def ended(self, key: str, error: Exception | None) -> None:
        if self.filled:
            return
        with self._lock:
            self._untried.discard(key)
            now = self._clock.monotonic()
            will_pass = error is not None and is_expected(error) and is_transient(error)
            if not (will_pass and now - self._failing_since.setdefault(key, now) < PATIENCE):
                self._pending.discard(key)
            self._advance()

    def gaps(self) -> list[str]:
        return sorted([*self._unknown.copy(), *self._sources.unreadable()])

    def load(self) -> int:
        self._sources.catch_up()
        return self._queue.load()

    def filters(self) -> set[tuple[str, ...]]:
        return self._sources.filters()

    def drivers(self) -> Collection[Kind]:
        return self._sources.views(with_lookups=False)

    def _queue_write(self, key: str, change: Change | None) -> None:
        if change is None or change.initial:
            queue_for(self._queue, key, "source" if change is None else "start-up")
        else:
            queue_for_change(self._queue, key, change)

    def _advance(self) -> None:
        if self._untried or self.filled:
            return
        if self._held is not None:
            held, self._held = self._held, None
            self._pending.update(held)
            for key in held:
                queue_for(self._queue, key, "start-up", background=True)
        if not self._pending:
            self.finish()
