"""The pools overlay on a real API server, with the controller as a process and claimers that have only their Role."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import pytest

from benchmarks.deployment import MANIFESTS, Deployment
from controllers.sandbox import ENV, ClaimError, claim, keep_alive
from controllers.sandbox.handler import pool_operator
from controllers.sandbox.kinds import ACCESS, crds
from kit import Client
from kit.kinds import POD
from kit.objects import cluster_role
from kit.testing import ControlPlane, RealWorld, wait_for
from tests.support.kinds import ROOT
from tests.support.pools import PHASE, PREFIX
from tests.support.sandbox import Sandboxes, member

WARM = {"podCreationImagePolicy": "PoolDefaultImage"}


@pytest.fixture(scope="module")
def installed(control_plane):
    """A plane of its own, because the overlay changes the ClusterRole."""
    with ControlPlane() as plane:
        plane.start_controllers()
        yield Deployment(plane, MANIFESTS / "overlays/pools")


class Site(Sandboxes):
    def __init__(self, world, installed, keep):
        super().__init__(world)
        flags = (f"--namespace={world.namespace}", "--leader-elect=false")
        self.start_controller = lambda: keep(lambda log: installed.start(log, *flags))
        self.controller = self.start_controller()
        self.kubeconfig = installed.plane.service_account("claimer", role=role(installed, "sandbox-claimer"))
        self.claimer = Client.from_kubeconfig(self.kubeconfig)
        world.run_workloads()
        self.add_template()

    def run_kubelet_until(self, condition):
        return wait_for(lambda: self.world.settle() or condition())

    def until_warm(self, count):
        def is_warm():
            status = (self.pool() or {}).get("status", {})
            return (status.get("phase"), status.get("idleReplicas")) == ("Ready", count)

        self.run_kubelet_until(lambda: is_warm() and self.condition("SandboxAvailable") == "IdlePodsAvailable")

    def command(self, *arguments):
        program = [sys.executable, "-m", "controllers.sandbox", *arguments]
        program += [f"--kubeconfig={self.kubeconfig}", "-n", self.world.namespace]
        with ThreadPoolExecutor(1) as threads:
            done = threads.submit(subprocess.run, program, cwd=ROOT, capture_output=True, text=True)
            while not wait([done], timeout=0.5).done:
                self.world.settle()
        return done.result().returncode, done.result().stdout, done.result().stderr


@pytest.fixture
def site(installed, keep):
    with RealWorld(installed.plane) as world:
        site = Site(world, installed, keep)
        yield site
        site.claimer.close()
        assert "forbidden" not in site.controller.log
        site.controller.kill()


def role(installed, name):
    return next(each for each in installed.objects if (each.kind.name, each.name) == ("ClusterRole", name))


def test_the_overlay_grants_just_the_rights_that_the_controllers_declare(installed):
    def rights(role):
        return {(it, verb) for rule in role["rules"] for it in rule["resources"] for verb in rule["verbs"]}

    declared = cluster_role("any", [*ACCESS, *pool_operator().access], crds=crds())

    assert rights(role(installed, "sandbox-controller")) == rights(declared)


def test_fifty_concurrent_claimers_of_twenty_pods_never_share_one(site):
    site.add_env(member(replicas=20), overrides=WARM)
    site.until_warm(20)

    def try_once(_):
        with suppress(ClaimError):
            return claim(site.claimer, "e", namespace=site.world.namespace, timeout=0)

    with ThreadPoolExecutor(50) as threads:
        won = list(filter(None, threads.map(try_once, range(50))))

    stored = {each.name: each.labels[PREFIX + "sandbox-id"] for each in site.world.list(POD)}
    assert (len(won), {each.pod.name: each.id for each in won}) == (20, stored)


def test_no_scale_down_rollout_or_crash_deletes_a_claimed_pod(site):
    site.add_env(member(replicas=10), overrides={"updateStrategy": {"maxUnavailable": "100%"}})
    site.until_warm(10)
    namespace, served = site.world.namespace, []
    watch = site.user.watch(
        POD, namespace=namespace, resource_version=site.user.list(POD).resource_version, seconds=600
    )

    def use_a_sandbox():
        with claim(site.claimer, "e", namespace=namespace) as sandbox:
            served.append(sandbox.pod.uid)
            until = min(len(served) + 2, 24)
            wait_for(lambda: len(served) >= until)  # it is held while others come and go
            keep_alive(site.claimer, sandbox)

    def crash():
        site.controller.kill()
        site.controller = site.start_controller()

    disturbances = [
        lambda: site.edit_template(idleImage="idle:2"),
        lambda: site.set_members(member(replicas=4)),
        crash,
        lambda: site.set_members(member(replicas=10)),
        lambda: site.edit_template(idleImage="idle:3"),
    ]
    with watch, ThreadPoolExecutor(5) as threads:
        first = threads.submit(claim, site.claimer, "e", namespace=namespace)
        site.run_kubelet_until(first.done)
        with first.result() as held_throughout:
            uses = [threads.submit(use_a_sandbox) for _ in range(24)]
            for number, disturb in enumerate(disturbances):
                site.run_kubelet_until(lambda: len(served) > 3 * number)  # noqa: B023
                disturb()
            site.run_kubelet_until(lambda: all(each.done() for each in uses))
            assert [each.exception() for each in uses] == [None] * 24
            site.until_warm(9)
            site.set_members(member(replicas=0))
            site.run_kubelet_until(lambda: len(site.world.list(POD)) == 1)
            keep_alive(site.claimer, held_throughout)
        served.append(held_throughout.pod.uid)
        phases_at_deletion = {}
        for pod in (event.object for event in watch if event.object.deleting):
            phases_at_deletion.setdefault(pod.uid, pod.labels[PHASE])
            if pod.uid == held_throughout.pod.uid:
                break

    assert len(set(served)) == 25
    assert {phases_at_deletion.pop(uid) for uid in served} == {"stopping"}
    assert set(phases_at_deletion.values()) == {"idle"}


def test_the_commands_claim_keep_alive_and_release_a_sandbox_that_the_autoscaler_provides(site):
    group = {"name": "default", "enabled": True, "maxReplicas": 1, "scaleUpPolicy": {"idleThresholdSeconds": 0}}
    site.add_env(member(replicas=None, config={}), autoscaling={"groups": [group]})

    status, printed, _ = site.command("claim", "e", "--image=other:1", "--idle-timeout=10m", "-o", "json")
    pod = json.loads(printed)
    name, labels = pod["metadata"]["name"], pod["metadata"]["labels"]
    assert (status, labels[PHASE], pod["spec"]["containers"][0]["image"]) == (0, "running", "other:1")
    assert pod["metadata"]["annotations"][PREFIX + "idle-timeout"] == "600"
    site.run_kubelet_until(lambda: site.condition("SandboxAvailable") == "NoIdlePodsAvailable")

    status, printed, told = site.command("claim", "e", "--timeout=0")
    assert (status, printed, told.endswith('"m": no Pod is idle (replicas: 1, claimed: 1)\n')) == (1, "", True)
    assert site.command("keep-alive", f"pod/{name}", "--id", labels[PREFIX + "sandbox-id"]) == (0, "", "")
    assert site.command("release", name) == (0, "", "")
    site.until_warm(1)

    gone = f"sandbox-controller: Pod {site.world.namespace}/{name} does not exist; "
    gone += "if the controller stopped it, its pool's Events say why\n"
    assert site.command("keep-alive", name) == (1, "", gone)
    assert site.command("claim", "sandboxenv/e")[1] == f"{site.world.list(POD)[0].name}\n"
    site.world.delete(ENV, "e")
    site.run_kubelet_until(lambda: not site.world.list(POD) and not site.pool())
