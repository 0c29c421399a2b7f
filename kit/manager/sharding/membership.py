"""Each replica renews a Lease of its own. Counting those Leases gives this replica's share of the shards."""

import hashlib
import logging
from collections.abc import Callable, Iterable

from kit.client import Client
from kit.manager.election.elector import FAILURES, Elector
from kit.objects import Object
from kit.runtime import ConflictError

log = logging.getLogger(__name__)


def fair_share(shards: int, members: Iterable[str], member: str) -> int:
    """The shares differ by one at most, and add up to `shards`."""
    ranked = sorted({*members, member})
    return shards // len(ranked) + (ranked.index(member) < shards % len(ranked))


class Membership:
    """One thread at a time may call its methods. `new_elector` takes the name of a Lease."""

    def __init__(self, client: Client, election: str, identity: str, new_elector: Callable[[str], Elector]) -> None:
        self._prefix = f"{election}.replica-"
        self.elector = new_elector(self._prefix + hashlib.sha256(identity.encode()).hexdigest()[:16])
        self._client = client
        self._new_elector = new_elector
        self._peers: dict[str, Elector] = {}  # these never acquire: they only tell when a peer's Lease expires

    def share(self, shards: int, watched: Iterable[Object]) -> int:
        """How many shards to hold. `watched` are the election's cached Leases. It deletes dead replicas' Leases."""
        own, earlier = self.elector.lease.name, self._peers
        leases = [each for each in watched if each.name.startswith(self._prefix) and each.name != own]
        self._peers = {each.name: earlier.get(each.name) or self._new_elector(each.name) for each in leases}
        for lease in leases:
            self._peers[lease.name].notice(lease)
        # It deletes one Lease at a time, because our own renewal waits for that. The watch event triggers the next.
        if expired := next((peer for peer in self._peers.values() if peer.is_free), None):
            self._delete_expired(expired)
        alive = [name for name, peer in self._peers.items() if not peer.is_free]
        return fair_share(shards, alive, own) if self.elector.is_leading else 0

    def until_next_look(self) -> float:
        return min(each.until_next_look() for each in (self.elector, *self._peers.values()))

    def leave(self) -> None:
        self.elector.finish()
        if self.elector.may_hold:
            self._delete(self.elector.lease, None)

    def _delete_expired(self, peer: Elector) -> None:
        """The watch may be behind, so the Lease is deleted only if it is still at the version that has expired."""
        if not self._delete(peer.lease, peer.lease.resource_version):
            peer.look()

    def _delete(self, lease: Object, version: str | None) -> bool:
        try:
            self._client.delete(lease, resource_version=version)
        except ConflictError:
            return False
        except FAILURES as error:
            log.warning("cannot delete the Lease %s: %s", lease.key, error)
        return True
