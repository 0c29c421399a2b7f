"""What a controller's function is given."""

import builtins
import functools
from collections.abc import Coroutine, Mapping, Sequence
from typing import Any, Generic, TypeVar, cast, overload

from kit.client import Client, ExecResult
from kit.client.dry_run import stop_dry_run
from kit.client.pods.endpoint import MEBIBYTE
from kit.kinds import POD, SECRET
from kit.objects import Kind, Object
from kit.objects.models import as_model, kind_of
from kit.objects.object import as_object
from kit.objects.selectors import Selector
from kit.operator.child_writer import Recreate
from kit.operator.one_sync import OneSync
from kit.operator.status_report import MET, NOT_MET, Verdict
from kit.operator.type_variables import Model, Outside_co, Spec_co, Status_co
from kit.runtime.errors import MisuseError

T = TypeVar("T")

_TIMEOUT = 30.0


class Context(Generic[Spec_co, Status_co, Outside_co]):
    """One sync of one object, as `Context[Spec]`, `Context[Spec, Status]` or `Context[Spec, Status, Outside]`.

    Where a member takes a kind, a model class such as `V1ConfigMap` also works, and the member then returns that class.
    In an `async def` function, use the members whose names end in `_async` for whatever makes a request.
    """

    __slots__ = ("_obj", "_sync")

    def __init__(self, sync: OneSync) -> None:
        self._sync = sync
        self._obj: Object | None = None

    @property
    def obj(self) -> Object:
        """A private copy of the object. Editing it changes nothing in the cluster."""
        self._obj = self._obj or self._sync.obj.copy()
        return self._obj

    @property
    def spec(self) -> Spec_co:
        """The object's spec, as the `CustomResource`'s type. For a plain `Kind` it is a dict."""
        return cast(Spec_co, self._sync.spec)

    @property
    def status(self) -> Status_co:
        """The stored status, as the `CustomResource`'s type. Edits are written when the sync ends, even if it fails."""
        kind = self._sync.setup.declaration.kind
        if self._sync.status is None or getattr(kind, "status_type", None) is None:
            raise MisuseError(f"{kind.name} has no status type; declare it as CustomResource(..., status=YourStatus)")
        return cast(Status_co, self._sync.status.typed)

    @property
    def outside(self) -> Outside_co:
        """The outside system that the `Operator` has made, or the fake that a test has put in its place.

        A `--dry-run` ends the sync here. To let it go on, skip the call `if ctx.client.is_dry_run`.
        """
        if self.client.is_dry_run:
            stop_dry_run("the use of ctx.outside")
        if self._sync.setup.outside is None:
            raise MisuseError("there is no outside system; pass Operator(name, outside=a_function_that_makes_it)")
        return cast(Outside_co, self._sync.setup.outside)

    @property
    def client(self) -> Client:
        """For everything else. Its reads are not tracked, and its objects are not pruned."""
        return self._sync.setup.client

    @overload
    def get(
        self, kind: Kind, name: str, *, namespace: str | None = None, metadata_only: bool = False
    ) -> Object | None: ...

    @overload
    def get(
        self, kind: type[Model], name: str, *, namespace: str | None = None, metadata_only: bool = False
    ) -> Model | None: ...

    def get(self, kind: Kind | type, name: str, *, namespace: str | None = None, metadata_only: bool = False) -> Any:
        """An object of a kind in `reads`, or `None`. When the answer would change, this object is synced again.

        The namespace defaults to this object's. It comes from the cache, except that a Secret's data is fetched the
        first time. With `metadata_only` nothing is fetched, and a Secret has no annotations.
        """
        found = self._sync.reader.get(self._readable("get", kind, metadata_only), name, namespace, metadata_only)
        return None if found is None else _as_asked(found, kind)

    @overload
    def list(
        self, kind: Kind, *, namespace: str | None = None, label_selector: Selector = None, metadata_only: bool = False
    ) -> builtins.list[Object]: ...

    @overload
    def list(
        self,
        kind: type[Model],
        *,
        namespace: str | None = None,
        label_selector: Selector = None,
        metadata_only: bool = False,
    ) -> builtins.list[Model]: ...

    def list(
        self,
        kind: Kind | type,
        *,
        namespace: str | None = None,
        label_selector: Selector = None,
        metadata_only: bool = False,
    ) -> builtins.list[Any]:
        """Like `get`, for all the objects that match, sorted by key. `namespace=""` means every namespace."""
        readable = self._readable("list", kind, metadata_only)
        return [
            _as_asked(each, kind) for each in self._sync.reader.list(readable, namespace, label_selector, metadata_only)
        ]

    @overload
    def children(self, kind: Kind) -> builtins.list[Object]: ...

    @overload
    def children(self, kind: type[Model]) -> builtins.list[Model]: ...

    def children(self, kind: Kind | type) -> builtins.list[Any]:
        """This object's children of a kind in `owns`, from the cache."""
        return [_as_asked(each, kind) for each in self._sync.children_of(_kind(kind))]

    def is_served(self, kind: Kind | type) -> bool:
        """Whether the CRD of an optional kind is installed. When that changes, this object is synced again."""
        return self._sync.setup.caches.is_served(_kind(kind))

    @overload
    def apply(self, child: Mapping[str, Any], *, adopt: bool = False, recreate: Recreate | None = None) -> Object: ...

    @overload
    def apply(self, child: Model, *, adopt: bool = False, recreate: Recreate | None = None) -> Model: ...

    def apply(self, child: Any, *, adopt: bool = False, recreate: Recreate | None = None) -> Any:
        """Make a child of a kind in `owns` as given, and return the live child. It is deleted once no sync applies it.

        Somebody else's object raises `NotOwnedError`, but with `adopt` an object that has no owner becomes the child.
        With `recreate`, a child whose immutable field differs is deleted and created again. `"keep-dependents"` keeps
        what that child owns, such as its Pods, and `"delete-dependents"` does not.

        If the function catches an error from here and goes on, the sync still fails at its end and prunes nothing.
        """
        write = functools.partial(self._sync.children.apply, adopt=adopt, recreate=recreate)
        return self._sync.write_child("apply", child, write)

    @overload
    def once(self, child: Mapping[str, Any], *, adopt: bool = False) -> Object: ...

    @overload
    def once(self, child: Model, *, adopt: bool = False) -> Model: ...

    def once(self, child: Any, *, adopt: bool = False) -> Any:
        """Create a child if it is absent, and return the live child. It is never changed or pruned.

        It is deleted with its owner. With `adopt`, an object that has no owner becomes the child as it is.
        """
        return self._sync.write_child("once", child, functools.partial(self._sync.children.once, adopt=adopt))

    def keep(self, kind: Kind | type, name: str, *, namespace: str | None = None) -> None:
        """Spare a child from this sync's pruning, without applying it."""
        self._sync.children.keep(_kind(kind), name, namespace)

    def require(self, type: str, value: T | None, message: str = "") -> T:
        """Set the condition `type` from `value`, and return `value` if the condition holds. Otherwise the sync waits.

        `value` is a bool, `None`, or an object, which must be ready: a workload rolled out, a Job complete, and a Pod
        or a custom kind Ready. A sync that waits ends here with Ready False. It prunes nothing and is no failure. It
        runs again when something that it has read or applied changes.
        """
        self._sync.require(type, value, message)
        return cast(T, value)

    def condition(self, type: str, holds: bool | None, message: str = "", *, reason: str | None = None) -> None:
        """Set a condition that neither stops the sync nor affects Ready. `None` stands for Unknown."""
        self._sync.set_condition(type, Verdict(holds, reason or (MET if holds else NOT_MET), message))

    def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        """Record an Event on the object. `reason` is UpperCamelCase."""
        self._sync.record("Warning" if warning else "Normal", reason, message)

    def requeue_after(self, seconds: float) -> None:
        """Sync this object again in so many seconds at the latest. The soonest wins, and each sync must ask anew."""
        if not (isinstance(seconds, int | float) and seconds >= 0):
            raise MisuseError(f"requeue_after takes a number of seconds, 0 or more, not {seconds!r}")
        self._sync.requeue_after = min(self._sync.requeue_after, seconds)

    def exec(
        self,
        pod: Any,
        command: Sequence[str],
        *,
        container: str | None = None,
        stdin: str | bytes | None = None,
        timeout: float = _TIMEOUT,
        max_bytes: int = MEBIBYTE,
        check: bool = True,
    ) -> ExecResult:
        """Run a command in a Pod, as `Client.exec` does. It needs `access=[Access.exec()]`.

        `pod` is a Pod, or the name of one in this object's namespace.
        """
        self._sync.require_right("exec", "exec")
        return self.client.exec(
            self._pod(pod), command, container=container, stdin=stdin, timeout=timeout, max_bytes=max_bytes, check=check
        )

    def logs(
        self,
        pod: Any,
        *,
        container: str | None = None,
        tail_lines: int | None = None,
        timeout: float = _TIMEOUT,
        max_bytes: int = MEBIBYTE,
    ) -> str:
        """A Pod's log, as `Client.logs` returns it. It needs `access=[Access.logs()]`. `pod` is as for `exec`."""
        self._sync.require_right("logs", "log")
        return self.client.logs(
            self._pod(pod), container=container, tail_lines=tail_lines, timeout=timeout, max_bytes=max_bytes
        )

    @overload
    def get_async(
        self, kind: Kind, name: str, *, namespace: str | None = None
    ) -> Coroutine[Any, Any, Object | None]: ...

    @overload
    def get_async(
        self, kind: type[Model], name: str, *, namespace: str | None = None
    ) -> Coroutine[Any, Any, Model | None]: ...

    def get_async(self, kind: Any, name: str, *, namespace: str | None = None) -> Coroutine[Any, Any, Any]:
        """`get`, for an async function that reads a Secret."""
        return self._sync.in_thread("get_async", lambda: self.get(kind, name, namespace=namespace))

    @overload
    def list_async(
        self, kind: Kind, *, namespace: str | None = None, label_selector: Selector = None
    ) -> Coroutine[Any, Any, builtins.list[Object]]: ...

    @overload
    def list_async(
        self, kind: type[Model], *, namespace: str | None = None, label_selector: Selector = None
    ) -> Coroutine[Any, Any, builtins.list[Model]]: ...

    def list_async(
        self, kind: Any, *, namespace: str | None = None, label_selector: Selector = None
    ) -> Coroutine[Any, Any, Any]:
        """`list`, for an async function that reads Secrets."""
        call = functools.partial(self.list, kind, namespace=namespace, label_selector=label_selector)
        return self._sync.in_thread("list_async", call)

    @overload
    def apply_async(
        self, child: Mapping[str, Any], *, adopt: bool = False, recreate: Recreate | None = None
    ) -> Coroutine[Any, Any, Object]: ...

    @overload
    def apply_async(
        self, child: Model, *, adopt: bool = False, recreate: Recreate | None = None
    ) -> Coroutine[Any, Any, Model]: ...

    def apply_async(
        self, child: Any, *, adopt: bool = False, recreate: Recreate | None = None
    ) -> Coroutine[Any, Any, Any]:
        """`apply`, for an async function."""
        return self._sync.in_thread("apply_async", lambda: self.apply(child, adopt=adopt, recreate=recreate))

    @overload
    def once_async(self, child: Mapping[str, Any], *, adopt: bool = False) -> Coroutine[Any, Any, Object]: ...

    @overload
    def once_async(self, child: Model, *, adopt: bool = False) -> Coroutine[Any, Any, Model]: ...

    def once_async(self, child: Any, *, adopt: bool = False) -> Coroutine[Any, Any, Any]:
        """`once`, for an async function."""
        return self._sync.in_thread("once_async", lambda: self.once(child, adopt=adopt))

    def exec_async(
        self,
        pod: Any,
        command: Sequence[str],
        *,
        container: str | None = None,
        stdin: str | bytes | None = None,
        timeout: float = _TIMEOUT,
        max_bytes: int = MEBIBYTE,
        check: bool = True,
    ) -> Coroutine[Any, Any, ExecResult]:
        """`exec`, for an async function."""
        call = functools.partial(
            self.exec, pod, command, container=container, stdin=stdin, timeout=timeout, max_bytes=max_bytes, check=check
        )
        return self._sync.in_thread("exec_async", call)

    def logs_async(
        self,
        pod: Any,
        *,
        container: str | None = None,
        tail_lines: int | None = None,
        timeout: float = _TIMEOUT,
        max_bytes: int = MEBIBYTE,
    ) -> Coroutine[Any, Any, str]:
        """`logs`, for an async function."""
        call = functools.partial(
            self.logs, pod, container=container, tail_lines=tail_lines, timeout=timeout, max_bytes=max_bytes
        )
        return self._sync.in_thread("logs_async", call)

    def _readable(self, member: str, given: Kind | type, metadata_only: bool) -> Kind:
        self._sync.require_running()
        if (kind := _kind(given)) == SECRET and not metadata_only:
            self._sync.require_may_block(member)
        return kind

    def _pod(self, pod: Any) -> Object:
        return POD.new(pod, namespace=self._sync.obj.namespace) if isinstance(pod, str) else as_object(pod)


def _kind(given: Kind | type) -> Kind:
    try:
        return kind_of(given)
    except TypeError as error:
        raise MisuseError(str(error)) from None


def _as_asked(obj: Object, kind: Kind | type) -> Any:
    return obj if isinstance(kind, Kind) else as_model(obj, kind)
