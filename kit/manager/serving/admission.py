"""Decodes an AdmissionReview, calls the webhook's function, and encodes the function's verdict as the response."""

import base64
import logging
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from events.event import causes
from kit.kinds import SECRET
from kit.manager.serving.calls import CALL_TIMEOUT, LimitedCalls, UnansweredError
from kit.manager.serving.server import FAILED, HttpReply
from kit.objects import Object
from kit.objects.codec import Json, decode, deep_copy, encode
from kit.objects.patches import json_patch_between
from kit.runtime import Clock, is_transient, one_line
from kit.runtime.errors import CacheSyncError, is_expected

log = logging.getLogger(__name__)

MOST_CALLS = 64  # of one webhook's function at a time
_REVIEW = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}

AdmissionOperation = Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]


@dataclass(frozen=True)
class AdmissionRequest:
    """A write that the API server asks a webhook to admit. A create has no `old_object`, and a delete has no `object`.

    If `dry_run` is set, nothing will be stored, and the webhook's function must have no side effects. `user` has the
    keys `username` and `groups`. In a mutating webhook, `name` is empty for an object that uses `generateName`.
    """

    operation: AdmissionOperation
    object: Object | None = None
    old_object: Object | None = None
    name: str = ""
    namespace: str = ""
    subresource: str = ""
    dry_run: bool = False
    user: Mapping[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def warn(self, text: str) -> None:
        """Add a warning, which kubectl prints whether the request is allowed or denied."""
        self.warnings.append(one_line(text))  # the API server drops a warning that has a control character


class _ReviewRequest(msgspec.Struct, rename="camel"):
    uid: str
    operation: AdmissionOperation
    object: Json | None = None
    old_object: Json | None = None
    name: str = ""
    namespace: str = ""
    sub_resource: str = ""
    dry_run: bool | None = None
    user_info: Json = {}


class _Review(msgspec.Struct, rename="camel"):
    api_version: Literal["admission.k8s.io/v1"]
    request: _ReviewRequest


class Webhook:
    def __init__(
        self, path: str, function: Callable[[AdmissionRequest], None], mutating: bool, clock: Clock | None = None
    ) -> None:
        self.path = path
        self.function = function
        self.mutating = mutating
        self.calls = LimitedCalls(f"the webhook at {path}", clock or Clock(), MOST_CALLS)

    def answer(self, body: bytes, timeout: float = CALL_TIMEOUT) -> HttpReply:
        """Answer an AdmissionReview. If the HTTP status is not 200, the webhook's `failurePolicy` decides."""
        try:
            sent = msgspec.convert(decode(body), _Review).request
        except ValueError as error:
            return HttpReply(400, f"not an AdmissionReview of admission.k8s.io/v1: {error}\n".encode())
        new, old = (None if each is None else Object(each) for each in (sent.object, sent.old_object))
        request = AdmissionRequest(
            sent.operation, new, old, sent.name, sent.namespace, sent.sub_resource, bool(sent.dry_run), sent.user_info
        )
        about = " ".join(filter(None, [sent.operation, str(new or old or ""), "(dry run)" * request.dry_run]))
        is_secret = any(map(_is_secret, (new, old)))  # before the function can edit the objects
        try:
            verdict = self.calls.call(lambda: self._verdict(request), timeout)
        except CacheSyncError:
            return HttpReply(503, b"the caches are not filled yet\n")
        except Exception as error:
            if is_transient(error):
                self._log_failure(about, error, is_secret)
                return HttpReply(503, f"{error}\n".encode()) if isinstance(error, UnansweredError) else FAILED
            # The error's message is not logged: it is meant for the object's author, and may quote a Secret.
            log.info("%s refused %s", self.path, about)
            verdict = {
                "allowed": False,
                "status": {"code": 403, "reason": "Forbidden", "message": one_line(str(error))},
            }
        response = {"uid": sent.uid, "warnings": request.warnings} | verdict
        return HttpReply(200, encode(_REVIEW | {"response": response}), "application/json")

    def _log_failure(self, about: str, error: Exception, is_secret: bool) -> None:
        if not is_secret or isinstance(error, UnansweredError):
            log.error("%s failed on %s: %s", self.path, about, error, exc_info=not is_expected(error))
            return
        # A message may quote any part of a value, in any encoding, so searching it for the values is not enough.
        traces = [f"{type(it).__name__}\n{''.join(traceback.format_tb(it.__traceback__))}" for it in causes(error)]
        trace = "caused by ".join(traces).rstrip()
        log.error(
            "%s failed on %s, and the message is left out because it may quote the Secret: %s", self.path, about, trace
        )

    def _verdict(self, request: AdmissionRequest) -> Json:
        before = deep_copy(request.object) if self.mutating else None
        if (returned := self.function(request)) is not None:
            # Ignoring a returned `False` or edited copy would admit an object that the function meant to deny or edit.
            raise TypeError(
                f"a webhook raises PermanentError to refuse, or edits request.object, and returns no {type(returned)}"
            )
        if before is None or not (patch := json_patch_between(before, deep_copy(request.object or {}))):
            return {"allowed": True}
        return {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(encode(patch)).decode()}


def _is_secret(obj: Object | None) -> bool:
    return obj is not None and (obj.get("apiVersion"), obj.get("kind")) == (SECRET.api_version, SECRET.name)
