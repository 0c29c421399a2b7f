"""A pipeline's work. A source key runs the function, and an output's key writes, so each has its own retries.

One key is never in two workers, which also keeps two writes of one output apart.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from events import EventRecorder
from kit.controller import Result
from kit.controller.worker import Worker
from kit.informers import Change, Informer
from kit.informers.read_tracker import Reading
from kit.objects import Object
from kit.objects.codec import decode, encode
from kit.objects.object import qualified_name, split_key
from kit.pipeline.engine.initial_sync import InitialSync
from kit.pipeline.engine.output_table import Output, OutputTable
from kit.pipeline.engine.rewrite_backoff import RewriteBackoff
from kit.pipeline.engine.stale_outputs import StaleOutputs
from kit.pipeline.sources.group import SourceGroup
from kit.pipeline.targets.writers import Writer
from kit.pipeline.views.view_store import is_view
from kit.runtime import Clock, PermanentError
from kit.workqueue import WorkQueue

Function = Callable[[Object], Any]

OUTPUT = "target:"  # before an output's key in the queue; alone, it is the sweep's
SHORTLY = 0.05

_CHANGED, _UNCHANGED = Result(changed=True, event=None), Result()


class PipelineWorker(Worker):
    # Known once the pipeline has been opened.
    writer: Writer
    written: Informer  # of the target's kind
    sweep: StaleOutputs
    backoff: RewriteBackoff

    def __init__(
        self,
        name: str,
        queue: WorkQueue,
        recorder: EventRecorder,
        clock: Clock,
        inputs: SourceGroup,
        function: Function,
        initial_sync: InitialSync,
    ) -> None:
        super().__init__(name, queue, recorder, clock)
        self.ledger = OutputTable(name)
        self._inputs = inputs
        self._function = function
        self._initial_sync = initial_sync

    def on_written(self, change: Change) -> None:
        """Anything but the echo of our own write may need a repair."""
        output = self.ledger.outputs.get(change.key)
        if output and not change.resync and (change.type == "deleted" or change._latest.version != output.version):
            self._initial_sync.ask([OUTPUT + change.key])

    def source_of(self, key: str) -> str | None:
        """The source key that a key of either sort works for."""
        if not key.startswith(OUTPUT):
            return key
        winner = self.ledger.winner(key.removeprefix(OUTPUT))
        return winner[0] if winner else None

    def _handle(self, key: str) -> Result | Exception:
        outcome = super()._handle(key)
        self._initial_sync.ended(key, outcome if isinstance(outcome, Exception) else None)
        return outcome

    def _read(self, key: str) -> None:
        """Nothing: the subject of an Event is looked up only when there is an Event."""

    def _sync(self, key: str, _: Object | None) -> Result:
        if key == OUTPUT:
            return self._sweep()
        return self._write(key.removeprefix(OUTPUT)) if key.startswith(OUTPUT) else self._run(key)

    def _run(self, key: str) -> Result:
        obj = self._inputs.read(key)
        with Reading(self._inputs.lookups, key):
            produced = {} if obj is None else self._outputs_of(obj)
        self._initial_sync.ask([OUTPUT + each for each in self.ledger.record(key, produced)], source=key)
        return _UNCHANGED

    def _outputs_of(self, obj: Object) -> dict[str, bytes]:
        returned = self._function(obj)
        several = isinstance(returned, Iterable) and not isinstance(returned, Mapping | str | bytes)
        produced: dict[str, bytes] = {}
        for each in returned if several else [returned]:
            if each is not None:
                output = self.writer.prepare(each)
                if produced.setdefault(output.key, data := encode(output)) != data:
                    raise PermanentError(f"the function returned {output} twice, with different content")
        return produced

    def _write(self, key: str) -> Result:
        output, winner = self.ledger.outputs.get(key), self.ledger.winner(key)
        if output is None:
            return _UNCHANGED
        if winner is None:
            return self._withdraw(key, output)
        source, data = winner
        obj = Object(decode(data))
        if data == output.written:  # a repair
            live = self.written._store.read(key)
            if live is not None and self.writer.still_holds(obj, live):
                return _UNCHANGED
            # The same change may be about to alter what is wanted.
            if wait := SHORTLY if self._queue._has(source) else self.backoff.wait(key, output):
                return Result(requeue_after=wait)
        elif output.written is None and output.version:  # the last write failed, but may have taken effect
            self.writer.refresh(obj)
        output.written = None
        result = self.writer.put(obj)
        output.written, output.version, output.source = data, result.object.resource_version, source
        self.backoff.wrote(key, output, changed=result.changed)
        return _CHANGED if result.changed else _UNCHANGED

    def _withdraw(self, key: str, output: Output) -> Result:
        kind, (namespace, name) = self.writer.resource.kind, split_key(key)
        # An output that takes its own object out of the source is withdrawn, which brings it back in.
        if output.source == f"{qualified_name(kind)} {key}" and (wait := self.backoff.wait(key, output)):
            return Result(requeue_after=wait)
        output.written = None
        # In the cluster, the mark tells whether it is ours. In a view no reply is ever lost, so we know.
        may_be_ours = bool(output.version) or not is_view(kind)
        changed = may_be_ours and self.writer.withdraw(kind.new(name, namespace=namespace))
        output.version = ""
        self.backoff.wrote(key, output, changed=changed)
        self.ledger.withdrawn(key)
        return _CHANGED if changed else _UNCHANGED

    def _sweep(self) -> Result:
        stale = self.sweep.stale()
        if stale is None:
            return Result(requeue_after=StaleOutputs.PERIOD)
        self.ledger.adopt(stale)
        self._initial_sync.ask([OUTPUT + key for key in stale])
        return _UNCHANGED

    def _object_key(self, key: str) -> str:
        return key.removeprefix(OUTPUT) if key.startswith(OUTPUT) else self._inputs.locate(key)[1]

    def _title(self, key: str) -> str:
        if key == OUTPUT:
            return f"{self.writer.resource.kind.name} objects that have lost their source"
        if not key.startswith(OUTPUT):
            return self._inputs.title(key)
        source = self.source_of(key)
        return f"{self.writer.resource.kind.name} {key.removeprefix(OUTPUT)}" + (f", from {source}" if source else "")

    def _subject(self, key: str, read: Object | None) -> Object | None:
        source = self.source_of(key)
        return self._inputs.cached(source) if source and self._inputs.native(source) else None
