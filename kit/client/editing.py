"""Edits that depend on what an object holds. After a conflict, the object is read again and the edit is redone.

`edit_by_name` goes on with whichever object has the name by then. An `Editor` stays with one UID.
"""

from collections.abc import Callable, Collection
from typing import Protocol, Self, TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

from kit.client.core import ClientCore, Verbs, fetch
from kit.objects import Object
from kit.objects.codec import Json
from kit.objects.object import finalizers_of
from kit.runtime import ConflictError, NotFoundError

T = TypeVar("T")

ATTEMPTS = 5


class ObjectReader(Protocol):
    def current(self, obj: Object, *, fresh: bool = False) -> Object | None: ...


class ObjectGoneError(Exception):
    """The object has been deleted. Another object may have its name by now."""


class _StaleReadError(Exception):
    """A write was refused because the object has changed since it was read."""

    def __init__(self, refusal: Exception) -> None:
        self.refusal = refusal


def edit_by_name(reader: ObjectReader, obj: Object, write: Callable[[Object | None], T]) -> T:
    """Call `write` with the object that has the name of `obj`, or with `None` if there is no such object.

    `write` must send the object's version as a precondition.
    """
    return _until_current(write, reader.current(obj), lambda: reader.current(obj, fresh=True))


class Editor:
    """Edits one object, and never another that takes its name. A method raises `ObjectGoneError` if the object is gone.

    `obj` is the latest copy, and `changed` says whether anything was written. Each method that may write returns
    whether it had to.
    """

    def __init__(self, client: Verbs, obj: Object, field_manager: str | None = None) -> None:
        self.obj = obj
        self.changed = False
        self._client = client
        self._field_manager = field_manager

    @classmethod
    def of_live(cls, client: ClientCore, obj: Object, field_manager: str | None) -> Self:
        """For a user's object, whose content cannot be trusted: it may be stale, edited, partial or just a name."""
        editor = cls(client.verbs, obj, field_manager)
        cached = client.caches.read(obj)
        if cached is not None and (cached.uid, cached.resource_version) == (obj.uid, obj.resource_version):
            editor.obj = cached
        else:
            editor.refresh()
        return editor

    def refresh(self) -> Object:
        """Read the object from the server."""
        fresh = fetch(self._client, self.obj)
        if fresh is None or self.obj.uid not in ("", fresh.uid):
            raise ObjectGoneError
        self.obj = fresh
        return fresh

    def edit(self, write: Callable[[Object], Object | None]) -> bool:
        """`write` gets the latest copy, and must send its version as a precondition.

        It returns the server's reply, or `None` if there was nothing to write.
        """
        try:
            reply = _until_current(write, self.obj, self.refresh)
        except (ConflictError, NotFoundError):
            self.refresh()  # the last attempt too may have failed because the object is gone
            raise
        if reply is not None:
            self.obj, self.changed = reply, True
        return reply is not None

    def patch_metadata(self, patch_for: Callable[[Object], Json | None]) -> bool:
        """`patch_for` returns a merge patch of `metadata` for the latest copy, or `None` if that needs no change."""
        return self.edit(lambda obj: patch_metadata(self._client, obj, patch_for(obj), self._field_manager))

    def add_finalizer(self, name: str) -> bool:
        """It adds nothing to an object that is being deleted, which the server would refuse."""

        def added(obj: Object) -> Json | None:
            present = finalizers_of(obj)
            return None if obj.deleting or name in present else {"finalizers": [*present, name]}

        return self.patch_metadata(added)

    def remove_finalizers(self, names: Collection[str]) -> bool:
        return self.patch_metadata(lambda obj: without_finalizers(obj, names))


def patch_metadata(client: Verbs, live: Object, patch: Json | None, field_manager: str | None) -> Object | None:
    """Make one attempt, with the version of `live` as a precondition. Without a patch, nothing is sent."""
    if patch is None:
        return None
    body = {"metadata": patch | {"resourceVersion": live.resource_version}}
    return client.patch(live, body, field_manager=field_manager)


def without_finalizers(live: Object, names: Collection[str]) -> Json | None:
    """The patch of `metadata` that removes these finalizers, or `None` if the object has none of them."""
    kept = [each for each in finalizers_of(live) if each not in names]
    return None if kept == finalizers_of(live) else {"finalizers": kept or None}


Live = TypeVar("Live", bound=Object | None)


def _until_current(write: Callable[[Live], T], live: Live, read_again: Callable[[], Live]) -> T:
    def attempt(live: Live) -> T:
        try:
            return write(live)
        except (ConflictError, NotFoundError) as error:
            if live is None and isinstance(error, NotFoundError):
                raise  # on a create, a 404 is about the namespace
            raise _StaleReadError(error) from None

    # Most edits need no retry, or no write at all, so tenacity is set up only after a conflict.
    try:
        return attempt(live)
    except _StaleReadError:
        retrying = Retrying(
            retry=retry_if_exception_type(_StaleReadError),
            stop=stop_after_attempt(ATTEMPTS - 1),
            sleep=lambda _: None,  # the new read is what a retry needs, and not time
            reraise=True,
        )
    try:
        return retrying(lambda: attempt(read_again()))
    except _StaleReadError as stale:
        raise stale.refusal from None
