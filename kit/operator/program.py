"""`Operator`: the controllers of one program, with their CRDs, their rights and their command line."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar, overload

import click

from kit.client.finalizers import check_finalizer
from kit.controller import ControllerKit
from kit.informers import InformerFactory
from kit.manager import Manager, manager_options, migrate_command, why_command
from kit.manager.command.manifests import crds_command, rbac_command
from kit.manager.command.options import require_webhook_server
from kit.manager.serving.admission import Webhook
from kit.manager.serving.webhook_set import declared_webhooks
from kit.objects import Access, Kind, Object, cluster_role, namespace_problem
from kit.objects.crd.conversion import conversion_of
from kit.objects.models import kind_of
from kit.objects.selectors import Selector
from kit.operator.admission_context import AdmissionContext
from kit.operator.admission_function import OPERATIONS, AdmissionFunction, FailurePolicy, Operation
from kit.operator.context import Context
from kit.operator.custom_resource import CustomResource
from kit.operator.declaration import Declaration, Function, checked_function, checked_list
from kit.operator.entries import Owns, Reads, by_kind
from kit.operator.handler import kit_for
from kit.operator.marks import function_finalizer
from kit.operator.type_variables import Model, Outside_co, Spec_co, Status_co
from kit.operator.webhook_command import webhook_command

Spec = TypeVar("Spec")
Status = TypeVar("Status")
Admitting = Callable[[AdmissionContext[Spec]], None]


class ControllerFunction(Generic[Spec_co, Status_co, Outside_co]):
    """What `Operator.controller` makes of a function."""

    def __init__(self, declaration: Declaration) -> None:
        self._declaration = declaration

    def finalizer(
        self, function: Callable[[Context[Spec_co, Status_co, Outside_co]], Awaitable[None] | None]
    ) -> Callable[[Context[Any, Any, Any]], Awaitable[None] | None]:
        """A decorator for the function that cleans up. The object's deletion waits until that function has returned.

        It may be called again after a crash, and for an object whose first sync never finished.
        """
        if self._declaration.finalizer is not None:
            raise ValueError(f"{self._declaration.name} already has a finalizer function; join the two into one")
        self._declaration.finalizer = checked_function(function)
        return function


class OperatorCore(NamedTuple, Generic[Outside_co]):
    """What the testing kit needs to know of an `Operator`."""

    outside: Callable[[], Outside_co] | None
    admission: list[AdmissionFunction]
    needed_crds: Callable[[], list[Object]]


class Operator(Generic[Outside_co]):
    """Declare a function for each kind with `controller`, and then call `main`.

    `name` is stored in the cluster, as the field manager, in the children's labels and in finalizers, so keep it.
    `outside` makes the client of an outside system. It is called once at start-up, and a function reaches the result as
    `ctx.outside`. A test passes a fake in its place.

    An operator converts and migrates only its own kinds, which are those that it has a controller of. `defines` adds
    the kinds that no operator controls, such as a kind that this operator only writes or validates.
    """

    def __init__(
        self,
        name: str,
        *,
        outside: Callable[[], Outside_co] | None = None,
        defines: Iterable[CustomResource[Any, Any]] = (),
    ) -> None:
        if not isinstance(name, str) or namespace_problem(name):
            raise ValueError(
                f"an Operator's name has at most 63 lower-case letters, digits or '-', as in 'widget-controller', "
                f"not {name!r}"
            )
        if outside is not None and not callable(outside):
            raise TypeError("outside takes a function that makes the outside system, as in outside=lambda: Cloud()")
        if inspect.iscoroutinefunction(outside):
            raise TypeError("outside must be a plain function; let the client that it makes connect at its first call")
        self.name = name
        self._declarations: list[Declaration] = []
        self._admission: list[AdmissionFunction] = []
        self._defined = checked_list(defines, "defines", CustomResource, "REPORT")
        self._kit_core = OperatorCore(outside, self._admission, self._needed_crds)

    @overload
    def controller(
        self,
        kind: CustomResource[Spec, Status],
        *,
        owns: Iterable[Kind | type | Owns] = (),
        reads: Iterable[Kind | type | Reads] = (),
        access: Iterable[Access] = (),
        replaces_managers: Iterable[str] = (),
        replaces_finalizers: Iterable[str] = (),
        finalizer_name: str | None = None,
    ) -> Callable[
        [Callable[[Context[Spec, Status, Outside_co]], Awaitable[None] | None]],
        ControllerFunction[Spec, Status, Outside_co],
    ]: ...

    @overload
    def controller(
        self,
        kind: Kind | type,
        *,
        owns: Iterable[Kind | type | Owns] = (),
        reads: Iterable[Kind | type | Reads] = (),
        access: Iterable[Access] = (),
        replaces_managers: Iterable[str] = (),
        replaces_finalizers: Iterable[str] = (),
        finalizer_name: str | None = None,
    ) -> Callable[
        [Callable[[Context[Any, object, Outside_co]], Awaitable[None] | None]],
        ControllerFunction[Any, object, Outside_co],
    ]: ...

    def controller(
        self,
        kind: Kind | type,
        *,
        owns: Iterable[Kind | type | Owns] = (),
        reads: Iterable[Kind | type | Reads] = (),
        access: Iterable[Access] = (),
        replaces_managers: Iterable[str] = (),
        replaces_finalizers: Iterable[str] = (),
        finalizer_name: str | None = None,
    ) -> Callable[[Function], ControllerFunction[Any, Any, Any]]:
        """A decorator for the function that brings each object of `kind` to its desired state.

        `owns` has the kinds that the function applies, and `reads` those that it gets or lists. `access` adds further
        rights, such as `Access.exec()`. To take over from another operator, name its field managers and finalizers.
        `finalizer_name` is the finalizer that waits for the finalizer function, if the kind's API prescribes one.
        """
        if callable(kind) and not isinstance(kind, type):
            raise TypeError("the decorator needs the kind, as in @operator.controller(WIDGET)")
        primary = kind_of(kind)
        owned, read = by_kind(owns, Owns), by_kind(reads, Reads)
        rights = checked_list(access, "access", Access, "Access.exec()")
        managers = checked_list(replaces_managers, "replaces_managers", str, "'kopf'")
        finalizers = checked_list(replaces_finalizers, "replaces_finalizers", str, "'example.com/old'")
        name = function_finalizer(self.name) if finalizer_name is None else finalizer_name
        check_finalizer(name)
        # Objects may still have the default finalizer, from before the name was given.
        replaced = [each for each in (*finalizers, function_finalizer(self.name)) if each != name]

        def declare(function: Function) -> ControllerFunction[Any, Any, Any]:
            checked = checked_function(function)
            new = Declaration(self.name, kind, owned, read, rights, managers, replaced, name, checked)
            if other := next((each.kind for each in self._declarations if each.name == new.name), None):
                advice = "join the two functions"
                if other.group != primary.group:
                    advice = (
                        f"a controller is named after its kind without the group, so give {primary} its own Operator"
                    )
                raise ValueError(f"{self.name} already has a controller of {primary.name}; {advice}")
            self._declarations.append(new)
            return ControllerFunction(new)

        return declare

    @overload
    def validating(  # type: ignore[overload-overlap]  # a CustomResource is also a Kind
        self,
        kind: CustomResource[Spec, Any],
        *,
        operations: Iterable[Operation] = OPERATIONS,
        label_selector: Selector = None,
        failure_policy: FailurePolicy = "Fail",
        plural: str | None = None,
    ) -> Callable[[Admitting[Spec]], Admitting[Spec]]: ...

    @overload
    def validating(
        self,
        kind: type[Model],
        *,
        operations: Iterable[Operation] = OPERATIONS,
        label_selector: Selector = None,
        failure_policy: FailurePolicy = "Fail",
        plural: str | None = None,
    ) -> Callable[[Admitting[Model]], Admitting[Model]]: ...

    @overload
    def validating(
        self,
        kind: Kind,
        *,
        operations: Iterable[Operation] = OPERATIONS,
        label_selector: Selector = None,
        failure_policy: FailurePolicy = "Fail",
        plural: str | None = None,
    ) -> Callable[[Admitting[Object]], Admitting[Object]]: ...

    def validating(
        self,
        kind: Kind | type,
        *,
        operations: Iterable[Operation] = OPERATIONS,
        label_selector: Selector = None,
        failure_policy: FailurePolicy = "Fail",
        plural: str | None = None,
    ) -> Callable[[Admitting[Any]], Admitting[Any]]:
        """A decorator for the function that checks each create and update of `kind`, before the API server stores it.

        The function takes an `AdmissionContext`, and raises `PermanentError` to refuse. It is not called for an object
        that is being deleted, nor for an update that changes only finalizers or owner references.

        `label_selector` limits it to some objects. With the `failure_policy` `"Ignore"`, a write goes through if the
        function fails or no replica answers. `plural` is for a plain `Kind`, where English rules give the wrong one.
        """
        return self._admitting(kind, False, operations, label_selector, failure_policy, plural)

    @overload
    def mutating(  # type: ignore[overload-overlap]  # a CustomResource is also a Kind
        self,
        kind: CustomResource[Spec, Any],
        *,
        operations: Iterable[Operation] = OPERATIONS,
        label_selector: Selector = None,
        failure_policy: FailurePolicy = "Fail",
        plural: str | None = None,
    ) -> Callable[[Admitting[Spec]], Admitting[Spec]]: ...

    @overload
    def mutating(
        self,
        kind: type[Model],
        *,
        operations: Iterable[Operation] = OPERATIONS,
        label_selector: Selector = None,
        failure_policy: FailurePolicy = "Fail",
        plural: str | None = None,
    ) -> Callable[[Admitting[Model]], Admitting[Model]]: ...

    @overload
    def mutating(
        self,
        kind: Kind,
        *,
        operations: Iterable[Operation] = OPERATIONS,
        label_selector: Selector = None,
        failure_policy: FailurePolicy = "Fail",
        plural: str | None = None,
    ) -> Callable[[Admitting[Object]], Admitting[Object]]: ...

    def mutating(
        self,
        kind: Kind | type,
        *,
        operations: Iterable[Operation] = OPERATIONS,
        label_selector: Selector = None,
        failure_policy: FailurePolicy = "Fail",
        plural: str | None = None,
    ) -> Callable[[Admitting[Any]], Admitting[Any]]:
        """Like `validating`, for a function that may also edit `ctx.new`. It runs before the validating functions.

        Only its edits are stored. Fields that the type lacks are kept, and the type's defaults are not added.
        """
        return self._admitting(kind, True, operations, label_selector, failure_policy, plural)

    @property
    def crds(self) -> list[Object]:
        """The CRD of each `CustomResource` that the operator names, apart from optional entries.

        A CRD with conversion functions is included only if the operator controls or `defines` its kind.
        """
        elsewhere = self._converted_elsewhere()
        return [crd for crd in self._needed_crds() if crd.name not in elsewhere]

    @property
    def access(self) -> list[Access]:
        """The rights that its controllers need, for `manifest_commands` in a command of your own."""
        return [right for each in self._declarations for right in each.rights()]

    @property
    def role(self) -> Object:
        """The ClusterRole with the rights that its controllers need. The `rbac` subcommand prints it."""
        return cluster_role(self.name, self.access, crds=self.crds)

    def __call__(self, informers: InformerFactory, outside: object = None) -> list[ControllerKit]:
        """Build a kit for each controller. `outside` replaces the outside system.

        A manager that runs on these informers also serves the operator's webhooks.
        """
        self._require_controllers()
        if outside is None and (make_outside := self._kit_core.outside) is not None:
            outside = make_outside()
        webhooks, clock = declared_webhooks(informers), informers.client.clock
        webhooks.admission += [Webhook(each.path, each, each.mutating, clock) for each in self._admission]
        webhooks.converting_crds += filter(conversion_of, self.crds)
        role = self.role
        return [kit_for(each, informers, outside, role) for each in self._declarations]

    @property
    def command(self) -> click.Group:
        """The click command that `main` runs: the standard flags, and subcommands such as `crds` and `rbac`."""
        self._require_controllers()
        first = (self._declarations or self._admission)[0]
        crds, elsewhere = self.crds, self._converted_elsewhere()
        converted = [crd.name for crd in crds if conversion_of(crd)]
        has_webhooks = bool(self._admission or converted)

        def run(manager: Manager) -> None:
            """Run the controller until SIGTERM or SIGINT."""
            if has_webhooks:
                require_webhook_server(self.name)
            manager.add(self(manager.informers))
            manager.run()

        run.__module__ = first.function.__module__  # `--log-level debug` applies to the package of this function
        with_flags = manager_options(self.name, primary=first.kind if len(self._declarations) == 1 else None)(run)
        subcommands = [rbac_command(self.name, self.access, crds)]
        if crds or elsewhere:
            subcommands.append(crds_command(self.name, crds, elsewhere))
        if own := [crd for crd in crds if self._is_own(crd)]:
            subcommands.append(migrate_command(own))
        subcommands.append(why_command())
        if has_webhooks:
            subcommands.append(webhook_command(self.name, self._admission, converted))
        return click.group(self.name, invoke_without_command=True, commands=subcommands)(with_flags)

    def main(self, arguments: Sequence[str] | None = None) -> None:
        """Run `command` with the process's arguments, and exit."""
        self.command.main(arguments)

    def _needed_crds(self) -> list[Object]:
        found: dict[str, Object] = {}
        kinds = [kind for each in self._declarations for kind in each.custom_resources()]
        kinds += [each.kind for each in self._admission if isinstance(each.kind, CustomResource)]
        for crd in (kind.crd for kind in (*kinds, *self._defined)):
            if found.setdefault(crd.name, crd) != crd:
                raise ValueError(f"{self.name} has two different CustomResources for {crd.name}; declare it once")
        return list(found.values())

    def _is_own(self, crd: Object) -> bool:
        kinds = [*(each.kind for each in self._declarations), *self._defined]
        return (crd["spec"]["group"], crd["spec"]["names"]["kind"]) in {(each.group, each.name) for each in kinds}

    def _converted_elsewhere(self) -> list[str]:
        """The names of the CRDs whose conversion another operator serves. A CRD can call only one Service."""
        return [crd.name for crd in self._needed_crds() if conversion_of(crd) and not self._is_own(crd)]

    def _admitting(
        self,
        kind: Kind | type,
        mutating: bool,
        operations: Iterable[Operation],
        label_selector: Selector,
        failure_policy: FailurePolicy,
        plural: str | None,
    ) -> Callable[[Admitting[Any]], Admitting[Any]]:
        word = "mutating" if mutating else "validating"
        if callable(kind) and not isinstance(kind, type):
            raise TypeError(f"the decorator needs the kind, as in @operator.{word}(WIDGET)")

        def declare(function: Admitting[Any]) -> Admitting[Any]:
            new = AdmissionFunction(
                self.name, kind, function, mutating, operations, label_selector, failure_policy, plural
            )
            if any(each.path == new.path for each in self._admission):
                raise ValueError(f"{self.name} already has a {word} function for {new.kind.name}; join the two")
            self._admission.append(new)
            return function

        return declare

    def _require_controllers(self) -> None:
        if not self._declarations and not self._admission:
            raise ValueError(
                f"{self.name} has no controller; import the module with its @operator.controller function first"
            )
