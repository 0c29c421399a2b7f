"""Runs an elector in a thread, with its own client, a watch of the Lease that wakes it, and its Events."""

import functools
import logging
import threading
from collections.abc import Callable

from events import Event, EventRecorder
from kit.client import Client
from kit.client.event_sink import ClientSink
from kit.informers import Change, InformerFactory
from kit.manager.election.elector import LEASE, Elector, LeaderElection, holder_of, own_identity
from kit.manager.election.handover import Marks
from kit.runtime.facade import core_of
from kit.runtime.threads import Threads

log = logging.getLogger(__name__)


class Candidacy:
    def __init__(self, workers_client: Client, settings: LeaderElection) -> None:
        # It has its own client, because the workers' rate limit and write fence must not delay a renewal.
        self._timeout = max(1.0, settings.renew_deadline / 2)
        self.client = Client(workers_client.transport, clock=workers_client.clock, timeout=self._timeout)
        core_of(self.client).sender.fence = self._require_no_loss
        self.name = settings.name
        namespace = settings.namespace or workers_client.namespace
        self.elector = Elector(self.client, settings, namespace)
        self.informers = InformerFactory(self.client, namespace=namespace)
        self.identity = own_identity(settings) if self.elector.is_shared else self.elector.identity
        self._recorder = EventRecorder(self.identity, ClientSink(self.client, self.name[:128]), self.client.clock)
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None
        self._stopping = False

    @property
    def electors(self) -> list[Elector]:
        """The electors of the Leases that some replica should hold at all times."""
        return [self.elector]

    @property
    def lost(self) -> Elector | None:
        return next((each for each in self.electors if each.loss), None)

    @property
    def is_eligible(self) -> bool:
        return self.elector.is_eligible

    def require_lead(self) -> None:
        """The write fence of the workers' client: it raises unless this replica leads."""
        self.elector.require_lead()

    def start(self, threads: Threads, on_change: Callable[[], None], *, withdrawn: Callable[[], bool]) -> None:
        """Once `withdrawn()` is true, a leader keeps renewing, and a standby stops trying to acquire the Lease."""
        log.info("trying to acquire the Lease %s as %s", self.elector.key, self.identity)
        self.informers.informer(LEASE, field_selector={"metadata.name": self.name}).subscribe(self._on_lease)
        self.informers.start()
        self._recorder.start(functools.partial(threads.start, "leader-election-events"))
        self._thread = threads.start("leader-election", functools.partial(self._run, on_change, withdrawn))

    def stop(self, *, release: bool, marks: Marks) -> None:
        """Stop renewing. Without `release`, it waits for nothing and sends nothing.

        A shared Lease is never released, because other replicas may be working under it.
        """
        was_leading = self.elector.is_leading
        release = release and self.elector.loss is None
        self._stopping = True
        self.elector.finish()
        self._wake.set()
        if self._thread is None:
            return
        if release and not self.elector.is_shared:
            self._thread.join(self._timeout)
            if not self._thread.is_alive() and self.elector.release(marks) and was_leading:
                log.info("released the Lease %s", self.elector.key)
                self._record("stopped leading")
        self._recorder.stop(1.0 if release else 0)
        self.informers.stop()

    def _run(self, on_change: Callable[[], None], withdrawn: Callable[[], bool]) -> None:
        while not self._stopping and self.elector.loss is None and (self.elector.is_leading or not withdrawn()):
            self._wake.clear()
            was_leading = self.elector.is_leading
            delay = self.elector.step()
            if self.elector.is_leading != was_leading:
                if not was_leading:
                    log.info("acquired the Lease %s", self.elector.key)
                    self._record(f"joined {self.elector.identity}" if self.elector.is_shared else "became leader")
                on_change()
            if not self._stopping:
                self._wake.wait(delay)

    def _on_lease(self, change: Change) -> None:
        if holder_of(change.new) != self.elector.identity or (self.elector.is_shared and not self.elector.is_leading):
            self._wake.set()

    def _require_no_loss(self) -> None:
        if self.elector.loss is not None:
            self.elector.require_lead()

    def _record(self, what: str) -> None:
        self._recorder.record(self.elector.lease, Event("Normal", "LeaderElection", f"{self.identity} {what}"))
