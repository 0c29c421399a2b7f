"""Records which source keys produce which outputs, and what has been written for each output."""

import logging
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Output:
    """Only the worker that has the output's key changes these fields, except for `wanted`."""

    wanted: dict[str, bytes] = field(default_factory=dict)  # by source key
    written: bytes | None = None  # `None` while a write is on its way, and after one has failed
    version: str = ""  # of the object after the last write that succeeded
    source: str = ""  # the key for which that write was made


class OutputTable:
    """An output stays in the table until nothing produces it and its withdrawal has succeeded."""

    def __init__(self, name: str) -> None:
        self.outputs: dict[str, Output] = {}
        self._name = name
        self._lock = threading.Lock()
        self._produced: dict[str, tuple[str, ...]] = {}

    def record(self, source: str, produced: Mapping[str, bytes]) -> list[str]:
        """Replace what `source` produces. Returns the outputs that need a write, with withdrawals last."""
        due = []
        with self._lock:
            for key, data in produced.items():
                output = self.outputs.get(key) or self.outputs.setdefault(key, Output())
                earlier, output.wanted[source] = output.wanted.get(source), data
                winner = min(output.wanted)
                if earlier is None and len(output.wanted) > 1:
                    loser = source if source != winner else min(output.wanted.keys() - {winner})
                    log.warning("%s: both %s and %s produce %s; the first wins", self._name, winner, loser, key)
                # A worker may be writing the earlier content right now, so a return to the written content is due too.
                if earlier != data or output.wanted[winner] != output.written:
                    due.append(key)
            for key in self._produced.pop(source, ()):
                if key not in produced:
                    del self.outputs[key].wanted[source]
                    due.append(key)
            if produced:
                self._produced[source] = tuple(produced)
        return due

    def produced_by(self, source: str) -> tuple[str, ...]:
        return self._produced.get(source, ())

    def winner(self, key: str) -> tuple[str, bytes] | None:
        """The lowest source key that produces this output, and the content that it produces."""
        with self._lock:
            output = self.outputs.get(key)
            return min(output.wanted.items()) if output and output.wanted else None

    def adopt(self, keys: Iterable[str]) -> None:
        """Add outputs that an earlier process has written, so that they can be withdrawn."""
        with self._lock:
            for key in keys:
                self.outputs.setdefault(key, Output())

    def withdrawn(self, key: str) -> None:
        with self._lock:
            if not self.outputs[key].wanted:
                del self.outputs[key]
