"""What the author of a lifecycle controller writes and chooses."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from kit.lifecycle.dependencies import Identity
from kit.lifecycle.results import ApplyResponse, DeleteResult, VerifyResponse
from kit.objects import Object

POLL = 30


@dataclass(frozen=True)
class ResourceSpec:
    """Copies, made for one call. `dependencies` has the owner too, and goes by `(kind, namespace, name)`.

    `last_applied` is the spec of the last `create` or `update`, or `None` if there was none or it failed.
    """

    instance: Object
    dependencies: Mapping[Identity, Object] = field(default_factory=dict)
    payload: Any = None
    last_applied: Any = None


class ResourceManager(Protocol):
    """Each call may raise, and may be repeated. None writes the Kubernetes object.

    `verify` must find the thing without the payload, which a crash can lose: by a name or a key made from the UID.
    """

    def create(self, spec: ResourceSpec, /) -> ApplyResponse: ...

    def update(self, spec: ResourceSpec, /) -> ApplyResponse: ...

    def verify(self, spec: ResourceSpec, /) -> VerifyResponse: ...

    def delete(self, spec: ResourceSpec, /) -> DeleteResult: ...


@dataclass(frozen=True, kw_only=True)
class ReconcileParameters:
    """In seconds.

    `requeue_after` is the time between polls, for which 0 means 30. The next two are timers, for which 0 means none.
    For `missing_grace` after it has begun to wait for a thing, the handler does not believe that it is missing.
    """

    requeue_after: float = POLL
    requeue_after_success: float = 0
    requeue_after_failure: float = 0
    missing_grace: float = 60

    def __post_init__(self) -> None:
        for name, seconds in vars(self).items():
            if not 0 <= seconds < math.inf:
                raise ValueError(f"{name} must be 0 or more seconds, not {seconds!r}")
        object.__setattr__(self, "requeue_after", self.requeue_after or POLL)
