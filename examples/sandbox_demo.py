"""Shows sandbox-controller at work on a throwaway control plane. `scripts/demo` installs what it needs and runs it."""

import functools
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click

from controllers.sandbox import ENV, POOL, TEMPLATE, Sandbox, claim, crds, release
from controllers.sandbox.handler import pool_operator, sandbox_kit
from kit import Client, Kind, Object
from kit.files import read_manifests
from kit.kinds import POD
from kit.objects import find_condition
from kit.runtime import Clock
from kit.testing import BinariesUnavailableError, ControlPlane, FakeWorld, RealWorld, World, wait_for

MANIFESTS = Path(__file__).parent.parent / "manifests"
ACCOUNT = "sandbox-controller"
EVENT = Kind("v1", "Event")
PREFIX = "agentbox.navix.sh/"


class SettlingClock(Clock):
    """While a claim waits, the stand-in for the kubelet does its work."""

    def __init__(self, world: World) -> None:
        self._world = world

    def sleep(self, seconds: float) -> None:
        self._world.settle()
        super().sleep(seconds)


class Story:
    def __init__(self, world: World) -> None:
        world.run_workloads()
        self.world = world
        self.client = Client(world.user.transport, clock=SettlingClock(world), namespace=world.namespace)
        self.env = world.new(ENV, "research")

    def until(self, condition: Callable[[], object], what: str) -> None:
        def holds() -> object:
            self.world.settle()
            return condition()

        wait_for(holds, what)

    def create(self) -> None:
        say("Applying a SandboxTemplate, and a SandboxEnv with two members (manifests/samples)")
        self.world.load(MANIFESTS / "samples")
        self.until(lambda: self.reason() == "AllMembersActive", "the env to be ready")
        self.show_pools()

    def warm_up(self) -> None:
        say("The pools' warm Pods")
        print("This cluster has no real kubelet. A stand-in reports the Pods as running, and no container runs.")
        self.until_warm()
        self.show_pods()

    def drift(self) -> None:
        say("Drift: by hand, scaling research-small to 9 and deleting research-large")
        small, large = self.pools()["research-small"], self.pools()["research-large"]
        edit = {"metadata": {"labels": {"note": "mine"}}, "spec": {"replicas": 9}}
        self.client.patch(small, edit)
        self.until(lambda: self.pools()[small.name]["spec"]["replicas"] == 3, "the replicas to be restored")
        self.client.delete(large)
        self.until(lambda: large.name in self.pools(), "the pool to come back")
        note = self.pools()[small.name].labels["note"]
        print(f"Both are repaired, and the label that was added with the edit is kept: note={note}")
        self.show_pools()

    def claim_one(self) -> Sandbox:
        say("Claiming a sandbox, as `sandbox-controller claim research` does")
        self.until_warm()
        sandbox = claim(self.client, self.env.name)
        print(f"{sandbox.pod.name} is ours, and its image has been swapped in place.")
        self.show_pods()
        return sandbox

    def roll_out(self, sandbox: Sandbox) -> None:
        say("A mistake: the template's idle image is set to the runtime image")
        template = TEMPLATE.new("notebook")
        self.client.patch(template, {"spec": {"idleImage": "python:3.13-slim"}})
        self.until(lambda: self.reason() == "RenderFailed", "the env to report it")
        print(f"The env's Ready condition says {self.reason()}, and its pools stay as they are.")
        say("Fixing it with a new idle image, which starts a rollout")
        self.client.patch(template, {"spec": {"idleImage": "busybox:1.37.0", "version": "1.1.0"}})
        self.until(lambda: self.reason() == "AllMembersActive", "the env to recover")
        self.until(lambda: self.outdated() == [sandbox.pod.name], "the idle Pods to be replaced")
        self.until_warm()
        print("The idle Pods have been replaced. The rollout has spared the claimed Pod.")
        self.show_pods()

    def give_back(self, sandbox: Sandbox) -> None:
        say(f"Releasing it, as `sandbox-controller release {sandbox.pod.name}` does")
        release(self.client, sandbox)
        self.until(lambda: not self.outdated(), "the released Pod to be deleted")
        self.until_warm()
        print("A released Pod is never used again. A new one has taken its place.")
        self.show_pods()

    def show_events(self) -> None:
        say("The env's Events")
        self.until(lambda: any(each["reason"] == "TemplateRollout" for each in self.events()), "the Events")
        rows = [(each["type"], each["reason"], each["message"]) for each in self.events()]
        table([("TYPE", "REASON", "MESSAGE"), *rows])

    def delete(self) -> None:
        say("Deleting the env")
        self.client.delete(self.env)
        self.until(lambda: not self.pools(), "the pools to be collected")
        print("Its pools and their Pods have been garbage-collected.")

    def reason(self) -> str:
        env = self.client.get(ENV, self.env.name, namespace=self.env.namespace)
        return str((find_condition(env.get("status"), "Ready") or {}).get("reason"))

    def pools(self) -> dict[str, Object]:
        return {pool.name: pool for pool in self.world.list(POOL)}

    def until_warm(self) -> None:
        def is_warm() -> bool:
            pods = self.world.list(POD)
            ready = [pod for pod in pods if (find_condition(pod.get("status"), "Ready") or {}).get("status") == "True"]
            return len(pods) == len(ready) == sum(pool["spec"]["replicas"] for pool in self.pools().values())

        self.until(is_warm, "the Pods to be ready")

    def outdated(self) -> list[str]:
        """The Pods whose revision no pool has any more."""
        revisions = {pool.labels[PREFIX + "template-hash"] for pool in self.pools().values()}
        return [pod.name for pod in self.world.list(POD) if pod.labels[PREFIX + "template-hash"] not in revisions]

    def events(self) -> list[Object]:
        return self.client.list(EVENT, namespace=self.env.namespace, field_selector={"involvedObject.kind": ENV.name})

    def show_pools(self) -> None:
        rows = [("POOL", "REPLICAS", "MEMORY", "IDLE IMAGE", "REVISION")]
        for name, pool in self.pools().items():
            spec = pool["spec"]
            memory = spec["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"]
            revision = pool.labels[PREFIX + "template-hash"]
            rows.append((name, str(spec["replicas"]), memory, spec["idleImage"], revision))
        table(rows)

    def show_pods(self) -> None:
        rows = [("POD", "PHASE", "IMAGE", "REVISION")]
        for pod in self.world.list(POD):
            image = pod["spec"]["containers"][0]["image"]
            rows.append((pod.name, pod.labels[PREFIX + "sandbox-phase"], image, pod.labels[PREFIX + "template-hash"]))
        table(rows)


def say(text: str) -> None:
    click.secho(f"\n== {text}", bold=True)


def table(rows: list[Any]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


@contextmanager
def on_real_cluster(plane: ControlPlane) -> Iterator[Story]:
    plane.install(*crds())
    plane.start_controllers()
    program = [sys.executable, "-m", "controllers.sandbox"]
    rights = plane.kubeconfig.with_name("rbac.yaml")
    rights.write_bytes(subprocess.check_output([*program, "rbac", "--run-pools"]))
    [role] = [each.to_object() for each in read_manifests(rights) if each.kind_name == "ClusterRole"]
    kubeconfig = plane.service_account(ACCOUNT, role=role)
    log = kubeconfig.with_name("sandbox-controller.log")
    say(f"Starting sandbox-controller --run-pools --kubeconfig {kubeconfig}")
    command = [*program, "--run-pools", f"--kubeconfig={kubeconfig}", "--local-cluster-id=local"]
    with RealWorld(plane) as world, log.open("wb") as output, subprocess.Popen(command, stderr=output) as controller:
        try:
            print(f"It has only the rights that `sandbox-controller rbac --run-pools` prints, and logs to {log}")
            yield Story(world)
        except TimeoutError as error:
            raise click.ClickException(f"{error}. The controller's log:\n{log.read_text()}") from None
        finally:
            controller.terminate()


def on_fake_cluster() -> Story:
    world = FakeWorld()
    world.install(*crds())
    world.add(functools.partial(sandbox_kit, report_availability=True))
    world.add(pool_operator())
    return Story(world)


@click.command()
@click.option("--keep", is_flag=True, help="Leave the cluster and the controller running until Ctrl-C.")
def main(keep: bool) -> None:
    """Watch a SandboxEnv become warm Pods, and one of them be claimed, on a throwaway Kubernetes API server."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with ExitStack() as stack:
        say("Starting etcd and kube-apiserver on 127.0.0.1 (the first run downloads them)")
        try:
            plane = stack.enter_context(ControlPlane())
            story = stack.enter_context(on_real_cluster(plane))
        except BinariesUnavailableError as error:
            print(f"There is no real control plane here: {error}.\nRunning on the in-memory fake cluster instead.")
            plane, story = None, on_fake_cluster()
        story.create()
        story.warm_up()
        story.drift()
        sandbox = story.claim_one()
        story.roll_out(sandbox)
        story.give_back(sandbox)
        story.show_events()
        if keep and plane is not None:
            stay_up(plane, story.world)
        else:
            story.delete()
    say("Done, and cleaned up" + ("; a fake cluster cannot be kept" if keep and plane is None else ""))


def stay_up(plane: ControlPlane, world: World) -> None:
    flags = shlex.join(["--kubeconfig", str(plane.kubeconfig), "-n", world.namespace])
    try:
        say("Still running. In another terminal, try:")
        print(f"{shlex.quote(str(plane.kubectl_path))} {flags} get sandboxenvs,sandboxpools,pods,events")
        print(f"{shlex.quote(sys.executable)} -m controllers.sandbox claim research {flags}")
        print("Ctrl-C here stops and removes everything.", flush=True)
        while True:
            world.settle()
            time.sleep(0.5)
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main(prog_name="scripts/demo")
