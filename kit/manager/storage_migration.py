"""Rewrites the objects of one CRD in its storage version, and then takes the other versions out of `storedVersions`."""

import base64
import hashlib
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from kit.client import Client
from kit.client.editing import Editor, ObjectGoneError, patch_metadata
from kit.objects import Kind, Object
from kit.objects.codec import Json, decode
from kit.objects.crd.conversion import conversion_of
from kit.objects.crd.definition import CRD, schema_of_version, stored_version
from kit.objects.crd.moved_managers import moved_managers
from kit.objects.crd.structural import Schema
from kit.objects.unconverted import UNCONVERTED, read_unconverted, why_unconverted
from kit.runtime import ApiError, NotFoundError, PermanentError

FIELD_MANAGER = "controller-kit-migrate"
# How the API server reports that it could not call the webhook at all. That is no fault of the object.
_UNREACHABLE = re.compile(r'conversion webhook for .* failed: Post "')
SWITCH_TIMEOUT = 30.0  # for the API server to take up a CRD that has just been applied


class MigrationError(PermanentError):
    pass


class Migration:
    """It keeps no state and changes no spec or status, so it can be stopped at any point and run again."""

    def __init__(self, client: Client, crd: Mapping[str, Any]) -> None:
        self._client = client
        self._conversion = conversion_of(crd)
        self.name = Object(crd).name
        try:
            self._crd = client.get(CRD, self.name)
        except NotFoundError:
            raise MigrationError("the cluster has no such CRD; apply the output of `crds` first") from None
        stored, wanted = stored_version(self._crd), stored_version(crd)["name"]
        if stored["name"] != wanted:
            raise MigrationError(
                f"the cluster's CRD stores {stored['name']}, but this release stores {wanted}; "
                "apply the output of `crds` first, or run the release that the cluster has"
            )
        self.kind = self._kind(wanted)
        self._schema = Schema(schema_of_version(stored))
        self._served = [self._kind(each["name"]) for each in self._crd["spec"]["versions"] if each["served"]]
        if self.kind not in self._served:
            raise MigrationError(f"the storage version {wanted} is not served; store a version that is")

    def run(self, on_failure: Callable[[Object, str], None]) -> int:
        """Return the number of objects. One that fails goes to `on_failure`, and keeps `storedVersions` as it is."""
        self._wait_for_server()
        objects, failures = self._names(), 0
        for obj in objects:
            try:
                self._rewrite(obj)
            except (ApiError, PermanentError) as error:
                if isinstance(error, ApiError) and _UNREACHABLE.search(error.message):
                    raise MigrationError(f"the controller must be running, and ready: {error}") from None
                failures += 1
                on_failure(obj, str(error))
        if failures:
            raise MigrationError(
                f"{failures} of {len(objects)} objects could not be rewritten, so storedVersions is unchanged; "
                "correct or delete them, and run this again"
            )
        try:
            Editor(self._client, self._crd).edit(self._trim)
        except ObjectGoneError:
            raise MigrationError("the CRD was deleted meanwhile") from None
        return len(objects)

    def _kind(self, version: str) -> Kind:
        return Kind(f"{self._crd['spec']['group']}/{version}", self._crd["spec"]["names"]["kind"])

    def _wait_for_server(self) -> None:
        """Until the API server has taken up a new CRD, it still writes objects in the earlier version."""
        digest = hashlib.sha256(f"{self.kind.api_version}/{self.kind.name}".encode()).digest()
        wanted, clock = base64.b64encode(digest[:8]).decode(), self._client.clock
        deadline = clock.monotonic() + SWITCH_TIMEOUT
        while clock.monotonic() < deadline:
            with suppress(NotFoundError):
                resources = decode(self._client.request("GET", f"/apis/{self.kind.api_version}"))["resources"]
                ours = (each for each in resources if each["name"] == self._crd["spec"]["names"]["plural"])
                if any(each.get("storageVersionHash", wanted) == wanted for each in ours):
                    return
            clock.sleep(0.2)
        raise MigrationError(f"after {SWITCH_TIMEOUT:g}s, the API server does not store {self.kind.version} yet")

    def _names(self) -> list[Object]:
        """One object whose conversion fails makes a whole list fail, but the list may work in another version."""

        def named(obj: Object) -> Object:
            return self.kind.new(obj.name, namespace=obj.namespace, metadata={"uid": obj.uid})

        errors = []
        for kind in dict.fromkeys([self.kind, *self._served]):
            try:
                return list(self._client.list(kind, metadata_only=True, convert=named))
            except ApiError as error:
                errors.append(error)
        raise errors[0]

    def _rewrite(self, obj: Object) -> None:
        """The API server stores the result of any write in the storage version, even if the write changes nothing."""
        editor = Editor(self._client, obj, FIELD_MANAGER)
        with suppress(ObjectGoneError, NotFoundError):
            editor.refresh()
            if editor.edit(self._convert_again):
                editor.refresh()
            editor.patch_metadata(self._with_moved_managers)

    def _convert_again(self, obj: Object) -> Object | None:
        """Write an unconverted object in the version that it came from, if its conversion succeeds by now."""
        note = next(filter(None, (read_unconverted(obj.annotations, part) for part in UNCONVERTED)), None)
        if note is None or self._conversion is None:
            return None
        origin = next((each for each in self._served if each.version == note.version), None)
        if origin is None:
            raise MigrationError(f"{_why_unconverted(obj)}. The cluster does not serve {note.version} at present")
        original = self._conversion.convert(obj, origin.api_version)
        if problem := _why_unconverted(self._conversion.convert(original, self.kind.api_version)):
            raise MigrationError(problem)
        return patch_metadata(self._client, original, {}, FIELD_MANAGER)

    def _with_moved_managers(self, obj: Object) -> Json:
        if problem := _why_unconverted(obj):
            raise MigrationError(problem)
        stay = {self.kind.api_version, self._conversion.hub.api_version if self._conversion else ""}
        entries = moved_managers(obj, self._schema, self._conversion, stay)
        # The API server ignores an empty list, and reads one empty entry as "none".
        return {} if entries == obj.metadata.get("managedFields", []) else {"managedFields": entries or [{}]}

    def _trim(self, live: Object) -> Object | None:
        if live.generation != self._crd.generation:
            raise MigrationError("the CRD was changed meanwhile, so storedVersions is unchanged; run this again")
        if live["status"]["storedVersions"] == [self.kind.version]:
            return None
        patch = {"metadata": {"resourceVersion": live.resource_version}}
        status = {"status": {"storedVersions": [self.kind.version]}}
        return self._client.patch(live, patch | status, subresource="status", field_manager=FIELD_MANAGER)


def _why_unconverted(obj: Object) -> str:
    return "; ".join(filter(None, (why_unconverted(obj.annotations, part) for part in UNCONVERTED)))
