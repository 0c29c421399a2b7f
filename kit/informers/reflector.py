"""Keeps a store true with a list and a watch, one step at a time.

list ──→ open a watch ──→ take an event ─┐
  ↑         ↑                  ↑─────────┤
  │         └─ the stream ended, the connection failed, or 429
  └─ 410, or any other error
"""

import logging
from collections.abc import Callable

from kit.client import Client, WatchStream
from kit.informers.change import Change
from kit.informers.store import Store
from kit.objects.encoded import Encoded
from kit.runtime import ApiError, GoneError, TransportError
from kit.runtime.backoff import doubling
from kit.runtime.errors import is_expected
from kit.runtime.facade import core_of

log = logging.getLogger(__name__)

FIRST_WAIT = 0.8
LONGEST_WAIT = 30.0
CALM = 120.0  # this long without a failure resets the backoff
TOO_SHORT = 1.0
# Far shorter than client-go's 5 to 10 minutes: with no HTTP/2 pings, this is how a dead connection is noticed.
WATCH_SECONDS = (45, 75)

# Runs a change to the store and tells the subscribers, with no new subscriber in between.
Commit = Callable[[Callable[[], list[Change]]], None]


class Reflector:
    """One thread at a time may `step`; any may `interrupt`.

    One that is `namespaced_only` serves a further namespace, and ends if its kind proves to be cluster-scoped.
    """

    def __init__(self, client: Client, store: Store, commit: Commit, *, namespaced_only: bool = False) -> None:
        self.ended = False
        self.has_listed = False
        self.retry_at = 0.0
        self.contact_at = client.clock.monotonic()  # when the server last answered a list or a watch, or sent an event
        self.last_error: Exception | None = None
        self._client = client
        self._clock = client.clock
        self.store = store
        self._selection = store.selection
        self._commit = commit
        self._version: str | None = None  # `None`: a list is needed
        self._stream: WatchStream | None = None
        self._opened_at = 0.0
        self._had_events = False
        self._failures = 0
        self._failed_at = 0.0
        self._namespaced_only = namespaced_only

    def step(self) -> bool:
        """`False` if there was nothing to do: it is waiting for `retry_at`, or a fake stream has no event."""
        if self.ended or self._clock.monotonic() < self.retry_at:
            return False
        try:
            if self._version is None:
                self._list()
            elif self._stream is None:
                self._open(self._version)
            else:
                return self._take_event(self._stream)
        except Exception as error:
            if not self.ended:
                self._recover(error)
        return True

    def interrupt(self) -> None:
        """End it for good, waking a step that waits for an event."""
        self.ended = True
        if stream := self._stream:
            stream.close()

    def _list(self) -> None:
        selection, resource = self._selection, self._client.resource(self._selection.kind)
        if self.ended or (self._namespaced_only and not resource.namespaced):
            self.ended = True
            return
        self.store.begin_list(resource)
        # No resourceVersion is sent: a stale list could be older than writes made before a restart.
        listed = core_of(self._client).list(
            selection.kind, lambda item: self.store.listed(Encoded(item)), **selection.options
        )
        self._change(lambda: self.store.replace(listed, listed.resource_version))
        self._version, self.has_listed, self.contact_at = listed.resource_version, True, self._clock.monotonic()

    def _open(self, version: str) -> None:
        shortest, longest = WATCH_SECONDS
        seconds = shortest + int(self._clock.random() * (longest - shortest))
        self._opened_at, self._had_events = self._clock.monotonic(), False
        self._stream = self._client.watch(
            self._selection.kind, **self._selection.options, resource_version=version, seconds=seconds
        )
        self.contact_at = self._clock.monotonic()
        if self.ended:
            self._close()
        elif self.last_error is not None:
            log.info("watching %s again", self._selection.kind)
            self.last_error = None

    def _take_event(self, stream: WatchStream) -> bool:
        event = core_of(stream).poll()
        if event is None:
            if stream.ended:
                self._close()
                if not self._had_events and self._clock.monotonic() - self._opened_at < TOO_SHORT:
                    self._version = None
                    self._back_off()
            return stream.ended
        self._had_events, self.contact_at = True, self._clock.monotonic()
        obj = Encoded(event.object)
        if event.type == "BOOKMARK":
            self.store.advance(obj.version)
        else:
            self._change(lambda: self.store.take(obj, deleted=event.type == "DELETED"))
        self._version = obj.version
        return True

    def _change(self, change_store: Callable[[], list[Change]]) -> None:
        # After an interruption, the store may already belong to another reflector.
        self._commit(lambda: [] if self.ended else change_store())

    def _recover(self, error: Exception) -> None:
        verb = "list" if self._version is None else "watch"
        was_open = self._stream is not None
        self._close()
        if not (isinstance(error, TransportError) or (isinstance(error, ApiError) and error.status == 429)):
            self._version = None
        if was_open and isinstance(error, TransportError) and self._clock.monotonic() - self._opened_at >= TOO_SHORT:
            # Proxies cut idle streams all the time. If the server is down, opening the next one will say so.
            level = logging.DEBUG if error.dropped else logging.WARNING
            log.log(level, "the watch of %s broke: %s", self._selection.kind, error)
            return
        wait = self._back_off()
        if isinstance(error, GoneError):
            log.debug("the watch of %s is too far behind; listing again in %.1fs", self._selection.kind, wait)
        else:
            self.last_error = error
            message = "cannot %s %s: %s. Trying again in %.1fs"
            log.warning(
                message, verb, self._selection.kind, error, wait, exc_info=None if is_expected(error) else error
            )

    def _back_off(self) -> float:
        now = self._clock.monotonic()
        if now - self._failed_at >= CALM:
            self._failures = 0
        wait = doubling(FIRST_WAIT, LONGEST_WAIT, self._failures) * (1 + self._clock.random())
        self._failures, self._failed_at, self.retry_at = self._failures + 1, now, now + wait
        return wait

    def _close(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            stream.close()
