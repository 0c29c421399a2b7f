"""How the last sync of each key ended: its error, and the writes that the API server refused."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from kit.client import Request, Response
from kit.controller.core import KitCore
from kit.objects import Kind, Object
from kit.objects.codec import decode
from kit.runtime import ApiError, current_sync
from kit.testing.calls import Call, parse_call
from kit.testing.fake.kinds import Catalogue


class RefusedWrite(NamedTuple):
    call: Call
    kind: str
    answer: ApiError


class SyncOutcome(NamedTuple):
    """`subject` is the kind and key of the object for whose sake the key was synced."""

    title: str
    subject: tuple[Kind, str] | None
    error: Exception | None
    refused: list[RefusedWrite]


class SyncLog:
    """For the kits of one process, which are stepped by one thread."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._last: dict[str, SyncOutcome] = {}
        self._refused: list[dict[tuple[str, str], RefusedWrite]] = []  # of each running sync, the innermost last

    @property
    def troubled(self) -> list[SyncOutcome]:
        """The last syncs that failed, or in which a write was refused."""
        return list(self._last.values())

    def follow(self, kit: KitCore) -> None:
        kit.worker.key_filter = functools.partial(self._sync, kit)

    def note_write(self, call: Call, request: Request, response: Response) -> None:
        """A refusal is forgotten if the same sync then writes or deletes that object with success."""
        if not (self._refused and current_sync()) or call.resource == "events" or "dryRun" in request.query:
            return
        refused = self._refused[-1]
        if response.status < 400 and not refused:
            return
        if call.verb == "create" and not call.name:
            call = call._replace(name=Object(decode(request.body or b"{}")).name)
        if response.status < 400:
            refused.pop((call.resource, call.name), None)
        else:
            status = decode(response.body)
            causes = (status.get("details") or {}).get("causes") or ()
            answer = ApiError(response.status, status.get("reason", ""), status.get("message", ""), causes=causes)
            served = self._catalogue.find(parse_call(request)[0], call.resource.partition("/")[0])
            refused[call.resource, call.name] = RefusedWrite(call, served.kind.name if served else "", answer)

    def _sync(self, kit: KitCore, key: str, sync: Callable[[str], Exception | None]) -> Exception | None:
        self._refused.append({})
        try:
            error = sync(key)
        finally:
            refused = list(self._refused.pop().values())
        self._last.pop(title := f"{kit.name} on {key}", None)
        if error or refused:
            self._last[title] = SyncOutcome(title, kit.works_for(key), error, refused)
        return error
