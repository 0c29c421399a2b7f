"""The user in a run: the scenario's steps, and deleting an object to make it again."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from typing import Any

from kit.client import Client, Request, Response
from kit.objects import Object, without_nulls
from kit.runtime.facade import core_of
from kit.testing.calls import Call
from kit.testing.fake import ownership
from kit.testing.fake.cluster import FakeCluster
from kit.testing.fake.pods import PodAnswers
from kit.testing.fake.storage import Stored
from kit.testing.interceptor import Interceptor, Send
from kit.testing.scene import USER, Scene
from kit.testing.workloads.faults import Workloads
from kit.testing.workloads.on_fake import run_stand_ins


class Pause(Enum):
    SETTLE = "settle"


SETTLE = Pause.SETTLE

Scenario = Callable[[Scene], Iterator[Pause | float | None]]


class User(Scene):
    """`on_write` makes each of its writes. With `most_steps`, the scenario is cut short."""

    def __init__(
        self,
        cluster: FakeCluster,
        scenario: Scenario,
        on_write: Callable[[Call, Request, Send], Response],
        most_steps: float,
    ) -> None:
        super().__init__(
            Client(Interceptor(cluster.client(USER).transport, self._call), clock=cluster.clock), "default"
        )
        self.steps = 0
        self.finished = False
        self.waits_for: float | None = None  # rest, and at least so many seconds
        self._cluster = cluster
        self._on_write = on_write
        self._most_steps = most_steps
        self._script = scenario(self)
        self._busy = False
        self._to_recreate: tuple[str, Object] | None = None
        self._new_uids: dict[bytes, bytes] = {}

    @property
    def is_ready(self) -> bool:
        return self.can_recreate and not self.finished and self.waits_for is None

    @property
    def can_recreate(self) -> bool:
        return not (self._busy or self._to_recreate)

    def step(self) -> None:
        self._busy, self.steps = True, self.steps + 1
        try:
            pause = next(self._script)
        except StopIteration:
            self.finished = True
        else:
            if not (pause in (None, SETTLE) or (isinstance(pause, int | float) and pause >= 0)):
                raise TypeError(f"a scenario yields nothing, SETTLE or a number of seconds, not {pause!r}")
            self.waits_for = 0 if pause is SETTLE else pause
            self.finished = self.steps >= self._most_steps
        self._busy = False

    def delete_to_recreate(self, stored: Stored, controllers: set[str]) -> None:
        """It comes back as the user has it, without what those field managers have added."""
        theirs, ours = (
            frozenset().union(
                *(paths for manager, paths in stored.owners.items() if (manager.name in controllers) == each)
            )
            for each in (True, False)
        )
        content = Object(without_nulls(ownership.without(stored.obj, stored.served.schema, theirs, ours)))
        del content.metadata["resourceVersion"]
        self._to_recreate = stored.obj.uid, content
        self.user.delete(stored.obj)

    def recreate_if_gone(self) -> bool:
        if self._to_recreate is None or self._to_recreate[0] in core_of(self._cluster).storage.by_uid:
            return False
        (old_uid, content), self._to_recreate = self._to_recreate, None
        self._new_uids[old_uid.encode()] = self.user.create(content, field_manager=USER).uid.encode()
        return True

    def install(self, *crds: Mapping[str, Any]) -> None:
        self._cluster.install(*crds)

    def _pod_answers(self) -> PodAnswers:
        return core_of(self._cluster).pods

    def _workloads(self) -> Workloads:
        return run_stand_ins(self._cluster).workloads

    def _call(self, call: Call, request: Request, send: Send) -> Response:
        if not call.is_write:
            return send(request)
        for old, new in self._new_uids.items():  # the scenario may still hold the object that it first made
            request = dataclasses.replace(request, body=request.body and request.body.replace(old, new))
        return self._on_write(call, request, send)
