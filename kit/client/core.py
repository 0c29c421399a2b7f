"""The machinery behind `Client`: it sends reads and writes, and tells the caches about each reply."""

import logging
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, Literal, Protocol, TypeVar

from msgspec import Raw

from kit.client.caches import Caches, is_gone
from kit.client.discovery import ApiResource, Discovery
from kit.client.dry_run import DRY_RUN
from kit.client.pages import Page, parse_page
from kit.client.sender import NOT_AN_OBJECT, Sender, parse_reply
from kit.client.transport import JSON, Request, Response
from kit.client.watch import received
from kit.client.witness import SentWrite, current_witness, note_get, note_list, note_write, noting_secret, noting_write
from kit.objects import FieldSelector, Kind, LabelSelector, Object
from kit.objects.codec import Json, decode, encode
from kit.objects.micro_times import with_micro_times
from kit.objects.object import as_object
from kit.objects.selectors import Selector, names_in
from kit.objects.touched_paths import changed_paths, patched_paths
from kit.runtime import ApiError, GoneError, NotFoundError, TransportError, current_sync
from kit.runtime.api_errors import ForeignRefusalError

log = logging.getLogger(__name__)

T = TypeVar("T")

DEFAULT_FIELD_MANAGER = "controller-kit"
PAGE = 500
JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"
_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch"}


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
        self.finalizers_added: set[str] = set()  # the names that `add_finalizer` has been given

    def get(self, kind: Kind, name: str, namespace: str | None, subresource: str | None = None) -> Object:
        resource = self.discovery.resource(kind)
        request = Request("GET", resource.path(namespace, name, subresource))
        try:
            obj = received(parse_reply(data := self._send(request, resource, subresource).body))
        except NotFoundError:
            note_get(kind, resource.key(namespace, name), None)
            raise
        note_get(kind, resource.key(namespace, name), obj)
        if subresource is None:
            self.caches.note_reply(kind, obj, data)
        return noting_secret(kind, obj)

    def current(self, obj: Object, *, fresh: bool = False) -> Object | None:
        """The object of that name. It comes from a cache of whole objects if there is one, unless `fresh` is set."""
        if not fresh and (cache := self.caches.answering(obj)):
            found = cache.read(obj.key)
            if found is not None or cache.answers_for(obj):  # the object may have just moved to another shard
                return found
        return fetch(self.verbs, obj)

    def list(
        self,
        kind: Kind,
        take: Callable[[Raw], T],
        namespace: str | None,
        label_selector: Selector,
        field_selector: Selector,
        metadata_only: bool,
        limit: int | None = None,
    ) -> ObjectList[T]:
        """`take` gets each item as undecoded JSON, and returns what the list keeps of it."""
        selectors = selector_query(label_selector, field_selector)
        paging = {"limit": str(min(limit or PAGE, PAGE))}
        found: ObjectList[Any] = ObjectList()
        while True:
            try:
                page = self._page(kind, namespace, selectors | paging, metadata_only)
            except GoneError:
                if "continue" not in paging:
                    raise
                # Pages of two snapshots must not be joined, and paging again could expire again.
                paging = {}
                found.clear()
                continue
            found.extend(map(take, islice(page.items or (), limit and limit - len(found))))
            if not page.metadata.get("continue") or len(found) == limit:
                found.resource_version = page.metadata.get("resourceVersion", "")
                return note_list(kind, namespace, names_in(label_selector, field_selector), found)
            paging["continue"] = page.metadata["continue"]
            del page  # before the next one arrives

    def latest_version(self, kind: Kind, namespace: str | None, field_selector: Selector) -> str:
        """The resource version that a list would have now. It fetches the metadata of one object at most."""
        query = selector_query(None, field_selector) | {"limit": "1"}
        return str(self._page(kind, namespace, query, metadata_only=True).metadata.get("resourceVersion") or "")

    def _page(self, kind: Kind, namespace: str | None, query: dict[str, str], metadata_only: bool) -> Page:
        resource, accept = self.discovery.resource(kind), accept_header("PartialObjectMetadataList", metadata_only)
        request = Request("GET", resource.collection_path(namespace), query, accept=accept)
        try:
            return parse_page(self._send(request, resource).body)
        except NotFoundError:
            self.discovery.forget(kind)  # its CRD is gone, and may come back with another plural or scope
            raise

    def write(
        self,
        method: str,
        obj: Any,
        subresource: str | None,
        body: bytes,
        content_type: str,
        field_manager: str | None,
        live: Object | None = None,
        *,
        dry_run: bool = False,
    ) -> tuple[bool, Object]:
        """Returns whether something was created, and the reply, which the caches have seen by then.

        `live` is the object's present state, if the caller has read that. No cache or witness hears of a dry run.
        """
        target = named(obj)
        kind, resource = target.kind, self.discovery.resource(target.kind)
        if method == "POST" and not subresource:
            resource.require_namespace(target.namespace, target.name)
            path = resource.collection_path(target.namespace)
        else:
            path = resource.path(target.namespace, target.name, subresource)
        if not subresource:
            body = with_micro_times(body, kind.group, kind.name, target.key)
        query = {"fieldManager": manager_name(field_manager)}
        if content_type == APPLY_PATCH:
            query["force"] = "true"
        if dry_run:
            tried = self._send(Request(method, path, query | DRY_RUN, body, content_type), resource, subresource)
            return tried.status == 201, received(parse_reply(tried.body))
        request = Request(method, path, query, body, content_type)
        return self._witnessed_write(request, resource, target, subresource or "", live)

    def _witnessed_write(
        self, request: Request, resource: ApiResource, target: Object, subresource: str, live: Object | None
    ) -> tuple[bool, Object]:
        kind, body = resource.kind, request.body or b""
        witness, is_dry_run = current_witness.get(), self.sender.is_dry_run
        before, on_reply = None, None
        if witness and is_dry_run:
            before = self.caches.read(target) or live  # `live` may be an earlier reply, which was never stored
        elif witness:
            # An apply has already looked in the caches.
            before = live if live or request.content_type == APPLY_PATCH else self.caches.read(target)
            on_reply = witness.writing(target, lambda: before, body)
        sent = SentWrite(_VERBS[request.method], target, subresource, request.query["fieldManager"])
        try:
            response = self._send(request, resource, subresource or None)
        except (ApiError, TransportError) as error:
            sent.error = error
            note_write(sent)
            if isinstance(error, NotFoundError) and subresource and subresource not in resource.subresources:
                self.discovery.forget(kind)  # its CRD may gain one
                raise NotFoundError(404, error.reason, f"{kind} has no {subresource} subresource") from None
            raise
        reply, created = received(parse_reply(response.body)), response.status == 201
        is_the_object = reply.get("kind") == kind.name
        if witness:
            if is_the_object:
                _add_effect(sent, body, before, reply, created)
            witness.wrote(sent)
        if is_dry_run:
            return created, reply
        if is_the_object:
            self.caches.note_write(kind, reply, response.body)
            if on_reply:
                on_reply(reply, created)
        elif self.caches.of(kind):
            self._catch_up(target, resource)
        return created, reply

    def try_json_patch(self, target: Object, subresource: str, patch: Sequence[Json]) -> None:
        """A dry run. It raises what the server would raise, and stores nothing."""
        resource = self.discovery.resource(target.kind)
        path = resource.path(target.namespace, target.name, subresource)
        self._send(Request("PATCH", path, DRY_RUN, encode(patch), JSON_PATCH), resource, subresource)

    def try_delete(self, target: Object, options: Json) -> bool:
        """For `options` that ask for a dry run. Returns whether there is such an object."""
        resource = self.discovery.resource(target.kind)
        try:
            self._send(Request("DELETE", resource.path(target.namespace, target.name), body=encode(options)), resource)
        except NotFoundError:
            return False
        return True

    def delete(self, target: Object, options: Json) -> bool:
        """Returns whether there was such an object. The caches have seen the outcome by then."""
        is_dry_run = self.sender.is_dry_run
        if not is_dry_run and (witness := current_witness.get()):
            witness.deleting(target)
        kind, resource = target.kind, self.discovery.resource(target.kind)
        request = Request("DELETE", resource.path(target.namespace, target.name), body=encode(options))
        # Whatever bore this name before the request is gone if the name is free after it.
        key = resource.key(target.namespace, target.name)
        earlier = self.caches.uids(kind, key)
        try:
            with noting_write("delete", target):
                reply = received(parse_reply(data := self._send(request, resource).body))
        except NotFoundError:
            self.caches.note_deletion(kind, key, earlier)
            return False
        if is_dry_run:
            return True
        if reply.get("kind") != "Status" and not reply.name:
            raise TransportError(NOT_AN_OBJECT)
        if not reply.deleting:
            self.caches.note_deletion(kind, key, [*earlier, reply.uid, reply.get("details", {}).get("uid")])
        elif not is_gone(reply) or "deletionGracePeriodSeconds" in reply.metadata:
            self.caches.note_write(kind, reply, data)
        elif self.caches.of(kind):
            # For a Namespace with no finalizers, the first DELETE only marks it and the second removes it, and both
            # get the same answer.
            self._catch_up(target, resource)
        return True

    def _send(self, request: Request, resource: ApiResource, subresource: str | None = None) -> Response:
        try:
            return self.sender.send(request)
        except ForeignRefusalError:
            with self.discovery.checking_404(resource, subresource):  # entered only now, which spares most requests
                raise

    def _catch_up(self, target: Object, resource: ApiResource) -> None:
        """Read the object after a write whose answer does not show what became of it, such as a write to `scale`."""
        key = resource.key(target.namespace, target.name)
        earlier = self.caches.uids(target.kind, key)
        try:
            self.verbs.get(target.kind, target.name, namespace=target.namespace)
        except NotFoundError:
            self.caches.note_deletion(target.kind, key, earlier)
        except (ApiError, TransportError) as error:
            log.warning("%s was written, but its cached copy stays old until the watch catches up: %s", target, error)


def _add_effect(sent: SentWrite, body: bytes, before: Object | None, reply: Object, created: bool) -> None:
    if created:
        sent.verb, sent.target = "create", reply  # only the reply has a generated name
    elif before is not None:
        sent.paths = changed_paths(before, reply)
        if not sent.paths and sent.verb == "patch" and b'"managedFields"' in body:
            sent.paths = [("metadata", "managedFields")]
    elif sent.verb == "patch":
        sent.paths = patched_paths(decode(body)) or None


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
