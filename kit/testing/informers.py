"""The real informers, stepped by the test and not by threads."""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from events.recorder import next_retry_at
from kit.controller import Kit
from kit.controller.core import KitCore
from kit.controller.event_loop import EventLoop
from kit.controller.leadership import Leadership
from kit.informers import InformerFactory
from kit.informers.shared_informer import SharedInformer
from kit.manager.why.key_state import key_report
from kit.manager.why.printing import printed_key
from kit.objects import Kind
from kit.runtime.errors import is_bug
from kit.runtime.facade import core_of

MOST_SYNCS = 100  # of one key
MOST_KEYS = 5000


class FakeInformers(InformerFactory):
    """For a client of a `FakeCluster`. Caches learn of others' writes only at `deliver` or `settle`."""

    def hold(self, kind: Kind) -> None:
        """Keep this kind's watch events back. A cache that is still empty is filled all the same."""
        if not any(each.kind == kind for each in self._kit_core.informers()):
            raise ValueError(f"there is no informer of {kind!r} to hold")
        self._held.add(kind)

    def release(self, kind: Kind) -> None:
        """They arrive at the next `deliver` or `settle`."""
        self._held.discard(kind)

    def deliver(self) -> None:
        """Fill the caches, and take in every watch event that is waiting."""
        while self._step_each():
            pass

    def settle(self, *kits: Kit) -> None:
        """Deliver, sync and send Events until nothing is left to do without moving the clock.

        An error that the kit would log with a traceback, such as a `KeyError` in a handler, is raised here. So is an
        `AssertionError` with the report of `World.why`, once one key has been synced 100 times.
        """
        __tracebackhide__ = True
        for each in kits:
            core_of(each).open()
        syncs: Counter[tuple[KitCore, str]] = Counter()
        while synced := self._round(kits):
            syncs.update(synced)
            for kit, key in synced:
                if syncs[kit, key] >= MOST_SYNCS or len(syncs) > MOST_KEYS:
                    title = f"{kit.name} does not settle: it has synced {key} {syncs[kit, key]} times"
                    title += f", among {len(syncs)} keys" * (len(syncs) > MOST_KEYS)
                    raise AssertionError(f"{title}.\n\n{explanation_of(kit, key)}")
        self.deliver()
        require_filled(self)

    @functools.cached_property
    def _held(self) -> set[Kind]:
        return set()

    def _step_each(self) -> bool:
        return any([each.step() for each in self._not_held()])  # noqa: C419 (each gets its turn)

    def _not_held(self) -> list[SharedInformer]:
        return [each for each in self._kit_core.informers() if each.kind not in self._held or not each.has_synced]

    def _round(self, kits: Iterable[Kit]) -> list[tuple[KitCore, str]]:
        """One sync by each kit that has a key."""
        self.deliver()
        synced = []
        for kit in map(core_of, kits):
            if (key := kit.next_key()) is not None:
                synced.append((kit, key))
                if (error := kit.worker.process(key)) and is_bug(error):
                    raise error
            if error := kit.subscriptions.hook_error:
                kit.subscriptions.hook_error = None
                raise error
            while kit.event_recorder.step():
                pass
        return synced


def explanation_of(kit: KitCore, key: str) -> str:
    """What `why` prints about a key that never rests."""
    now = datetime.fromtimestamp(kit.client.clock.time(), UTC)
    return printed_key(key_report(kit, key, Leadership(), exists=True), now)


def end_process(informers: FakeInformers) -> None:
    """The process of the kits on these informers is over."""
    core_of(informers).singleton(EventLoop).close()


def require_filled(informers: FakeInformers) -> None:
    if stuck := core_of(informers).unsynced():
        raise AssertionError("; ".join(f"no list of {each.kind.name}: {each.start_up_problem}" for each in stuck))


def due_times(informers: FakeInformers, kits: Sequence[KitCore]) -> list[float]:
    """When each timer runs out: retries, requeues, resyncs, and the waits of informers and recorders."""
    now = informers.client.clock.monotonic()
    times = [due for kit in kits for due in kit.queue.due_times()]
    times += [next_retry_at(kit.event_recorder) for kit in kits]
    for informer in core_of(informers).informers():
        times += [reflector.retry_at for reflector in informer.reflectors]
        times.append(now + (informer.until_resync() or 0))
    return [each for each in times if each > now]
