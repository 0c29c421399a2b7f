"""Shows a failed sync in the owner's summaries: its aggregates, and its `Ready` condition if a component reports that.

An error skips the call of `aggregate`, and a new process has never seen that call. The summaries are therefore found
in the stored status: by the form of their messages, and by who wrote them according to `managedFields`.
"""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import NamedTuple

from kit.client import Client
from kit.client.core import fetch, manager_name
from kit.components.callback_errors import describe
from kit.components.conditions import FIXED_MESSAGES, NOT_STARTED, Verdict, conditions_by_type, restate, stage
from kit.components.statuses import Reason, reason_of
from kit.objects import Object
from kit.objects.codec import Json, decode
from kit.runtime import AlreadyExistsError, ApiError, ConflictError, TransportError, is_transient
from kit.runtime.api_errors import DeletedMeanwhileError

READY = "Ready"
_SYNC_FAILED = "the sync failed: "


class ComponentFailure(NamedTuple):
    name: str
    verdict: Verdict


class FailedSync:
    """`components` has the condition type of each component that is known to be this controller's, by its name."""

    def __init__(self, client: Client, owner: Object, components: Mapping[str, str], reported: Collection[str]) -> None:
        self._client = client
        self._owner = owner
        self._components = components
        self._stored = conditions_by_type(owner.get("status") or {})
        self._unreported = {type: each for type, each in self._stored.items() if type not in reported}

    def show_component_error(self, failure: ComponentFailure, *, was_caught: bool) -> None:
        """A sync that has caught the error goes on, and may yet report on other components in another context."""
        verdict = Verdict(failure.verdict.reason, f"{failure.name}: {failure.verdict.message}")
        for type in self._unreported:
            if not was_caught or self._names_known_component(type):
                self._show(type, verdict)

    def show_handler_error(self, error: Exception) -> None:
        """Show an error that the handler's own code has raised."""
        if isinstance(error, ConflictError | DeletedMeanwhileError) and not isinstance(error, AlreadyExistsError):
            return  # the cache was only a moment behind
        for type, condition in self._unreported.items():
            # Each status write triggers a sync, so a text that differs at each attempt would defeat the backoff.
            is_shown = _says_sync_failed(condition) and condition.get("observedGeneration") == self._owner.generation
            if not (is_shown and is_transient(error)):
                self._show(type, Verdict(Reason.ERROR, _SYNC_FAILED + describe(error)))

    def _show(self, type: str, verdict: Verdict) -> None:
        condition, is_aggregate = self._stored[type], self._is_aggregate(type)
        if condition.get("reason") not in list(Reason):
            return
        if not (is_aggregate or type == READY or _says_sync_failed(condition)):
            return
        if not is_aggregate and reason_of(condition["reason"]) in NOT_STARTED:
            # The reason `Error` would tell the component's next pass that its prerequisites have been met.
            verdict = verdict._replace(reason=Reason.UNKNOWN)
        shown = condition["reason"], condition.get("message"), condition.get("observedGeneration")
        if shown != (*verdict, self._owner.generation) and self._is_ours(type):
            (restate if is_aggregate else stage)(self._owner, type, verdict, self._client.clock.time())

    def _is_aggregate(self, type: str) -> bool:
        """An aggregate has the message `<component>: <message>`, and that component's reason."""
        if type in self._components.values():
            return False
        condition = self._stored[type]
        quoted = [
            each.get("message") for each in self._stored.values() if each.get("reason") == condition.get("reason")
        ]
        endings = tuple(f": {text}" for text in (*quoted, *FIXED_MESSAGES))
        return self._names_known_component(type) or _message(condition).endswith(endings)

    def _names_known_component(self, type: str) -> bool:
        return _message(self._stored[type]).startswith(tuple(f"{name}: " for name in self._components))

    def _is_ours(self, type: str) -> bool:
        if type in self._components.values():
            return True
        us = manager_name(None)
        if writers := self._writers.get(type):
            # The components' conditions tell the controller's earlier name, if it has been renamed.
            return bool(writers & {us}.union(*(self._writers.get(each, ()) for each in self._components.values())))
        if self._names_known_component(type):
            return True
        # The list is atomic, so the server knows only who wrote it last. That is the last resort.
        is_likely = _says_sync_failed(self._stored[type]) or (type == READY and not self._components)
        return is_likely and us in self._writers.get(None, ())

    @cached_property
    def _writers(self) -> dict[str | None, set[str]]:
        """The field managers of each condition type. Those of an atomic list of conditions are under `None`."""
        try:
            live = fetch(self._client, self._owner)  # a cached object has no managedFields
        except (ApiError, TransportError):
            return {}
        writers: dict[str | None, set[str]] = {}
        for entry in (live and live.metadata.get("managedFields")) or ():
            fields = (entry.get("fieldsV1") or {}).get("f:status", {}).get("f:conditions")
            # A context never writes with an apply, so an apply is somebody else's even if it has our manager's name.
            manager = entry.get("manager", "") if entry.get("operation") == "Update" else ""
            if fields is not None:
                types = [decode(key[2:].encode()).get("type") for key in fields if key.startswith("k:")]
                for type in types if fields else [None]:
                    writers.setdefault(type, set()).add(manager)
        return writers


def _message(condition: Json) -> str:
    return str(condition.get("message") or "")


def _says_sync_failed(condition: Json) -> bool:
    return _message(condition).startswith(_SYNC_FAILED)
