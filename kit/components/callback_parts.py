"""`Workload`, `Task` and `Integration`: resources whose health and suspension are defined by callbacks."""

from collections.abc import Callable
from enum import StrEnum
from typing import Any, ClassVar, Unpack

from kit.components.callback_errors import call
from kit.components.mutations import Edit
from kit.components.part import Part, PartOptions, check_callbacks, refuse
from kit.components.statuses import (
    AliveStatus,
    GraceStatus,
    IntegrationStatus,
    Operation,
    Report,
    StatusLike,
    SuspensionStatus,
    TaskStatus,
    checked,
)
from kit.objects import Object

ConvergeCallback = Callable[[Operation | None, Object], StatusLike]
StatusCallback = Callable[[Object], StatusLike]


class CallbackOptions(PartOptions, total=False):
    converge_status: ConvergeCallback | None
    grace_status: StatusCallback | None
    suspend_mutation: Edit | None
    suspend_status: StatusCallback | None
    delete_on_suspend: Callable[[Object], bool] | None


class _CallbackPart(Part):
    suspendable = True
    _statuses: ClassVar[type[StrEnum]]
    _default_grace: ClassVar[Report | None] = Report(GraceStatus.HEALTHY)

    def __init__(
        self,
        obj: Any,
        *,
        converge_status: ConvergeCallback | None = None,
        grace_status: StatusCallback | None = None,
        suspend_mutation: Edit | None = None,
        suspend_status: StatusCallback | None = None,
        delete_on_suspend: Callable[[Object], bool] | None = None,
        **options: Unpack[PartOptions],
    ) -> None:
        super().__init__(obj, **options)
        if converge_status is None:
            refuse(self, "it needs a converge_status; for an object with no health, use Static")
        check_callbacks(
            self,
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


class Workload(_CallbackPart):
    """A resource that keeps running. `converge_status(operation, live)` returns an `AliveStatus` and a message."""

    _statuses = AliveStatus


class Task(_CallbackPart):
    """A resource that runs to completion and reports a `TaskStatus`. By default it has no grace status."""

    _statuses = TaskStatus
    _default_grace = None


class Integration(_CallbackPart):
    """A resource that another system must act on, such as a load balancer. It reports an `IntegrationStatus`."""

    _statuses = IntegrationStatus
