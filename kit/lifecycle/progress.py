"""The sync of an object that is not being deleted."""

from collections.abc import Iterator
from contextlib import contextmanager

from kit.controller import Result
from kit.lifecycle.dependencies import Found, title
from kit.lifecycle.editor import refers_to, spec_text
from kit.lifecycle.state_machine import Facts, ManagerCall, Move, after_apply, after_delete, after_verify, next_sync
from kit.lifecycle.status import ReconcileState as State
from kit.lifecycle.status import is_current
from kit.lifecycle.step import CallError, Step, cause_of
from kit.objects import Object
from kit.objects.object import finalizers_of
from kit.runtime import ApiError, is_transient
from kit.runtime.containment import contained
from kit.runtime.errors import is_terminal


class Progress(Step):
    _has_applied = False
    _in_cycle = False

    def run(self) -> Result:
        timers, retry_after = self.handler.parameters, None
        try:
            self._add_finalizer()
            if self.editor.obj.deleting:
                return self.result(0)
            move = self._start() or self._held(self._wait()) or self._advance()
        except CallError as failure:
            if is_transient(failure.error):
                self.store(Move(self.status.state or State.PENDING, failure.reason, str(failure)), retrying=True)
                self._note_applied(succeeded=False)
                raise failure.error from failure.error.__cause__
            move = Move(State.FAILED, failure.reason, str(failure))
            if not is_terminal(failure.error):
                # The API server has refused a request, and the cause may lie elsewhere. The worker's slow backoff
                # would not grow, because the steps that lead from Failed back to that request succeed.
                retry_after = timers.requeue_after
        if move is None:
            return self.result(0)
        if self.store(move) and move[:2] == (State.FAILED, "Ensure"):
            self.event("Warning", "Failed", self.status.message)
        self._note_applied(succeeded=move.state is not State.FAILED)
        delay = timers.requeue_after if self._in_cycle else next_sync(move, timers)
        return self.result(retry_after if delay is None else delay)

    def _add_finalizer(self) -> None:
        with _shown_in_status("adding its finalizer", "Finalizer"):
            is_added = self.editor.add_finalizer(self.handler.finalizer)
        # For a new object, the Event of its first state tells of it.
        if is_added and self.status.state:
            self.event("Normal", "Finalizer", f"{self.obj} has the finalizer {self.handler.finalizer}")

    def _start(self) -> Move | None:
        # A restored copy of an object that was being deleted may say Terminating.
        if self.status.state in (None, State.TERMINATING):
            return Move(State.PENDING, "Finalizer")
        if self.status.is_recreating and not is_current(self.status, self.obj):
            return Move(State.PENDING, "Verify")
        return None

    def _held(self, move: Move | None) -> Move | None:
        """From any other state, a thing that does not show yet would be made again, or left behind."""
        return move._replace(state=State.VERIFYING) if move and self.may_lag else move

    def _wait(self) -> Move | None:
        """`None` if every dependency is ready."""
        try:
            self.found = self.shared.dependencies.find(self.obj, self.handler.dependencies(self.obj.copy()))
        except BaseException as raised:
            error = contained(raised)
            raise CallError("reading its dependencies", "Dependency", error) from error
        if cycle := self.shared.dependencies.cycle(self.obj, self.found):
            self._in_cycle = True  # it is polled: a change far along the way wakes nobody here
            return Move(State.FAILED, "Dependency", f"its dependencies form a cycle: {' -> '.join(map(title, cycle))}")
        return next(filter(None, map(self._wait_for, self.found)), None)

    def _wait_for(self, found: Found) -> Move | None:
        name, obj = title(found.identity), found.obj
        if found.is_owner and found.identity[1] not in ("", self.obj.namespace):
            # The garbage collector would not find it, and would delete this object.
            return Move(State.FAILED, "OwnerReferences", f"its owner, {name}, must be in its own namespace")
        if found.is_owner and obj is not None and not refers_to(self.obj, obj):
            with _shown_in_status("adding its owner reference", "OwnerReferences"):
                obj = self._refer_to(self.shared.dependencies.fetch(found.identity))
        if obj is None or obj.deleting:
            cause = "does not exist" if obj is None else "is being deleted"
            return Move(State.PENDING, "Dependency", f"it waits for {name}, which {cause}")
        try:
            ready = found.declared.succeeded(obj.copy())
        except BaseException as raised:
            cause = cause_of(contained(raised))
            return Move(State.FAILED, "Dependency", f"cannot tell whether {name} has succeeded: {cause}")
        return None if ready else Move(State.PENDING, "Dependency", f"it waits for {name}, which has not succeeded")

    def _refer_to(self, owner: Object | None) -> Object | None:
        """`owner` comes from the server: a reference to one that is gone, or is going, would delete this object."""
        if owner is not None and not owner.deleting and self.editor.add_owner(owner):
            self.event("Normal", "OwnerReferences", f"{self.obj} is owned by {owner}")
        return owner

    def _advance(self) -> Move | None:
        """`None` if the object has changed too much to go on."""
        # After an edit, what would be completed is no longer what is asked for.
        if self.status.is_completing and is_current(self.status, self.obj):
            if (completion := self.handler.completion) is not None:
                self.call("the completion", "Completion", lambda: completion(self.obj.copy()))
            return Move(State.SUCCEEDED, "Completion")
        verified = self.verify()
        if isinstance(step := after_verify(verified, self._facts()), Move):
            return step
        # The cache may be behind, and verify may have taken long.
        with _shown_in_status("reading it again", "Verify"):
            fresh = self.editor.refresh()
        if (
            fresh.deleting
            or fresh.generation != self.obj.generation
            or self.handler.finalizer not in finalizers_of(fresh)
        ):
            return None
        if isinstance(step := after_verify(verified, self._facts()), Move):
            return step
        if step is ManagerCall.DELETE:
            return after_delete(self.delete("Verify"))
        self._has_applied = True
        return after_apply(step, self.apply(step), self._facts())

    def _facts(self) -> Facts:
        state, has_completion = self.status.state or State.PENDING, self.handler.completion is not None
        return Facts(state, self.permissions(), has_completion, is_current(self.status, self.obj), self.may_lag)

    def _note_applied(self, *, succeeded: bool) -> None:
        if not self._has_applied:
            return
        key, text = self.shared.last_applied_key, spec_text(self.obj) if succeeded else ""
        if text and not self.editor.has_room_for(key, text):
            self.event("Warning", "LastApplied", f"the spec is too large for the annotation {key}, which is left empty")
            text = ""
        if self.editor.has_room_for(key, text):
            self.editor.annotate(key, text)


@contextmanager
def _shown_in_status(what: str, reason: str) -> Iterator[None]:
    """Treat a failure of the handler's own request like a failure of the manager, so that Ready does not stay True."""
    try:
        yield
    except ApiError as error:
        raise CallError(what, reason, error) from error
