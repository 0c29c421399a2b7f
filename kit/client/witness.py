"""What the client tells the sync on whose behalf it writes."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Protocol

from events import Event
from kit.objects import Kind, Object
from kit.objects.object import SECRET

OnReply = Callable[[Object, bool], None]


class Witness(Protocol):
    def writing(self, target: Object, known: Callable[[], Object | None], body: bytes = b"") -> OnReply | None:
        """A write is about to be sent. `known` gives the object's present state without a request, if it can.

        If a function is returned, it is called with the server's reply and with whether the object was created.
        """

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


def noting_secret(kind: Kind, obj: Object) -> Object:
    if kind == SECRET and (witness := current_witness.get()):
        witness.saw_secret(obj)
    return obj
