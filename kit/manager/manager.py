"""Several kits on shared informers, with leader election or shards, probes, metrics and webhooks."""

import functools
import re
import threading
from collections.abc import Callable
from contextlib import ExitStack

from prometheus_client import CollectorRegistry

from kit.client import Client
from kit.controller import ControllerKit
from kit.controller.base import Kit
from kit.controller.runner import Runner
from kit.informers import InformerFactory
from kit.informers.factory import SYNC_TIMEOUT
from kit.manager.election.candidacy import Candidacy
from kit.manager.election.elector import LeaderElection
from kit.manager.election.handover import Marks, furthest, has_reached, marks_of, reflectors
from kit.manager.metrics import Metrics
from kit.manager.serving.admission import AdmissionRequest, Webhook
from kit.manager.serving.probes import Probe
from kit.manager.serving.server import Address, GetHandler, Server, parse_address
from kit.manager.serving.webhooks import TlsServer, WebhookServer
from kit.manager.sharding.balancer import ShardBalancer
from kit.manager.sharding.key_filter import ShardKeyFilter
from kit.runtime import ConfigError, NotLeaderError, RunError
from kit.runtime.errors import refuse_async
from kit.runtime.facade import core_of

GRACE_PERIOD = 30.0
MARK_PATIENCE = 0.5  # how long a lagging watch is given, before a new list

BackgroundTask = Callable[[threading.Event], object]


class Manager(Runner):
    """`add` kits, then `run`.

    Addresses are as in Go (`:8080`), and `None` is off. `workers` is the default for each kit. `grace_period` is how
    many seconds a stop waits for running syncs, and `None` has no limit.
    """

    def __init__(
        self,
        informers: InformerFactory,
        *,
        leader_election: LeaderElection | None = None,
        metrics_address: str | None = None,
        health_probe_address: str | None = None,
        webhook_server: WebhookServer | None = None,
        workers: int = 1,
        grace_period: float | None = GRACE_PERIOD,
        cache_sync_timeout: float = SYNC_TIMEOUT,
    ) -> None:
        super().__init__(informers.client.clock, cache_sync_timeout=cache_sync_timeout, grace_period=grace_period)
        self.informers = informers
        self.client = informers.client
        self.registry = CollectorRegistry()
        self._use([informers])
        self._workers = workers
        self._metrics_address = parse_address(metrics_address)
        self._probe_address = parse_address(health_probe_address)
        self._candidacy: Candidacy | None = None
        self._shards: ShardBalancer | None = None
        if leader_election is not None and leader_election.shards > 1:
            self._candidacy = self._shards = ShardBalancer(self.client, leader_election, self._marks)
        elif leader_election is not None:
            self._candidacy = Candidacy(self.client, leader_election)
        self._gates: list[ShardKeyFilter] = []
        self._webhook_server = webhook_server
        self._webhooks: dict[str, Webhook] = {}
        self._tasks: list[tuple[BackgroundTask, bool]] = []
        self._caught_up = self._filled = False
        self._metrics = Metrics(self.registry, lambda: self._factories, self._candidacy)
        self._metrics.observe_client(self.client)
        self._health = Probe("healthz")
        self._health.add("running", lambda: self._failure() is None)
        self._readiness = Probe("readyz")
        self._readiness.add("caches", self._caches_have_filled)
        self._readiness.add("not-stopping", lambda: not self._must_stop())
        if (candidacy := self._candidacy) is not None:
            # A replica that cannot even read the Lease must not let a rollout replace the one that works.
            self._readiness.add("lease", lambda: candidacy.is_eligible)
            self._metrics.observe_client(candidacy.client)

    @property
    def is_leader(self) -> bool:
        """Whether the caller may write at this moment. Always, without leader election."""
        try:
            if self._candidacy is not None:
                self._candidacy.require_lead()
        except NotLeaderError:
            return False
        return True

    def add(self, kit: Kit, *, workers: int | None = None) -> None:
        """A `ControllerKit`, a `Pipeline` or a `SourceKit`. Its name tells it from the others in metrics and logs."""
        name = kit.name
        if any(each.name == name for each in self._kits):
            raise ValueError(f"the manager already has a kit whose agent_name is {name!r}")
        if self._shards is not None and not isinstance(kit, ControllerKit):
            raise ConfigError(
                f"{name} cannot run with shards: a {type(kit).__name__} must see all of its sources' objects. "
                "Split the work by namespace or by selector"
            )
        workers = self._workers if workers is None else workers
        super().add(kit, workers=workers)
        if self._shards is not None and isinstance(kit, ControllerKit):
            kit._worker.gate = gate = ShardKeyFilter(kit, self._shards)
            self._gates.append(gate)
        self._metrics.observe_kit(kit, workers)

    def add_task(self, task: BackgroundTask, *, needs_lease: bool = True) -> None:
        """Run `task` in a thread once the caches are filled. It should return when the Event that it gets is set."""
        if self._started:
            raise RuntimeError("a task cannot be added after run")
        if needs_lease and self._shards is not None:
            raise ConfigError(
                "with shards no replica is the only leader, so a task cannot have the Lease to itself. "
                "With needs_lease=False, it runs in each replica"
            )
        refuse_async(task, "a task")
        self._tasks.append((task, needs_lease))

    def add_webhook(self, path: str, function: Callable[[AdmissionRequest], None], *, mutating: bool = False) -> None:
        """`function` refuses by raising a permanent error. If `mutating`, its edits of `request.object` are stored.

        Every replica serves it, in a thread for each connection, if the manager has a `webhook_server`.
        """
        if self._started:
            raise RuntimeError("a webhook cannot be added after run")
        if not re.fullmatch(r"(/[a-z0-9]([-a-z0-9.]*[a-z0-9])?)+", path):
            raise ValueError(f"a webhook's path is like /validate-widget, with only lower-case DNS names, not {path!r}")
        if path in self._webhooks:
            raise ValueError(f"the manager already has a webhook at {path}")
        refuse_async(function, f"the webhook at {path}")
        self._webhooks[path] = Webhook(path, function, mutating)

    def add_health_check(self, name: str, check: Callable[[], object]) -> None:
        """`/healthz` fails while `check` raises or returns `False`."""
        refuse_async(check, f"the check {name}")
        self._health.add(name, check)

    def add_ready_check(self, name: str, check: Callable[[], object]) -> None:
        """`/readyz` fails while `check` raises or returns `False`."""
        refuse_async(check, f"the check {name}")
        self._readiness.add(name, check)

    def _caches_have_filled(self) -> bool:
        """An informer that a handler adds later must not take the replica's webhooks out of service."""
        return self._filled or all(each.has_synced for each in self._factories)

    def _prepare(self, stack: ExitStack) -> None:
        clients = [each.client for each in self._factories] + [kit._client for kit in self._kits]
        for client in dict.fromkeys(clients):
            self._adopt(client)
        routes: dict[Address, dict[str, GetHandler]] = {}
        if self._probe_address:
            routes[self._probe_address] = {"/healthz": self._health.answer, "/readyz": self._readiness.answer}
        if self._metrics_address:
            routes.setdefault(self._metrics_address, {})["/metrics"] = self._metrics.answer
        for address, served in routes.items():
            stack.enter_context(Server(address, served, self._threads))
        if self._webhook_server and self._webhooks:
            posts = {path: self._metrics.observed(path, each.answer) for path, each in self._webhooks.items()}
            stack.enter_context(TlsServer(self._webhook_server, posts, self._threads))
        if self._candidacy is not None:
            # Before the first lists: if the Lease stays free from now on, they are all the catching up that is needed.
            self._candidacy.elector.look()

    def _adopt(self, client: Client) -> None:
        self._metrics.observe_client(client)
        if self._candidacy is not None:
            if core_of(client).sender.fence is not None:
                raise ValueError("this client belongs to another manager's election; give each manager its own")
            core_of(client).sender.fence = self._candidacy.require_lead

    def _wait_for_turn(self) -> bool:
        self._filled = True
        self._start_tasks(with_lease=False)
        if self._candidacy is not None:
            self._candidacy.start(self._threads, self._stopping.wake, withdrawn=self._must_stop)
            if not self._wait_until(lambda: self.is_leader):
                return False
            if self._candidacy.elector.contested and not self._catch_up(self._candidacy.elector.inherited):
                return False
        self._caught_up = True
        self._start_tasks(with_lease=True)
        return True

    def _supervise(self) -> None:
        if (shards := self._shards) is None:
            return super()._supervise()
        if shards.informers._wait_for_sync(self._cache_sync_timeout, self._must_stop):
            shards.join(self._threads, self._stopping.wake)
        while self._wait_until(lambda: bool(shards.gained())):
            gained = shards.gained()
            behind = [elector.inherited for shard, elector in gained.items() if not shard.caught_up]
            if not behind or self._catch_up(furthest(behind)):
                opened = shards.open(gained)
                for gate in self._gates:
                    gate.enqueue(opened)
        return None

    def _drain(self) -> None:
        if self._shards is not None:
            self._shards.leave()
        super()._drain()

    def _catch_up(self, marks: Marks) -> bool:
        """Until no cache is older than the last leader's writes. `False` if it must stop first."""
        ours, give_up_at = reflectors(self._own_factories()), self._clock.monotonic() + MARK_PATIENCE
        self._wait_until(
            lambda: all(has_reached(each, marks) is not False for each in ours) or self._clock.monotonic() >= give_up_at
        )
        for factory in self._factories:
            factory._list_again(lambda each: not (each in ours and has_reached(each, marks)))
        return all(each._wait_for_lists(self._cache_sync_timeout, self._must_stop) for each in self._factories)

    def _own_factories(self) -> list[InformerFactory]:
        """Another client may be of another cluster, where the same versions mean something else."""
        return [each for each in self._factories if each.client is self.client]

    def _start_tasks(self, *, with_lease: bool) -> None:
        for task, needs_lease in self._tasks:
            if needs_lease == with_lease:
                name = f"task-{getattr(task, '__name__', type(task).__name__)}"
                self._working.append(self._threads.start(name, functools.partial(task, self._draining)))

    def _marks(self) -> Marks:
        return marks_of(self._own_factories()) if self._caught_up else {}

    def _turn_is_lost(self) -> bool:
        return self._candidacy is not None and self._candidacy.lost is not None

    def _failure(self) -> RunError | None:
        if self._candidacy is None:
            return super()._failure()
        if lost := self._candidacy.lost:
            return RunError(f"lost the Lease {lost.key}: {lost.loss}")
        return super()._failure() or self._candidacy.informers._threads.failure

    def _end_turn(self, *, drained: bool) -> None:
        if self._candidacy is not None:
            self._candidacy.stop(release=drained, marks=self._marks())
