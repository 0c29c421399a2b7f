"""What the client and the caches tell the sync on whose behalf they read and write."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol, TypeVar

import msgspec

from events import Event
from kit.objects import Kind, Object
from kit.objects.object import SECRET
from kit.objects.paths import FieldPath
from kit.runtime import ApiError, TransportError
from kit.runtime.errors import DryRunError

Found = TypeVar("Found", bound=Sized)

OnReply = Callable[[Object, bool], None]


class SentWrite(msgspec.Struct):
    """A write that has ended. `paths` are the fields that it has changed.

    `verb` is the one that RBAC checks. For `Client.request` it is `request`, and `target` has the method and the path.
    """

    verb: str
    target: Object
    subresource: str = ""
    manager: str = ""
    paths: list[FieldPath] | None = None  # `None` if that is unknown or has no meaning
    error: Exception | None = None


class Witness(Protocol):
    def writing(self, target: Object, known: Callable[[], Object | None], body: bytes = b"") -> OnReply | None:
        """A write is about to be sent. `known` gives the object's present state without a request, if it can.

        If a function is returned, it is called with the server's reply and with whether the object was created.
        """

    def wrote(self, write: SentWrite) -> None:
        """It is told of refused writes too, and of those of `--dry-run`."""

    def got(self, kind: Kind, key: str, *, is_found: bool) -> None:
        """The sync has read one object, from a cache or from the server."""

    def listed(self, kind: Kind, namespace: str | None, by: Iterable[str], count: int) -> None:
        """`by` has the names of the labels, the fields or the index that selected the objects."""

    def waits(self, message: str) -> None:
        """The sync cannot go on until something else happens."""

    def stopped(self, stop: DryRunError) -> None:
        """A dry run is about to raise this."""

    def deleting(self, target: Object) -> None:
        """The sync itself deletes this object."""

    def applied_child(self, child: Object, *, created: bool) -> None:
        """`apply` was given an owner, and the child now exists."""

    def withheld_child(self) -> None:
        """`apply` did not create a child, because its owner is being deleted in the foreground."""

    def saw_secret(self, secret: Object) -> None:
        """The server has sent this Secret in answer to a get or a list."""

    def warn(self, event: Event) -> None:
        """Log this, and record it on the object that is being synced."""


current_witness: ContextVar[Witness | None] = ContextVar("witness", default=None)


def note_write(write: SentWrite) -> None:
    if witness := current_witness.get():
        witness.wrote(write)


@contextmanager
def noting_write(verb: str, target: Object, subresource: str = "") -> Iterator[None]:
    """Put it around a write that changes no single field."""
    try:
        yield
    except (ApiError, TransportError) as error:
        note_write(SentWrite(verb, target, subresource, error=error))
        raise
    note_write(SentWrite(verb, target, subresource))


def note_get(kind: Kind, key: str, found: Object | None) -> Object | None:
    if witness := current_witness.get():
        witness.got(kind, key, is_found=found is not None)
    return found


def note_list(kind: Kind, namespace: str | None, by: Iterable[str], found: Found) -> Found:
    if witness := current_witness.get():
        witness.listed(kind, namespace, by, len(found))
    return found


def note_wait(message: str) -> None:
    if witness := current_witness.get():
        witness.waits(message)


def noting_secret(kind: Kind, obj: Object) -> Object:
    if kind == SECRET and (witness := current_witness.get()):
        witness.saw_secret(obj)
    return obj
