"""Whatever goes wrong on the way to the API server, the controller converges, with no missed delete or duplicate."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.deployment import NAME, Deployment
from benchmarks.fault_proxy import (
    Exchange,
    FaultProxy,
    cut_an_event_in_half,
    lose_reply,
    pass_on,
    refuse,
    reply_after,
)
from controllers.sandbox import ENV, POOL, crds
from controllers.sandbox.handler import sandbox_kit
from kit import Client, InformerFactory, Kind, Manager
from kit.manager import LeaderElection
from kit.runtime import ApiError, GoneError
from kit.testing import ControlPlane, wait_for
from tests.support.kinds import EVENT
from tests.support.sandbox import Sandboxes, member
from tests.support.worlds import ThreadedWorld


def watches(seen):
    return seen.is_watch and "sandbox" in seen.path and "leases" not in seen.path


def writes(seen):
    return seen.is_write and "leases" not in seen.path


def lists(seen):
    return seen.method == "GET" and "limit=" in seen.path and "leases" not in seen.path


def next_pages(seen):
    return "continue=" in seen.path


class Run:
    """The controller in this process, with its Deployment's account, behind a proxy, at rest with three pools."""

    def __init__(self, world, deployment, stack):
        self.world, self.boxes, self.changes = world, Sandboxes(world), []
        self.proxy = stack.enter_context(FaultProxy(deployment.kubeconfig))
        informers = InformerFactory(Client.from_kubeconfig(self.proxy.kubeconfig), namespace=world.namespace)
        self.manager = Manager(informers, leader_election=LeaderElection(NAME), workers=2)
        self.manager.add(sandbox_kit(informers))
        self.pools = informers.informer(POOL)
        self.pools.subscribe(lambda change: self.changes.append((change.type, change.object.uid)))
        self.running = stack.enter_context(ThreadPoolExecutor()).submit(self.manager.run)
        stack.callback(self.manager.stop)
        self.begin()

    def begin(self):
        self.boxes.add_template()
        self.boxes.add_env(member(), member("removed"), member("deleted"))
        self.boxes.until()
        self.doomed = [self.boxes.pool(name) for name in ("removed", "deleted")]
        wait_for(lambda: all(("added", each.uid) in self.changes for each in self.doomed))

    def change(self):
        self.world.user.delete(self.doomed[1])
        self.boxes.edit_template(idleImage="idle:2")
        self.boxes.set_members(member(replicas=5), member("deleted"), member("added"))

    def converges(self):
        def live():
            return self.world.user.list(POOL, namespace=self.world.namespace)

        def specs():
            return {each.name: (each["spec"]["replicas"], each["spec"]["idleImage"]) for each in live()}

        def announced(type):
            return sorted(uid for each, uid in self.changes if each == type)

        wait_for(lambda: specs() == {"m": (5, "idle:2"), "deleted": (2, "idle:2"), "added": (2, "idle:2")})
        self.boxes.until()
        wait_for(lambda: announced("added") == sorted([each.uid for each in live()] + announced("deleted")))
        wait_for(lambda: {each.uid for each in self.doomed} <= set(announced("deleted")))
        wait_for(
            lambda: [each.resource_version for each in self.pools.list()] == [each.resource_version for each in live()]
        )
        assert len(set(announced("added"))) == len(announced("added"))
        self.manager.stop()
        self.running.result(60)
        events = self.world.user.list(EVENT, namespace=self.world.namespace)
        told = [(each["involvedObject"]["uid"], each["reason"], each["message"]) for each in events]
        assert len(set(told)) == len(told)


@pytest.fixture(autouse=True)
def _short_waits(mocker):
    mocker.patch("kit.informers.reflector.FIRST_WAIT", 0.02)
    mocker.patch("kit.informers.reflector.LONGEST_WAIT", 0.5)
    mocker.patch("events.recorder.RETRY_PERIOD", 0.05)
    mocker.patch("kit.client.core.PAGE", 1)


@pytest.fixture
def run(real, deployment, stack):
    return Run(real, deployment, stack)


FAULTS = {
    "cut writes": [(Exchange.hang_up, writes)],
    "cut lists and watches": [(Exchange.hang_up, watches), (refuse(410), watches), (Exchange.hang_up, lists)],
    "half an event": [(cut_an_event_in_half, watches)],
    "410 as the status": [(refuse(410), watches)],
    "410 in the stream": [(refuse(410, in_stream=True), watches)],
    "an expired continue token": [(refuse(410), watches), (refuse(410), watches), (refuse(410), next_pages)],
    "429": [(refuse(429, retry_after=1), watches), (refuse(429, retry_after=1), writes)],
    "500": [(refuse(500), watches), (refuse(500), lists), (refuse(500), writes)],
    "503": [(refuse(503), watches), (refuse(503), lists), (refuse(503), writes)],
    "lost replies": [(lose_reply, writes)],
    "a lost reply to a create": [(lose_reply, lambda seen: "sandboxpools/added" in seen.path)],
    "a lost reply to a delete": [(lose_reply, lambda seen: seen.method == "DELETE")],
    "a lost reply to an Event": [(lose_reply, lambda seen: "/events" in seen.path)],
}


@pytest.mark.parametrize("faults", FAULTS.values(), ids=FAULTS)
def test_it_converges_through(run, faults):
    run.proxy.silence(watches)  # so that the changes fall into a gap, which a cut then ends
    rules = [run.proxy.inject(fault, matches, times=3) for fault, matches in faults]
    run.change()

    run.proxy.cut(watches)

    wait_for(lambda: all(rule.hits for rule in rules))
    run.converges()


def test_it_converges_when_replies_come_after_the_next_change(run):
    overtaken = threading.Event()
    slow = run.proxy.inject(reply_after(lambda: overtaken.wait(60)), lambda seen: "sandboxpools/m?" in seen.path)
    run.boxes.set_members(member(replicas=9), member("removed"), member("deleted"))
    wait_for(lambda: slow.hits and run.boxes.spec()["replicas"] == 9)
    run.world.user.patch(run.boxes.pool(), {"spec": {"replicas": 8}})
    run.change()
    wait_for(lambda: ("deleted", run.doomed[1].uid) in run.changes)

    overtaken.set()

    run.converges()


def test_it_notices_watches_that_go_silent(mocker, real, deployment, stack, caplog):
    mocker.patch("kit.informers.reflector.WATCH_SECONDS", (2, 2))
    mocker.patch("kit.client.client.WATCH_GRACE", 0.5)
    run = Run(real, deployment, stack)

    def silence_and_pass_on(exchange):
        with exchange.forward() as reply:
            exchange.begin(reply.status, dict(reply.headers))
        exchange.rfile.read()

    rule = run.proxy.inject(silence_and_pass_on, watches, times=3)
    run.proxy.cut(watches)
    wait_for(lambda: rule.hits == 3)
    run.change()

    run.converges()
    assert "no answer in time" in caplog.text


@pytest.fixture(scope="module")
def forgetful(control_plane):
    """It has no watch cache, and compacts etcd all the time."""
    with ControlPlane("--watch-cache=false", "--etcd-compaction-interval=500ms") as plane:
        yield Deployment(plane)


@pytest.fixture
def alone(forgetful, stack, request):
    name = re.sub("[^a-z]+", "-", request.node.name)[-40:].strip("-")
    return lambda: Run(stack.enter_context(ThreadedWorld(forgetful.plane, name)), forgetful, stack)


def wait_for_compaction(world):
    version = world.user.list(POOL).resource_version

    def is_forgotten():
        world.user.patch(
            Kind("v1", "Namespace").new(world.namespace),
            {"metadata": {"labels": {"n": world.user.list(POOL).resource_version}}},
        )
        try:
            world.user.request(
                "GET", "/api/v1/namespaces", query={"resourceVersion": version, "resourceVersionMatch": "Exact"}
            )
        except GoneError:
            return True

    wait_for(is_forgotten)


def test_it_converges_when_etcd_is_compacted_under_a_watch_and_under_a_paged_list(alone):
    run, compacted = alone(), threading.Event()
    run.proxy.silence(watches)
    run.change()
    wait_for_compaction(run.world)
    held = run.proxy.inject(
        lambda each: (compacted.wait(60), pass_on(each)), lambda seen: next_pages(seen) and "sandboxpools" in seen.path
    )

    run.proxy.cut(watches)
    wait_for(lambda: held.hits)
    wait_for_compaction(run.world)
    compacted.set()

    run.converges()
    assert any("sandboxpools?timeout" in each.path for each in run.proxy.seen), "no list without paging"


def test_a_dead_aggregated_api_harms_nothing(forgetful, alone, stack):
    spec = {"group": "dead.example", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1}
    spec |= {"service": {"namespace": "default", "name": "absent"}, "insecureSkipTLSVerify": True}
    dead = forgetful.client.create(Kind("apiregistration.k8s.io/v1", "APIService").new("v1.dead.example", spec=spec))
    stack.callback(forgetful.client.delete, dead)

    def is_unavailable():
        try:
            forgetful.client.request("GET", "/apis/dead.example/v1")
        except ApiError as error:
            return error.status == 503

    wait_for(is_unavailable)

    run = alone()
    run.change()

    run.converges()


@pytest.mark.parametrize("seen", [True, False], ids=["seen", "unseen"])
def test_it_goes_on_when_the_crds_are_deleted_and_made_again(forgetful, alone, seen):
    run = alone()
    first = [each.uid for each in run.pools.list()]
    if not seen:
        run.proxy.silence(watches)

    forgetful.plane.kubectl("delete", "crd", *(each["metadata"]["name"] for each in crds()))
    forgetful.plane.install(*crds())
    # The env first: there is no garbage collector here to remove what its stale copy would make.
    run.proxy.cut(lambda each: watches(each) and "sandboxenvs" in each.path)
    wait_for(lambda: not run.manager.informers.informer(ENV).list())
    run.proxy.cut(watches)

    wait_for(lambda: all(("deleted", uid) in run.changes for uid in first))
    run.begin()
    run.change()
    run.converges()
    assert len(run.world.user.list(ENV)) == 1


def test_while_secrets_cannot_be_read_a_pool_keeps_its_pull_secret(real, replica, new_proxy, boxes):
    def pull_secrets():
        return boxes.spec()["template"]["spec"].get("imagePullSecrets")

    def of_secrets(seen):
        return "secrets" in seen.path

    proxy, secret = new_proxy(), real.create(Kind("v1", "Secret"), "ips-e")
    replica(kubeconfig=proxy.kubeconfig)
    boxes.add_template()
    boxes.add_env()
    boxes.until()

    outage = proxy.inject(refuse(500), of_secrets, times=float("inf"))
    proxy.cut(of_secrets)
    wait_for(lambda: outage.hits)
    boxes.edit_template(idleImage="idle:2")
    wait_for(lambda: boxes.spec()["idleImage"] == "idle:2")
    assert pull_secrets() == [{"name": "ips-e"}]

    outage.times = 0
    real.user.delete(secret)
    assert wait_for(lambda: pull_secrets() is None)
