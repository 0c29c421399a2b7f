"""Informers, a work queue, workers and an Event recorder around one handler."""

from collections.abc import Iterable

from kit.client import Client
from kit.controller.base import Kit
from kit.controller.core import KitCore
from kit.controller.event_loop import EventLoop
from kit.controller.handler import ControllerHandler
from kit.controller.handler_worker import HandlerWorker
from kit.controller.keys import Keys, as_keys
from kit.controller.read_triggers import ReadTriggers
from kit.controller.triggers import Triggers
from kit.informers import Informer
from kit.informers.shared_informer import SharedInformer
from kit.objects import Kind
from kit.runtime.errors import refuse_async
from kit.runtime.facade import core_of
from kit.workqueue import RateLimiter

FIELD_MANAGER_LENGTH = 128


class ControllerKit(Kit):
    """Syncs an object when it changes, when something that it controls changes, and when a retry or period is due.

    `informer` holds the handler's kind. A change in one of `controlled_informers` syncs the object's controller;
    a `Kind` there stands for the factory's plain informer of it. That informer is `sharded` if `informer` is,
    unless the handler has an `on_controlled_object_update`.
    """

    def __init__(
        self,
        handler: ControllerHandler,
        client: Client,
        informer: Informer,
        controlled_informers: Iterable[Informer | Kind] = (),
        *,
        rate_limiter: RateLimiter | None = None,
    ) -> None:
        _check(handler, informer)
        super().__init__(ControllerCore(handler, client, informer, controlled_informers, rate_limiter))
        self.handler = handler

    def enqueue(self, key: Keys) -> None:
        """Ask for a sync, from any thread: of `"namespace/name"`, `(namespace, name)`, an object, or several."""
        for each in as_keys(key):
            self._kit_core.queue.add(each)


class ControllerCore(KitCore):
    public_class = "ControllerKit"
    subscriptions: Triggers
    worker: HandlerWorker

    def __init__(
        self,
        handler: ControllerHandler,
        client: Client,
        informer: Informer,
        controlled: Iterable[Informer | Kind],
        rate_limiter: RateLimiter | None,
    ) -> None:
        super().__init__(handler.agent_name, client, rate_limiter)
        self._kind = handler.kind
        handler.informer = informer
        had_a_kit = core_of(handler).reads is not None
        if had_a_kit or not hasattr(handler, "recorder"):
            handler.recorder = self.event_recorder
        self.subscriptions = triggers = Triggers(handler, self.queue, informer, controlled)
        core_of(handler).reads = reads = ReadTriggers(triggers, triggers.wake)
        self.read_tracker = reads.tracker
        self.worker = HandlerWorker(handler, self.queue, self.event_recorder, client, triggers, reads.tracker)
        self.worker.event_loop = core_of(informer.factory).singleton(EventLoop)
        self.factories = list(triggers.factories)

    @property
    def primary_kinds(self) -> list[Kind]:
        return [self._kind]

    def works_for(self, key: str) -> tuple[Kind, str]:
        return self._kind, key

    def primary_informers(self) -> list[SharedInformer]:
        return self.subscriptions.informers()[:1]

    def keys_for(self, kind: Kind, key: str) -> list[str]:
        return [key]


def _check(handler: ControllerHandler, informer: Informer) -> None:
    if not isinstance(handler, ControllerHandler):
        raise TypeError(f"the handler must be an instance of a ControllerHandler subclass, not {handler!r}")
    title, name = type(handler).__name__, getattr(handler, "agent_name", None)
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name.encode()) <= FIELD_MANAGER_LENGTH):
        raise ValueError(f"{title}.agent_name must be 1 to {FIELD_MANAGER_LENGTH} printable characters")
    if not isinstance(getattr(handler, "kind", None), Kind):
        raise ValueError(f"{title}.kind must be a Kind, such as Kind('example.com/v1', 'Widget')")
    for hook in ("custom_resource_instance", "predicate", "watches", "on_controlled_object_update"):
        refuse_async(getattr(handler, hook), f"{title}.{hook}")
    if informer.kind != handler.kind:
        raise ValueError(f"{title} syncs {handler.kind}, but its informer holds {informer.kind}")
    if handler.need_periodic_sync and not informer.resync_period:
        raise ValueError(
            f"{title}.need_periodic_sync is set, but neither its informer nor the factory has a resync_period"
        )
