"""Several kits on shared informers, with leader election or shards, probes, metrics and webhooks."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from prometheus_client import CollectorRegistry

from kit.client import Client
from kit.controller import Kit
from kit.controller.leadership import Leadership
from kit.controller.runner import GRACE_PERIOD, BackgroundTask, Runner
from kit.informers import InformerFactory
from kit.informers.informer_set import SYNC_TIMEOUT
from kit.manager.dry_run import DryRunLeadership
from kit.manager.election.candidacy import Candidacy
from kit.manager.election.elector import LeaderElection
from kit.manager.election.handover import Handover
from kit.manager.election.leadership import LeaseLeadership
from kit.manager.metrics import Metrics
from kit.manager.serving.admission import AdmissionRequest, Webhook
from kit.manager.serving.calls import LimitedCalls
from kit.manager.serving.debug import DEBUG_PATH, DebugEndpoint
from kit.manager.serving.probes import Probe
from kit.manager.serving.server import Address, GetHandler, HttpReply, Server, parse_address
from kit.manager.serving.webhook_set import WebhookSet
from kit.manager.serving.webhooks import WebhookServer
from kit.manager.sharding.balancer import ShardBalancer
from kit.manager.sharding.leadership import ShardLeadership
from kit.manager.webhook_startup import WebhookStartup
from kit.manager.why.inquiry import Inquiry
from kit.runtime.errors import refuse_async
from kit.runtime.facade import core_of

MOST_SCRAPES = 4  # at a time


class Manager:
    """`add` kits, then `run`.

    Addresses are as in Go (`:8080`), and `None` is off. `workers` is the default for each kit. `grace_period` is how
    many seconds a stop waits for running syncs, and `None` has no limit.

    `debug_address` serves the `why` subcommand. With `dry_run`, every write is the API server's dry run, and the
    manager takes no Lease, records no Event and serves no webhook.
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
        debug_address: str | None = None,
        dry_run: bool = False,
    ) -> None:
        self.informers = informers
        self.client = informers.client
        self.registry = CollectorRegistry()
        self._workers = workers
        self._metrics_address = parse_address(metrics_address)
        self._probe_address = parse_address(health_probe_address)
        self._debug_address = parse_address(debug_address)
        webhook_server = None if dry_run else webhook_server
        self._serves_webhooks = webhook_server is not None
        self._webhooks = WebhookSet()

        self._leadership = leadership = (
            DryRunLeadership(self.client) if dry_run else _leadership(self.client, leader_election)
        )
        self._runner = Runner(
            self.client.clock, leadership, cache_sync_timeout=cache_sync_timeout, grace_period=grace_period
        )
        run = self._runner.supervisor
        run.use([informers])

        self._scrapes = LimitedCalls("a scrape of /metrics", self.client.clock, MOST_SCRAPES)
        self._metrics = Metrics(self.registry, lambda: run.informer_sets, leadership)
        for client in (self.client, *leadership.own_clients()):
            self._metrics.observe_client(client)
        self._health = Probe("healthz", self.client.clock)
        self._health.add("running", self._is_running)
        self._readiness = Probe("readyz", self.client.clock)
        self._webhook_startup = startup = WebhookStartup(
            webhook_server, self._webhooks, run, self.client, self._metrics
        )
        self._readiness.add("caches", self._unless_converting(self._runner.caches_have_filled))
        self._readiness.add("not-stopping", lambda: not run.must_stop())
        for name, check in leadership.ready_checks().items():
            self._readiness.add(name, self._unless_converting(check))  # the election begins after the caches
        if webhook_server and webhook_server.cert_secret:
            self._readiness.add("webhook-certificate", lambda: startup.is_over)

    @property
    def is_leader(self) -> bool:
        """Whether the caller may write at this moment. Always without leader election, and never in a dry run."""
        return self._leadership.is_leader

    @property
    def serves_webhooks(self) -> bool:
        """Whether it has a `webhook_server` and is no dry run. If not, a webhook's informers need not be made."""
        return self._serves_webhooks

    def add(self, kit: Kit | Iterable[Kit], *, workers: int | None = None) -> None:
        """Add a `ControllerKit`, a `Pipeline` or a `SourceKit`, or several, such as `operator(manager.informers)`.

        A kit's name tells it from the others in metrics and logs.
        """
        if isinstance(kit, Iterable):
            for each in kit:
                self.add(each, workers=workers)
            return
        if not isinstance(kit, Kit):
            raise TypeError(f"add takes a kit or several, such as operator(manager.informers), not {kit!r}")
        if any(each.name == kit.name for each in self._runner.supervisor.kits):
            raise ValueError(f"the manager already has a kit whose agent_name is {kit.name!r}")
        workers = self._workers if workers is None else workers
        self._runner.add(core_of(kit), workers, self.stop)
        self._metrics.observe_kit(core_of(kit), workers)

    def add_task(self, task: BackgroundTask, *, needs_lease: bool = True) -> None:
        """Run `task` in a thread once the caches are filled. It should return when the Event that it gets is set."""
        refuse_async(task, "a task")
        self._runner.add_task(task, needs_lease=needs_lease)

    def add_webhook(self, path: str, function: Callable[[AdmissionRequest], None], *, mutating: bool = False) -> None:
        """`function` refuses by raising a permanent error. If `mutating`, its edits of `request.object` are stored.

        Every replica serves it, in a thread for each request, if the manager has a `webhook_server`.
        """
        self._runner.require_not_started("a webhook")
        refuse_async(function, f"the webhook at {path}")
        self._webhooks.add(Webhook(path, function, mutating, self.client.clock))

    def add_conversion(self, crd: Mapping[str, Any]) -> None:
        """Serve the conversion webhook of a `CustomResource` that has several versions, given as its `crd`.

        Every replica serves it, if the manager has a `webhook_server`. An `Operator`'s kinds need no such call.
        """
        self._runner.require_not_started("a conversion")
        self._webhooks.add_conversion(crd, self.client.clock)

    def add_health_check(self, name: str, check: Callable[[], object]) -> None:
        """`/healthz` fails while `check` raises, returns `False` or takes longer than 10 s."""
        refuse_async(check, f"the check {name}")
        self._health.add_limited(name, check)

    def add_ready_check(self, name: str, check: Callable[[], object]) -> None:
        """`/readyz` fails while `check` raises, returns `False` or takes longer than 10 s."""
        refuse_async(check, f"the check {name}")
        self._readiness.add_limited(name, check)

    def run(self) -> None:
        """Work until SIGTERM, SIGINT or `stop`. Raises `CacheSyncError` or `RunError` if it cannot."""
        for client in self._runner.supervisor.clients():
            self._metrics.observe_client(client)
        self._runner.run(self._serving_endpoints())

    def stop(self) -> None:
        """Make `run` return, from any thread. It does not wait for that."""
        self._runner.stop()

    def _unless_converting(self, check: Callable[[], bool]) -> Callable[[], bool]:
        return lambda: check() or self._webhook_startup.awaits_own_conversion()

    def _is_running(self) -> bool:
        """A webhook whose calls all hang answers nothing more, and only a restart ends those calls."""
        is_stuck = any(each.calls.is_stuck for each in list(self._webhooks.by_path.values()))
        return self._runner.supervisor.failure() is None and not is_stuck

    def _scrape(self, rest: str, query: Mapping[str, list[str]]) -> HttpReply:
        """The registry may have collectors of the user's."""
        return self._scrapes.call(lambda: self._metrics.answer(rest, query))

    def _inquiry(self) -> Inquiry:
        return Inquiry(list(self._runner.supervisor.kits), self._leadership, self.client.clock)

    @contextmanager
    def _serving_endpoints(self) -> Iterator[None]:
        threads, clock = self._runner.supervisor.threads, self.client.clock
        routes: dict[Address, dict[str, GetHandler]] = {}
        if self._probe_address:
            routes[self._probe_address] = {"/healthz": self._health.answer, "/readyz": self._readiness.answer}
        if self._metrics_address:
            routes.setdefault(self._metrics_address, {})["/metrics"] = self._scrape
        if self._debug_address:
            endpoint = DebugEndpoint(self._debug_address, self._inquiry, clock)
            routes.setdefault(self._debug_address, {})[DEBUG_PATH] = endpoint.answer
        with ExitStack() as stack:
            for address, served in routes.items():
                stack.enter_context(Server(address, served, threads, clock))
            stack.enter_context(self._webhook_startup.serving())
            yield


def _leadership(client: Client, election: LeaderElection | None) -> Leadership:
    if election is None:
        return Leadership()
    handover = Handover(client)
    if election.shards > 1:
        return ShardLeadership(ShardBalancer(client, election, handover.marks), handover)
    return LeaseLeadership(Candidacy(client, election), handover)
