"""The verbs."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self, TypeVar, overload

from msgspec import Raw, Struct
from msgspec.json import Decoder

from kit.client.apply import Applier, ApplyOutcome, Intent, extract
from kit.client.caches import Caches
from kit.client.discovery import ApiResource, Discovery
from kit.client.sender import Sender, parse_reply, parse_reply_as
from kit.client.transport import JSON, Request, Transport
from kit.client.watch import WatchStream, received
from kit.objects import FieldSelector, Kind, LabelSelector, Object
from kit.objects.codec import encode
from kit.objects.object import as_object
from kit.objects.selectors import Selector
from kit.runtime import ApiError, Clock, GoneError, NotFoundError, PermanentError, TransportError, current_sync
from kit.runtime.bucket import TokenBucket

log = logging.getLogger(__name__)

T = TypeVar("T")

DEFAULT_FIELD_MANAGER = "controller-kit"
BURST = 30
PAGE = 500
# How much longer than the server's own limit a watch may stay silent before it is taken for dead.
WATCH_GRACE = 10
PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
}
APPLY_PATCH = "application/apply-patch+yaml"


class _Page(Struct):
    metadata: dict[str, Any]
    items: list[Raw] | None = None


_PAGE = Decoder(_Page)


class ObjectList(list[T]):
    """One snapshot. A watch goes on from its `resource_version`."""

    resource_version = ""


class Client:
    """Safe to share among threads. An object may be a dict, an `Object` or a model of the official client.

    `timeout` is in seconds, and covers a request with all its retries. With `qps`, requests other than watches wait
    so that at most `burst` go at once and then that many a second. `namespace` is only there to be read: no verb
    falls back on it.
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
        self._caches = Caches()
        limit = TokenBucket(rate=qps, burst=burst, clock=self.clock) if qps else None
        self._sender = Sender(transport, self.clock, timeout, limit)
        self._discovery = Discovery(self._sender)
        self._applier = Applier(
            self._caches, lambda obj: self.get(obj.kind, obj.name, namespace=obj.namespace), self._send_apply
        )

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
        from kit.client.connection import HttpTransport
        from kit.client.credentials import Credentials
        from kit.client.kubeconfig import find_profile

        profile = find_profile(path, context)
        transport = HttpTransport(Credentials(profile, Clock()))
        return cls(transport, timeout=timeout, qps=qps, burst=burst, namespace=profile.namespace)

    def close(self) -> None:
        """Close its idle connections."""
        self.transport.close()

    def resource(self, kind: Kind) -> ApiResource:
        """The kind's plural, scope and subresources, from discovery."""
        return self._discovery.resource(kind)

    def get(self, kind: Kind, name: str, *, namespace: str | None = None, subresource: str | None = None) -> Object:
        """Ask the server, never a cache."""
        path = self.resource(kind).path(namespace, name, subresource)
        obj = received(parse_reply(data := self._sender.send(Request("GET", path)).body))
        if subresource is None:
            self._caches.note_reply(kind, obj, data)
        return obj

    @overload
    def list(
        self,
        kind: Kind,
        *,
        namespace: str | None = None,
        label_selector: Selector = None,
        field_selector: Selector = None,
        metadata_only: bool = False,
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
        convert: Callable[[Object], Any] = lambda obj: obj,
    ) -> ObjectList[Any]:
        """One snapshot, fetched in pages. `convert` shrinks each object as its page arrives."""

        def take(item: Raw) -> Any:
            return convert(received(parse_reply(item), kind, partial=metadata_only))

        return self._list(kind, take, namespace, label_selector, field_selector, metadata_only)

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
        path = self.resource(kind).collection_path(namespace)
        accept = _accept("PartialObjectMetadata", metadata_only)
        request = Request("GET", path, query, accept=accept, timeout=seconds + WATCH_GRACE)
        return WatchStream(self._sender.open(request), kind, metadata_only=metadata_only)

    def create(
        self, obj: Any, *, subresource: str | None = None, of: Any = None, field_manager: str | None = None
    ) -> Object:
        """POST it. For a subresource such as `token` or `eviction`, `of` is the object that has it."""
        return self._write("POST", obj if of is None else of, subresource, encode(obj), JSON, field_manager)[1]

    def update(
        self, obj: Any, *, subresource: str | None = None, of: Any = None, field_manager: str | None = None
    ) -> Object:
        """PUT it, with its `resourceVersion` as a precondition. For `scale`, `of` is the object that has it."""
        if isinstance(obj, Object) and obj._partial:
            raise PermanentError(
                f"{obj} was read as metadata or through a transform, so update would erase the rest; use patch"
            )
        return self._write("PUT", obj if of is None else of, subresource, encode(obj), JSON, field_manager)[1]

    def update_status(self, obj: Any, *, field_manager: str | None = None) -> Object:
        """`update` of the `status` subresource."""
        return self.update(obj, subresource="status", field_manager=field_manager)

    def patch(
        self,
        obj: Any,
        patch: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        type: Literal["merge", "json", "strategic"] = "merge",
        subresource: str | None = None,
        field_manager: str | None = None,
    ) -> Object:
        """`obj` only says which object. For a precondition, put `metadata.resourceVersion` in the patch."""
        if type not in PATCH_TYPES:
            raise ValueError(f"a patch's type is one of {', '.join(PATCH_TYPES)}, not {type!r}")
        return self._write("PATCH", obj, subresource, encode(patch), PATCH_TYPES[type], field_manager)[1]

    def delete(
        self,
        obj: Any,
        *,
        resource_version: str | None = None,
        propagation: Literal["Background", "Foreground", "Orphan"] = "Background",
        grace_period: int | None = None,
    ) -> bool:
        """`False` if there is no such object. The `uid` of `obj`, if it has one, is a precondition."""
        target = _named(obj)
        kind, resource = target.kind, self.resource(target.kind)
        preconditions = {"uid": target.uid or None, "resourceVersion": resource_version}
        options = {"preconditions": preconditions, "propagationPolicy": propagation, "gracePeriodSeconds": grace_period}
        request = Request("DELETE", resource.path(target.namespace, target.name), body=encode(options))
        # Whatever bore this name before the request is gone if the name is free after it.
        key = resource.key(target.namespace, target.name)
        earlier = self._caches.uids(kind, key)
        try:
            reply = received(parse_reply(data := self._sender.send(request).body))
        except NotFoundError:
            self._caches.note_deletion(kind, key, earlier)
            return False
        if reply.deleting:
            self._caches.note_reply(kind, reply, data)
        else:
            self._caches.note_deletion(kind, key, [*earlier, reply.uid, reply.get("details", {}).get("uid")])
        return True

    def apply(
        self,
        obj: Any,
        *,
        owner: Object | None = None,
        subresource: Literal["status"] | None = None,
        create_only: bool = False,
        field_manager: str | None = None,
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
        intent = Intent(desired, resource, _manager(field_manager), subresource or "", owner, create_only)
        return self._applier.apply(intent)

    def extract(
        self, live: Object, *, subresource: Literal["status"] | None = None, field_manager: str | None = None
    ) -> Object:
        """What we have applied to `live`, with its `uid` and `resourceVersion`: edit that, and `apply` it."""
        return extract(live, _manager(field_manager), subresource or "")

    def request(self, method: str, path: str, *, query: Mapping[str, str] | None = None, body: Any = None) -> bytes:
        """For what is not an object, such as `/version` or a Pod's log. Caches learn nothing from it."""
        data = None if body is None else encode(body)
        return self._sender.send(Request(method, path, query or {}, data, accept=f"{JSON}, */*")).body

    def _list(
        self,
        kind: Kind,
        take: Callable[[Raw], T],
        namespace: str | None,
        label_selector: Selector,
        field_selector: Selector,
        metadata_only: bool,
    ) -> ObjectList[T]:
        path = self.resource(kind).collection_path(namespace)
        accept = _accept("PartialObjectMetadataList", metadata_only)
        selectors = selector_query(label_selector, field_selector)
        paging = {"limit": str(PAGE)}
        found: ObjectList[Any] = ObjectList()
        while True:
            try:
                page = parse_reply_as(
                    _PAGE, self._sender.send(Request("GET", path, selectors | paging, accept=accept)).body
                )
            except NotFoundError:
                self._discovery.forget(kind)  # its CRD is gone, and may come back with another plural or scope
                raise
            except GoneError:
                if "continue" not in paging:
                    raise
                # Pages of two snapshots must not be joined, and paging again could expire again.
                paging = {}
                found.clear()
                continue
            found.extend(map(take, page.items or ()))
            if not page.metadata.get("continue"):
                found.resource_version = page.metadata.get("resourceVersion", "")
                return found
            paging["continue"] = page.metadata["continue"]
            del page  # before the next one arrives

    def _current(self, obj: Object, *, fresh: bool = False) -> Object | None:
        """The object of that name: from a cache of whole objects if there is one, as for `apply`, unless `fresh`."""
        if not fresh and (cache := self._caches.answering(obj)):
            return cache.read(obj.key)
        try:
            return self.get(obj.kind, obj.name, namespace=obj.namespace)
        except NotFoundError:
            return None

    def _send_apply(self, intent: Intent, body: bytes) -> tuple[bool, Object]:
        return self._write("PATCH", intent.obj, intent.subresource, body, APPLY_PATCH, intent.manager)

    def _write(
        self, method: str, obj: Any, subresource: str | None, body: bytes, content_type: str, field_manager: str | None
    ) -> tuple[bool, Object]:
        """Whether something was created, and the reply, which the caches have then seen."""
        target = _named(obj)
        kind, resource = target.kind, self.resource(target.kind)
        if method == "POST" and not subresource:
            resource.require_namespace(target.namespace, target.name)
            path = resource.collection_path(target.namespace)
        else:
            path = resource.path(target.namespace, target.name, subresource)
        query = {"fieldManager": _manager(field_manager)} | ({"force": "true"} if content_type == APPLY_PATCH else {})
        try:
            response = self._sender.send(Request(method, path, query, body, content_type))
        except NotFoundError as error:
            if subresource and subresource not in resource.subresources:
                self._discovery.forget(kind)  # its CRD may gain one
                raise NotFoundError(404, error.reason, f"{kind} has no {subresource} subresource") from None
            raise
        reply = received(parse_reply(response.body))
        if reply.get("kind") == kind.name:
            self._caches.note_reply(kind, reply, response.body)
        elif self._caches.of(kind):
            self._catch_up(target, resource)
        return response.status == 201, reply

    def _catch_up(self, target: Object, resource: ApiResource) -> None:
        """A write to `scale` or the like changes the object but answers with something else, so read it."""
        key = resource.key(target.namespace, target.name)
        earlier = self._caches.uids(target.kind, key)
        try:
            self.get(target.kind, target.name, namespace=target.namespace)
        except NotFoundError:
            self._caches.note_deletion(target.kind, key, earlier)
        except (ApiError, TransportError) as error:
            log.warning("%s was written, but its cached copy stays old until the watch catches up: %s", target, error)


def _named(obj: Any) -> Object:
    return obj if isinstance(obj, Object) else as_object(obj)


def _manager(given: str | None) -> str:
    sync = current_sync()
    return given or (sync.controller if sync else DEFAULT_FIELD_MANAGER)


def selector_query(labels: Selector, fields: Selector) -> dict[str, str]:
    if not (labels or fields):
        return {}
    both = {"labelSelector": str(LabelSelector(labels)), "fieldSelector": str(FieldSelector(fields))}
    return {name: text for name, text in both.items() if text}


def _accept(partial_kind: str, metadata_only: bool) -> str:
    return f"{JSON};as={partial_kind};g=meta.k8s.io;v=v1, {JSON}" if metadata_only else JSON
