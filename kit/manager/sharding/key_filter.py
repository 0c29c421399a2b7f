"""Lets a kit sync only the keys of open shards, and keeps the other keys until their shard is acquired."""

import logging
from collections.abc import Callable, Iterable, Iterator

from kit.controller.kit import ControllerCore
from kit.controller.records.causes import queue_for
from kit.manager.sharding.balancer import ShardBalancer
from kit.manager.sharding.shard import Shard
from kit.runtime.containment import contained

log = logging.getLogger(__name__)


class ShardKeyFilter:
    def __init__(self, kit: ControllerCore, shards: ShardBalancer) -> None:
        self._kit = kit
        self._shards = shards
        # Every key that has been queued and whose object exists, with whether this replica has ever synced it.
        self._keys: dict[Shard, dict[str, bool]] = {shard: {} for shard in shards.all}

    def __call__(self, key: str, sync: Callable[[str], Exception | None]) -> Exception | None:
        shard, gone = self._shards.of(key), self._is_gone(key)
        keys = self._keys[shard]
        with self._shards.lock:
            admitted, was_synced = shard.enter(), keys.pop(key, False)
            if not gone:
                keys[key] = was_synced or admitted
        if admitted:
            try:
                return sync(key)
            finally:
                shard.leave()
        self._kit.queue.forget(key)
        if gone and was_synced:
            self._tell_gone(key)
        return None

    def enqueue(self, opened: Iterable[Shard]) -> None:
        """Queue every key of these shards, because the last holder's retries and timers are lost."""
        for key in self._keys_of(opened):
            queue_for(self._kit.queue, key, "shard", background=True)

    def forget_reads(self, given_up: Iterable[Shard]) -> None:
        """What these shards' syncs have read no longer matters. If a shard comes back, all its keys are synced."""
        for key in self._keys_of(given_up):
            self._kit.read_tracker.forget(key)

    def _keys_of(self, shards: Iterable[Shard]) -> Iterator[str]:
        for shard in shards:
            with self._shards.lock:
                keys = list(self._keys[shard])
            yield from keys

    def _is_gone(self, key: str) -> bool:
        try:
            return self._kit.worker.is_gone(key)
        except BaseException as raised:
            contained(raised)  # the key's sync will report the error
            return False

    def _tell_gone(self, key: str) -> None:
        """The handler may still keep state in memory from the time when the shard was this replica's."""
        try:
            self._kit.worker.tell_gone(key)
        except BaseException as raised:
            error = contained(raised)
            log.error("%s: on_gone failed for %s, which is now another replica's", self._kit.name, key, exc_info=error)
