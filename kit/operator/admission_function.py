"""One validating or mutating function: which requests it is for, and how it is called with typed values."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, Literal, get_args

from events import EventfulError
from kit.kinds import MUTATING_WEBHOOK_CONFIGURATION, VALIDATING_WEBHOOK_CONFIGURATION
from kit.manager import AdmissionRequest
from kit.objects import Kind, LabelSelector, Object
from kit.objects.codec import Json, deep_copy, same
from kit.objects.models import as_model, kind_of
from kit.objects.names import plural_of
from kit.objects.object import qualified_name
from kit.objects.selectors import Selector
from kit.operator.admission_context import AdmissionContext
from kit.operator.custom_resource import CustomResource
from kit.operator.declaration import checked_list
from kit.operator.typed_edits import TypedEdits
from kit.runtime import PermanentError, TransientError
from kit.runtime.errors import refuse_async
from kit.runtime.facade import core_of

Operation = Literal["CREATE", "UPDATE"]
FailurePolicy = Literal["Fail", "Ignore"]

OPERATIONS: tuple[Operation, ...] = get_args(Operation)
# An update that changes only these fields of `metadata` is allowed without calling the function.
_BOOKKEEPING = ("finalizers", "ownerReferences", "managedFields", "resourceVersion", "generation")


class AdmissionFunction:
    def __init__(
        self,
        operator: str,
        declared: Kind | type,
        function: Callable[[AdmissionContext[Any]], None],
        mutating: bool,
        operations: Iterable[Operation],
        label_selector: Selector,
        failure_policy: FailurePolicy,
        plural: str | None,
    ) -> None:
        self.declared = declared
        self.kind = kind = kind_of(declared)
        self.function = function
        self.mutating = mutating
        self.operations = checked_list(operations, "operations", str, "'CREATE'")
        self.selector = LabelSelector(label_selector)
        self.failure_policy = failure_policy
        own_plural = kind.crd["spec"]["names"]["plural"] if isinstance(kind, CustomResource) else None
        self.plural: str = own_plural or plural or plural_of(kind.name)
        subject = qualified_name(kind).lower()
        self.name = f"{subject}.{operator}.controller-kit"  # the API server wants at least three segments
        self.path = f"/{'mutate' if mutating else 'validate'}-{subject}"
        self._title = getattr(function, "__name__", "the function")
        self._check()

    @property
    def configuration_kind(self) -> Kind:
        return MUTATING_WEBHOOK_CONFIGURATION if self.mutating else VALIDATING_WEBHOOK_CONFIGURATION

    @property
    def is_for_built_in_kind(self) -> bool:
        group = self.kind.group
        return not isinstance(self.kind, CustomResource) and ("." not in group or group.endswith(".k8s.io"))

    def registration(self, client_config: Json, exempt_namespaces: Iterable[str] = ()) -> Json:
        """Its entry in a webhook configuration."""
        rule = {"apiGroups": [self.kind.group], "apiVersions": [self.kind.version], "resources": [self.plural]}
        # The API server itself skips an object that is being deleted, so a deletion can finish while no replica runs.
        is_not_deleting = "oldObject == null || !has(oldObject.metadata.deletionTimestamp)"
        entry: Json = {
            "name": self.name,
            "admissionReviewVersions": ["v1"],
            "clientConfig": client_config,
            # Without the default scope, a server-side apply would see a change, and conflict with an earlier apply.
            "rules": [rule | {"operations": self.operations, "scope": "*"}],
            "matchConditions": [{"name": "not-being-deleted", "expression": is_not_deleting}],
            "sideEffects": "None",
            "failurePolicy": self.failure_policy,
        }
        if exempt := sorted(set(exempt_namespaces)):
            outside = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": exempt}
            entry["namespaceSelector"] = {"matchExpressions": [outside]}
        if terms := core_of(self.selector):
            entry["objectSelector"] = {"matchExpressions": [_expression(*each) for each in terms]}
        return entry

    def __call__(self, request: AdmissionRequest) -> None:
        obj, old_obj = request.object, request.old_object
        if obj is None or request.subresource or request.operation not in self.operations:
            return
        if old_obj is not None and (old_obj.deleting or same(_without_bookkeeping(obj), _without_bookkeeping(old_obj))):
            return
        if obj.kind != self.kind:
            raise TransientError(f"{self._title} takes {self.kind}, but the webhook configuration sends {obj.kind}")
        copy = obj.copy()
        ctx = AdmissionContext(
            self._typed(copy),
            self._typed_if_it_fits(old_obj),
            obj=copy,
            old_obj=old_obj,
            user=request.user,
            dry_run=request.dry_run,
            warnings=request.warnings,
        )
        edited = self._call(ctx)
        if self.mutating:
            obj.clear()
            obj.update(edited)
        elif not same(edited, obj):
            raise TypeError(f"{self._title} has edited the object, which only a mutating function can do")

    def _call(self, ctx: AdmissionContext[Any]) -> Json:
        """Returns the whole object, with the function's edits."""
        edits = None if ctx.new is ctx.obj else TypedEdits(ctx.new)
        if self.function(ctx) is not None:
            raise TypeError(f"{self._title} must return nothing; it raises PermanentError to refuse, or edits ctx.new")
        if edits is None:
            return dict(deep_copy(ctx.new))
        obj = deep_copy(ctx.obj)
        try:
            if not isinstance(self.declared, CustomResource):
                return dict(edits.applied_to(obj, ctx.new, lambda whole: self._typed(Object(whole))))
            spec = edits.applied_to(obj.get("spec"), ctx.new, lambda spec: self._typed(Object(obj, spec=spec)))
        except PermanentError as error:
            # It is the function's mistake, so it must not be reported as a refusal of the user's object.
            raise TypeError(f"the edits of {self._title} do not fit the type: {error}") from None
        return obj if spec is None else obj | {"spec": spec}

    def _typed(self, obj: Object) -> Any:
        if isinstance(self.declared, CustomResource):
            try:
                return obj.copy().spec_as(self.declared.spec_type)  # a field of type `Any` would be shared with `obj`
            except EventfulError as error:
                raise PermanentError(str(error).removeprefix(f"{obj}: ")) from None
        return obj if isinstance(self.declared, Kind) else as_model(obj.copy(), self.declared)

    def _typed_if_it_fits(self, old_obj: Object | None) -> Any:
        """A stored object that does not fit must not prevent the update that fixes it."""
        try:
            return None if old_obj is None else self._typed(old_obj)
        except PermanentError:
            return None

    def _check(self) -> None:
        refuse_async(self.function, self._title)
        if inspect.isgeneratorfunction(self.function):
            raise TypeError(f"{self._title} must not yield; call ctx.warn for each warning")
        try:
            inspect.signature(self.function).bind(None)
        except TypeError:
            example = f"def {self._title}(ctx: AdmissionContext[Spec]) -> None"
            raise TypeError(f"{self._title} must take one argument, as in `{example}`") from None
        if not self.operations or not set(self.operations) <= set(OPERATIONS):
            raise ValueError(
                f"operations takes 'CREATE', 'UPDATE' or both, not {self.operations}; "
                "for other operations, use manager.add_webhook"
            )
        if self.failure_policy not in get_args(FailurePolicy):
            raise ValueError(f"failure_policy is 'Fail' or 'Ignore', not {self.failure_policy!r}")
        if any(each.operator in ("Lt", "Gt") for each in core_of(self.selector)):
            raise ValueError(f"a webhook's label_selector cannot compare with < or >, as {self.selector} does")


def _expression(key: str, operator: str, values: tuple[str, ...]) -> Json:
    return {"key": key, "operator": operator} | ({"values": list(values)} if values else {})


def _without_bookkeeping(obj: Object) -> Json:
    return {**obj, "metadata": {name: value for name, value in obj.metadata.items() if name not in _BOOKKEEPING}}
