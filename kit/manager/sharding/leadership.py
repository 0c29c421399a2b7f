"""Leadership by shards: all replicas share the election's Lease, and each syncs the keys of its own shards."""

from kit.controller.core import KitCore
from kit.controller.kit import ControllerCore
from kit.controller.leadership import OthersLease
from kit.controller.supervisor import Supervisor
from kit.manager.election.handover import Handover, furthest
from kit.manager.election.leadership import LeaseLeadership, unheld
from kit.manager.sharding.balancer import ShardBalancer
from kit.manager.sharding.key_filter import ShardKeyFilter
from kit.runtime import ConfigError
from kit.runtime.facade import core_of


class ShardLeadership(LeaseLeadership):
    def __init__(self, balancer: ShardBalancer, handover: Handover) -> None:
        super().__init__(balancer, handover)
        self._balancer = balancer
        self._filters: list[ShardKeyFilter] = []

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

    def supervise(self, run: Supervisor) -> None:
        """Whenever shards have been acquired, it catches the caches up and then queues those shards' keys."""
        balancer = self._balancer
        if run.wait_for_sync(core_of(balancer.informers)):
            balancer.join(run.threads, run.stop_signal.wake)
        while run.wait_until(lambda: bool(balancer.gained())):
            gained = balancer.gained()
            behind = [elector.inherited for shard, elector in gained.items() if not shard.caught_up]
            if not behind or self._handover.catch_up(run, furthest(behind)):
                opened = balancer.open(gained)
                for key_filter in self._filters:
                    key_filter.enqueue(opened)

    def others_lease(self, key: str) -> OthersLease | None:
        return super().others_lease(key) or next(iter(unheld([self._balancer.of(key).elector])), None)

    def begin_shutdown(self) -> None:
        self._balancer.leave()
