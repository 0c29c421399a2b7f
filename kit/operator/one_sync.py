"""The machinery behind `Context`: the state of one sync of one object."""

import asyncio
import functools
import math
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from events import Event, EventRecorder
from kit.client import Client, ExecResult
from kit.client.apply import Applier
from kit.client.witness import note_list
from kit.components.health import why_not_ready
from kit.controller.echoes import Echoes, OwnWrites
from kit.informers import Change
from kit.informers.read_tracker import SyncReads
from kit.kinds import SECRET
from kit.objects import Kind, Object
from kit.objects.access import allows
from kit.objects.models import as_model, is_model_class
from kit.objects.object import as_object
from kit.operator.caches import DeclaredCaches
from kit.operator.children import Children
from kit.operator.custom_resource import CustomResource
from kit.operator.declaration import Declaration
from kit.operator.marks import MANAGED_BY, is_child_of
from kit.operator.reader import Reader
from kit.operator.status_report import MET, NOT_MET, StatusReport, Verdict, check_condition
from kit.operator.status_shape import StatusShape
from kit.runtime import TransientError
from kit.runtime.errors import MisuseError
from kit.runtime.redaction import Redactor

T = TypeVar("T")

UNWATCHED_POLL = 5.0


class Waiting(BaseException):
    """Ends the function at a false `require`. It is no `Exception`, so the function's own error handling misses it."""


@dataclass(frozen=True)
class ControllerSetup:
    """What all syncs of one controller share."""

    declaration: Declaration
    client: Client
    applier: Applier
    caches: DeclaredCaches
    echoes: Echoes
    status_shape: StatusShape | None  # `None` for a plain kind
    role: Object
    outside: object


class OneSync:
    """`obj` is the kit's own copy of the object, which the function never gets."""

    def __init__(
        self,
        setup: ControllerSetup,
        obj: Object,
        reads: SyncReads,
        recorder: EventRecorder,
        wake: Callable[[Change], None],
    ) -> None:
        self.setup = setup
        self.obj = obj
        self.conditions: dict[str, Verdict] = {}
        self.waiting_for: str | None = None  # the message of the first false `require`
        self.deleting_child: str | None = None  # says which child that the function has applied is being deleted
        self.errors: list[Exception] = []  # of failed applies, which the function may have caught
        self.requeue_after = math.inf
        self.is_running = True
        self.is_async = False
        self.redactor = Redactor(obj.name, obj.namespace)
        if obj.kind == SECRET:
            self.redactor.add(obj)
        client, manager, shape = setup.client, setup.declaration.operator, setup.status_shape
        self.status = StatusReport(client, shape, obj, manager) if shape else None
        self.writes = OwnWrites(setup.echoes, obj.key, self._needs_another_sync, wake)
        self.reader = Reader(setup.caches, reads, obj.namespace, self.redactor.add)
        report = functools.partial(self.record, "Normal")
        self.children = Children(client, setup.applier, setup.declaration, setup.caches, obj, self.writes, report)
        self._recorder = recorder
        self._unstarted: dict[object, str] = {}  # the awaitable forms that were called, and have not begun to run

    @functools.cached_property
    def spec(self) -> Any:
        primary, copy = self.setup.declaration.primary, self.obj.copy()
        if isinstance(primary, CustomResource):
            return copy.spec_as(primary.spec_type)
        return getattr(as_model(copy, primary), "spec", None) if isinstance(primary, type) else copy.get("spec", {})

    def end(self) -> None:
        """The function has returned or raised."""
        self.is_running = False

    def unawaited(self) -> Exception | None:
        """A child whose `apply_async` never ran would otherwise be pruned."""
        member = next(iter(self._unstarted.values()), None)
        return TransientError(f"ctx.{member} was never run; write `await ctx.{member}(...)`") if member else None

    def require_running(self) -> None:
        if not self.is_running:
            raise MisuseError("a Context was used after its function had ended; await every task before returning")

    def require_may_block(self, member: str) -> None:
        """A request on the event loop would hold up every other async sync."""
        self.require_running()
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return
        if self.is_async:
            raise MisuseError(
                f"ctx.{member} makes a request; in an async function, write `await ctx.{member}_async(...)`"
            )

    def in_thread(self, member: str, call: Callable[[], T]) -> Coroutine[Any, Any, T]:
        self._unstarted[token := object()] = member

        def run() -> T:
            del self._unstarted[token]
            return call()

        return asyncio.to_thread(run)

    def write_child(self, member: str, given: Any, write: Callable[[Object], Object]) -> Any:
        """Returns the live child, in the form in which the child was given."""
        try:
            self.require_may_block(member)
            child = _as_child(member, given)
            if child.kind == SECRET:
                self.redactor.add(child)
            live = write(child)
        except Exception as error:
            self.errors.append(error)
            raise
        if live.kind == SECRET:
            self.redactor.add(live)
        if not live.uid:
            self.wait(f"{live} cannot be created until the deletion of the other children has finished")
        if live.deleting:
            self.deleting_child = f"{live} is being deleted, and is created again once it is gone"
        if MANAGED_BY not in live.labels or not is_child_of(live, self.obj):
            # It is an old object on its way out, or an orphan. No watch will tell this object of its changes.
            self.requeue_after = min(self.requeue_after, UNWATCHED_POLL)
        live.metadata.pop("managedFields", None)  # only a reply has them, and a later sync gets the cached object
        return as_model(live, type(given)) if is_model_class(type(given)) else live

    def children_of(self, kind: Kind) -> list[Object]:
        self.require_running()
        found = note_list(kind, None, ["owner"], self.children.of_kind(kind))
        for secret in found if kind == SECRET else ():
            self.redactor.add(secret)
        return found

    def set_condition(self, type: str, verdict: Verdict) -> None:
        self.require_running()
        check_condition(type, verdict)
        self.conditions[type] = verdict

    def require(self, type: str, value: object, message: str) -> None:
        problem = self._problem_of(type, value)
        self.set_condition(type, Verdict(True, MET) if problem is None else Verdict(False, NOT_MET, message or problem))
        if problem is not None:
            self.wait(message or problem)

    def wait(self, message: str) -> NoReturn:
        self.waiting_for = self.waiting_for or message
        raise Waiting

    def record(self, type: Any, reason: str, message: str) -> None:
        self._recorder.record(self.obj, Event(type, reason, self.redactor(message)))

    def require_right(self, member: str, subresource: str) -> None:
        """A missing right would show only in a real cluster."""
        self.require_may_block(member)
        if not allows(self.setup.role, "", f"pods/{subresource}", "get"):
            raise MisuseError(f"ctx.{member} needs a right; add access=[Access.{member}()] to the controller")

    def _problem_of(self, type: str, value: object) -> str | None:
        if isinstance(value, Awaitable):
            raise MisuseError(f"require({type!r}, ...) was given an awaitable; write `await` before it")
        if isinstance(value, list | tuple | set | Iterator | ExecResult):
            raise MisuseError(
                f"require({type!r}, ...) takes a bool, one object or None, not a {value.__class__.__name__}; "
                "pass a bool, or call it for each object"
            )
        obj = as_object(value) if is_model_class(value.__class__) else value
        if isinstance(obj, Mapping) and {"apiVersion", "kind", "metadata"} <= obj.keys():
            live = Object(obj)
            return why_not_ready(live, has_status="status" in self.setup.client.resource(live.kind).subresources)
        return None if value else f"waiting for {type}"

    def _needs_another_sync(self, before: Object | None, after: Object | None) -> bool:
        """Whether a write of this sync has made something untrue that the function was told earlier."""
        if after is not None and after.uid == self.obj.uid:
            if not self.is_running:
                return False  # the kit has written the status or a finalizer
            if _input_of(after) != _input_of(self.obj):
                return True
        states = [each for each in (before, after) if each is not None]
        is_listed = any(each.kind in self.children.listed and is_child_of(each, self.obj) for each in states)
        return is_listed or any(map(self.reader.has_read, states))


def _input_of(obj: Object) -> object:
    """What a function acts on. The generation does not tell, since some kinds have none, and labels do not raise it."""
    return obj.labels, obj.annotations, {name: it for name, it in obj.items() if name not in ("metadata", "status")}


def _as_child(member: str, given: Any) -> Object:
    if not (isinstance(given, Mapping) or is_model_class(type(given))):
        raise MisuseError(f"ctx.{member} takes one object, such as CONFIG_MAP.new(name), not a {type(given).__name__}")
    return as_object(given)
