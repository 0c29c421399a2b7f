"""One sync of one owner: what its components share, and the one status write at its end."""

import logging
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from events import EventRecorder
from kit.client import Client
from kit.client.editing import Editor, ObjectGoneError
from kit.components.conditions import aggregate, conditions_by_type
from kit.components.failed_sync import ComponentFailure, FailedSync
from kit.components.metrics import ApplyMetrics
from kit.components.sync_notes import sync_notes
from kit.controller import Result
from kit.objects import Object, deep_copy, merge_patch_between
from kit.objects.codec import Json, same
from kit.objects.patches import merge_patched
from kit.runtime import ApiError, TransientError, is_transient
from kit.runtime.containment import contained
from kit.runtime.errors import is_terminal
from kit.runtime.facade import core_of

log = logging.getLogger(__name__)


@dataclass
class ContextCore:
    """What the components have done in one context."""

    # The condition type of each component that has been reconciled, by the component's name.
    reconciled: dict[str, str] = field(default_factory=dict)
    failures: list[ComponentFailure] = field(default_factory=list)


class ReconcileContext:
    """Leaving the `with` block writes what has changed in `owner["status"]` since it was made, even after an error.

    After an error, each aggregate that the block did not reach becomes `False`, as does a component's `Ready`.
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
        self._kit_core = ContextCore()
        self._notes = sync_notes()
        self._notes.clock = client.clock
        self._flushed = self._notes.flushed.setdefault(owner.uid, set())
        self._take_as_stored()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, raised: BaseException | None, __: object) -> None:
        error = None if raised is None else contained(raised)
        try:
            self._show_failure(error)
            self.flush()
        except Exception as failure:
            if error is None:
                raise
            log.warning("the status of %s could not be written: %s", self.owner, failure)
            # The status must be written again at least as soon as the flush's own error would be retried.
            if (is_transient(failure) and not is_transient(error)) or (is_terminal(error) and not is_terminal(failure)):
                raise TransientError(error) from error

    def flush(self) -> bool:
        """Write the owner's status, unless nothing differs or the owner is gone. Returns whether it did.

        After a conflict, the owner is read again and gets only what this sync has staged, so others'
        conditions survive.
        """
        self._flushed.update(self._staged())
        try:
            return Editor(self.client, self.owner).edit(self._write_status)
        except ObjectGoneError:
            return False
        except ApiError as error:
            if error.permanent:
                self._write_only_conditions()
            raise

    def _show_failure(self, error: Exception | None) -> None:
        core, owner = self._kit_core, self.owner
        if error is None and not core.failures:
            return
        failed = {each.name for each in core.failures}
        for type, members in list(self._notes.aggregates.get(owner.uid, {}).items()):
            if error is not None and any(each.name in failed for each in members):
                aggregate(type, owner, members)  # it may have been computed before the component failed
        known = core.reconciled if error is None else self._notes.built | core.reconciled
        sync = FailedSync(self.client, owner, known, self._flushed | self._staged().keys())
        if core.failures:
            sync.show_component_error(core.failures[-1], was_caught=error is None)
        elif error is not None:
            sync.show_handler_error(error)

    def _write_only_conditions(self) -> None:
        """A field of the handler's own that the server refuses must not keep the conditions as they were."""
        wanted = self.owner.get("status") or {}
        reduced = self._stored | {"conditions": wanted.get("conditions")}
        if self._staged() and not same(reduced, wanted):
            self.owner["status"] = reduced
            with suppress(ApiError, ObjectGoneError):
                Editor(self.client, self.owner).edit(self._write_status)
            self.owner["status"] = wanted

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
        if subresource is None and written.resource_version == live.resource_version:
            # The server has dropped the status. An upgrade of the CRD may have moved it to a subresource.
            core_of(self.client).discovery.forget(owner.kind)
            if "status" in self.client.resource(owner.kind).subresources:
                return self._write_status(live)
        if live is owner:  # otherwise its spec may be older than that version
            owner["metadata"]["resourceVersion"] = written.resource_version
            owner["metadata"]["generation"], owner["status"] = written.generation, wanted
        self._take_as_stored()
        return written

    def _take_as_stored(self) -> None:
        self._stored: Json = deep_copy(self.owner.get("status") or {})
        self._untouched = conditions_by_type(self.owner.get("status") or {})

    def _staged(self) -> dict[str, Json]:
        """Return the conditions that have been set since the last write, even if to the values that they had."""
        before, now = conditions_by_type(self._stored), conditions_by_type(self.owner.get("status") or {})
        return {
            type: each for type, each in now.items() if each is not self._untouched.get(type) or each != before[type]
        }

    def _staged_on(self, theirs: Json) -> Json:
        """Another's newer status, with what this sync has set or removed."""
        ours = self.owner.get("status") or {}
        before, now, staged = conditions_by_type(self._stored), conditions_by_type(ours), self._staged()
        kept = {type: each for type, each in conditions_by_type(theirs).items() if type in now or type not in before}
        merged: Json = merge_patched(theirs, merge_patch_between(self._stored, ours))
        return merged | {"conditions": list((kept | staged).values())} if staged or before else merged


def _a_generation_on(status: Json, generation: int) -> Json:
    """Without a subresource the write itself raises the generation, and each sync would find a new one to record."""
    status = deep_copy(status)
    for each in (status, *conditions_by_type(status).values()):
        if each.get("observedGeneration") == generation:
            each["observedGeneration"] += 1
    return status
