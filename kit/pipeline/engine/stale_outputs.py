"""Finds the outputs whose source vanished while no process was running."""

import logging
from collections.abc import Callable

from kit.informers import Informer
from kit.pipeline.engine.output_table import OutputTable
from kit.pipeline.targets.writers import Writer
from kit.pipeline.views.readiness import ViewParticipant, are_idle
from kit.runtime import shortened

log = logging.getLogger(__name__)


class StaleOutputs:
    """While the function has never returned for some object, here or upstream, any output might be that object's."""

    PERIOD = 30.0  # between attempts

    def __init__(
        self,
        written: Informer,
        writer: Writer,
        ledger: OutputTable,
        filling: ViewParticipant,
        version: Callable[[], int],
    ) -> None:
        self._written = written
        self._writer = writer
        self._ledger = ledger
        self._filling = filling
        self._version = version
        self._reported: list[str] = []

    def stale(self) -> list[str] | None:
        """The keys of marked objects that nothing produces. `None` if there are some, but it is too early to tell."""
        upstream = self._filling.upstream()
        gaps = [gap for each in [self._filling, *upstream] for gap in each.gaps()]
        # An output that came late must have reached this pipeline, and have been through its function.
        is_late = self._reported or any(each.had_gaps for each in upstream)
        may_tell = not gaps and (not is_late or self._is_at_rest(upstream))
        records = (each for each in self._written._store.records() if each.key not in self._ledger.outputs)
        stale = [each.key for each in records if self._writer.has_marked(each.decode())]
        if may_tell or not stale:
            return stale
        if gaps and gaps != self._reported:
            self._reported = gaps
            log.warning(
                "%s: nothing seems to produce %s, but nothing is withdrawn until there is a result for %s",
                self._filling.name,
                shortened(", ".join(stale), 200),
                shortened(", ".join(gaps), 200),
            )
        return None

    def _is_at_rest(self, upstream: list[ViewParticipant]) -> bool:
        before = self._version()
        return are_idle(upstream, self._version) and self._filling.load() == 1 and self._version() == before
