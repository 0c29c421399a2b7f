"""One object of a component: its base, its mutations, its guard and its data."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, NoReturn, TypedDict

from kit.components.data import Data, DataConsumption
from kit.components.failures import call
from kit.components.gates import Gate, check_gate
from kit.components.statuses import Answer, GuardStatus, Operation, Report, SuspensionStatus, checked
from kit.objects import Kind, Object
from kit.objects.codec import decode, encode
from kit.objects.object import as_object, join_key, require_in_place
from kit.runtime import PermanentError

Edit = Callable[[Object], object]


class Mutation(NamedTuple):
    """`mutate` edits the object in place, if `gate` is on or there is none."""

    name: str
    mutate: Edit
    gate: Gate | None = None


class PartOptions(TypedDict, total=False):
    mutations: Iterable[Mutation]
    guard: Callable[[Object], Answer] | None
    data_guard: Iterable[Data[Any]]
    optional_data: Iterable[Data[Any]]
    extract: Mapping[Data[Any], Callable[[Object], Any]] | None
    cluster_scoped: bool
    metrics_identifier: str | None


class Part:
    """The base of every resource. By default it is ready once it exists, has no grace status, and is not suspended.

    A subclass overrides the methods that are named as a `Workload`'s arguments. They find the object in `live`.
    """

    suspendable = False
    previewable = True

    def __init__(
        self,
        obj: Any,
        *,
        mutations: Iterable[Mutation] = (),
        guard: Callable[[Object], Answer] | None = None,
        data_guard: Iterable[Data[Any]] = (),
        optional_data: Iterable[Data[Any]] = (),
        extract: Mapping[Data[Any], Callable[[Object], Any]] | None = None,
        cluster_scoped: bool = False,
        metrics_identifier: str | None = None,
    ) -> None:
        base = as_object(obj)
        self.identity = _identity(base)
        self.cluster_scoped = cluster_scoped
        self.metrics_identifier = metrics_identifier or ""
        self._base = encode(base)
        self._mutations = list(mutations)
        self._guard = guard
        self._needed, self._optional, self._extract = list(data_guard), list(optional_data), dict(extract or {})
        self._live: Object | None = None
        self._armed = False
        self._check_object(base)
        self._check_options(metrics_identifier)
        self._named = self.kind.new(base.name, namespace=base.namespace)

    def object(self) -> Object:
        """A copy of the base."""
        return Object(decode(self._base))

    def preview(self) -> Object:
        """The base after the mutations that are on. It is never suspended."""
        obj = self.object()
        self._run_mutations(obj)
        return obj

    def mutate(self, obj: Object) -> None:
        """Run the mutations that are on, and then, after `suspend`, the one that suspends."""
        self._run_mutations(obj)
        if self._armed:
            self._stop_in(obj)

    def suspend(self) -> None:
        """Until the end of the pass."""
        self._armed = True

    def record_observation(self, live: Object) -> None:
        self._live = live

    @property
    def live(self) -> Object:
        """The object as this pass has applied or fetched it."""
        if self._live is None:
            raise PermanentError(f"{self.identity} has not been observed")
        return self._live

    def _extract_data(self) -> None:
        for cell, function in self._extract.items():
            cell.set(call(f'the extraction of "{cell.name}" from {self.identity}', function, self.live.copy()))

    def guard_status(self) -> Report:
        """The guard is asked only once every cell of `data_guard` is set."""
        if missing := [f'"{cell.name}"' for cell in self._needed if not cell.is_set]:
            return Report(GuardStatus.BLOCKED, f"waiting for data {', '.join(missing)}")
        if self._guard is None:
            return Report(GuardStatus.UNBLOCKED)
        who = f"the guard of {self.identity}"
        return checked(call(who, self._guard, self.object()), who, GuardStatus)

    def converge_status(self, operation: Operation | None) -> Report | None:
        """An alive, task or integration status. `None` is ready."""
        return None

    def grace_status(self) -> Report | None:
        """How bad things are once the grace period is over. `None` has no opinion."""
        return None

    def suspend_mutation(self, obj: Object) -> None:
        """Edit `obj` so that it stops."""

    def suspend_status(self) -> Report:
        return Report(SuspensionStatus.SUSPENDED)

    def delete_on_suspend(self) -> bool:
        return False

    def registered_mutations(self) -> list[str]:
        return [each.name for each in self._mutations]

    def firing_set(self) -> list[str]:
        """The names of the mutations that are on, in order."""
        return [each.name for each in self._mutations if self._fires(each)]

    def _produced_data(self) -> list[Data[Any]]:
        return list(self._extract)

    def _consumed_data(self) -> list[DataConsumption]:
        needed = [DataConsumption(cell, optional=False) for cell in self._needed]
        return needed + [DataConsumption(cell, optional=True) for cell in self._optional]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.identity}>"

    def _fires(self, mutation: Mutation) -> bool:
        gate = mutation.gate
        return gate is None or call(f"the gate of the mutation {mutation.name!r} of {self.identity}", gate.enabled)

    def _run_mutations(self, obj: Object) -> None:
        for each in self._mutations:
            if self._fires(each):
                self._edit(f"the mutation {each.name!r}", each.mutate, obj)

    def _stop_in(self, obj: Object) -> None:
        self._edit("the suspension", self.suspend_mutation, obj)

    def _edit(self, title: str, function: Edit, obj: Object) -> None:
        who = f"{title} of {self.identity}"
        require_in_place(call(who, function, obj), obj, who)
        if (changed := _identity(obj)) != self.identity:
            raise PermanentError(f"{who} must not change its identity, but made it {changed}")

    def _refuse(self, problem: str) -> NoReturn:
        raise ValueError(f"{self.identity}: {problem}")

    def _check_object(self, base: Object) -> None:
        named = {"apiVersion": base.get("apiVersion"), "kind": base.get("kind")}
        named["metadata.name"] = base.name if isinstance(base.metadata, dict) else None
        if missing := [field for field, value in named.items() if not (value and isinstance(value, str))]:
            self._refuse(f"it needs {' and '.join(missing)}")
        try:
            self.kind: Kind = base.kind
        except PermanentError:
            self._refuse(f"{base['apiVersion']!r} is not an apiVersion")
        if self.cluster_scoped and base.namespace:
            self._refuse("it is cluster_scoped, so it cannot have a metadata.namespace")
        if not (self.cluster_scoped or base.namespace):
            self._refuse("it needs a metadata.namespace, or cluster_scoped=True")

    def _check_options(self, identifier: str | None) -> None:
        if identifier is not None and not (isinstance(identifier, str) and identifier.strip()):
            self._refuse("metrics_identifier is blank; leave it out to have the kind's name")
        names = set()
        for each in self._mutations:
            if not (isinstance(each, Mutation) and each.name):
                self._refuse(f"mutations takes Mutations with names, not {each!r}")
            if each.name in names:
                self._refuse(f"two mutations are named {each.name!r}")
            if problem := check_gate(each.gate) or (not callable(each.mutate) and "it has no function"):
                self._refuse(f"the mutation {each.name!r}: {problem}")
            names.add(each.name)
        if not all(isinstance(each, Data) for each in (*self._needed, *self._optional, *self._extract)):
            self._refuse("data_guard, optional_data and the keys of extract take Data cells")
        self._check_functions(guard=self._guard)
        if wrong := [cell.name for cell, function in self._extract.items() if not callable(function)]:
            self._refuse(f'extract has no function for "{wrong[0]}"')

    def _check_functions(self, **functions: Any) -> None:
        for name, function in functions.items():
            if not (function is None or callable(function)):
                self._refuse(f"{name} takes a function, not {function!r}")


class Static(Part):
    """An object with no health of its own, such as a ConfigMap: it is ready once it exists."""


def _identity(obj: Object) -> str:
    metadata = obj.metadata if isinstance(obj.metadata, dict) else {}
    key = join_key(metadata.get("namespace"), metadata.get("name") or "?")
    return f"{obj.get('apiVersion') or '?'}/{obj.get('kind') or '?'}/{key}"
