"""Finds the outputs whose source object was deleted while the controller was not running."""

import logging
from collections.abc import Callable

from kit.informers.shared_informer import SharedInformer
from kit.pipeline.engine.output_table import OutputTable
from kit.pipeline.targets.writers import Writer
from kit.pipeline.views.readiness import ViewParticipant, are_idle
from kit.runtime import shortened

log = logging.getLogger(__name__)


class StaleOutputs:
    """It waits while the function has never returned for some object, here or in an upstream pipeline.

    Until then, an output that nothing seems to produce might belong to that object.
    """

    PERIOD = 30.0  # between attempts

    def __init__(
        self,
        written: SharedInformer,
        writer: Writer,
        table: OutputTable,
        participant: ViewParticipant,
        version: Callable[[], int],
    ) -> None:
        self._written = written
        self._writer = writer
        self._table = table
        self._participant = participant
        self._version = version
        self._reported: list[str] = []

    def find(self) -> list[str] | None:
        """The keys of our outputs that nothing produces. `None` if there are some, but it is too early to be sure."""
        upstream = self._participant.upstream()
        gaps = [gap for each in [self._participant, *upstream] for gap in each.gaps()]
        # If an object succeeded only late, its output must first reach this pipeline and pass through its function.
        is_late = self._reported or any(each.had_gaps for each in upstream)
        may_tell = not gaps and (not is_late or self._is_all_idle(upstream))
        records = (each for each in self._written.store.records() if each.key not in self._table.outputs)
        stale = [each.key for each in records if self._writer.has_marked(each.decode())]
        if may_tell or not stale:
            return stale
        if gaps and gaps != self._reported:
            self._reported = gaps
            log.warning(
                "%s: nothing seems to produce %s, but nothing is withdrawn until there is a result for %s",
                self._participant.name,
                shortened(", ".join(stale), 200),
                shortened(", ".join(gaps), 200),
            )
        return None

    def _is_all_idle(self, upstream: list[ViewParticipant]) -> bool:
        before = self._version()
        return are_idle(upstream, self._version) and self._participant.load() == 1 and self._version() == before
