"""What one call of `Client.apply` asks for."""

import base64
from typing import NamedTuple

from kit.client.discovery import ApiResource
from kit.objects import Object, without_nulls
from kit.objects.codec import Json, encode
from kit.objects.object import SECRET, content_of
from kit.objects.owners import set_controller
from kit.runtime import PermanentError

SETTABLE = ("labels", "annotations", "finalizers", "ownerReferences")


class Intent(NamedTuple):
    """`obj` is a private copy."""

    obj: Object
    resource: ApiResource
    manager: str
    subresource: str
    owner: Object | None
    create_only: bool
    dry_run: bool = False

    @property
    def must_exist(self) -> bool:
        return bool(self.subresource or self.obj.uid or self.obj.resource_version)

    def preconditions(self, live: Object, *, pin_version: bool) -> Json:
        # Without the uid, an object that was deleted meanwhile would be created, whatever the version.
        found = {"uid": live.uid} if pin_version or self.must_exist else {}
        if pin_version or self.obj.resource_version:
            found["resourceVersion"] = self.obj.resource_version or live.resource_version
        return found

    def content(self) -> Json:
        """The part of the object that its manager will own."""
        # `None` means "not set". Sent as it is, it would be refused, or be owned without a value.
        obj = Object(without_nulls(self.obj)) if b"null" in encode(self.obj) else self.obj
        if self.subresource:
            return {"status": obj["status"]} if "status" in obj else {}
        if self.owner is not None:
            set_controller(obj, self.owner)
        content = content_of(obj)
        if "status" in self.resource.subresources:
            content.pop("status", None)
        given = obj.metadata
        if metadata := {name: given[name] for name in SETTABLE if given.get(name)}:
            content["metadata"] = metadata
        if "stringData" in content and obj.kind == SECRET and (texts := content.pop("stringData")):
            # `stringData` is never stored, so a change of its keys could be neither seen nor undone.
            if wrong := [key for key, text in texts.items() if not isinstance(text, str)]:
                raise PermanentError(f"{obj}: stringData.{wrong[0]} must be a string")
            encoded = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
            content["data"] = (content.get("data") or {}) | encoded
        return content
