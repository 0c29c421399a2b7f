"""Keeps a store true with a list and a watch, one step at a time.

list ──→ open a watch ──→ take an event ─┐
  ↑         ↑                  ↑─────────┤
  ├─ check the server's version ←─ the stream ended, the connection failed, or 429
  └─ 410, any other error, or the server has lost changes that the store holds

If the kind is optional and not served, the list is replaced by a question to discovery, which is repeated until it is.

A reflector can replace another without a gap: the old one goes on watching until the new one has stored its list.

After etcd is restored from a backup, the server accepts a watch from a version that it has not reached, and sends
nothing until it gets there. Two checks notice that. Before each watch but the first, the server's version must not be
below ours. And after a broken connection, a `Replay` looks for a server that has already passed our version again.
"""

import logging
from collections.abc import Callable

from kit.client import Client, WatchStream
from kit.informers.change import Change
from kit.informers.need import Need
from kit.informers.overlay import ordinal
from kit.informers.replay import Doubt, Replay
from kit.informers.store import Store
from kit.objects.encoded import Encoded
from kit.runtime import ApiError, GoneError, KindNotServedError, NotFoundError, TransportError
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
# A replay may not be over until its watch ends, so the watch after an outage is short.
REPLAY_SECONDS = 10
# The seconds that an API server whose version is below ours gets to catch up, in case it only lags behind another.
LAG = 1.0
# The first and the longest wait before discovery is asked again about an optional kind that is not served.
ABSENT_WAITS = (1.0, 30.0)

# Runs a change to the store and tells the subscribers, with no new subscriber in between.
Commit = Callable[[Callable[[], list[Change]]], None]


class Reflector:
    """One thread at a time may `step`; any may `interrupt`.

    One that is `namespaced_only` serves a further namespace, and ends if its kind proves to be cluster-scoped. If the
    kind is optional it stays idle instead, because the CRD may come back with another scope.
    """

    def __init__(
        self, client: Client, store: Store, commit: Commit, need: Need, *, namespaced_only: bool = False
    ) -> None:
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
        self._need = need
        self._absences = 0  # how many times in a row the kind was not served
        self._was_not_found = False  # whether a 404 has already led to a new list that has not succeeded yet
        self._version: str | None = None  # `None`: a list is needed
        self._stream: WatchStream | None = None
        self._opened_at = 0.0
        self._had_events = False
        self._failures = 0
        self._failed_at = 0.0
        self._namespaced_only = namespaced_only
        self._just_listed = False
        self._was_behind = False  # whether the last check found the server's version below ours
        self._doubt = Doubt.NONE
        self._replay: Replay | None = None  # while the open watch repeats what the store should already hold
        self._predecessor: Reflector | None = None  # it watches until this one has listed
        self.is_replaced = False  # if so, it ends instead of making a list

    @property
    def needs_list(self) -> bool:
        return self._version is None

    def step(self) -> bool:
        """`False` if there was nothing to do: it is waiting for `retry_at`, or a fake stream has no event."""
        if self.ended or self._clock.monotonic() < self.retry_at:
            return False
        try:
            if self._version is None and self.is_replaced:
                self.ended = True
            elif self._version is None:
                self._list()
            elif self._stream is None:
                if self._just_listed or self._server_has_our_version():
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
        self._end_predecessor()

    def take_over_from(self, old: "Reflector") -> None:
        """Call it before the first step. `old` may be stuck in a request, so it is never waited for."""
        self._predecessor, old.is_replaced = old, True
        if old.needs_list:  # its list began too early to count, and a store takes one list at a time
            self._end_predecessor()

    def _end_predecessor(self) -> None:
        old, self._predecessor = self._predecessor, None
        if old is not None:
            old.interrupt()

    def _list(self) -> None:
        selection, resource = self._selection, self._client.resource(self._selection.kind)
        is_needless = self._namespaced_only and not resource.namespaced
        if self.ended or (is_needless and not self._need.optional):
            self.ended = True
            return
        if is_needless:
            self._note_absence()
            return
        self.store.begin_list(resource)
        # No resourceVersion is sent: a stale list could be older than writes made before a restart.
        listed = core_of(self._client).list(
            selection.kind, lambda item: self.store.listed(Encoded(item)), **selection.options
        )
        self._replace(lambda: self.store.replace(listed, listed.resource_version))
        if listed.resource_version in ("", "0"):
            if not self.has_listed:
                log.info("%s has no resource versions to watch from, so it is listed repeatedly", selection.kind)
            self.last_error = None
            self._back_off()
        else:
            self._version = self.store.version
        self.has_listed, self.contact_at = True, self._clock.monotonic()
        self._just_listed, self._was_behind, self._doubt = True, False, Doubt.NONE
        self._absences, self._was_not_found = 0, False

    def _note_absence(self) -> None:
        self._replace(self.store.replace_with_absence)
        self._version, self.last_error, self._was_not_found = None, None, False
        self.has_listed, self.contact_at = True, self._clock.monotonic()
        self.retry_at = self.contact_at + doubling(*ABSENT_WAITS, self._absences)
        self._absences += 1

    def _server_has_our_version(self) -> bool:
        """If it has not, the next step either asks again or lists."""
        # Read before the request, because a reply that arrives during the request can be newer than its answer.
        if not (ours := self.store.highest_version()):
            return True
        # No label selector is sent: the server might read every object in search of one that matches.
        options = self._selection.options
        latest = core_of(self._client).latest_version(
            self._selection.kind, options["namespace"], options["field_selector"]
        )
        if (theirs := ordinal(latest)) is None or theirs >= ours:
            self._was_behind = False
            if self._doubt is Doubt.OUTAGE and self.store.awaits_deletion():
                self._version = None  # if a restore has undone that deletion, no event would ever say so
            return self._version is not None
        if not self._was_behind:
            self._was_behind, self.retry_at = True, self._clock.monotonic() + LAG
            self._doubt = max(self._doubt, Doubt.BROKEN)
            return False
        self._list_after_restore(f"its resource version has gone back from {ours} to {theirs}")
        if not self.ended:
            self.store.go_back(theirs)
        return False

    def _list_after_restore(self, sign: str) -> None:
        message = "listing %s again, because the API server may have been restored from a backup: %s"
        log.warning(message, self._selection.kind, sign)
        self._close()
        self._version = None

    def _open(self, version: str) -> None:
        shortest, longest = WATCH_SECONDS
        seconds = shortest + int(self._clock.random() * (longest - shortest))
        self._just_listed = False
        if self._doubt and (position := ordinal(version)):
            self._replay = Replay(self.store, position)
            version = self._replay.start
            seconds = min(seconds, REPLAY_SECONDS) if self._doubt is Doubt.OUTAGE else seconds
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
        events = core_of(stream)
        if (event := events.poll()) is None:
            if events.ended:
                self._end_replay()
                self._close()
                if not self._had_events and self._clock.monotonic() - self._opened_at < TOO_SHORT:
                    self._version = None
                    self._back_off()
            return events.ended
        self._had_events, self.contact_at = True, self._clock.monotonic()
        obj = Encoded(event.object)
        if self._replay is not None and (self._replay.takes(event.type, obj) or not self._end_replay()):
            return True
        if event.type != "BOOKMARK":
            self._change(lambda: self.store.take(obj, deleted=event.type == "DELETED"))
        elif (ordinal(obj.version) or 0) < (ordinal(self._version or "") or 0):
            return True  # following it back would hide a restore from the next check
        else:
            self._change(lambda: self.store.take_bookmark(obj.version))
        self._version = obj.version or self._version
        return True

    def _end_replay(self) -> bool:
        """Returns `False` if the store must be listed again."""
        replay, self._replay, self._doubt = self._replay, None, Doubt.NONE
        if replay is not None and replay.unconfirmed:
            self._list_after_restore(f"the replayed events for {min(replay.unconfirmed)} do not match the cache")
            return False
        return True

    def _change(self, change_store: Callable[[], list[Change]]) -> None:
        # After an interruption, the store may already belong to another reflector.
        self._commit(lambda: [] if self.ended else change_store())

    def _replace(self, replace_store: Callable[[], list[Change]]) -> None:
        def take_over() -> list[Change]:
            self._end_predecessor()
            return replace_store()

        self._change(take_over)

    def _recover(self, error: Exception) -> None:
        verb = "list" if self._version is None else "watch"
        was_open, replay = self._stream is not None, self._replay
        self._close()
        if self.is_replaced and not isinstance(error, TransportError):
            self.ended = True
            return
        if self._need.accepts_absence and isinstance(error, KindNotServedError):
            self._note_absence()
            return
        if self._need.accepts_absence and isinstance(error, NotFoundError) and not self._was_not_found:
            # The CRD has probably been deleted. The next step asks discovery, which alone can tell.
            core_of(self._client).discovery.forget(self._selection.kind)
            self._version, self._was_not_found = None, True
            return
        if replay is not None and isinstance(error, GoneError):
            # The server's history does not reach back that far. That is routine for a kind that rarely changes, but
            # after an outage it is also what a restarted server says, restored or not.
            if self._doubt is Doubt.OUTAGE or not replay.reaches_back:
                self._version = None
            self._doubt = Doubt.NONE
            return
        if isinstance(error, TransportError):
            self._doubt = max(self._doubt, Doubt.BROKEN if was_open and error.dropped else Doubt.OUTAGE)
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
        stream, self._stream, self._replay = self._stream, None, None
        if stream is not None:
            stream.close()
