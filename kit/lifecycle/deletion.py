"""The sync of an object that is being deleted."""

import logging

from kit.controller import Result
from kit.lifecycle.dependencies import NO_DEPENDENCIES, in_order
from kit.lifecycle.results import DeleteResult, VerifyResult
from kit.lifecycle.state_machine import Move
from kit.lifecycle.status import ReconcileState as State
from kit.lifecycle.step import CallError, StatusRefusedError, Step, cause_of
from kit.objects.object import finalizers_of
from kit.runtime import ForbiddenError, KindNotServedError, TransientError, is_transient
from kit.runtime.containment import contained

log = logging.getLogger(__name__)

_TERMINATING = Move(State.TERMINATING, "Finalizer")
_LEFT = "without the permission D, so what is outside stays"


class Deletion(Step):
    def run(self) -> Result:
        if self.handler.finalizer not in finalizers_of(self.obj):
            return self.result()
        # What was made a moment ago may not show yet. Until it does or the grace is over, the state must remember that.
        may_lag = self.may_lag and self.permissions().delete
        if not may_lag:
            self._terminate()
        if not self.permissions().delete:
            return self._release(_LEFT)
        try:
            self._find_dependencies()
            verified = self._verified()
            if may_lag and verified in (VerifyResult.MISSING, VerifyResult.ERROR):
                self.store(
                    Move(State.VERIFYING, "Finalizer", "before it is deleted, it waits for what it made to show")
                )
                return self.result(self.handler.parameters.requeue_after)
            self._terminate()
            if verified is VerifyResult.MISSING:
                return self._release("since there is nothing outside")
            return self._poll() if verified is VerifyResult.DELETING else self._delete()
        except CallError as failure:
            state = self.status.state or State.TERMINATING
            self.store(Move(state, "Finalizer", str(failure)), retrying=True)
            # Even a permanent error is retried: no further change will come, and to let go would leak.
            raise TransientError(str(failure)) from failure.error

    def store(self, move: Move, *, retrying: bool = False) -> bool:
        """A status that can never be stored must not keep the finalizer on."""
        try:
            return super().store(move, retrying=retrying)
        except StatusRefusedError as error:
            self.event("Warning", error.event.reason, error.event.message)
            return False

    def _terminate(self) -> None:
        if not self.status.is_terminating:
            self.store(_TERMINATING)

    def _find_dependencies(self) -> None:
        """They do not hold up a deletion, but the manager may need them, so a read that may yet succeed is retried."""
        try:
            declared = self.handler.dependencies(self.obj.copy())
        except BaseException as raised:
            log.warning("%s is deleted without its dependencies: %s", self.obj, cause_of(contained(raised)))
            declared = NO_DEPENDENCIES
        for each in in_order(declared):
            try:
                self.found.append(self.shared.dependencies.look_up(self.obj, each))
            except Exception as error:
                if is_transient(error) and not isinstance(error, KindNotServedError | ForbiddenError):
                    raise CallError("reading its dependencies", "Finalizer", error) from error
        self.shared.dependencies.forget(self.obj)

    def _verified(self) -> VerifyResult:
        try:
            return self.verify()
        except CallError as failure:
            log.info("%s: %s; it is deleted all the same", self.obj, failure)
            return VerifyResult.ERROR

    def _delete(self) -> Result:
        self.editor.refresh()
        if self.handler.finalizer not in finalizers_of(self.editor.obj) or not self.permissions().delete:
            return self._release(_LEFT)
        match self.delete("Finalizer"):
            case DeleteResult.AWAITING_VERIFICATION:
                return self._poll()
            case DeleteResult.ERROR:
                raise CallError("delete", "Finalizer", TransientError("it answered Error"))
        return self._release("since what was outside is deleted")

    def _poll(self) -> Result:
        self.store(_TERMINATING)
        return self.result(self.handler.parameters.requeue_after)

    def _release(self, why: str) -> Result:
        if self.editor.remove_finalizers([self.handler.finalizer]):
            self.event("Normal", "Finalizer", f"{self.obj} is released, {why}")
        return self.result()
