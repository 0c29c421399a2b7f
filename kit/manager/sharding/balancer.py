"""Splits the keys among the replicas that share the election's Lease, and keeps this replica at its fair share."""

import functools
import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace

from kit.client import Client
from kit.informers import Change
from kit.manager.election.candidacy import Candidacy
from kit.manager.election.elector import LEASE, Elector, LeaderElection, holder_of
from kit.manager.election.handover import Marks
from kit.manager.sharding.membership import Membership
from kit.manager.sharding.shard import Shard, shard_of
from kit.runtime import current_sync
from kit.runtime.threads import Threads

LABEL = "controller-kit/election"

Terms = Mapping[Shard, Elector]


class ShardBalancer(Candidacy):
    """Each Lease is renewed by its own thread, so that one slow request cannot make the other Leases expire."""

    def __init__(self, workers_client: Client, settings: LeaderElection, marks: Callable[[], Marks]) -> None:
        super().__init__(workers_client, settings)
        self.lock = threading.Lock()
        self._settings = settings
        names = (f"{self.name}.shard-{number}" for number in range(settings.shards))
        self._by_name = {name: Shard(functools.partial(self._elector, name), marks, self.lock) for name in names}
        self.all = list(self._by_name.values())
        self._membership = Membership(self.client, self.name, self.identity, self._elector)
        self._share = 0
        self._renew_at = -math.inf
        self._leaving = False
        self._recount = threading.Event()
        self._keepers: list[threading.Thread] = []
        self._leases = self.informers.informer(LEASE, label_selector={LABEL: self.name})
        self._leases.subscribe(self._on_other_lease)

    @property
    def electors(self) -> list[Elector]:
        return [self.elector, *(shard.elector for shard in self.all)]

    @property
    def lost(self) -> Elector | None:
        own = self._membership.elector
        return super().lost or (own if own.loss else None)

    @property
    def is_eligible(self) -> bool:
        return super().is_eligible and self._leases.has_synced

    def of(self, key: str) -> Shard:
        return self.all[shard_of(key, len(self.all))]

    def require_lead(self) -> None:
        super().require_lead()
        if sync := current_sync():
            self.of(sync.key).elector.require_lead()
        elif lost := self.lost:
            lost.require_lead()  # a thread that a sync has started could be writing for any shard

    def gained(self) -> Terms:
        """The shards that are held and wait to be opened.

        It is empty while more shards are being acquired, so that the caches catch up only once for all of them.
        """
        with self.lock:
            settled = not any(shard.is_coming for shard in self.all)
            return {shard: shard.elector for shard in self.all if shard.needs_opening and settled}

    def begin_caching(self, terms: Terms) -> bool:
        """Let split caches keep the objects of the gained shards. Returns whether any of them was not kept so far."""
        with self.lock:
            new = [shard for shard in terms if not shard.is_cached]
            for shard in new:
                shard.is_cached = True
        return bool(new)

    def open(self, terms: Terms) -> list[Shard]:
        """Call it once the caches have caught up after `begin_caching`. Returns the shards that were still held."""
        with self.lock:
            same_term = (shard for shard, elector in terms.items() if shard.elector is elector)
            opened = [shard for shard in same_term if shard.needs_opening and shard.is_cached]
            for shard in opened:
                shard.is_open = shard.caught_up = True
        return opened

    def step_membership(self) -> float:
        """Renew this replica's own Lease, and count the other replicas. Returns the seconds until the next step."""
        now, membership = self.client.clock.monotonic, self._membership
        if self._leaving:
            membership.leave()
            return math.inf
        if now() >= self._renew_at:
            delay = membership.elector.step()
            self._renew_at = now() + delay
        self._share = membership.share(len(self.all), self._leases.list())
        self._balance()
        return min(self._renew_at - now(), membership.until_next_look())

    def step_shard(self, shard: Shard) -> float:
        lease = shard.elector.lease
        delay = shard.step(self._leases.get(lease.name, namespace=lease.namespace))
        self._balance()
        return delay

    def join(self, threads: Threads, on_gain: Callable[[], None]) -> None:
        """Begin to acquire shards. Call it once `informers` have synced and the election's own Lease is held."""

        def repeat(step: Callable[[], float], wake: threading.Event) -> None:
            last = False
            while not last:
                wake.clear()
                last = self._stopping
                if (delay := step()) == math.inf:
                    return
                if self.gained():
                    on_gain()
                if not (last or self._stopping):
                    wake.wait(delay)

        steps = {"membership": (self.step_membership, self._recount)}
        steps |= {f"shard-{n}": (functools.partial(self.step_shard, it), it.wake) for n, it in enumerate(self.all)}
        self._keepers = [threads.start(name, functools.partial(repeat, *step)) for name, step in steps.items()]

    def leave(self) -> None:
        """Start no more syncs, and release each shard as soon as its syncs have ended."""
        self._leaving = True
        self._balance()
        self._recount.set()

    def stop(self, *, release: bool, marks: Marks) -> None:
        """Call it after `leave`. The Lease of a shard whose syncs still run is left to expire."""
        clock = self.client.clock
        deadline, self._stopping = clock.monotonic() + (0 if self.lost else self._timeout), True
        for shard in self.all:
            with self.lock:
                if shard.running:
                    shard.elector.finish()
            shard.wake.set()
        for thread in self._keepers:
            thread.join(max(deadline - clock.monotonic(), 0))
        super().stop(release=release, marks=marks)

    def _balance(self) -> None:
        with self.lock:
            # The last in this order are given up first. A shard that is not open yet costs nothing to give up, and an
            # idle shard is handed over at once. A shard that fails to be acquired must not crowd out another.
            ranked = sorted(
                (shard for shard in self.all if shard.is_available),
                key=lambda it: (it.is_failing, not it.wanted, not it.is_open, not it.elector.is_leading, -it.running),
            )
            chosen = ranked[: 0 if self._leaving else self._share]
            for shard in self.all:
                if shard.wanted != (shard in chosen):
                    shard.want(not shard.wanted)

    def _on_other_lease(self, change: Change) -> None:
        lease = change.object
        if holder_of(change.old) == holder_of(change.new) == self.identity:
            return  # our own renewal
        shard = self._by_name.get(lease.name)
        (self._recount if shard is None else shard.wake).set()

    def _elector(self, name: str) -> Elector:
        settings = replace(self._settings, name=name, identity=self.identity, shards=1)
        return Elector(self.client, settings, self.elector.lease.namespace, {LABEL: self.name})
