"""Checks that the server's history is still the one that a store has followed.

A restored etcd gives out the same resource versions again, for other changes. Once it has passed our version, the
numbers look right. So the watch starts a little early, and the events that it repeats are compared with the store.
"""

import enum

from kit.informers.overlay import ordinal
from kit.informers.store import Store
from kit.objects.encoded import Encoded


class Doubt(enum.IntEnum):
    """How much reason there is to think that the server was restored since the last event."""

    NONE = 0
    BROKEN = 1  # a watch was cut, which proxies do all the time
    OUTAGE = 2  # the server could not be reached or went silent, as it does during a restore


class Replay:
    """The part of a watch from just before the store's newest change up to `position`, where the last watch stopped."""

    def __init__(self, store: Store, position: int) -> None:
        self._store = store
        self._position = position
        version, key = store.newest_change() or (0, None)
        self.start = str(max(version - 1, 1))  # to the server, 0 would mean "any version"
        self.reaches_back = version < position  # whether a list or a bookmark has taken us past that change
        # The keys whose cached state the server has not repeated. None may be left when the replay is over.
        self.unconfirmed = set() if key is None else {key}

    def takes(self, event_type: str, obj: Encoded) -> bool:
        """Compare one event with the store. `False` if the replay is over, and the event is to be stored as usual."""
        version = ordinal(obj.version) or 0
        if event_type == "BOOKMARK":
            return version < self._position
        if version > self._position:
            return False
        if self._store.already_has(obj, deleted=event_type == "DELETED"):
            self.unconfirmed.discard(obj.key)
        else:
            self.unconfirmed.add(obj.key)
        return True
