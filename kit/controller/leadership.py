"""Decides when this replica may work."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from kit.client import Client
from kit.controller.core import KitCore
from kit.controller.supervisor import Supervisor
from kit.runtime import RunError


class OthersLease(NamedTuple):
    """The key of a Lease that this replica does not hold, and the identity of its holder, if it has one."""

    lease: str
    holder: str


class Leadership:
    """Without an election, a replica may always work. The manager has subclasses for one Lease and for shards.

    A runner calls `install_fence`, `prepare`, `acquire`, `supervise`, `begin_shutdown` and `release`, in that order.
    It skips `acquire` or `supervise` if it must stop before it gets there.
    """

    runs_leader_tasks = True

    def admit_kit(self, kit: KitCore) -> None:
        """Called for each kit that is added. It raises if the kit cannot run under this leadership."""

    def admit_leader_task(self) -> None:
        """Called for each task that only the leader may run. It raises if there is no single leader."""

    def install_fence(self, run: Supervisor) -> None:
        """Make the run's clients refuse to write while this replica does not lead."""

    def prepare(self, run: Supervisor) -> None:
        """Called before the informers start."""

    def acquire(self, run: Supervisor) -> bool:
        """The caches are filled: wait until work may begin. Returns `False` if the run must stop first."""
        return True

    def supervise(self, run: Supervisor) -> None:
        """Called while the workers run. It returns when they must stop."""
        run.wait_until(lambda: False)

    def begin_shutdown(self) -> None:
        """Called before the runner waits for the running syncs."""

    def release(self, *, drained: bool) -> None:
        """No more work will start. Unless `drained`, some work is still running."""

    @property
    def is_leader(self) -> bool:
        """Whether the calling code may write at this moment."""
        return True

    @property
    def is_lost(self) -> bool:
        """Whether another replica may be leading by now. If so, the runner stops without waiting for any sync."""
        return False

    def failure(self) -> RunError | None:
        """Why the run cannot go on."""
        return None

    def others_lease(self, key: str) -> OthersLease | None:
        """The Lease that keeps this replica from syncing this key, if one does."""
        return None

    def others_leases(self) -> list[OthersLease]:
        """Each Lease that keeps this replica from syncing some keys."""
        return []

    def problems(self) -> list[str]:
        """Why the requests for its Leases fail at the moment."""
        return []

    def ready_checks(self) -> Mapping[str, Callable[[], bool]]:
        return {}

    def own_clients(self) -> Sequence[Client]:
        """The clients that it makes requests with, for the metrics."""
        return ()

    def leases(self) -> Mapping[str, bool]:
        """The name of each Lease, and whether this replica holds it, for the metrics."""
        return {}
