"""An ordered group of resources that belong to one owner and are reported in one condition."""

from collections.abc import Iterable, Iterator

from kit.components.context import ReconcileContext
from kit.components.entry import Entry, faults, is_active
from kit.components.gates import Gate, check_gate, is_enabled
from kit.components.part import Part
from kit.components.reconciler import ComponentCore, ComponentReconciler, Prerequisite
from kit.components.sync_notes import sync_notes
from kit.controller import Result
from kit.objects import Object, find_condition
from kit.objects.codec import Json
from kit.runtime import PermanentError
from kit.runtime.facade import core_of

# The field manager is `<owner's kind>/<name>`. It may have 128 characters, and the kind takes up to 63 of them.
NAME_LENGTH = 64


def depends_on(condition_type: str) -> Prerequisite:
    """Return a prerequisite that is met while the owner's condition of this type is `True`."""

    def is_met(context: ReconcileContext) -> tuple[bool, str]:
        found = find_condition(context.owner.get("status"), condition_type) or {}
        return found.get("status") == "True", f'waiting for the condition "{condition_type}"'

    return is_met


class Component:
    """A `None` in `resources` is skipped. `grace_period` is in seconds, and 0 means that it never ends.

    A component holds the state of a pass, so two workers must not share a component. Build it inside `sync`.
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
        entries = [each if isinstance(each, Entry) else Entry(each) for each in resources if each is not None]
        self._kit_core = ComponentCore(entries, gate, list(prerequisites), grace_period, suspended)
        if found := list(self._faults()):
            raise ValueError(f"the component {name!r}: {'; '.join(found)}")
        sync_notes().built[name] = condition_type

    def reconcile(self, context: ReconcileContext) -> Result:
        """Run one pass. The owner's condition changes only in memory, until the context is flushed.

        The result says whether any object changed, and asks for a sync at the end of a grace period.
        """
        reconciler = ComponentReconciler(self.name, self.condition_type, self._kit_core, context)
        return reconciler.run(self.condition(context.owner))

    def condition(self, owner: Object) -> Json:
        """Return a copy of the component's condition. If the owner lacks it, it is `False` with reason `Unknown`."""
        unknown = {"type": self.condition_type, "status": "False", "reason": "Unknown", "message": "it has not run yet"}
        return dict(find_condition(owner.get("status"), self.condition_type) or unknown)

    def preview(self) -> list[Object]:
        """Return the objects that a pass would apply, in order, without the owner reference or annotation.

        No guard is called and no data is extracted.
        """
        parts = managed_parts(self)
        if wrong := [each.identity for each in parts if not each.previewable]:
            raise PermanentError(f"the component {self.name!r}: {', '.join(wrong)} cannot be previewed")
        return [each.preview() for each in parts]

    def resource(self, identity: str) -> Part | None:
        return next((each.resource for each in self._kit_core.entries if each.resource.identity == identity), None)

    def registered_mutations(self) -> list[str]:
        parts = (each.resource for each in self._kit_core.entries if not each.read_only)
        return list(dict.fromkeys(name for part in parts for name in part.registered_mutations()))

    def firing_set(self) -> list[str]:
        """Return the names of the mutations that a pass would run."""
        return list(dict.fromkeys(name for part in managed_parts(self) for name in part.firing_set()))

    def _faults(self) -> Iterator[str]:
        name = self.name
        if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name.encode()) <= NAME_LENGTH):
            yield f"its name must be 1 to {NAME_LENGTH} printable characters"
        if not (isinstance(self.condition_type, str) and self.condition_type.strip()):
            yield "it needs a condition type"
        if not (isinstance(self._kit_core.grace_period, int | float) and self._kit_core.grace_period >= 0):
            yield f"grace_period must be 0 or more seconds, not {self._kit_core.grace_period!r}"
        if problem := check_gate(self._kit_core.gate):
            yield problem
        if not all(map(callable, self._kit_core.prerequisites)):
            yield "prerequisites takes functions, such as depends_on('Ready')"
        entries = [each for each in self._kit_core.entries if isinstance(each.resource, Part)]
        if len(entries) < len(self._kit_core.entries):
            yield "resources takes a Workload, Static or the like for each object, not the object itself"
        yield from faults(entries)


def managed_parts(component: Component) -> list[Part]:
    """Return the resources that a pass would apply, in order."""
    core = core_of(component)
    entries = core.entries if is_enabled(core.gate, f"the component {component.name!r}") else []
    return [each.resource for each in entries if not each.read_only and is_active(each)]
