"""A pipeline's start: run the function for every object, only then write, and then count as filled."""

import threading
from collections.abc import Callable, Collection, Iterable

from kit.objects import Kind
from kit.pipeline.sources.group import SourceGroup
from kit.pipeline.views.readiness import ViewParticipant
from kit.runtime import Clock, is_transient
from kit.runtime.errors import is_expected
from kit.workqueue import WorkQueue

# For so many seconds, a key whose error says that it will pass keeps the view from counting as filled.
PATIENCE = 10.0


class InitialSync(ViewParticipant):
    """Writes are held back because a lower key may yet produce the same output, and a restart must change nothing."""

    def __init__(
        self,
        name: str,
        everyone: list[ViewParticipant],
        writes: Callable[[], Kind | None],
        inputs: SourceGroup,
        queue: WorkQueue,
        clock: Clock,
    ) -> None:
        super().__init__(name, everyone, reads=inputs.views, writes=writes)
        self._inputs = inputs
        self._queue = queue
        self._clock = clock
        self._lock = threading.Lock()
        self._untried: set[str] = set()  # source keys
        self._unknown: set[str] = set()  # source keys for which the function has never returned
        self._pending: set[str] = set()  # keys of either sort that stand between it and `filled`
        self._held: dict[str, None] | None = {}
        self._failing_since: dict[str, float] = {}

    def begin(self, last: Iterable[str]) -> None:
        """`last` is queued once every object has been tried."""
        with self._lock:
            initial, self._inputs.initial = self._inputs.initial, set()
            self._untried, self._unknown, self._pending = set(initial), set(initial), initial
            self._held = dict.fromkeys(last)
            self._advance()

    def ask(self, keys: list[str], *, source: str | None = None) -> None:
        """For writes, which wait if it is too early. `source` is the key whose function has just returned."""
        if self.filled and source not in self._unknown:
            for key in keys:
                self._queue.add(key)
            return
        with self._lock:
            if source in self._pending or source in self._unknown:
                self._pending.update(() if self.filled else keys)
            if self._held is not None:
                self._held.update(dict.fromkeys(keys))
            else:
                for key in keys:
                    self._queue.add(key)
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
        return sorted([*self._unknown.copy(), *self._inputs.unreadable()])

    def load(self) -> int:
        self._inputs.catch_up()
        return self._queue._load()

    def filters(self) -> set[tuple[str, ...]]:
        return self._inputs.filters()

    def drivers(self) -> Collection[Kind]:
        return self._inputs.views(with_lookups=False)

    def _advance(self) -> None:
        if self._untried or self.filled:
            return
        if self._held is not None:
            held, self._held = self._held, None
            self._pending.update(held)
            for key in held:
                self._queue.add(key, background=True)
        if not self._pending:
            self.finish()
