"""Deletes the objects that a selector matches in one request, and tells the caches what became of each."""

import logging
from collections.abc import Sequence

from msgspec import Raw

from kit.client.core import ClientCore, selector_query
from kit.client.discovery import ApiResource
from kit.client.sender import parse_reply
from kit.client.transport import Request
from kit.client.watch import received
from kit.client.witness import current_witness
from kit.objects import Kind, Object
from kit.objects.codec import Json, encode
from kit.objects.selectors import Selector
from kit.runtime import ApiError, PermanentError, TransportError

log = logging.getLogger(__name__)


def deletion_request(
    resource: ApiResource, namespace: str | None, labels: Selector, fields: Selector, options: Json, *, everything: bool
) -> Request:
    """Refuse each mistake that would delete more than was meant."""
    subject, query = f"delete_collection of {resource.kind}", selector_query(labels, fields)
    if resource.namespaced and not namespace:
        raise PermanentError(f"{subject} needs a namespace")
    if namespace and not resource.namespaced:
        raise PermanentError(f"{subject} cannot be limited to a namespace, because the kind is cluster-scoped")
    if not query and not everything:
        raise PermanentError(f"{subject} has no selector, or an empty one; to delete them all, pass everything=True")
    if query and everything:
        raise PermanentError(f"{subject} takes a selector or everything=True, not both")
    return Request("DELETE", resource.collection_path(namespace), query, encode(options))


def send_deletion(client: ClientCore, resource: ApiResource, request: Request) -> list[Object]:
    """Return the objects as they were before the deletion, which is how the server reports them."""
    with client.discovery.checking_404(resource):
        reply = parse_reply(client.sender.send(request).body)
    return [received(each, resource.kind) for each in reply.get("items") or ()]


def note_deletions(client: ClientCore, kind: Kind, namespace: str | None, deleted: Sequence[Object]) -> None:
    if witness := current_witness.get():
        for obj in deleted:
            witness.deleting(obj)
    if deleted and client.caches.of(kind):
        try:
            _catch_up(client, kind, namespace, deleted)
        except (ApiError, TransportError) as error:
            log.warning("objects of %s were deleted, but stay cached until the watch catches up: %s", kind, error)


def _catch_up(client: ClientCore, kind: Kind, namespace: str | None, deleted: Sequence[Object]) -> None:
    """The reply does not say which objects a finalizer or a grace period keeps, so a list must tell.

    That list has no selector, since an object that has only stopped matching must not be taken for gone.
    """
    earlier = {obj.key: [obj.uid, *client.caches.uids(kind, obj.key)] for obj in deleted}
    present = set(client.list(kind, lambda item: Object(parse_reply(item)).uid, namespace, None, None, True))
    kept = present.intersection(obj.uid for obj in deleted)

    def note_if_kept(item: Raw) -> str:
        obj = received(parse_reply(item), kind)
        if obj.uid in kept:
            client.caches.note_reply(kind, obj, bytes(item))
        return obj.uid

    if kept:
        present = set(client.list(kind, note_if_kept, namespace, None, None, False))
    for key, uids in earlier.items():
        client.caches.note_deletion(kind, key, [uid for uid in uids if uid not in present])
