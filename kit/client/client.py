"""The verbs."""

import builtins
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Literal, Self, TypeVar, overload
from urllib.parse import parse_qs

from msgspec import Raw

from kit.client import collection, finalizers
from kit.client.apply import Applier, ApplyOutcome, extract
from kit.client.core import (
    JSON_PATCH,
    MERGE_PATCH,
    ClientCore,
    ObjectList,
    accept_header,
    manager_name,
    named,
    selector_query,
)
from kit.client.discovery import ApiResource
from kit.client.dry_run import DRY_DELETE
from kit.client.failures import ANYTHING
from kit.client.intent import Intent
from kit.client.pods.endpoint import MEBIBYTE, PodEndpoint
from kit.client.pods.exec import Execution
from kit.client.pods.logs import LogStream, follow_log, log_query, read_log
from kit.client.pods.port_forward import PortForward
from kit.client.sender import Sender, parse_reply
from kit.client.status import StatusWriter
from kit.client.transport import JSON, READ_METHODS, Request, Transport
from kit.client.watch import WatchStream, received
from kit.client.witness import noting_secret, noting_write
from kit.objects import Kind, Object
from kit.objects.codec import encode
from kit.objects.object import as_object, is_partial
from kit.objects.selectors import Selector
from kit.runtime import Clock, PermanentError
from kit.runtime.bucket import TokenBucket
from kit.runtime.exec_result import ExecResult

T = TypeVar("T")

BURST = 30
# How much longer than the server's own limit a watch may stay silent before it is taken for dead.
WATCH_GRACE = 10
PATCH_TYPES = {
    "merge": MERGE_PATCH,
    "json": JSON_PATCH,
    "strategic": "application/strategic-merge-patch+json",
}


class Client:
    """Safe to share among threads. An object may be a dict, an `Object` or a model of the official client.

    `timeout` is in seconds, and covers a request with all its retries. With `qps`, requests other than watches wait
    so that at most `burst` go at once and then that many a second. `namespace` is only there to be read: no verb
    falls back on it.

    With `dry_run`, the server checks a write and answers as usual, but stores nothing. No cache takes in that answer.
    """

    def __init__(
        self,
        transport: Transport,
        *,
        clock: Clock | None = None,
        timeout: float = 30.0,
        qps: float | None = None,
        burst: int = BURST,
        namespace: str = "default",
    ) -> None:
        if not 0 < timeout < float("inf"):
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
        self.transport = transport
        self.clock = clock or Clock()
        self.namespace = namespace
        limit = TokenBucket(rate=qps, burst=burst, clock=self.clock) if qps else None
        self._kit_core = ClientCore(self, Sender(transport, self.clock, timeout, limit))
        self._applier = Applier(self._kit_core, self.clock)
        self._status_writer = StatusWriter(self._kit_core, self._applier)

    @classmethod
    def from_kubeconfig(
        cls,
        path: str | os.PathLike[str] | None = None,
        *,
        context: str | None = None,
        timeout: float = 30.0,
        qps: float | None = None,
        burst: int = BURST,
    ) -> Self:
        """With no path: `$KUBECONFIG`, then `~/.kube/config`, then the pod's service account. Makes no request."""
        # The official client takes a third of a second to import, which tests on the fake cluster need not pay.
        from kit.client.auth.credentials import Credentials
        from kit.client.auth.kubeconfig import find_profile
        from kit.client.http.transport import HttpTransport

        profile = find_profile(path, context)
        transport = HttpTransport(Credentials(profile, Clock()))
        return cls(transport, timeout=timeout, qps=qps, burst=burst, namespace=profile.namespace)

    @property
    def is_dry_run(self) -> bool:
        """Whether the controller runs with `--dry-run`. If so, a handler should leave outside systems alone."""
        return self._kit_core.sender.is_dry_run

    def close(self) -> None:
        """Close its idle connections."""
        self.transport.close()

    def resource(self, kind: Kind) -> ApiResource:
        """The kind's plural, scope and subresources, from discovery."""
        return self._kit_core.discovery.resource(kind)

    def get(self, kind: Kind, name: str, *, namespace: str | None = None, subresource: str | None = None) -> Object:
        """Ask the server, never a cache."""
        return self._kit_core.get(kind, name, namespace, subresource)

    @overload
    def list(
        self,
        kind: Kind,
        *,
        namespace: str | None = None,
        label_selector: Selector = None,
        field_selector: Selector = None,
        metadata_only: bool = False,
        limit: int | None = None,
    ) -> ObjectList[Object]: ...

    @overload
    def list(
        self,
        kind: Kind,
        *,
        namespace: str | None = None,
        label_selector: Selector = None,
        field_selector: Selector = None,
        metadata_only: bool = False,
        limit: int | None = None,
        convert: Callable[[Object], T],
    ) -> ObjectList[T]: ...

    def list(
        self,
        kind: Kind,
        *,
        namespace: str | None = None,
        label_selector: Selector = None,
        field_selector: Selector = None,
        metadata_only: bool = False,
        limit: int | None = None,
        convert: Callable[[Object], Any] = lambda obj: obj,
    ) -> ObjectList[Any]:
        """One snapshot, fetched in pages. `convert` shrinks each object as its page arrives.

        With `limit`, only the first so many objects are fetched.
        """
        if limit is not None and limit < 1:
            raise ValueError(f"limit must be 1 or more, not {limit!r}")

        def take(item: Raw) -> Any:
            return convert(noting_secret(kind, received(parse_reply(item), kind, partial=metadata_only)))

        return self._kit_core.list(kind, take, namespace, label_selector, field_selector, metadata_only, limit)

    def watch(
        self,
        kind: Kind,
        *,
        resource_version: str,
        namespace: str | None = None,
        label_selector: Selector = None,
        field_selector: Selector = None,
        metadata_only: bool = False,
        seconds: int = 60,
    ) -> WatchStream:
        """One watch, which the server ends after `seconds`. It reports what happens after a list's version."""
        if resource_version in ("", "0"):
            # That would ask for a streaming list, which a server on an older etcd refuses.
            raise ValueError("a watch needs the resource_version of a list")
        query = selector_query(label_selector, field_selector)
        query |= {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(seconds)}
        query["resourceVersion"] = resource_version
        resource = self.resource(kind)
        accept = accept_header("PartialObjectMetadata", metadata_only)
        request = Request(
            "GET", resource.collection_path(namespace), query, accept=accept, timeout=seconds + WATCH_GRACE
        )
        with self._kit_core.discovery.checking_404(resource):
            return WatchStream(self._kit_core.sender.open(request), kind, metadata_only=metadata_only)

    def create(
        self,
        obj: Any,
        *,
        subresource: str | None = None,
        of: Any = None,
        field_manager: str | None = None,
        dry_run: bool = False,
    ) -> Object:
        """POST it. For a subresource such as `token` or `eviction`, `of` is the object that has it."""
        target = obj if of is None else of
        return self._kit_core.write("POST", target, subresource, encode(obj), JSON, field_manager, dry_run=dry_run)[1]

    def update(
        self,
        obj: Any,
        *,
        subresource: str | None = None,
        of: Any = None,
        field_manager: str | None = None,
        dry_run: bool = False,
    ) -> Object:
        """PUT it, with its `resourceVersion` as a precondition. For `scale`, `of` is the object that has it."""
        if is_partial(obj):
            raise PermanentError(
                f"{obj} was read as metadata or through a transform, so update would erase the rest; use patch"
            )
        target = obj if of is None else of
        return self._kit_core.write("PUT", target, subresource, encode(obj), JSON, field_manager, dry_run=dry_run)[1]

    def update_status(self, obj: Any, *, field_manager: str | None = None, dry_run: bool = False) -> Object:
        """`update` of the `status` subresource."""
        if dry_run:  # a subclass's `update` may lack this argument
            return self.update(obj, subresource="status", field_manager=field_manager, dry_run=True)
        return self.update(obj, subresource="status", field_manager=field_manager)

    def patch(
        self,
        obj: Any,
        patch: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        type: Literal["merge", "json", "strategic"] = "merge",
        subresource: str | None = None,
        field_manager: str | None = None,
        dry_run: bool = False,
    ) -> Object:
        """`obj` only says which object. For a precondition, put `metadata.resourceVersion` in the patch."""
        if type not in PATCH_TYPES:
            raise ValueError(f"a patch's type is one of {', '.join(PATCH_TYPES)}, not {type!r}")
        body, content_type = encode(patch), PATCH_TYPES[type]
        return self._kit_core.write("PATCH", obj, subresource, body, content_type, field_manager, dry_run=dry_run)[1]

    def delete(
        self,
        obj: Any,
        *,
        resource_version: str | None = None,
        propagation: Literal["Background", "Foreground", "Orphan"] = "Background",
        grace_period: int | None = None,
        dry_run: bool = False,
    ) -> bool:
        """`False` if there is no such object. The `uid` of `obj`, if it has one, is a precondition."""
        target = named(obj)
        preconditions = {"uid": target.uid or None, "resourceVersion": resource_version}
        options = {"preconditions": preconditions, "propagationPolicy": propagation, "gracePeriodSeconds": grace_period}
        if dry_run:
            return self._kit_core.try_delete(target, options | DRY_DELETE)
        return self._kit_core.delete(target, options)

    def delete_collection(
        self,
        kind: Kind,
        *,
        namespace: str | None = None,
        label_selector: Selector = None,
        field_selector: Selector = None,
        everything: bool = False,
        propagation: Literal["Background", "Foreground", "Orphan"] = "Background",
        dry_run: bool = False,
    ) -> builtins.list[Object]:
        """Delete the objects that match, and return them as they were before. A namespaced kind needs `namespace`.

        A selector that is missing or empty is refused. To delete every object, pass `everything=True` in its place.
        """
        core, resource = self._kit_core, self.resource(kind)
        options = {"propagationPolicy": propagation} | (DRY_DELETE if dry_run else {})
        request = collection.deletion_request(
            resource, namespace, label_selector, field_selector, options, everything=everything
        )
        if dry_run:
            return collection.send_deletion(core, resource, request)
        with noting_write("deletecollection", kind.new("*", namespace=namespace)):
            deleted = collection.send_deletion(core, resource, request)
        if not self.is_dry_run:
            collection.note_deletions(core, kind, namespace, deleted)
        return deleted

    def apply(
        self,
        obj: Any,
        *,
        owner: Object | None = None,
        subresource: Literal["status"] | None = None,
        create_only: bool = False,
        field_manager: str | None = None,
        dry_run: bool = False,
    ) -> ApplyOutcome:
        """Make the fields that `obj` sets true, remove those set before and not now, and leave all others alone.

        Nothing is sent if nothing differs. `owner` becomes the controller and gives a missing namespace; an object of
        that name which is not the owner's raises `NotOwnedError`. A `uid` or `resourceVersion` in `obj` is a
        precondition. With `create_only`, an object that exists is returned unchanged.
        """
        if subresource not in (None, "status"):
            raise ValueError(f"apply serves the object and its status; for {subresource!r}, use patch")
        desired = as_object(obj)
        resource = self.resource(desired.kind)
        namespace = (desired.namespace or (owner.namespace if owner else "")) if resource.namespaced else ""
        resource.path(namespace, desired.name)  # refuses a bad name before a cache is asked about it
        desired["metadata"]["namespace"] = namespace
        intent = Intent(desired, resource, manager_name(field_manager), subresource or "", owner, create_only, dry_run)
        return self._applier.apply(intent)

    def extract(
        self, live: Object, *, subresource: Literal["status"] | None = None, field_manager: str | None = None
    ) -> Object:
        """What we have applied to `live`, with its `uid` and `resourceVersion`: edit that, and `apply` it."""
        return extract(live, manager_name(field_manager), subresource or "")

    def apply_status(self, obj: Any, status: Any, *, field_manager: str | None = None) -> ApplyOutcome:
        """Make `status` our whole part of the object's status. Other managers' fields and conditions stay.

        `status` is a new dict or Struct with only what this controller reports. What an earlier call set, and this one
        does not, is removed. Nothing is sent if nothing differs, and conflicts are retried. A condition keeps its
        `lastTransitionTime` until its `status` changes. Raises `NotFoundError` if the object is gone.
        """
        target = Object(obj) if isinstance(obj, dict) else named(obj)  # not a deep copy, so its status is recognised
        return self._status_writer.write(target, status, manager_name(field_manager))

    def add_finalizer(self, obj: Any, name: str, *, field_manager: str | None = None) -> Object:
        """Make sure that the object has this finalizer, and return the live object. Other finalizers stay.

        If it returns, a deletion will wait for the finalizer. Otherwise it raises `NotFoundError` for an object that is
        gone, or `ConflictError` for an object whose deletion has already begun.
        """
        return finalizers.add(self._kit_core, named(obj), name, field_manager)

    def remove_finalizer(self, obj: Any, name: str, *, field_manager: str | None = None) -> Object:
        """Remove this finalizer, whoever added it, and return the live object. Other finalizers stay.

        An object that is already gone is no error: its last known state is returned, without the finalizer.
        """
        return finalizers.remove(self._kit_core, named(obj), name, field_manager)

    def exec(
        self,
        pod: Any,
        command: Sequence[str],
        *,
        container: str | None = None,
        stdin: str | bytes | None = None,
        timeout: float = 30.0,
        max_bytes: int = MEBIBYTE,
        check: bool = True,
    ) -> ExecResult:
        """Run a program with its arguments in a Pod, with no shell, and wait until it ends. This counts as a write.

        An exit code other than 0 raises `ExecError`, unless `check` is false. More than `max_bytes` of output raises
        `OutputLimitError`. A timeout or a broken connection raises `TransportError`, and the command is not repeated.
        """
        execution = Execution(PodEndpoint(self._kit_core, pod, "exec", timeout), self.clock, command, max_bytes)
        return execution.run(container, stdin, check=check)

    def logs(
        self,
        pod: Any,
        *,
        container: str | None = None,
        tail_lines: int | None = None,
        since_seconds: int | None = None,
        previous: bool = False,
        timestamps: bool = False,
        timeout: float = 30.0,
        max_bytes: int = MEBIBYTE,
    ) -> str:
        """A container's log so far. With `previous`, it is the log from before the container's last restart.

        A log of more than `max_bytes` raises `OutputLimitError`.
        """
        endpoint = PodEndpoint(self._kit_core, pod, "log", timeout)
        query = log_query(endpoint, container, tail_lines, since_seconds, previous=previous, timestamps=timestamps)
        return read_log(endpoint, query, max_bytes)

    def follow_logs(
        self,
        pod: Any,
        *,
        container: str | None = None,
        tail_lines: int | None = None,
        since_seconds: int | None = None,
        timestamps: bool = False,
        timeout: float = 3600.0,
        max_line_bytes: int = MEBIBYTE,
    ) -> LogStream:
        """The lines of a container's log, as they are written. Use the result in a `with` block, and iterate over it.

        If the log is silent for `timeout` seconds, the loop raises `TransportError`.
        """
        endpoint = PodEndpoint(self._kit_core, pod, "log", timeout)
        query = log_query(endpoint, container, tail_lines, since_seconds, follow=True, timestamps=timestamps)
        return follow_log(endpoint, query, max_line_bytes)

    def port_forward(self, pod: Any, port: int, *, local_port: int = 0, timeout: float = 30.0) -> PortForward:
        """Forward a loopback port to `port` of the Pod, inside a `with` block. Each connection counts as a write.

        The local port is a free one, unless `local_port` is given. `timeout` limits the opening of each connection.
        """
        return PortForward(PodEndpoint(self._kit_core, pod, "portforward", timeout), port, local_port)

    def request(self, method: str, path: str, *, query: Mapping[str, str] | None = None, body: Any = None) -> bytes:
        """For what is not an object, such as `/version`. Caches learn nothing from it."""
        data = None if body is None else encode(body)
        bare_path, _, in_path = path.partition("?")
        is_write = method not in READ_METHODS and "dryRun" not in {**parse_qs(in_path), **(query or {})}
        target = Object(kind=method, metadata={"name": bare_path})
        with noting_write("request", target) if is_write else nullcontext():
            return self._kit_core.sender.send(Request(method, path, query or {}, data, accept=ANYTHING)).body
