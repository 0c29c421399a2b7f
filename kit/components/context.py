"""One sync of one owner: what its components share, and the one status write at its end."""

import logging
from typing import Self

from events import EventRecorder
from kit.client import Client
from kit.client.editing import Editor, ObjectGoneError
from kit.components.metrics import ApplyMetrics
from kit.controller import Result
from kit.objects import Object, deep_copy, merge_patch_between
from kit.objects.codec import Json, same
from kit.objects.patches import merge_patched
from kit.runtime import TransientError, is_transient

log = logging.getLogger(__name__)


class ReconcileContext:
    """Leaving the `with` block writes what has changed in `owner["status"]` since it was made, even after an error.

    `result` joins the results of all the components that were reconciled in it.
    """

    def __init__(
        self,
        client: Client,
        owner: Object,
        *,
        recorder: EventRecorder | None = None,
        metrics: ApplyMetrics | None = None,
    ) -> None:
        self.client = client
        self.owner = owner
        self.recorder = recorder
        self.metrics = metrics
        self.result = Result(event=False)
        self._take_as_stored()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is None:
            self.flush()
        elif isinstance(error, Exception):
            try:
                self.flush()
            except Exception as failure:
                log.warning("the status of %s could not be written: %s", self.owner, failure)
                if is_transient(failure) and not is_transient(error):
                    raise TransientError(error) from error  # or the status would wait for the next change

    def flush(self) -> bool:
        """Write the owner's status, unless nothing differs or the owner is gone. Returns whether it did.

        After a conflict, the owner is read again and gets only what this sync has staged, so others'
        conditions survive.
        """
        try:
            return Editor(self.client, self.owner).edit(self._write_status)
        except ObjectGoneError:
            return False

    def _write_status(self, live: Object) -> Object | None:
        """`live` is the owner itself at the first attempt, and a newer copy after a conflict."""
        owner = self.owner
        stored = self._stored if live is owner else live.get("status") or {}
        wanted = (owner.get("status") or {}) if live is owner else self._staged_on(stored)
        if same(stored, wanted) or not (patch := merge_patch_between(stored, wanted)):
            return None
        subresource = "status" if "status" in self.client.resource(owner.kind).subresources else None
        if subresource is None and live is owner:
            patch = merge_patch_between(stored, wanted := _a_generation_on(wanted, owner.generation))
        body = {"metadata": {"resourceVersion": live.resource_version}, "status": patch}
        written = self.client.patch(owner, body, subresource=subresource)
        if live is owner:  # otherwise its spec may be older than that version
            owner["metadata"]["resourceVersion"] = written.resource_version
            owner["metadata"]["generation"], owner["status"] = written.generation, wanted
        self._take_as_stored()
        return written

    def _take_as_stored(self) -> None:
        self._stored: Json = deep_copy(self.owner.get("status") or {})
        self._untouched = _conditions(self.owner.get("status") or {})

    def _staged_on(self, theirs: Json) -> Json:
        """Another's newer status, with what this sync has set or removed."""
        ours = self.owner.get("status") or {}
        before, now = _conditions(self._stored), _conditions(ours)
        staged = {
            type: each for type, each in now.items() if each is not self._untouched.get(type) or each != before[type]
        }
        kept = {type: each for type, each in _conditions(theirs).items() if type in now or type not in before}
        merged: Json = merge_patched(theirs, merge_patch_between(self._stored, ours))
        return merged | {"conditions": list((kept | staged).values())} if staged or before else merged


def _a_generation_on(status: Json, generation: int) -> Json:
    """Without a subresource the write itself raises the generation, and each sync would find a new one to record."""
    status = deep_copy(status)
    for each in (status, *_conditions(status).values()):
        if each.get("observedGeneration") == generation:
            each["observedGeneration"] += 1
    return status


def _conditions(status: Json) -> dict[str, Json]:
    return {each.get("type"): each for each in status.get("conditions") or ()}
