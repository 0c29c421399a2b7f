"""Slows down the rewriting of an output that someone else reverts at once, which would otherwise be a hot loop."""

import logging
import threading
from collections import OrderedDict

from kit.pipeline.engine.output_table import Output
from kit.runtime import Clock
from kit.runtime.backoff import doubling

log = logging.getLogger(__name__)

AT_ONCE = 1.0
FREE_ROUNDS = 5
WAITS = (1.0, 60.0)
REMEMBERED = 10_000


class RewriteBackoff:
    """It counts rounds. In a round, our write is reverted within `AT_ONCE` seconds, and we write it again.

    A write that lasts longer resets the count.
    """

    def __init__(self, kind_name: str, clock: Clock) -> None:
        self._kind_name = kind_name
        self._clock = clock
        self._lock = threading.Lock()
        self._rounds: OrderedDict[str, int] = OrderedDict()  # not in the output table, which forgets withdrawn outputs

    def wait(self, key: str, output: Output) -> float:
        """Seconds to wait before rewriting an output that someone else may have reverted."""
        now = self._clock.monotonic()
        if output.doubted_at is None:
            output.doubted_at = now
        beyond = self._rounds.get(key, 0) - FREE_ROUNDS
        if beyond < 0 or output.doubted_at - output.changed_at >= AT_ONCE:
            return 0
        return max(output.changed_at + doubling(*WAITS, beyond) - now, 0)

    def wrote(self, key: str, output: Output, *, changed: bool) -> None:
        if changed and output.doubted_at is not None:
            with self._lock:
                rounds = self._rounds.pop(key, 0) + 1
                if output.doubted_at - output.changed_at < AT_ONCE:
                    self._rounds[key] = rounds
                    if rounds == FREE_ROUNDS:
                        message = "what is written to %s %s keeps being undone at once, so writes now wait ever longer"
                        log.warning(message, self._kind_name, key)
                if len(self._rounds) > REMEMBERED:
                    self._rounds.popitem(last=False)
        output.doubted_at = None
        if changed:
            output.changed_at = self._clock.monotonic()
