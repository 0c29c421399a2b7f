"""What a source asks for, and what a target takes."""

from collections.abc import Awaitable, Callable, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from kit.controller import Result
from kit.objects import Kind
from kit.objects.object import join_key, qualified_name


class DeltaType(StrEnum):
    """Equal to the `type` of an informer's `Change`."""

    ADDED = "added"
    UPDATED = "updated"
    DELETED = "deleted"


class Delta(NamedTuple):
    """One change for a `Target` to write: an object, and whether it was added, updated or deleted."""

    type: DeltaType
    object: Mapping[str, Any]


class SourceRequest(NamedTuple):
    """`namespace` is empty for an object that has none."""

    namespace: str
    name: str
    event_type: DeltaType
    kind: Kind

    def __str__(self) -> str:
        return f"{self.event_type} {qualified_name(self.kind)} {join_key(self.namespace, self.name)}"


Reconciler = Callable[[SourceRequest], bool | Result | Awaitable[bool | Result | None] | None]
