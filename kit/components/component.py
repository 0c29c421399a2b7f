"""An ordered group of objects for one owner, with one condition."""

from collections.abc import Callable, Iterable, Iterator

from kit.components.actions import Actions
from kit.components.conditions import Verdict, stage
from kit.components.context import ReconcileContext
from kit.components.converging import LOOK_AGAIN, Converging
from kit.components.entry import Entry, faults
from kit.components.failures import call, describe, without_texts
from kit.components.gates import Gate, check_gate
from kit.components.part import Part
from kit.components.statuses import Reason, reason_of
from kit.components.suspending import suspend
from kit.controller import Result
from kit.objects import Object, find_condition
from kit.objects.codec import Json
from kit.objects.object import SECRET
from kit.runtime import PermanentError
from kit.runtime.errors import is_expected

# Returns whether it is met, alone or with a text for the condition.
Prerequisite = Callable[[ReconcileContext], bool | tuple[bool, str]]

NAME_LENGTH = 64  # a field manager has 128 characters, and the owner's kind up to 63
_NOT_STARTED = {Reason.UNKNOWN, Reason.PREREQUISITE_NOT_MET, Reason.DISABLED, Reason.FEATURE_GATE_ERROR}


def depends_on(condition_type: str) -> Prerequisite:
    """Met while the owner has that condition `True`."""

    def is_met(context: ReconcileContext) -> tuple[bool, str]:
        found = find_condition(context.owner.get("status"), condition_type) or {}
        return found.get("status") == "True", f'waiting for the condition "{condition_type}"'

    return is_met


class Component:
    """`None` in `resources` is skipped. `grace_period` is in seconds, and 0 has no end.

    It holds the state of a pass, so no two workers may share one: build it in `sync`.
    """

    def __init__(
        self,
        name: str,
        condition_type: str,
        resources: Iterable[Part | Entry | None],
        *,
        gate: Gate | None = None,
        prerequisites: Iterable[Prerequisite] = (),
        grace_period: float = 0,
        suspended: bool = False,
    ) -> None:
        self.name = name
        self.condition_type = condition_type
        self._entries = [each if isinstance(each, Entry) else Entry(each) for each in resources if each is not None]
        self._gate = gate
        self._prerequisites = list(prerequisites)
        self._grace_period = grace_period
        self._suspended = suspended
        if found := list(self._faults()):
            raise ValueError(f"the component {name!r}: {'; '.join(found)}")

    def reconcile(self, context: ReconcileContext) -> Result:
        """One pass. The condition changes only in memory, until the context is flushed.

        The result says whether an object changed, and asks for a sync at the end of a grace period.
        """
        actions, last = Actions(context, self.name), self.condition(context.owner)
        is_starting = reason_of(last.get("reason")) in _NOT_STARTED
        on_error = Reason.FEATURE_GATE_ERROR
        verdict: Verdict | None
        self._reset(cells=True)
        try:
            if not self._is_on():
                # `Error` would tell the next pass that the prerequisites have been met.
                on_error = on_error if is_starting else Reason.ERROR
                self._remove(actions, [each for each in self._entries if not each.read_only])
                verdict, wait = Verdict(Reason.DISABLED, "its gate is off"), None
            else:
                on_error = Reason.PREREQUISITE_NOT_MET
                unmet = self._unmet(context) if is_starting else None
                on_error = Reason.ERROR
                verdict, wait = (unmet, None) if unmet else self._work(context, actions, last)
        except Exception as error:
            self._stage(context, Verdict(on_error, describe(error)))
            if not is_expected(error) and any(each.resource.kind == SECRET for each in self._entries):
                raise without_texts(error) from None
            raise
        finally:
            self._reset(cells=False)
        self._stage(context, verdict)
        return context._join(Result(actions.changed, wait, event=False))

    def condition(self, owner: Object) -> Json:
        """A copy of its condition, or `False` with the reason `Unknown`."""
        unknown = {"type": self.condition_type, "status": "False", "reason": "Unknown", "message": "it has not run yet"}
        return dict(find_condition(owner.get("status"), self.condition_type) or unknown)

    def preview(self) -> list[Object]:
        """What a pass would apply, in order, but for the marks of its owner. No guard or extraction runs."""
        parts = self._managed()
        if wrong := [each.identity for each in parts if not each.previewable]:
            raise PermanentError(f"the component {self.name!r}: {', '.join(wrong)} cannot be previewed")
        return [each.preview() for each in parts]

    def resource(self, identity: str) -> Part | None:
        return next((each.resource for each in self._entries if each.resource.identity == identity), None)

    def registered_mutations(self) -> list[str]:
        parts = (each.resource for each in self._entries if not each.read_only)
        return list(dict.fromkeys(name for part in parts for name in part.registered_mutations()))

    def firing_set(self) -> list[str]:
        """The mutations that a pass would run."""
        return list(dict.fromkeys(name for part in self._managed() for name in part.firing_set()))

    def _is_on(self) -> bool:
        return self._gate is None or call(f"the gate of the component {self.name!r}", self._gate.enabled)

    def _managed(self) -> list[Part]:
        entries = self._entries if self._is_on() else []
        return [each.resource for each in entries if not each.read_only and each._is_active()]

    def _reset(self, *, cells: bool) -> None:
        for part in (each.resource for each in self._entries):
            part._armed = False
            if cells:
                part._live = None
                for cell in (*part._produced_data(), *(each.cell for each in part._consumed_data())):
                    cell.clear()

    def _unmet(self, context: ReconcileContext) -> Verdict | None:
        for number, prerequisite in enumerate(self._prerequisites, 1):
            answer = call(who := f"prerequisite {number} of the component {self.name!r}", prerequisite, context)
            is_met, text = answer if isinstance(answer, tuple) else (answer, f"{who} is not met")
            if not is_met:
                return Verdict(Reason.PREREQUISITE_NOT_MET, text)
        return None

    def _work(self, context: ReconcileContext, actions: Actions, last: Json) -> tuple[Verdict | None, float | None]:
        verdict, wait = None, None
        # What is made for an owner that is being deleted would only be collected again.
        if self._suspended:
            verdict = suspend(actions, self._entries, may_create=not context.owner.deleting)
            wait = LOOK_AGAIN if verdict.reason is Reason.BLOCKED else None
        elif not context.owner.deleting:
            converging = Converging(actions)
            converging.run(each for each in self._entries if each._is_active())
            verdict = converging.verdict(last, self._grace_period, context.client.clock.time())
            wait = converging.requeue_after
        self._remove(actions, [each for each in self._entries if not each._is_active()])
        return verdict, wait

    def _remove(self, actions: Actions, entries: list[Entry]) -> None:
        for entry in entries:
            (actions.orphan if entry.orphan else actions.delete)(entry)

    def _stage(self, context: ReconcileContext, verdict: Verdict | None) -> None:
        if verdict is not None:
            stage(context.owner, self.condition_type, verdict, context.client.clock.time())

    def _faults(self) -> Iterator[str]:
        name = self.name
        if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name.encode()) <= NAME_LENGTH):
            yield f"its name must be 1 to {NAME_LENGTH} printable characters"
        if not (isinstance(self.condition_type, str) and self.condition_type.strip()):
            yield "it needs a condition type"
        if not (isinstance(self._grace_period, int | float) and self._grace_period >= 0):
            yield f"grace_period must be 0 or more seconds, not {self._grace_period!r}"
        if problem := check_gate(self._gate):
            yield problem
        if not all(map(callable, self._prerequisites)):
            yield "prerequisites takes functions, such as depends_on('Ready')"
        entries = [each for each in self._entries if isinstance(each.resource, Part)]
        if len(entries) < len(self._entries):
            yield "resources takes a Workload, Static or the like for each object, not the object itself"
        yield from faults(entries)
