"""Server-side apply that sends only what differs, and never takes over another owner's object."""

import base64
import re
from typing import Literal, NamedTuple

from kit.client.caches import is_gone
from kit.client.core import APPLY_PATCH, ClientCore
from kit.client.digests import DigestMemory
from kit.client.discovery import ApiResource
from kit.client.editing import ATTEMPTS, patch_metadata, without_finalizers
from kit.objects import Object, deep_copy, is_owned_by, without_nulls
from kit.objects.codec import Json, encode
from kit.objects.managed_fields import (
    applied_entries,
    applied_fields,
    fields_of_others,
    is_applied,
    owned_finalizers,
    owned_part,
)
from kit.objects.object import SECRET, content_of, finalizers_of, identity_of, is_partial
from kit.objects.owners import has_other_controller, set_controller
from kit.runtime import ConflictError, InvalidError, NotFoundError, NotOwnedError, PermanentError

COMPARED = 10_000
# With this version an absent object is created, and a present one is a conflict.
CREATE_ONLY = "1"

SETTABLE = ("labels", "annotations", "finalizers", "ownerReferences")
# The body is parsed as YAML, which refuses or rewrites these characters unless they are escaped: U+007F to U+009F,
# U+2028, U+2029, U+FEFF, U+FFFE and U+FFFF. It also refuses surrogate pairs, so all other text goes as raw UTF-8.
_UNSAFE_IN_YAML = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8\xa9]|\xef\xbb\xbf|\xef\xbf[\xbe\xbf]")


class ApplyOutcome(NamedTuple):
    """What `apply` did, and the object as it now stands."""

    operation: Literal["created", "updated", "unchanged"]
    object: Object

    @property
    def changed(self) -> bool:
        return self.operation != "unchanged"


class Intent(NamedTuple):
    """One call of `Client.apply`. `obj` is a private copy."""

    obj: Object
    resource: ApiResource
    manager: str
    subresource: str
    owner: Object | None
    create_only: bool


class Applier:
    def __init__(self, client: ClientCore) -> None:
        self._client = client
        self._normalised = DigestMemory()
        self._compared = DigestMemory(COMPARED)  # "this is current at that version", which spares comparing again

    def apply(self, intent: Intent) -> ApplyOutcome:
        obj = intent.obj
        content = _content(intent)
        cache = self._client.caches.answering(obj)
        live = cache.read(obj.key) if cache else None
        if live is None and (cache is None or _must_exist(intent)):
            live = self._fetch(intent)
        for _ in range(ATTEMPTS - 1):
            try:
                return self._attempt(intent, content, live)
            except (ConflictError, InvalidError) as error:
                # A precondition that we added has failed, so `live` was stale. The caller's own is the caller's to see.
                if obj.resource_version or not (isinstance(error, ConflictError) or _is_other_uid(error)):
                    raise
            live = self._fetch(intent)
        return self._attempt(intent, content, live)

    def apply_once(self, intent: Intent, live: Object) -> ApplyOutcome:
        """For a caller that has read `live`, and retries conflicts itself."""
        return self._attempt(intent, _content(intent), live)

    def _fetch(self, intent: Intent) -> Object | None:
        obj = intent.obj
        try:
            return self._client.verbs.get(obj.kind, obj.name, namespace=obj.namespace)
        except NotFoundError:
            if _must_exist(intent):
                raise
            return None

    def _attempt(self, intent: Intent, content: Json, live: Object | None) -> ApplyOutcome:
        obj, owner = intent.obj, intent.owner
        if live is None:
            return self._send(intent, content, live, {"resourceVersion": CREATE_ONLY})
        if obj.uid not in ("", live.uid):
            raise NotFoundError(404, "NotFound", f"{obj} with uid {obj.uid} has been replaced by another")
        if owner is not None and (not is_owned_by(live, owner) or has_other_controller(live, owner)):
            raise NotOwnedError(f"{live} exists and is not owned by {owner}, so it is left alone")
        if intent.create_only or self._is_current(intent, content, live):
            return ApplyOutcome("unchanged", live)
        # The version keeps us off an object that has left its owner since we looked.
        pin_version = owner is not None
        if not intent.subresource and "finalizers" not in content.get("metadata", ()):
            is_cached = "managedFields" not in live.metadata and bool(live.resource_version)
            if is_cached and obj.resource_version not in ("", live.resource_version):
                live = self._fetch(intent) or live  # the write's precondition is about another state than the cache's
            if ours := owned_finalizers(applied_fields(live, intent.manager, "")):
                return self._give_up_finalizers(intent, content, live, ours)
            pin_version |= is_cached  # a stale cache would not show that we own finalizers
        return self._send(intent, content, live, _preconditions(intent, live, pin_version=pin_version))

    def _give_up_finalizers(self, intent: Intent, content: Json, live: Object, ours: list[str]) -> ApplyOutcome:
        """When a manager stops applying finalizers, the server removes the whole list, unless another owns an entry.

        Nobody owns the entries that the server adds itself, such as `kubernetes.io/pvc-protection` and `orphan`. To
        keep those, our entries are removed with a patch.
        """
        is_expected_version = intent.obj.resource_version in ("", live.resource_version)
        has_others = not set(finalizers_of(live)) <= set(ours)
        if "managedFields" not in live.metadata and has_others:
            return self._attempt(intent, content, self._fetch(intent))
        others_own_one = any(map(owned_finalizers, fields_of_others(live, intent.manager)))
        if others_own_one or not has_others or not is_expected_version:
            # The version makes sure that no finalizer has been added since we looked.
            return self._send(intent, content, live, _preconditions(intent, live, pin_version=True))
        # The other fields go first, so that the finalizers stay if the server refuses those fields.
        kept = [each for each in finalizers_of(live) if each in ours]
        keeping = content | {"metadata": content.get("metadata", {}) | {"finalizers": kept}}
        if not self._is_current(intent, keeping, live):
            live = self._send(intent, keeping, live, _preconditions(intent, live, pin_version=True)).object
        reply = patch_metadata(self._client.verbs, live, without_finalizers(live, ours), intent.manager)
        return ApplyOutcome("updated", reply or live)

    def _send(self, intent: Intent, content: Json, live: Object | None, preconditions: Json) -> ApplyOutcome:
        obj = intent.obj
        identity = obj.kind.new(obj.name, namespace=obj.namespace, metadata=preconditions)
        applied = identity | content | {"metadata": identity.metadata | content.get("metadata", {})}
        body = _UNSAFE_IN_YAML.sub(_escaped, encode(applied))
        created, reply = self._client.write("PATCH", obj, intent.subresource, body, APPLY_PATCH, intent.manager)
        self._remember(intent, content, reply)
        if created:
            return ApplyOutcome("created", reply)
        # Taking away the last finalizer deletes the object, and is answered with its old version.
        unchanged = live is not None and live.resource_version == reply.resource_version and not is_gone(reply)
        return ApplyOutcome("unchanged" if unchanged else "updated", reply)

    def _is_current(self, intent: Intent, content: Json, live: Object) -> bool:
        key = (live.uid, intent.manager, intent.subresource)
        if live.resource_version and self._compared.holds(key, lambda: [content, live.resource_version]):
            return True
        fields = applied_fields(live, intent.manager, intent.subresource)
        if not is_applied(content, live, fields):
            return self._normalised.holds(key, lambda: [content, fields, owned_part(live, fields)])
        self._compared.note(key, [content, live.resource_version])
        return True

    def _remember(self, intent: Intent, content: Json, reply: Object) -> None:
        key = (reply.uid, intent.manager, intent.subresource)
        fields = applied_fields(reply, intent.manager, intent.subresource)
        if is_applied(content, reply, fields):
            self._compared.note(key, [content, reply.resource_version])  # this write's watch event brings another sync
            self._normalised.note(key, None)
        else:
            self._normalised.note(key, [content, fields, owned_part(reply, fields)])


def extract(live: Object, manager: str, subresource: str) -> Object:
    if is_partial(live) or applied_entries(live) is None:
        # Taking that for "nothing is ours" would make the apply that follows remove everything.
        raise PermanentError(f"cannot extract from {live}: it must come whole from the client or from an informer")
    owned = deep_copy(owned_part(live, applied_fields(live, manager, subresource)))
    owned.setdefault("metadata", {}).update(identity_of(live))
    return Object({"apiVersion": live["apiVersion"], "kind": live["kind"]} | owned)


def _must_exist(intent: Intent) -> bool:
    return bool(intent.subresource or intent.obj.uid or intent.obj.resource_version)


def _preconditions(intent: Intent, live: Object, *, pin_version: bool) -> Json:
    # Without the uid, an object that was deleted meanwhile would be created, whatever the version.
    found = {"uid": live.uid} if pin_version or _must_exist(intent) else {}
    if pin_version or intent.obj.resource_version:
        found["resourceVersion"] = intent.obj.resource_version or live.resource_version
    return found


def _content(intent: Intent) -> Json:
    """The part of the object that its manager will own."""
    # `None` means "not set". Sent as it is, it would be refused, or be owned without a value.
    obj = Object(without_nulls(intent.obj)) if b"null" in encode(intent.obj) else intent.obj
    if intent.subresource:
        return {"status": obj["status"]} if "status" in obj else {}
    if intent.owner is not None:
        set_controller(obj, intent.owner)
    content = content_of(obj)
    if "status" in intent.resource.subresources:
        content.pop("status", None)
    if metadata := {name: obj.metadata[name] for name in SETTABLE if obj.metadata.get(name)}:
        content["metadata"] = metadata
    if obj.kind == SECRET and (texts := content.pop("stringData", None)):
        # `stringData` is never stored, so a change of its keys could be neither seen nor undone.
        if wrong := [key for key, text in texts.items() if not isinstance(text, str)]:
            raise PermanentError(f"{obj}: stringData.{wrong[0]} must be a string")
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
        content["data"] = (content.get("data") or {}) | encoded
    return content


def _is_other_uid(error: ConflictError | InvalidError) -> bool:
    return any(cause.get("field") == "metadata.uid" for cause in error.causes)


def _escaped(character: re.Match[bytes]) -> bytes:
    return b"\\u%04x" % ord(character[0].decode())
