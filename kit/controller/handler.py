"""What a controller's author writes."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from events import Event, EventRecorder
from kit.controller.keys import Keys
from kit.controller.predicates import Predicate
from kit.controller.read_triggers import ReadTriggers
from kit.informers import Informer
from kit.objects import Kind, Object
from kit.runtime.errors import refuse_async

SUCCESS_SYNCED = "Synced"
"""The reason of the `Synced` Event."""
MESSAGE_RESOURCE_SYNCED = "%s synced successfully"
"""The message of the `Synced` Event."""


@dataclass(frozen=True)
class Result:
    """The outcome of a sync that did not fail.

    `requeue_after` asks for another sync in so many seconds; each sync must ask anew. `event` is recorded in place of
    the `Synced` Event, changed or not; `None` or `False` records nothing.
    """

    changed: bool = False
    requeue_after: float | None = None
    event: Event | bool | None = True

    def __post_init__(self) -> None:
        if self.requeue_after is not None and not self.requeue_after >= 0:
            raise ValueError(f"requeue_after must be 0 or more seconds, not {self.requeue_after!r}")


@dataclass(frozen=True)
class Watch:
    """When an object of `source` is added, changed or deleted, sync the primary objects that `keys` names for it.

    For an update, `keys` is asked about both the old and the new object, unless `predicate` says no.
    """

    source: Kind | Informer
    keys: Callable[[Object], Keys]
    predicate: Predicate | None = None

    def __post_init__(self) -> None:
        refuse_async(self.keys, "a Watch's keys")
        refuse_async(self.predicate, "a Watch's predicate")


@dataclass
class HandlerCore:
    """What a handler gets from its kit. `reads` is `None` until a kit is built around the handler."""

    reads: ReadTriggers | None = None


class ControllerHandler(ABC):
    """Brings one object of one kind to its desired state. Several workers call it at once, never for the same key."""

    # Required. The source of Events, and the field manager of what a sync writes.
    agent_name: str
    # Required. The primary kind.
    kind: Kind
    # Whether the primary informer's resyncs lead to syncs.
    need_periodic_sync: bool = False

    # A kit sets these when it is built, apart from a recorder that the handler has brought.
    recorder: EventRecorder
    informer: Informer

    @functools.cached_property
    def _kit_core(self) -> HandlerCore:
        return HandlerCore()  # made on demand, since a subclass need not call a constructor of ours

    @abstractmethod
    def sync(self, obj: Object, /) -> bool | Result | Awaitable[bool | Result | None] | None:
        """Gets a private copy. `True` means that it changed something, and records a `Synced` Event.

        An error is retried with backoff, unless it is permanent: see `is_transient`. It may be `async def`, and then
        runs on a shared loop, so it must reach the client through `asyncio.to_thread`.
        """

    def custom_resource_instance(self, namespace: str, name: str, /) -> Object | None:
        """The object that a key stands for, or `None` if it is gone. `namespace` is empty if it has none."""
        return self.informer.get(name, namespace=namespace)

    def predicate(self, old: Object, new: Object, /) -> bool:
        """Whether this update of a primary object needs a sync. Adds, deletes and periodic syncs always pass."""
        return True

    def watches(self) -> Iterable[Watch]:
        """Further objects whose changes matter. Called once, when a kit is built."""
        return ()

    def on_controlled_object_update(self, obj: Object, /) -> Keys:
        """Primary objects to sync, besides its owner, when a controlled object is added, changed or deleted.

        From a `sharded` informer, it gets only the object's name and owners.
        """
        return None

    def on_gone(self, namespace: str, name: str, /) -> Awaitable[None] | None:
        """Called in place of `sync` for an object that no longer exists.

        For in-memory state only: it is not called for what was deleted while the process was down.
        """
        return None
