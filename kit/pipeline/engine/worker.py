"""A pipeline's worker. Its queue holds two sorts of keys, so that each step is retried on its own.

A source object's key runs the function. An output's key writes that output. One key is never in two workers, so two
writes of one output never overlap.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from events import Event, EventRecorder
from kit.client import ApplyOutcome, Client
from kit.client.witness import current_witness
from kit.controller import Result
from kit.controller.sync_witness import SyncWitness
from kit.controller.worker import Worker
from kit.informers import Change
from kit.informers.shared_informer import SharedInformer
from kit.objects import Object
from kit.objects.codec import decode, encode
from kit.objects.object import qualified_name, split_key
from kit.pipeline.engine.initial_sync import InitialSync
from kit.pipeline.engine.output_table import Output, OutputTable
from kit.pipeline.engine.stale_outputs import StaleOutputs
from kit.pipeline.sources.group import SourceGroup
from kit.pipeline.targets.writers import Writer
from kit.runtime import PermanentError
from kit.runtime.facade import core_of
from kit.workqueue.queue import InspectableQueue

Function = Callable[[Object], Any]

# The prefix of an output's key in the queue. With nothing after it, it is the key of the search for stale outputs.
OUTPUT = "target:"
SHORTLY = 0.05

_CHANGED, _UNCHANGED = Result(changed=True, event=None), Result()
_SINGLE = (dict, Mapping, str, bytes)  # these can be iterated, but are not several outputs


class PipelineWorker(Worker):
    _queue: InspectableQueue
    # These are set when the pipeline is opened.
    writer: Writer
    written: SharedInformer  # of the target's kind
    stale_outputs: StaleOutputs

    def __init__(
        self,
        name: str,
        queue: InspectableQueue,
        recorder: EventRecorder,
        client: Client,
        sources: SourceGroup,
        function: Function,
        initial_sync: InitialSync,
    ) -> None:
        super().__init__(name, queue, recorder, client)
        self.table = OutputTable(name)
        self._sources = sources
        self._function = function
        self._initial_sync = initial_sync

    def on_written(self, change: Change) -> None:
        """An output has changed. Unless that was our own write, the output may need to be repaired."""
        output = self.table.outputs.get(change.key)
        is_our_write = output and "" != core_of(change).version == output.version and change.type != "deleted"
        if output and not is_our_write and not change.resync:
            self._initial_sync.ask([OUTPUT + change.key], change=change)

    def source_of(self, key: str) -> str | None:
        """The key of the source object behind this key. For a source object's key, that is the key itself."""
        if not key.startswith(OUTPUT):
            return key
        winner = self.table.winner(key.removeprefix(OUTPUT))
        return winner[0] if winner else None

    def _handle(self, key: str, witness: SyncWitness) -> Result | Exception:
        outcome = super()._handle(key, witness)
        self._initial_sync.ended(key, outcome if isinstance(outcome, Exception) else None)
        return outcome

    def _read(self, key: str) -> None:
        """It reads nothing here. The subject of an Event is looked up only when there is an Event."""

    def _sync(self, key: str, _: Object | None) -> Result:
        if key == OUTPUT:
            return self._withdraw_stale()
        return self._write(key.removeprefix(OUTPUT)) if key.startswith(OUTPUT) else self._run(key)

    def _run(self, key: str) -> Result:
        obj = self._sources.read(key)
        produced = self._sources.tracking_reads(key, lambda: {} if obj is None else self._outputs_of(obj))
        self._initial_sync.ask([OUTPUT + each for each in self.table.record(key, produced)], source=key)
        return _UNCHANGED

    def _outputs_of(self, obj: Object) -> dict[str, bytes]:
        returned = self._function(obj)
        several = not isinstance(returned, _SINGLE) and isinstance(returned, Iterable)
        produced: dict[str, bytes] = {}
        for each in returned if several else [returned]:
            if each is not None:
                output = self.writer.prepare(each)
                if produced.setdefault(output.key, data := encode(output)) != data:
                    raise PermanentError(f"the function returned {output} twice, with different content")
        return produced

    def _write(self, key: str) -> Result:
        output, winner = self.table.outputs.get(key), self.table.winner(key)
        if output is None:
            return _UNCHANGED
        if winner is None:
            return self._withdraw(key, output)
        source, data = winner
        obj = Object(decode(data))
        if data == output.written:  # a repair
            live = self.written.store.read(key)
            if live is not None and self.writer.still_holds(obj, live):
                return _UNCHANGED
            # If the source is queued too, the same change may be about to alter the output, so let that run first.
            if wait := SHORTLY if self._queue.has(source) else self.fights.wait(OUTPUT + key):
                return Result(requeue_after=wait)
        elif output.written is None and output.version:  # the last write failed, but may have taken effect
            self.writer.refresh(obj)
        output.written = None
        result = self._put_in_view(key, obj) if self.writer.is_of_view else self.writer.put(obj)
        output.written, output.version, output.source = data, result.object.resource_version, source
        return _CHANGED if result.changed else _UNCHANGED

    def _put_in_view(self, key: str, obj: Object) -> ApplyOutcome:
        """The client tells the witness of its own writes, but a view is not written through the client."""
        witness = current_witness.get()
        on_reply = witness.writing(obj, lambda: self.written.store.read(key)) if witness else None
        result = self.writer.put(obj)
        if on_reply and result.changed:
            on_reply(result.object, result.operation == "created")
        return result

    def _withdraw(self, key: str, output: Output) -> Result:
        kind, (namespace, name) = self.writer.resource.kind, split_key(key)
        obj = kind.new(name, namespace=namespace)
        # An output can take its own source object out of the selector. Withdrawing it brings the object back.
        is_own_source = output.source == f"{qualified_name(kind)} {key}"
        if is_own_source and (wait := self.fights.wait(OUTPUT + key)):
            return Result(requeue_after=wait)
        output.written = None
        # In the cluster, the label or field manager shows whether it is ours. A view never loses a reply.
        may_be_ours = bool(output.version) or not self.writer.is_of_view
        changed = may_be_ours and self.writer.withdraw(obj)
        output.version = ""
        if changed and (witness := current_witness.get()):
            witness.deleting(obj)  # so that the next write does not count as a round of a fight
        if changed and is_own_source:
            self._count_round_with_itself(OUTPUT + key, obj)
        self.table.withdrawn(key)
        return _CHANGED if changed else _UNCHANGED

    def _count_round_with_itself(self, key: str, obj: Object) -> None:
        if (history := self.fights.writing(key, "withdrawal")) and self.fights.wrote(history, None, obj):
            message = f"the output takes {obj} out of its own source, so it is written and withdrawn in turn"
            self.warn(key, None, Event("Warning", "FieldFight", message))

    def _withdraw_stale(self) -> Result:
        stale = self.stale_outputs.find()
        if stale is None:
            return Result(requeue_after=StaleOutputs.PERIOD)
        self.table.adopt(stale)
        self._initial_sync.ask([OUTPUT + key for key in stale])
        return _UNCHANGED

    def object_key(self, key: str) -> str:
        return key.removeprefix(OUTPUT) if key.startswith(OUTPUT) else self._sources.locate(key)[1]

    def title(self, key: str) -> str:
        if key == OUTPUT:
            return f"{self.writer.resource.kind.name} objects that have lost their source"
        if not key.startswith(OUTPUT):
            return self._sources.title(key)
        source = self.source_of(key)
        return f"{self.writer.resource.kind.name} {key.removeprefix(OUTPUT)}" + (f", from {source}" if source else "")

    def _subject(self, key: str, read: Object | None) -> Object | None:
        source = self.source_of(key)
        return self._sources.cached(source) if source and self._sources.native(source) else None
