"""Server-side apply that sends only what differs, and never takes over another owner's object."""

import re
from contextvars import copy_context
from typing import Literal, NamedTuple

from kit.client.caches import is_gone
from kit.client.comparison import Comparison
from kit.client.core import APPLY_PATCH, MERGE_PATCH, ClientCore, fetch
from kit.client.editing import ATTEMPTS, patch_metadata, without_finalizers
from kit.client.intent import Intent
from kit.client.repair import Repair, causes_of
from kit.client.witness import current_witness
from kit.objects import Object, deep_copy, is_owned_by
from kit.objects.codec import Json, encode, same
from kit.objects.emptied import lost_empties, may_have_empties
from kit.objects.field_walk import root_place
from kit.objects.managed_fields import (
    applied_entries,
    applied_fields,
    fields_of_others,
    owned_finalizers,
    owned_part,
)
from kit.objects.object import content_of, finalizers_of, identity_of, is_partial
from kit.objects.owners import deleting_in_foreground, has_other_controller
from kit.objects.patches import merge_patch_between
from kit.objects.prediction import after_apply
from kit.runtime import (
    ApiError,
    Clock,
    ConflictError,
    ForbiddenError,
    InvalidError,
    NotFoundError,
    NotOwnedError,
    PermanentError,
)

# With this version an absent object is created, and a present one is a conflict.
CREATE_ONLY = "1"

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


class Applier:
    def __init__(self, client: ClientCore, clock: Clock) -> None:
        self._client = client
        self._comparison = Comparison(clock)

    def apply(self, intent: Intent) -> ApplyOutcome:
        if intent.dry_run:
            context = copy_context()
            context.run(current_witness.set, None)
            return context.run(self._apply, intent)
        outcome = self._apply(intent)
        if intent.owner is not None and outcome.object.uid and (witness := current_witness.get()):
            witness.applied_child(outcome.object, created=outcome.operation == "created")
        return outcome

    def _apply(self, intent: Intent) -> ApplyOutcome:
        obj = intent.obj
        content = intent.content()
        cache = self._client.caches.answering(obj)
        live = cache.read(obj.key) if cache else None
        if live is None and (cache is None or intent.must_exist):
            live = self._fetch(intent)
        for _ in range(ATTEMPTS - 1):
            try:
                return self._attempt(intent, content, live)
            except ApiError as error:
                # A precondition that we added has failed, so `live` was stale. The caller's own is the caller's to see.
                if obj.resource_version or not _is_stale(error):
                    raise
            live = self._fetch(intent)
        return self._attempt(intent, content, live)

    def apply_once(self, intent: Intent, live: Object | None) -> ApplyOutcome:
        """For a caller that has read `live`, and retries conflicts itself. It raises one if `live` is out of date."""
        try:
            return self._attempt(intent, intent.content(), live)
        except InvalidError as error:
            if _is_stale(error):
                raise ConflictError(409, "Conflict", f"{intent.obj} has been replaced by another") from None
            raise

    def predict(self, intent: Intent, live: Object) -> Object:
        """In a `--dry-run`, the outcome of the apply if the object had the `managedFields` that `live` has.

        The server would try an apply against the stored ones, so the values are worked out here and sent as a patch.
        """
        trees = applied_fields(live, intent.manager, ""), fields_of_others(live, intent.manager)
        root = root_place(intent.content(), live, *trees)
        patch = encode(merge_patch_between(root.live, after_apply(root, ())))
        return self._client.write("PATCH", live, None, patch, MERGE_PATCH, intent.manager, live)[1]

    def _fetch(self, intent: Intent) -> Object | None:
        obj = intent.obj
        if intent.must_exist:
            return self._client.verbs.get(obj.kind, obj.name, namespace=obj.namespace)
        return fetch(self._client.verbs, obj)

    def _attempt(self, intent: Intent, content: Json, live: Object | None) -> ApplyOutcome:
        obj, owner = intent.obj, intent.owner
        if live is None and owner is not None and deleting_in_foreground(self._client.caches.latest(owner)):
            # The garbage collector would delete the child again, and the owner's deletion would wait for that.
            if witness := current_witness.get():
                witness.withheld_child()
            return ApplyOutcome("unchanged", _whole(obj, content, {}))
        if live is None:
            send = self._try if intent.dry_run or self._client.sender.is_dry_run else self._send
            return send(intent, content, live, {"resourceVersion": CREATE_ONLY})
        if obj.uid not in ("", live.uid):
            raise NotFoundError(404, "NotFound", f"{obj} with uid {obj.uid} has been replaced by another")
        if owner is not None and (not is_owned_by(live, owner) or has_other_controller(live, owner)):
            raise NotOwnedError(f"{live} exists and is not owned by {owner}, so it is left alone")
        if intent.create_only or self._comparison.is_current(intent, content, live):
            return ApplyOutcome("unchanged", live)
        # The version keeps us off an object that has left its owner since we looked.
        pin_version = owner is not None
        if intent.dry_run or self._client.sender.is_dry_run:
            return self._try(intent, content, live, intent.preconditions(live, pin_version=pin_version))
        if not intent.subresource and "finalizers" not in content.get("metadata", ()):
            is_cached = "managedFields" not in live.metadata and bool(live.resource_version)
            if is_cached and obj.resource_version not in ("", live.resource_version):
                live = self._fetch(intent) or live  # the write's precondition is about another state than the cache's
            if ours := owned_finalizers(applied_fields(live, intent.manager, "")):
                return self._give_up_finalizers(intent, content, live, ours)
            pin_version |= is_cached  # a stale cache would not show that we own finalizers
        return self._send(intent, content, live, intent.preconditions(live, pin_version=pin_version))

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
            return self._send(intent, content, live, intent.preconditions(live, pin_version=True))
        # The other fields go first, so that the finalizers stay if the server refuses those fields.
        kept = [each for each in finalizers_of(live) if each in ours]
        keeping = content | {"metadata": content.get("metadata", {}) | {"finalizers": kept}}
        if not self._comparison.is_current(intent, keeping, live):
            live = self._send(intent, keeping, live, intent.preconditions(live, pin_version=True)).object
        reply = patch_metadata(self._client.verbs, live, without_finalizers(live, ours), intent.manager)
        return ApplyOutcome("updated", reply or live)

    def _send(self, intent: Intent, content: Json, live: Object | None, preconditions: Json) -> ApplyOutcome:
        try:
            created, reply = self._write(intent, content, live, preconditions)
        except ApiError as refusal:
            if live is None or not _may_be_repaired(refusal):
                raise
            created, reply = False, self._write_repaired(intent, content, live, refusal)
        if live is not None and _has_lost_an_empty(content, live, reply):
            # This time there are no entries to remove, so the server keeps the empty value.
            reply = self._write(intent, content, reply, _pinned_to(reply))[1]
        self._comparison.note_reply(intent, content, reply)
        if created:
            return ApplyOutcome("created", reply)
        # Taking away the last finalizer deletes the object, and is answered with its old version.
        has_same_version = live is not None and "" != live.resource_version == reply.resource_version
        unchanged = has_same_version and not is_gone(reply)
        return ApplyOutcome("unchanged" if unchanged else "updated", reply)

    def _try(self, intent: Intent, content: Json, live: Object | None, preconditions: Json) -> ApplyOutcome:
        """The reply of a dry run keeps the version, so the values must tell whether anything would change."""
        try:
            created, reply = self._write(intent, content, live, preconditions)
        except ApiError as refusal:
            # With `dry_run=True` the repair would be a real write. With `--dry-run` it is a dry run too.
            if intent.dry_run or live is None or not _may_be_repaired(refusal):
                raise
            return ApplyOutcome("updated", self._write_repaired(intent, content, live, refusal))
        if created or live is None:
            return ApplyOutcome("created", reply)
        before, after = (each | {"metadata": each.metadata | {"managedFields": None}} for each in (live, reply))
        return ApplyOutcome("unchanged" if same(before, after) else "updated", reply)

    def _write_repaired(self, intent: Intent, content: Json, seen: Object, refusal: ApiError) -> Object:
        """Raises the refusal unless its cause is something in the live object that we may remove."""
        try:
            live = seen if "managedFields" in seen.metadata else self._fetch(intent)
        except ForbiddenError:
            raise refusal from None
        if live is None or live.resource_version != seen.resource_version:
            raise ConflictError(409, "Conflict", f"{seen} has changed while it was being applied")
        live = Repair(self._client, intent, content, live).make(refusal)
        return live if self._client.sender.is_dry_run else self._write(intent, content, live, _pinned_to(live))[1]

    def _write(self, intent: Intent, content: Json, live: Object | None, preconditions: Json) -> tuple[bool, Object]:
        obj = intent.obj
        body = _UNSAFE_IN_YAML.sub(_escaped, encode(_whole(obj, content, preconditions)))
        return self._client.write(
            "PATCH", obj, intent.subresource, body, APPLY_PATCH, intent.manager, live, dry_run=intent.dry_run
        )


def extract(live: Object, manager: str, subresource: str) -> Object:
    if is_partial(live) or applied_entries(live) is None:
        # Taking that for "nothing is ours" would make the apply that follows remove everything.
        raise PermanentError(f"cannot extract from {live}: it must come whole from the client or from an informer")
    owned = deep_copy(owned_part(live, applied_fields(live, manager, subresource)))
    owned.setdefault("metadata", {}).update(identity_of(live))
    return Object({"apiVersion": live["apiVersion"], "kind": live["kind"]} | owned)


def _whole(obj: Object, content: Json, preconditions: Json) -> Object:
    whole = obj.kind.new(obj.name, namespace=obj.namespace, metadata=preconditions | content.get("metadata", {}))
    whole.update(content_of(content))
    return whole


def _pinned_to(live: Object) -> Json:
    return {"uid": live.uid, "resourceVersion": live.resource_version}


def _has_lost_an_empty(content: Json, before: Object, reply: Object) -> bool:
    """Whether the apply has emptied a map or a list, and the server has stored a null or nothing in its place."""
    # A built-in kind does not tell an empty value from an absent one. A custom kind's group must have a dot.
    if "." not in reply.kind.group or is_gone(reply) or not may_have_empties(content):
        return False
    return bool(set(lost_empties(content, reply)) - set(lost_empties(content, before)))


def _may_be_repaired(refusal: ApiError) -> bool:
    return not _is_stale(refusal) and bool(causes_of(refusal))


def _is_stale(error: ApiError) -> bool:
    """Whether a precondition has failed."""
    is_other_uid = isinstance(error, InvalidError) and any(each.get("field") == "metadata.uid" for each in error.causes)
    return isinstance(error, ConflictError) or is_other_uid


def _escaped(character: re.Match[bytes]) -> bytes:
    return b"\\u%04x" % ord(character[0].decode())
