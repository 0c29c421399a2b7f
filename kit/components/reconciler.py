"""The machinery behind `Component`: one pass checks the gate and prerequisites, then applies, suspends or removes."""

from collections.abc import Callable
from dataclasses import dataclass

from kit.client.witness import note_wait
from kit.components.actions import Actions
from kit.components.apply_pass import RECHECK_DELAY, ApplyPass
from kit.components.callback_errors import call, describe, without_texts
from kit.components.conditions import DISABLED, NOT_STARTED, Verdict, stage
from kit.components.context import ReconcileContext
from kit.components.entry import Entry, is_active
from kit.components.failed_sync import ComponentFailure
from kit.components.gates import Gate, is_enabled
from kit.components.statuses import Reason, reason_of
from kit.components.suspend_pass import suspend
from kit.controller import Result
from kit.objects.codec import Json
from kit.objects.object import SECRET
from kit.runtime.containment import contained
from kit.runtime.errors import is_expected
from kit.runtime.facade import core_of

Prerequisite = Callable[[ReconcileContext], bool | tuple[bool, str]]
"""A function that returns whether the prerequisite is met, alone or with a message for the condition."""


@dataclass(frozen=True)
class ComponentCore:
    """The arguments of a `Component` that are not public attributes."""

    entries: list[Entry]
    gate: Gate | None
    prerequisites: list[Prerequisite]
    grace_period: float
    suspended: bool


class ComponentReconciler:
    """Runs one pass of one component for the context's owner."""

    def __init__(self, name: str, condition_type: str, component: ComponentCore, context: ReconcileContext) -> None:
        self._name = name
        self._subject = f"the component {name!r}"
        self._condition_type = condition_type
        self._component = component
        self._context = context
        self._actions = Actions(context, name)

    def run(self, last: Json) -> Result:
        """`last` is the component's condition before this pass."""
        entries = self._component.entries
        core_of(self._context).reconciled[self._name] = self._condition_type
        is_starting = reason_of(last.get("reason")) in NOT_STARTED
        on_error = Reason.FEATURE_GATE_ERROR
        verdict: Verdict | None
        for entry in entries:
            core_of(entry.resource).begin_pass()
        try:
            if not is_enabled(self._component.gate, self._subject):
                # The reason `Error` would tell the next pass that the prerequisites have been met.
                on_error = on_error if is_starting else Reason.ERROR
                self._remove([each for each in entries if not each.read_only])
                verdict, wait = DISABLED, None
            else:
                on_error = Reason.PREREQUISITE_NOT_MET
                unmet = self._unmet_prerequisite() if is_starting else None
                on_error = Reason.ERROR
                verdict, wait = (unmet, None) if unmet else self._apply_or_suspend(last)
        except BaseException as raised:
            error = contained(raised)
            self._stage(verdict := Verdict(on_error, describe(error)))
            core_of(self._context).failures.append(ComponentFailure(self._name, verdict))
            if not is_expected(error) and any(each.resource.kind == SECRET for each in entries):
                raise without_texts(error) from None
            if error is raised:
                raise
            raise error from raised
        finally:
            for entry in entries:
                core_of(entry.resource).end_pass()
        self._stage(verdict)
        if verdict is not None and verdict.reason in (Reason.BLOCKED, Reason.PREREQUISITE_NOT_MET):
            note_wait(f"{self._subject} is not applied yet: {verdict.message}")
        result = Result(self._actions.changed, wait, event=False)
        self._context.result = _combined(self._context.result, result)
        return result

    def _unmet_prerequisite(self) -> Verdict | None:
        for number, prerequisite in enumerate(self._component.prerequisites, 1):
            answer = call(who := f"prerequisite {number} of {self._subject}", prerequisite, self._context)
            is_met, text = answer if isinstance(answer, tuple) else (answer, f"{who} is not met")
            if not is_met:
                return Verdict(Reason.PREREQUISITE_NOT_MET, text)
        return None

    def _apply_or_suspend(self, last: Json) -> tuple[Verdict | None, float | None]:
        """Return the new condition, if there is one, and the seconds after which to sync again."""
        component, context = self._component, self._context
        verdict, wait = None, None
        # Nothing is created for an owner that is being deleted, because the garbage collector would delete it again.
        if component.suspended:
            verdict = suspend(self._actions, component.entries, may_create=not context.owner.deleting)
            wait = RECHECK_DELAY if verdict.reason is Reason.BLOCKED else None
        elif not context.owner.deleting:
            apply_pass = ApplyPass(self._actions)
            apply_pass.run(each for each in component.entries if is_active(each))
            verdict = apply_pass.verdict(last, component.grace_period, context.client.clock.time())
            wait = apply_pass.requeue_after
        self._remove([each for each in component.entries if not is_active(each)])
        return verdict, wait

    def _remove(self, entries: list[Entry]) -> None:
        for entry in entries:
            (self._actions.orphan if entry.orphan else self._actions.delete)(entry)

    def _stage(self, verdict: Verdict | None) -> None:
        if verdict is not None:
            stage(self._context.owner, self._condition_type, verdict, self._context.client.clock.time())


def _combined(earlier: Result, later: Result) -> Result:
    waits = [each.requeue_after for each in (earlier, later) if each.requeue_after is not None]
    return Result(earlier.changed or later.changed, min(waits, default=None), event=False)
