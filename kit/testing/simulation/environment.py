"""The fake cluster and the outside system of one simulated run, and the record of what is done to them."""

import functools
import re
from collections.abc import Callable
from typing import Any

from kit.client import Request, Response
from kit.objects import Kind, Object
from kit.objects.codec import encode
from kit.runtime.facade import core_of
from kit.runtime.redaction import Redactor
from kit.testing.calls import Call
from kit.testing.clock import FakeClock
from kit.testing.fake.cluster import FakeCluster
from kit.testing.fake.storage import Revision
from kit.testing.interceptor import Send
from kit.testing.scene import USER, Scene
from kit.testing.simulation.setup import Check, Failure, Setup
from kit.testing.simulation.story import Line, Write
from kit.testing.simulation.strict_rules import PRECIOUS, is_own_warning
from kit.testing.workloads.on_fake import FakeStandIns, stand_ins_of

# Each change takes this long, so that a timestamp is never the same twice.
TICK = 1.0
TIME = re.compile(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)")


class Environment:
    def __init__(self, setup: Setup) -> None:
        self.cluster = FakeCluster(clock=FakeClock(start=setup.start_time))
        core_of(self.cluster).catalogue.include(setup.catalogue)
        core_of(self.cluster).collects_at_once = False
        core_of(self.cluster).writes.known = setup.known_writes
        self.storage, self.clock = core_of(self.cluster).storage, self.cluster.clock
        self.outside = setup.outside() if setup.outside else None
        self.outside_state = self._read_outside()
        self.story: list[Line] = []
        self.changes = 0  # counts the changes of anything but Events
        self.users_own: dict[str, None] = {}  # the UIDs of the objects that the user has created
        self.user_has_meddled = False  # whether the user has edited an object that a controller made
        self.made_for: dict[str, tuple[Kind, str]] = {}  # by uid: the primary object in whose sync it was made
        self.deleted: list[Object] = []  # the precious objects that controllers have deleted under an unchanged owner
        self._setup = setup

    @property
    def stand_ins(self) -> FakeStandIns | None:
        return stand_ins_of(self.cluster)

    def find(self, kind: Kind, key: str) -> Object | None:
        everything = (each.obj for each in self.storage.by_uid.values() if each.key == key)
        return next((obj for obj in everything if (obj.kind.group, obj["kind"]) == (kind.group, kind.name)), None)

    @functools.cached_property
    def redacted(self) -> Redactor:
        """Once the run has ended, this takes the values of its Secrets out of a text."""
        objects = [each.new.obj for each in self.storage.since(1) if each.new]
        redactor = Redactor(*(name for obj in objects for name in (obj.name, obj.namespace)))
        for secret in (obj for obj in objects if obj["kind"] == "Secret"):
            redactor.add(secret)
        return redactor

    def has_warning(self, obj: Object) -> bool:
        """Whether the controller has chosen to record one."""
        events = (each.obj for each in self.storage.by_uid.values() if each.is_event)
        return any(is_own_warning(each) and each["involvedObject"].get("uid") == obj.uid for each in events)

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
            if who != USER and call.verb.startswith("delete"):
                self._note_deletions(revisions, subject)
            self._tell(Write(who, call, response.status, revisions), revisions)
        return response

    def step_workloads(self) -> bool:
        version, stand_ins = self.storage.version, self.stand_ins
        if who := stand_ins and stand_ins.step():
            revisions = self.storage.since(version)
            self._tell(Write(who, None, 200, revisions), revisions)
        return bool(who)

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

    def _note_deletions(self, revisions: list[Revision], subject: tuple[Kind, str] | None) -> None:
        for obj in (each.old.obj for each in revisions if each.old and not each.old.obj.deleting):
            if obj["kind"] in PRECIOUS and (subject is None or self._has_same_owner(obj, subject)):
                self.deleted.append(obj)

    def _has_same_owner(self, obj: Object, subject: tuple[Kind, str]) -> bool:
        """Whether the subject is alive, and no earlier object of its name has gone since `obj` was created."""
        if (owner := self.find(*subject)) is None or owner.deleting:
            return False
        for _, _, old, new in reversed(self.storage.since(1)):
            if new and not old and new.obj.uid == obj.uid:
                break
            if old and not new and (old.obj["kind"], old.key) == (owner["kind"], owner.key):
                return False
        return True

    def _tell(self, write: Write, revisions: list[Revision]) -> None:
        self.story.append(write)
        if revisions and (self._setup.heartbeats_count or not _is_heartbeat(write)):
            self._changed()
        elif revisions:
            self.clock.advance(TICK)

    def _changed(self) -> None:
        self.changes += 1
        self.clock.advance(TICK)
        for invariant in self._setup.invariants:
            self.check(invariant, "invariant")

    def _read_outside(self) -> bytes | None:
        return None if self.outside is None else encode(self.outside.state(), sort=True)


def _is_heartbeat(write: Write) -> bool:
    _, _, old, new = write.revisions[0]
    if not (old and new and write.call and write.call.resource.endswith("/status")):
        return False
    return len({TIME.sub(b"", encode(each.obj.get("status"), sort=True)) for each in (old, new)}) == 1
