"""One life of a controller, from its start to its crash."""

import asyncio
import functools
import inspect
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

from kit.client import Client, Request, Response, Transport
from kit.controller.core import KitCore
from kit.controller.event_loop import EventLoop
from kit.runtime.containment import Interruption
from kit.runtime.facade import core_of
from kit.testing.calls import Call
from kit.testing.informers import FakeInformers
from kit.testing.interceptor import Interceptor, Send
from kit.testing.simulation.story import cut
from kit.testing.sync_log import SyncLog
from kit.testing.world import Built, kits_of


class Crash(Interruption):
    """Not an `Exception`, so that a handler's own error handling does not see it."""


Around = Callable[["Process", Call, Request, Send], Response]
AroundOutside = Callable[["Process", "OutsideCall", Callable[[], Any]], Any]


class OutsideCall(NamedTuple):
    method: str
    arguments: tuple[Any, ...]

    def __str__(self) -> str:
        """Only plain values are shown, since the text must be the same in every process."""
        shown = [cut(repr(each), 40) if isinstance(each, str | int | float | None) else "…" for each in self.arguments]
        return f"{self.method}({', '.join(shown)})"


class Process:
    """Once it is `dead`, each call to the cluster or the outside raises `Crash`: no clean-up gets a write in."""

    def __init__(
        self,
        build: Callable[..., Built],
        transport: Transport,
        connect: Callable[[Transport], Client],
        around: Around,
        log: SyncLog,
    ) -> None:
        self.build = build
        self.dead = False
        self.is_known_dead = False  # whether the scheduler has noticed
        self.kits: list[KitCore] = []
        self.syncing: list[tuple[KitCore, str]] = []  # the innermost last
        self.log = log
        self.polled_at: object = None  # the state of the world in which its informers last had nothing to do
        self._around = around
        self.informers = FakeInformers(connect(Interceptor(transport, self._call)))

    @property
    def name(self) -> str:
        return self.kits[0].name if self.kits else "the controller"

    def start(self, outside: object, around_outside: AroundOutside) -> None:
        given = () if outside is None else (_Outside(outside, functools.partial(self._call_outside, around_outside)),)
        self.kits = list(map(core_of, kits_of(self.build(self.informers, *given))))
        for kit in self.kits:
            self.log.follow(kit)

    def require_alive(self) -> None:
        if self.dead:
            raise Crash

    def _call(self, call: Call, request: Request, send: Send) -> Response:
        self.require_alive()
        return self._around(self, call, request, send) if call.resource and call.verb != "watch" else send(request)

    def _call_outside(self, around: AroundOutside, call: OutsideCall, send: Callable[[], Any]) -> Any:
        self.require_alive()
        return around(self, call, send)


class _Outside:
    """The user's fake, as the controller sees it: each call of a method goes through `around`."""

    def __init__(self, fake: object, around: Callable[[OutsideCall, Callable[[], Any]], Any]) -> None:
        self._fake = fake
        self._around = around

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._fake, name)
        if not callable(member):
            return member

        def call(*arguments: Any, **options: Any) -> Any:
            made = OutsideCall(name, (*arguments, *options.values()))
            return self._around(made, lambda: _finished(member(*arguments, **options)))

        return functools.partial(asyncio.to_thread, call) if inspect.iscoroutinefunction(member) else call


def _finished(result: Any) -> Any:
    """An `async def` method takes effect in one step too."""
    if not inspect.iscoroutine(result):
        return result
    with closing(EventLoop()) as loop:
        return loop.finish(result)
