"""What a source asks for, and what a target takes."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from kit.controller import Result
from kit.objects import Kind
from kit.objects.object import join_key, split_key
from kit.workqueue import WorkQueue


class DeltaType(StrEnum):
    ADDED = "Added"
    UPDATED = "Updated"
    DELETED = "Deleted"


class Delta(NamedTuple):
    type: DeltaType
    object: Mapping[str, Any]


class Request(NamedTuple):
    """`namespace` is empty for an object that has none."""

    namespace: str
    name: str
    event_type: DeltaType
    kind: Kind

    @property
    def key(self) -> str:
        """As it stands in a queue, with no event type: a retried delete can then never overtake a later add."""
        return f"{key_prefix(self.kind)} {join_key(self.namespace, self.name)}"

    def __str__(self) -> str:
        return f"{self.event_type} {self.key}"


Reconciler = Callable[[Request], bool | Result | None]


def key_prefix(kind: Kind) -> str:
    """`Pod` or `Deployment.apps`."""
    return f"{kind.name}.{kind.group}".removesuffix(".")


class Keyed(Protocol):
    """An `Object`, or an informer's `Change`."""

    @property
    def key(self) -> str: ...


class EventHandler:
    """Each method puts the key of a request in the queue, and returns that request."""

    def __init__(self, queue: WorkQueue, kind: Kind) -> None:
        self._queue = queue
        self._kind = kind

    def create(self, obj: Keyed, *, background: bool = False) -> Request:
        return self._ask(obj, DeltaType.ADDED, background)

    def update(self, old: Keyed, new: Keyed, *, background: bool = False) -> Request:
        return self._ask(new, DeltaType.UPDATED, background)

    def delete(self, obj: Keyed) -> Request:
        return self._ask(obj, DeltaType.DELETED, False)

    def generic(self, obj: Keyed) -> None:
        """An event that is no change asks for nothing."""

    def _ask(self, obj: Keyed, event_type: DeltaType, background: bool) -> Request:
        request = Request(*split_key(obj.key), event_type, self._kind)
        self._queue.add(request.key, background=background)
        return request
