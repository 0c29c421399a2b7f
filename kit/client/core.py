"""The machinery behind `Client`: it sends reads and writes, and tells the caches about each reply."""

import logging
from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeVar

from msgspec import Raw, Struct
from msgspec.json import Decoder

from kit.client.caches import Caches
from kit.client.discovery import ApiResource, Discovery
from kit.client.sender import Sender, parse_reply, parse_reply_as
from kit.client.transport import JSON, Request
from kit.client.watch import received
from kit.client.witness import current_witness
from kit.objects import FieldSelector, Kind, LabelSelector, Object
from kit.objects.codec import Json
from kit.objects.object import as_object
from kit.objects.selectors import Selector
from kit.runtime import ApiError, GoneError, NotFoundError, TransportError, current_sync

log = logging.getLogger(__name__)

T = TypeVar("T")

DEFAULT_FIELD_MANAGER = "controller-kit"
PAGE = 500
APPLY_PATCH = "application/apply-patch+yaml"


class _Page(Struct):
    metadata: dict[str, Any]
    items: list[Raw] | None = None


_PAGE = Decoder(_Page)


class ObjectList(list[T]):
    """One snapshot. A watch goes on from its `resource_version`."""

    resource_version = ""


class Verbs(Protocol):
    """The methods of `Client` that the machinery calls through the client itself, since a user may override them."""

    def get(self, kind: Kind, name: str, *, namespace: str | None = None) -> Object: ...

    def patch(
        self,
        obj: Any,
        patch: Json | list[Json],
        *,
        type: Literal["merge", "json"] = "merge",
        subresource: str | None = None,
        field_manager: str | None = None,
    ) -> Object: ...


def fetch(client: Verbs, obj: Object) -> Object | None:
    """Read the object of that name from the server."""
    try:
        return client.get(obj.kind, obj.name, namespace=obj.namespace)
    except NotFoundError:
        return None


class ClientCore:
    def __init__(self, verbs: Verbs, sender: Sender) -> None:
        self.verbs = verbs
        self.sender = sender
        self.caches = Caches()
        self.discovery = Discovery(sender)

    def get(self, kind: Kind, name: str, namespace: str | None, subresource: str | None = None) -> Object:
        path = self.discovery.resource(kind).path(namespace, name, subresource)
        obj = received(parse_reply(data := self.sender.send(Request("GET", path)).body))
        if subresource is None:
            self.caches.note_reply(kind, obj, data)
        return obj

    def current(self, obj: Object, *, fresh: bool = False) -> Object | None:
        """The object of that name. It comes from a cache of whole objects if there is one, unless `fresh` is set."""
        if not fresh and (cache := self.caches.answering(obj)):
            return cache.read(obj.key)
        return fetch(self.verbs, obj)

    def list(
        self,
        kind: Kind,
        take: Callable[[Raw], T],
        namespace: str | None,
        label_selector: Selector,
        field_selector: Selector,
        metadata_only: bool,
    ) -> ObjectList[T]:
        """`take` gets each item as undecoded JSON, and returns what the list keeps of it."""
        path = self.discovery.resource(kind).collection_path(namespace)
        accept = accept_header("PartialObjectMetadataList", metadata_only)
        selectors = selector_query(label_selector, field_selector)
        paging = {"limit": str(PAGE)}
        found: ObjectList[Any] = ObjectList()
        while True:
            try:
                page = parse_reply_as(
                    _PAGE, self.sender.send(Request("GET", path, selectors | paging, accept=accept)).body
                )
            except NotFoundError:
                self.discovery.forget(kind)  # its CRD is gone, and may come back with another plural or scope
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

    def write(
        self,
        method: str,
        obj: Any,
        subresource: str | None,
        body: bytes,
        content_type: str,
        field_manager: str | None,
        live: Object | None = None,
    ) -> tuple[bool, Object]:
        """Returns whether something was created, and the reply, which the caches have seen by then.

        `live` is the object's present state, if the caller has read that.
        """
        target = named(obj)
        kind, resource = target.kind, self.discovery.resource(target.kind)
        if method == "POST" and not subresource:
            resource.require_namespace(target.namespace, target.name)
            path = resource.collection_path(target.namespace)
        else:
            path = resource.path(target.namespace, target.name, subresource)
        query = {"fieldManager": manager_name(field_manager)}
        if content_type == APPLY_PATCH:
            query["force"] = "true"
        witness = current_witness.get()
        on_reply = witness.writing(target, lambda: live or self.caches.read(target)) if witness else None
        try:
            response = self.sender.send(Request(method, path, query, body, content_type))
        except NotFoundError as error:
            if subresource and subresource not in resource.subresources:
                self.discovery.forget(kind)  # its CRD may gain one
                raise NotFoundError(404, error.reason, f"{kind} has no {subresource} subresource") from None
            raise
        reply = received(parse_reply(response.body))
        if reply.get("kind") == kind.name:
            self.caches.note_reply(kind, reply, response.body)
            if on_reply:
                on_reply(reply, response.status == 201)
        elif self.caches.of(kind):
            self._catch_up(target, resource)
        return response.status == 201, reply

    def _catch_up(self, target: Object, resource: ApiResource) -> None:
        """A write to `scale` or the like changes the object but answers with something else, so read it."""
        key = resource.key(target.namespace, target.name)
        earlier = self.caches.uids(target.kind, key)
        try:
            self.verbs.get(target.kind, target.name, namespace=target.namespace)
        except NotFoundError:
            self.caches.note_deletion(target.kind, key, earlier)
        except (ApiError, TransportError) as error:
            log.warning("%s was written, but its cached copy stays old until the watch catches up: %s", target, error)


def named(obj: Any) -> Object:
    """For an argument that only says which object is meant, so that an `Object` need not be copied."""
    return obj if isinstance(obj, Object) else as_object(obj)


def manager_name(given: str | None) -> str:
    sync = current_sync()
    return given or (sync.controller if sync else DEFAULT_FIELD_MANAGER)


def selector_query(labels: Selector, fields: Selector) -> dict[str, str]:
    if not (labels or fields):
        return {}
    both = {"labelSelector": str(LabelSelector(labels)), "fieldSelector": str(FieldSelector(fields))}
    return {name: text for name, text in both.items() if text}


def accept_header(partial_kind: str, metadata_only: bool) -> str:
    return f"{JSON};as={partial_kind};g=meta.k8s.io;v=v1, {JSON}" if metadata_only else JSON
