"""What every sync needs: calling the manager, and storing and announcing an outcome."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal, Protocol, TypeVar

from events import Event, EventfulError, EventRecorder
from events.event import WrappingError
from kit.client import Client
from kit.client.dry_run import stop_dry_run
from kit.client.witness import note_wait
from kit.controller import Result
from kit.lifecycle.contract import ReconcileParameters, ResourceManager, ResourceSpec
from kit.lifecycle.dependencies import Declare, Dependencies, Found
from kit.lifecycle.editor import LifecycleEditor, parse_spec
from kit.lifecycle.permissions import AccessPermissions, is_understood
from kit.lifecycle.results import ApplyResponse, ApplyResult, DeleteResult, VerifyResponse, VerifyResult
from kit.lifecycle.state_machine import ManagerCall, Move
from kit.lifecycle.status import ReconcileState, ResourceDefinition, Status
from kit.objects import Object, deep_copy
from kit.runtime import ApiError, PermanentError, shortened
from kit.runtime.containment import contained
from kit.runtime.errors import EscapedError, is_expected
from kit.runtime.facade import core_of

log = logging.getLogger(__name__)

T = TypeVar("T")

MESSAGE_LENGTH = 800


def cause_of(error: Exception) -> str:
    """Not its `repr`, which for a failure to decode has the whole of the data."""
    raised = error.__cause__ if isinstance(error, EscapedError) else error
    return str(error) if is_expected(error) else f"{type(raised).__name__}: {raised}".removesuffix(": ")


class CallError(Exception):
    """The user's code has raised `error`. `reason` is that of the Event."""

    def __init__(self, what: str, reason: str, error: Exception) -> None:
        super().__init__(f"{what} failed: {cause_of(error)}")
        self.reason = reason
        self.error = error


class StatusRefusedError(EventfulError):
    """The server has refused the status or dropped it. The sync is retried, because the CRD may yet be upgraded."""

    def __init__(self, state: ReconcileState, cause: str) -> None:
        message = f"cannot store the state {state}: {cause}"
        super().__init__(WrappingError(message), Event("Warning", "StatusRefused", message))


class HandlerSettings(Protocol):
    """The attributes of `LifecycleHandler` that a sync reads."""

    client: Client
    manager: ResourceManager
    finalizer: str
    parameters: ReconcileParameters
    definition: ResourceDefinition
    dependencies: Declare
    completion: Callable[[Object], object] | None
    recorder: EventRecorder


@dataclass
class SharedState:
    """What all syncs of one handler share."""

    permissions_key: str  # the names of the two annotations
    last_applied_key: str
    dependencies: Dependencies
    # By key: the UID, and the permissions text that it was last warned about. One key is never in two workers.
    warned_of: dict[str, tuple[str, str]] = field(default_factory=dict)


class Step:
    """One sync. It decides by `obj` as it was at its start; a later change leads to another."""

    def __init__(self, handler: HandlerSettings, shared: SharedState, obj: Object) -> None:
        self.shared = shared
        self.handler = handler
        self.obj = obj
        self.editor = LifecycleEditor(handler.client, obj, handler.definition)
        self.status = self.editor.status
        self.payload = self.status.payload
        self.found: list[Found] = []

    @property
    def may_lag(self) -> bool:
        """Whether a thing may have been made so recently that it does not show yet."""
        since, grace = self.status.since, self.handler.parameters.missing_grace
        return (
            self.status.is_verifying
            and since is not None
            and self.handler.client.clock.time() - since.timestamp() < grace
        )

    def permissions(self) -> AccessPermissions:
        """By the latest copy."""
        key = self.shared.permissions_key
        text = self.editor.obj.annotations.get(key, "")
        if not is_understood(text) and self.shared.warned_of.get(self.obj.key) != (self.obj.uid, text):
            self.shared.warned_of[self.obj.key] = (self.obj.uid, text)
            advice = "so nothing outside is changed; use the letters C, U and D, or none"
            self.event("Warning", "AccessPermissions", f"{key} is {shortened(text, 80)!r}, {advice}")
        return AccessPermissions.parse(text)

    def call(self, what: str, reason: str, function: Callable[[], T]) -> T:
        """Code of the user's that may act outside the cluster. Only `verify` is known to change nothing there."""
        if self.handler.client.is_dry_run and what != "verify":
            stop_dry_run(f"calling {what}")
        if (fence := core_of(self.handler.client).sender.fence) is not None:
            fence()
        try:
            return function()
        except BaseException as raised:
            error = contained(raised)
            raise CallError(what, reason, error) from error

    def verify(self) -> VerifyResult:
        return self.call("verify", "Verify", lambda: self._ask("verify", VerifyResponse, VerifyResult))

    def apply(self, call: ManagerCall) -> ApplyResult:
        return self.call(call, "Ensure", lambda: self._ask(call, ApplyResponse, ApplyResult))

    def delete(self, reason: str) -> DeleteResult:
        return self.call("delete", reason, lambda: _of_type(self.handler.manager.delete(self._spec()), DeleteResult))

    def store(self, move: Move, *, retrying: bool = False) -> bool:
        """Whether its state or its message is new, which is then announced.

        A step that is being retried has not finished with this generation, and must not look as if it had.
        """
        old, message = self.status, _storable(move.message)
        now = datetime.fromtimestamp(int(self.handler.client.clock.time()), UTC)
        generation = old.observed_generation if retrying and old.state else self.obj.generation
        status = Status(move.state, message, self.payload, generation, old.since if old.state == move.state else now)
        try:
            self.editor.store(status, self.obj.generation)
        except ApiError as error:
            if not error.permanent:
                raise
            refusal = StatusRefusedError(move.state, str(error))
            if old.state:
                # The new payload may be all that was refused. With a message, the old status is at least not Ready.
                with suppress(ApiError):
                    self.editor.store(replace(old, message=_storable(str(refusal))), self.obj.generation)
            raise refusal from error
        if self.editor.status.state != move.state:
            core_of(self.handler.client).discovery.forget(self.obj.kind)  # an upgrade may add the status subresource
            raise StatusRefusedError(move.state, "the server dropped it; does the CRD have these fields in its status?")
        self.status = status
        if move.state is not ReconcileState.FAILED and move.reason == "Dependency" and not retrying:
            note_wait(message)
        if (old.state, old.message) == (move.state, message):
            return False
        level: Any = "Warning" if retrying or move.state is ReconcileState.FAILED else "Normal"
        self.event(level, move.reason, f"{self.obj} is {move.state}{': ' * bool(message)}{message}")
        return True

    def event(self, type: Literal["Normal", "Warning"], reason: str, message: str) -> None:
        (log.info if type == "Normal" else log.warning)(
            "%s%s", "in a real run: " * self.handler.client.is_dry_run, message
        )
        self.handler.recorder.record(self.obj, Event(type, reason, message))

    def result(self, requeue_after: float | None = None) -> Result:
        return Result(self.editor.changed, requeue_after, event=None)

    def _ask(self, name: str, response_type: type[VerifyResponse | ApplyResponse], result_type: type[T]) -> T:
        response = _of_type(getattr(self.handler.manager, name)(self._spec()), response_type)
        result = _of_type(response.result, result_type)
        if response.payload is not None and result != "Error":
            try:
                self.payload = deep_copy(response.payload)
            except TypeError as error:
                raise PermanentError(f"its payload cannot be stored: {error}") from None
        return result

    def _spec(self) -> ResourceSpec:
        present = {each.identity: each.obj.copy() for each in self.found if each.obj is not None}
        last_applied = parse_spec(self.obj.annotations.get(self.shared.last_applied_key, ""))
        return ResourceSpec(self.obj.copy(), present, deep_copy(self.payload), last_applied)


def _of_type(value: object, expected: type[T]) -> T:
    if not isinstance(value, expected):
        raise PermanentError(f"it answered with a {type(value).__name__}, and not a {expected.__name__}")
    return value


def _storable(message: str) -> str:
    return shortened(message.encode(errors="backslashreplace").decode(), MESSAGE_LENGTH)
