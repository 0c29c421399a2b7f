"""The fake cluster and the outside system of one simulated run, and the record of what is done to them."""

import functools
from collections.abc import Callable
from typing import Any

from kit.client import Request, Response
from kit.objects import Kind
from kit.objects.codec import encode
from kit.runtime.facade import core_of
from kit.testing.calls import Call
from kit.testing.fake.cluster import FakeCluster
from kit.testing.fake.storage import Revision
from kit.testing.interceptor import Send
from kit.testing.scene import USER, Scene
from kit.testing.simulation.setup import Check, Failure, Setup
from kit.testing.simulation.story import Line, Write

# Each change takes this long, so that a timestamp is never the same twice.
TICK = 1.0


class Environment:
    def __init__(self, setup: Setup) -> None:
        self.cluster = FakeCluster()
        core_of(self.cluster).catalogue.custom.update(setup.catalogue.custom)
        core_of(self.cluster).collects_at_once = False
        self.storage, self.clock = core_of(self.cluster).storage, self.cluster.clock
        self.outside = setup.outside() if setup.outside else None
        self.outside_state = self._read_outside()
        self.story: list[Line] = []
        self.changes = 0  # counts the changes of anything but Events
        self.users_own: dict[str, None] = {}  # the UIDs of the objects that the user has created
        self.user_has_meddled = False  # whether the user has edited an object that a controller made
        self.made_for: dict[str, tuple[Kind, str]] = {}  # by uid: the primary object in whose sync it was made
        self._setup = setup

    @functools.cached_property
    def _observer(self) -> Scene:
        scene = Scene(self.cluster.client("observer"), "default")
        scene.outside = self.outside
        return scene

    def write(
        self, who: str, call: Call, request: Request, send: Send, subject: tuple[Kind, str] | None = None
    ) -> Response:
        version = self.storage.version
        response = send(request)
        if call.resource != "events":
            revisions = self.storage.since(version)
            for uid in (each.new.obj.uid for each in revisions if each.new and not each.old):
                if who == USER:
                    self.users_own[uid] = None
                elif subject:
                    self.made_for[uid] = subject
            if who == USER and any(each.old and each.new and each.old.obj.uid in self.made_for for each in revisions):
                self.user_has_meddled = True
            self._tell(Write(who, call, response.status, revisions), revisions)
        return response

    def collect_garbage(self) -> bool:
        version = self.storage.version
        if collected := core_of(self.cluster).collector.step():
            revisions = self.storage.since(version)
            self._tell(Write("garbage collector", None, 200, revisions), revisions)
        return collected

    def call_outside(self, who: str, label: str, send: Callable[[], Any]) -> Any:
        try:
            result = send()
        except Exception as error:
            self.story.append(f"{who}: calls {label}, which raises {error!r}")
            self.notice_outside()
            raise
        self.notice_outside(f"{who}: calls {label}")
        return result

    def notice_outside(self, cause: str | None = None) -> None:
        """If the outside system has changed, count that change, and add `cause` to the story."""
        earlier, self.outside_state = self.outside_state, self._read_outside()
        if self.outside_state != earlier:
            self.story += [cause] if cause else []
            self._changed()

    def check(self, check: Check, role: str) -> None:
        name = getattr(check, "__name__", "")
        try:
            result = check(self._observer)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # `pytest.fail` raises no `Exception`
            cause = str(error) if isinstance(error, AssertionError) else repr(error)
            raise Failure(f"{role} {name}", f"The {role} {name} fails{': ' * bool(cause)}{cause}") from error
        if result is not None and not result:
            raise Failure(f"{role} {name}", f"The {role} {name} is false.")

    def _tell(self, write: Write, revisions: list[Revision]) -> None:
        self.story.append(write)
        if revisions:
            self._changed()

    def _changed(self) -> None:
        self.changes += 1
        self.clock.advance(TICK)
        for invariant in self._setup.invariants:
            self.check(invariant, "invariant")

    def _read_outside(self) -> bytes | None:
        return None if self.outside is None else encode(self.outside.state(), sort=True)
