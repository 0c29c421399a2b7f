"""Leadership by shards: all replicas share the election's Lease, and each syncs the keys of its own shards."""

import logging
from collections.abc import Iterable

from kit.controller.core import KitCore
from kit.controller.kit import ControllerCore
from kit.controller.leadership import OthersLease
from kit.controller.supervisor import Supervisor
from kit.informers.shared_informer import SharedInformer
from kit.manager.election.handover import Handover, furthest
from kit.manager.election.leadership import LeaseLeadership, unheld
from kit.manager.sharding.balancer import ShardBalancer, Terms
from kit.manager.sharding.key_filter import ShardKeyFilter
from kit.manager.sharding.shard import Shard
from kit.runtime import ConfigError
from kit.runtime.facade import core_of

log = logging.getLogger(__name__)


class ShardLeadership(LeaseLeadership):
    def __init__(self, balancer: ShardBalancer, handover: Handover) -> None:
        super().__init__(balancer, handover)
        self._balancer = balancer
        self._filters: list[ShardKeyFilter] = []
        self._split: list[SharedInformer] = []
        self._cached: set[Shard] = set()  # the shards of which the split caches may hold objects

    def admit_kit(self, kit: KitCore) -> None:
        if not isinstance(kit, ControllerCore):
            raise ConfigError(
                f"{kit.name} cannot run with shards: a {kit.public_class} must see all of its sources' objects. "
                "Split the work by namespace or by selector"
            )
        kit.worker.key_filter = key_filter = ShardKeyFilter(kit, self._balancer)
        self._filters.append(key_filter)

    def admit_leader_task(self) -> None:
        raise ConfigError(
            "with shards no replica is the only leader, so a task cannot have the Lease to itself. "
            "With needs_lease=False, it runs in each replica"
        )

    def prepare(self, run: Supervisor) -> None:
        super().prepare(run)
        users = {kit.subscriptions for kit in run.kits}
        self._split = [it for each in run.informer_sets for it in each.split(self._is_cached, users)]
        if self._split:
            log.info("this replica caches only the objects of its own shards for: %s", _titles(self._split))
        if whole := [it for each in run.informer_sets for it in each.informers() if not it.is_split]:
            log.info(
                "this replica caches every object for: %s. A cache is whole if it is in an Operator's reads, is the "
                "source of a Watch, or has a user that did not pass sharded=True",
                _titles(whole),
            )

    def supervise(self, run: Supervisor) -> None:
        """It opens the shards that have been acquired, and frees the memory of those that have been given up."""
        balancer = self._balancer
        if run.wait_for_sync(core_of(balancer.informers)):
            balancer.join(run.threads, run.stop_signal.wake)
        while run.wait_until(lambda: bool(balancer.gained() or self._given_up())):
            if given_up := self._given_up():
                self._cached -= given_up
                for key_filter in self._filters:
                    key_filter.forget_reads(given_up)
                for informer in self._split:
                    informer.shed()
            if gained := balancer.gained():
                self._open(run, gained)

    def _open(self, run: Supervisor, gained: Terms) -> None:
        """Catch the caches up, and then queue the keys of these shards. The other shards are synced meanwhile."""
        has_new_objects = self._balancer.begin_caching(gained)
        self._cached |= gained.keys()
        incomplete = [it for each in self._split for it in each.reflectors if has_new_objects]
        behind = [elector.inherited for shard, elector in gained.items() if not shard.caught_up]
        if self._handover.catch_up(run, furthest(behind) if behind else None, incomplete):
            opened = self._balancer.open(gained)
            for key_filter in self._filters:
                key_filter.enqueue(opened)

    def _given_up(self) -> set[Shard]:
        return {shard for shard in self._cached if not shard.is_cached}

    def _is_cached(self, key: str) -> bool:
        return self._balancer.of(key).is_cached

    def others_lease(self, key: str) -> OthersLease | None:
        return super().others_lease(key) or next(iter(unheld([self._balancer.of(key).elector])), None)

    def begin_shutdown(self) -> None:
        self._balancer.leave()


def _titles(informers: Iterable[SharedInformer]) -> str:
    """One kind can have a split cache and a whole one, which differ in their label selectors."""
    named = {(each.kind.name, each.store.parts[0].selection.options["label_selector"]) for each in informers}
    return ", ".join(f"{kind} with {selector}" if selector else kind for kind, selector in sorted(named))
