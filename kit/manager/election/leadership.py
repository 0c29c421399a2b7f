"""Leadership by one Lease: the replica that holds it does all the work."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from kit.client import Client
from kit.controller.leadership import Leadership, OthersLease
from kit.controller.supervisor import Supervisor
from kit.manager.election.candidacy import Candidacy
from kit.manager.election.elector import Elector, holder_of
from kit.manager.election.handover import Handover
from kit.runtime import NotLeaderError, RunError
from kit.runtime.facade import core_of


class LeaseLeadership(Leadership):
    def __init__(self, candidacy: Candidacy, handover: Handover) -> None:
        self.candidacy = candidacy
        self._handover = handover

    def install_fence(self, run: Supervisor) -> None:
        for client in run.clients():
            sender = core_of(client).sender
            if sender.fence is not None:
                raise ValueError("this client belongs to another manager's election; give each manager its own")
            sender.fence = self.candidacy.require_lead

    def prepare(self, run: Supervisor) -> None:
        # If the Lease stays free from now on, the informers' first lists are all the catching up that is needed.
        self.candidacy.elector.look()

    def acquire(self, run: Supervisor) -> bool:
        elector = self.candidacy.elector
        self.candidacy.start(run.threads, run.stop_signal.wake, withdrawn=run.must_stop)
        if not run.wait_until(lambda: self.is_leader):
            return False
        if elector.contested and not self._handover.catch_up(run, elector.inherited):
            return False
        self._handover.begin_term(run)
        return True

    def release(self, *, drained: bool) -> None:
        self.candidacy.stop(release=drained, marks=self._handover.marks())

    @property
    def is_leader(self) -> bool:
        try:
            self.candidacy.require_lead()
        except NotLeaderError:
            return False
        return True

    @property
    def is_lost(self) -> bool:
        return self.candidacy.lost is not None

    def failure(self) -> RunError | None:
        if lost := self.candidacy.lost:
            return RunError(f"lost the Lease {lost.key}: {lost.loss}")
        return core_of(self.candidacy.informers).threads.failure

    def others_lease(self, key: str) -> OthersLease | None:
        return next(iter(unheld([self.candidacy.elector])), None)

    def others_leases(self) -> list[OthersLease]:
        return unheld(self.candidacy.electors)

    def problems(self) -> list[str]:
        watches = (it for each in core_of(self.candidacy.informers).informers() for it in each.reflectors)
        errors = [*(each.problem for each in self.candidacy.electors), *(each.last_error for each in watches)]
        return list(dict.fromkeys(str(each) for each in errors if each))

    def ready_checks(self) -> Mapping[str, Callable[[], bool]]:
        # A replica that cannot even read the Lease must not let a rollout replace the replica that works.
        return {"lease": lambda: self.candidacy.is_eligible}

    def own_clients(self) -> Sequence[Client]:
        return [self.candidacy.client]

    def leases(self) -> Mapping[str, bool]:
        return {each.lease.name: each.is_leading for each in self.candidacy.electors}


def unheld(electors: Iterable[Elector]) -> list[OthersLease]:
    others = (each for each in electors if not each.is_leading)
    return [OthersLease(each.key, "" if each.is_free else holder_of(each.lease)) for each in others]
