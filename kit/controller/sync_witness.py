"""What one sync hears from the client about its writes, and the warnings that follow from that."""

import contextlib
import logging
from collections.abc import Callable, Hashable, Sequence
from typing import Protocol

from events import Event
from kit.client import Client
from kit.client.core import fetch
from kit.client.witness import OnReply
from kit.controller.echoes import OwnWrites
from kit.controller.fights import QUICK_ROUNDS, Fight, Fights, History
from kit.controller.records.recording import Recording
from kit.objects import Object
from kit.objects.field_walk import managers_at
from kit.objects.paths import path_text
from kit.runtime import ApiError, KindNotServedError, TransportError, shortened
from kit.runtime.facade import core_of

log = logging.getLogger(__name__)

UNKNOWN = "unknown"
_FIELD_LENGTH = 120
_FIELDS_SHOWN = 3


class Listener(Protocol):
    """The worker's side."""

    client: Client
    fights: Fights

    def warn(self, key: str, read: Object | None, event: Event) -> None: ...

    def fought(self, kind: str, field: str, manager: str) -> None: ...

    def applied_child(self, child: Object, *, created: bool) -> None: ...


class SyncWitness(Recording, kw_only=True):
    """`read` is the identity of the object that is being synced, once that has been read.

    An `Operator`'s sync also sets `own_writes`. `errors` are those of a sync that has failed.
    """

    listener: Listener
    key: str
    read: Object | None = None
    has_withheld_a_child: bool = False
    own_writes: OwnWrites | None = None
    errors: Sequence[Exception] = ()

    def applied_child(self, child: Object, *, created: bool) -> None:
        self.listener.applied_child(child, created=created)

    def saw_secret(self, secret: Object) -> None:
        if self.redactor is not None:
            self.redactor.add(secret)

    def withheld_child(self) -> None:
        self.has_withheld_a_child = True

    def warn(self, event: Event) -> None:
        self.listener.warn(self.key, self.read, event)

    def deleting(self, target: Object) -> None:
        self.listener.fights.forget(self.key, self._identity(target))
        if self.own_writes is not None:
            self.own_writes.deleting(target)

    def writing(self, target: Object, known: Callable[[], Object | None], body: bytes = b"") -> OnReply | None:
        for_fights = self._watch_for_fight(target, known)
        if self.own_writes is None:
            return for_fights
        for_echoes = self.own_writes.writing(target, known(), body)

        def on_reply(reply: Object, created: bool) -> None:
            for_echoes(reply, created)
            if for_fights:
                for_fights(reply, created)

        return on_reply

    def _watch_for_fight(self, target: Object, known: Callable[[], Object | None]) -> OnReply | None:
        fights = self.listener.fights
        if not target.name or (history := fights.writing(self.key, self._identity(target))) is None:
            return None
        before = known()
        if (
            before is None
            and history.writes > QUICK_ROUNDS
            and core_of(self.listener.client).caches.uids(target.kind, target.key)
        ):
            before = self._from_server(
                target.kind.new(target.name, namespace=target.namespace)
            )  # only a part is cached
        # Only the server says who has changed a field, and our write is about to take the field back.
        theirs = self._from_server(before) if before and history.may_be_fight else None

        def on_reply(reply: Object, created: bool) -> None:
            if (before or created) and (found := fights.wrote(history, None if created else before, reply)):
                self._report(history, found, theirs or Object())

        return on_reply

    def _identity(self, target: Object) -> Hashable:
        """With the UID of the synced object, so that an object which is deleted and made again starts afresh."""
        return self.read.uid if self.read else "", target["kind"], target.key

    def _from_server(self, obj: Object) -> Object | None:
        with contextlib.suppress(ApiError, TransportError, KindNotServedError):  # the rival then stays unknown
            return obj if "managedFields" in obj.metadata else fetch(self.listener.client, obj)
        return None

    def _report(self, history: History, fights: list[Fight], theirs: Object) -> None:
        rivals = {each: ", ".join(managers_at(theirs, each.path)) or UNKNOWN for each in fights[:_FIELDS_SHOWN]}
        earlier, history.rivals = history.rivals, " ".join(rivals.values())
        if earlier not in ("", history.rivals):
            return  # this manager has written only once so far, perhaps just after the rival has stopped
        parts = []
        for (kind, _, path), rival in rivals.items():
            field = shortened(path_text(path), _FIELD_LENGTH) or "the whole object"
            self.listener.fought(kind.name, field, rival)
            parts.append(f"{field} (field manager: {rival})")
        message = f"another writer keeps reverting {', '.join(parts)} in {fights[0].kind.name} {fights[0].key}"
        if self.listener.fights.wait(self.key):
            message += ", so the controller waits up to a minute between its writes"
        self.warn(Event("Warning", "FieldFight", f"{message}. Let only one of the two writers set it"))
