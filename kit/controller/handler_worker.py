"""The worker of a `ControllerKit`. A key stands for one object of the handler's kind."""

import logging

from events import EventRecorder
from kit.client import Client
from kit.controller.handler import ControllerHandler
from kit.controller.triggers import EVERY_KEY, Triggers
from kit.controller.worker import Worker
from kit.informers.read_tracker import ReadTracker
from kit.informers.sharded_reads import synced_object
from kit.objects import Kind, Object
from kit.objects.object import split_key
from kit.runtime.facade import core_of
from kit.workqueue.queue import InspectableQueue

log = logging.getLogger(__name__)


class HandlerWorker(Worker):
    def __init__(
        self,
        handler: ControllerHandler,
        queue: InspectableQueue,
        recorder: EventRecorder,
        client: Client,
        triggers: Triggers,
        reads: ReadTracker,
    ) -> None:
        super().__init__(handler.agent_name, queue, recorder, client)
        self._handler = handler
        self._cache = core_of(handler.informer).store
        self._triggers = triggers
        self.fights = triggers.fights
        self._reads = reads
        self._child_kinds: dict[Kind, bool] = {}  # each with whether it has been reported as not watched

    def process(self, key: str) -> Exception | None:
        if key == EVERY_KEY:
            self._triggers.queue_every_key()
        elif "/" in key and not self._cache.resource.namespaced:
            # Two spellings of one key would let two workers have the same object.
            self._queue.add(split_key(key)[1])
        else:
            return super().process(key)
        self._queue.done(key)
        return None

    def is_gone(self, key: str) -> bool:
        return not self._cache.is_elsewhere(key) and self._cache.uid_of(key) is None and self._read(key) is None

    def tell_gone(self, key: str) -> None:
        """Call the handler's `on_gone`, without the retries and metrics of a sync."""
        with self.active.track(key):
            self._sync(key, None)

    def applied_child(self, child: Object, *, created: bool) -> None:
        reported = self._child_kinds.get(kind := child.kind)
        if reported or (reported is not None and not created) or self._handler.need_periodic_sync:
            return
        self._child_kinds[kind] = not self._triggers.follows(child)
        if self._child_kinds[kind]:
            log.warning(
                "%s applies %s but does not watch it, so nothing repairs it when it is changed or deleted. Add "
                "Kind(%r, %r), or an informer that selects the object, to the ControllerKit's controlled_informers",
                *(self._handler.agent_name, child, kind.api_version, kind.name),
            )

    def _read(self, key: str) -> Object | None:
        return self._handler.custom_resource_instance(*split_key(key))

    def _sync(self, key: str, obj: Object | None) -> object:
        if obj is not None:
            token = synced_object.set((self._handler.kind, obj))
            try:
                return self.awaited(self._handler.sync(obj))
            finally:
                synced_object.reset(token)
        self._reads.forget(key)
        self.awaited(self._handler.on_gone(*split_key(key)))
        if left := self._triggers.left_behind.check(key):
            self.warn(key, *left)
        return None

    def title(self, key: str) -> str:
        return f"{self._handler.kind.name} {key}"

    def _subject(self, key: str, read: Object | None) -> Object:
        namespace, name = split_key(key)
        return read or self._cache.read(key) or self._handler.kind.new(name, namespace=namespace)
