"""Resources that have a state of their own, told by callbacks."""

from collections.abc import Callable
from enum import StrEnum
from typing import Any, ClassVar, Unpack

from kit.components.failures import call
from kit.components.part import Edit, Part, PartOptions
from kit.components.statuses import (
    AliveStatus,
    Answer,
    GraceStatus,
    IntegrationStatus,
    Operation,
    Report,
    SuspensionStatus,
    TaskStatus,
    checked,
)
from kit.objects import Object

Converge = Callable[[Operation | None, Object], Answer]
Judge = Callable[[Object], Answer]


class RunningOptions(PartOptions, total=False):
    converge_status: Converge | None
    grace_status: Judge | None
    suspend_mutation: Edit | None
    suspend_status: Judge | None
    delete_on_suspend: Callable[[Object], bool] | None


class _Running(Part):
    suspendable = True
    _statuses: ClassVar[type[StrEnum]]
    _default_grace: ClassVar[Report | None] = Report(GraceStatus.HEALTHY)

    def __init__(
        self,
        obj: Any,
        *,
        converge_status: Converge | None = None,
        grace_status: Judge | None = None,
        suspend_mutation: Edit | None = None,
        suspend_status: Judge | None = None,
        delete_on_suspend: Callable[[Object], bool] | None = None,
        **options: Unpack[PartOptions],
    ) -> None:
        super().__init__(obj, **options)
        if converge_status is None:
            self._refuse("it needs a converge_status; for an object with no health, use Static")
        self._check_functions(
            converge_status=converge_status,
            grace_status=grace_status,
            suspend_mutation=suspend_mutation,
            suspend_status=suspend_status,
            delete_on_suspend=delete_on_suspend,
        )
        self._converge, self._grace = converge_status, grace_status
        self._stop, self._stopped, self._deletes = suspend_mutation, suspend_status, delete_on_suspend

    def converge_status(self, operation: Operation | None) -> Report:
        who = f"the converge_status of {self.identity}"
        return checked(call(who, self._converge, operation, self.live), who, self._statuses)

    def grace_status(self) -> Report | None:
        who = f"the grace_status of {self.identity}"
        return checked(call(who, self._grace, self.live), who, GraceStatus) if self._grace else self._default_grace

    def suspend_mutation(self, obj: Object) -> None:
        if self._stop is not None:
            self._stop(obj)

    def suspend_status(self) -> Report:
        if self._stopped is None:
            return super().suspend_status()
        who = f"the suspend_status of {self.identity}"
        return checked(call(who, self._stopped, self.live), who, SuspensionStatus)

    def delete_on_suspend(self) -> bool:
        return bool(self._deletes and call(f"the delete_on_suspend of {self.identity}", self._deletes, self.object()))


class Workload(_Running):
    """Something that keeps running. `converge_status(operation, live)` returns an `AliveStatus` with a reason."""

    _statuses = AliveStatus


class Task(_Running):
    """Something that runs to its end, with a `TaskStatus`. It has no grace status unless it is given one."""

    _statuses = TaskStatus
    _default_grace = None


class Integration(_Running):
    """Something that another system must take up, such as a load balancer, with an `IntegrationStatus`."""

    _statuses = IntegrationStatus
