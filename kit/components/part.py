"""One resource of a component: its base object, its mutations, its guard and its data cells."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self, TypedDict

from kit.components.callback_errors import call
from kit.components.data import Data, DataConsumption
from kit.components.gates import check_gate
from kit.components.mutations import Mutation, fires, identity_of, run_edit, run_mutations
from kit.components.statuses import GuardStatus, Operation, Report, StatusLike, SuspensionStatus, checked
from kit.objects import Kind, Object
from kit.objects.codec import decode, encode
from kit.objects.object import as_object
from kit.runtime import PermanentError
from kit.runtime.facade import core_of


class PartOptions(TypedDict, total=False):
    mutations: Iterable[Mutation]
    guard: Callable[[Object], StatusLike] | None
    data_guard: Iterable[Data[Any]]
    optional_data: Iterable[Data[Any]]
    extract: Mapping[Data[Any], Callable[[Object], Any]] | None
    cluster_scoped: bool
    metrics_identifier: str | None


@dataclass
class PartCore:
    """What a component needs from a `Part` beyond its public members: its data cells, and its state during a pass."""

    # Only the kind, namespace and name, for looking the object up.
    reference: Object
    required_data: list[Data[Any]]
    optional_data: list[Data[Any]]
    # For each cell that the resource produces, the function that takes the value from the live object.
    extractors: dict[Data[Any], Callable[[Object], Any]]
    observed: Object | None = None
    is_suspending: bool = False

    def begin_pass(self) -> None:
        self.observed, self.is_suspending = None, False
        for cell in (*self.extractors, *self.required_data, *self.optional_data):
            cell.clear()

    def end_pass(self) -> None:
        """The observed object and the cells keep their values, so that the handler can read them after the pass."""
        self.is_suspending = False


class Part:
    """The base of every resource. By default it is ready once it exists, has no grace status, and is not suspended.

    A subclass overrides the methods that have the names of `Workload`'s arguments. They read the object from `live`.
    """

    kind: Kind
    suspendable = False
    previewable = True

    def __init__(
        self,
        obj: Any,
        *,
        mutations: Iterable[Mutation] = (),
        guard: Callable[[Object], StatusLike] | None = None,
        data_guard: Iterable[Data[Any]] = (),
        optional_data: Iterable[Data[Any]] = (),
        extract: Mapping[Data[Any], Callable[[Object], Any]] | None = None,
        cluster_scoped: bool = False,
        metrics_identifier: str | None = None,
    ) -> None:
        base = as_object(obj)
        self.identity = identity_of(base)
        self.cluster_scoped = cluster_scoped
        self.metrics_identifier = metrics_identifier or ""
        self._base = encode(base)
        self._mutations = list(mutations)
        self._guard = guard
        self._check_object(base)
        reference = self.kind.new(base.name, namespace=base.namespace)
        self._kit_core = PartCore(reference, list(data_guard), list(optional_data), dict(extract or {}))
        self._check_options(metrics_identifier)

    def object(self) -> Object:
        """Return a copy of the base object."""
        return Object(decode(self._base))

    def preview(self) -> Object:
        """Return the base object after the enabled mutations. The suspend mutation never runs in a preview."""
        obj = self.object()
        run_mutations(self._mutations, obj, self.identity)
        return obj

    def mutate(self, obj: Object) -> None:
        """Run the enabled mutations on `obj`. If `suspend` has been called, run the suspend mutation last."""
        run_mutations(self._mutations, obj, self.identity)
        if self._kit_core.is_suspending:
            run_suspend_mutation(self, obj)

    def suspend(self) -> None:
        """Make `mutate` run the suspend mutation too, until the current pass ends."""
        self._kit_core.is_suspending = True

    def record_observation(self, live: Object) -> None:
        self._kit_core.observed = live

    @property
    def live(self) -> Object:
        """The object that the current pass applied or fetched."""
        if self._kit_core.observed is None:
            raise PermanentError(f"{self.identity} has not been observed")
        return self._kit_core.observed

    def guard_status(self) -> Report:
        """Report whether the resource is blocked. The guard is called only after every cell of `data_guard` is set."""
        if missing := [f'"{cell.name}"' for cell in self._kit_core.required_data if not cell.is_set]:
            return Report(GuardStatus.BLOCKED, f"waiting for data {', '.join(missing)}")
        if self._guard is None:
            return Report(GuardStatus.UNBLOCKED)
        who = f"the guard of {self.identity}"
        return checked(call(who, self._guard, self.object()), who, GuardStatus)

    def converge_status(self, operation: Operation | None) -> Report | None:
        """Report an `AliveStatus`, `TaskStatus` or `IntegrationStatus`. `None` means that the resource is ready."""
        return None

    def grace_status(self) -> Report | None:
        """Report how unhealthy the resource is after the grace period. With `None`, its grace status is left out."""
        return None

    def suspend_mutation(self, obj: Object) -> None:
        """Edit `obj` in place so that the resource stops running."""

    def suspend_status(self) -> Report:
        return Report(SuspensionStatus.SUSPENDED)

    def delete_on_suspend(self) -> bool:
        return False

    def registered_mutations(self) -> list[str]:
        return [each.name for each in self._mutations]

    def firing_set(self) -> list[str]:
        """Return the names of the enabled mutations, in order."""
        return [each.name for each in self._mutations if fires(each, self.identity)]

    def produced_data(self) -> list[Data[Any]]:
        """Return the cells that `extract` sets, in order."""
        return list(self._kit_core.extractors)

    def consumed_data(self) -> list[DataConsumption]:
        """Return the cells of `data_guard`, and then the cells of `optional_data`."""
        required = [DataConsumption(cell, optional=False) for cell in self._kit_core.required_data]
        return required + [DataConsumption(cell, optional=True) for cell in self._kit_core.optional_data]

    def __copy__(self) -> Self:
        """A copy has its own state during a pass."""
        twin: Self = type(self).__new__(type(self))
        vars(twin).update(vars(self), _kit_core=replace(self._kit_core))
        return twin

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.identity}>"

    def _check_object(self, base: Object) -> None:
        named = {"apiVersion": base.get("apiVersion"), "kind": base.get("kind")}
        named["metadata.name"] = base.name if isinstance(base.metadata, dict) else None
        if missing := [field for field, value in named.items() if not (value and isinstance(value, str))]:
            refuse(self, f"it needs {' and '.join(missing)}")
        try:
            self.kind = base.kind
        except PermanentError:
            refuse(self, f"{base['apiVersion']!r} is not an apiVersion")
        if self.cluster_scoped and base.namespace:
            refuse(self, "it is cluster_scoped, so it cannot have a metadata.namespace")
        if not (self.cluster_scoped or base.namespace):
            refuse(self, "it needs a metadata.namespace, or cluster_scoped=True")

    def _check_options(self, identifier: str | None) -> None:
        if identifier is not None and not (isinstance(identifier, str) and identifier.strip()):
            refuse(self, "metrics_identifier is blank; leave it out to have the kind's name")
        names = set()
        for each in self._mutations:
            if not (isinstance(each, Mutation) and each.name):
                refuse(self, f"mutations takes Mutations with names, not {each!r}")
            if each.name in names:
                refuse(self, f"two mutations are named {each.name!r}")
            if problem := check_gate(each.gate) or (not callable(each.mutate) and "it has no function"):
                refuse(self, f"the mutation {each.name!r}: {problem}")
            names.add(each.name)
        core = self._kit_core
        if not all(isinstance(each, Data) for each in (*core.required_data, *core.optional_data, *core.extractors)):
            refuse(self, "data_guard, optional_data and the keys of extract take Data cells")
        check_callbacks(self, guard=self._guard)
        if wrong := [cell.name for cell, function in core.extractors.items() if not callable(function)]:
            refuse(self, f'extract has no function for "{wrong[0]}"')


class Static(Part):
    """An object with no health of its own, such as a ConfigMap: it is ready once it exists."""


def extract_data(part: Part) -> None:
    """Set the cells that the resource produces from its live object."""
    for cell, function in core_of(part).extractors.items():
        cell.set(call(f'the extraction of "{cell.name}" from {part.identity}', function, part.live.copy()))


def run_suspend_mutation(part: Part, obj: Object) -> None:
    run_edit("the suspension", part.suspend_mutation, obj, part.identity)


def refuse(part: Part, problem: str) -> NoReturn:
    raise ValueError(f"{part.identity}: {problem}")


def check_callbacks(part: Part, **callbacks: Any) -> None:
    for name, callback in callbacks.items():
        if not (callback is None or callable(callback)):
            refuse(part, f"{name} takes a function, not {callback!r}")
