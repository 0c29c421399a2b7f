"""Shows sandbox-controller at work on a throwaway control plane. `scripts/demo` installs what it needs and runs it."""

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

from controllers.sandbox import ENV, POOL, TEMPLATE, crds
from controllers.sandbox.handler import sandbox_kit
from kit import Client, Kind, Object
from kit.files import read_manifests
from kit.objects import find_condition
from kit.testing import BinariesUnavailableError, ControlPlane, FakeCluster, FakeInformers, wait_for

MANIFESTS = Path(__file__).parent.parent / "manifests"
NAMESPACE = "default"
ACCOUNT = "sandbox-controller"
EVENT = Kind("v1", "Event")

# Lets the controller work until the condition holds.
Until = Callable[[Callable[[], Any], str], object]


class Story:
    def __init__(self, client: Client, until: Until) -> None:
        self.client = client
        self.until = until
        self.env = ENV.new("research", namespace=NAMESPACE)

    def create(self) -> None:
        say("Applying a SandboxTemplate, and a SandboxEnv with two members (manifests/samples)")
        self.client.create(load("samples/template.yaml"))
        env = load("samples/env.yaml")
        self.client.create(Object(env, metadata=env.metadata | {"namespace": NAMESPACE}))
        self.until(lambda: self.reason() == "AllMembersActive", "the env to be ready")
        self.show_pools()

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

    def roll_out(self) -> None:
        say("A mistake: the template's idle image is set to the runtime image")
        template = TEMPLATE.new("notebook")
        self.client.patch(template, {"spec": {"idleImage": "python:3.13-slim"}})
        self.until(lambda: self.reason() == "RenderFailed", "the env to report it")
        print(f"The env's Ready condition says {self.reason()}, and its pools stay as they are.")
        say("Mending it, with a new idle image")
        self.client.patch(template, {"spec": {"idleImage": "registry.k8s.io/pause:3.10.1", "version": "1.1.0"}})
        self.until(lambda: self.reason() == "AllMembersActive", "the env to heal")
        self.show_pools()

    def show_events(self) -> None:
        say("The env's Events")
        self.until(lambda: any(each["reason"] == "TemplateRollout" for each in self.events()), "the Events")
        rows = [(each["type"], each["reason"], each["message"]) for each in self.events()]
        table([("TYPE", "REASON", "MESSAGE"), *rows])

    def delete(self) -> None:
        say("Deleting the env")
        self.client.delete(self.env)
        self.until(lambda: not self.pools(), "the pools to be collected")
        print("Its pools have been garbage-collected.")

    def reason(self) -> str:
        env = self.client.get(ENV, self.env.name, namespace=NAMESPACE)
        return str((find_condition(env.get("status"), "Ready") or {}).get("reason"))

    def pools(self) -> dict[str, Object]:
        return {pool.name: pool for pool in self.client.list(POOL, namespace=NAMESPACE)}

    def events(self) -> list[Object]:
        return self.client.list(EVENT, namespace=NAMESPACE, field_selector={"involvedObject.kind": ENV.name})

    def show_pools(self) -> None:
        rows = [("POOL", "REPLICAS", "MEMORY", "IDLE IMAGE", "REVISION")]
        for name, pool in self.pools().items():
            spec = pool["spec"]
            memory = spec["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"]
            revision = pool.labels["agentbox.navix.sh/template-hash"]
            rows.append((name, str(spec["replicas"]), memory, spec["idleImage"], revision))
        table(rows)


def load(name: str, kind: str | None = None) -> Object:
    return next(each.to_object() for each in read_manifests(MANIFESTS / name) if kind in (None, each.kind_name))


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
    client = plane.client()
    kubeconfig = plane.service_account(ACCOUNT, role=load("base/rbac.yaml", "ClusterRole"))
    log = kubeconfig.with_name("sandbox-controller.log")
    say(f"Starting sandbox-controller --kubeconfig {kubeconfig}")
    command = [sys.executable, "-m", "controllers.sandbox", f"--kubeconfig={kubeconfig}", "--local-cluster-id=local"]
    with log.open("wb") as output, subprocess.Popen(command, stderr=output) as controller:
        try:
            print(f"It has only the rights of manifests/base/rbac.yaml, and logs to {log}")
            yield Story(client, wait_for)
        except TimeoutError as error:
            raise click.ClickException(f"{error}. The controller's log:\n{log.read_text()}") from None
        finally:
            controller.terminate()


def on_fake_cluster() -> Story:
    cluster = FakeCluster(*crds())
    informers = FakeInformers(cluster.client("controller"))
    kit = sandbox_kit(informers)

    def until(condition: Callable[[], Any], what: str) -> None:
        informers.settle(kit)
        if not condition():
            raise click.ClickException(f"the controller came to rest while the demo waited for {what}")

    return Story(cluster.client(), until)


@click.command()
@click.option("--keep", is_flag=True, help="Leave the cluster and the controller running until Ctrl-C.")
def main(keep: bool) -> None:
    """Watch a SandboxEnv become SandboxPools and Events on a throwaway Kubernetes API server."""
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
        story.drift()
        story.roll_out()
        story.show_events()
        if keep and plane is not None:
            stay_up(plane)
        else:
            story.delete()
    say("Done, and cleaned up" + ("; a fake cluster cannot be kept" if keep and plane is None else ""))


def stay_up(plane: ControlPlane) -> None:
    kubectl = shlex.join([str(plane.kubectl_path), "--kubeconfig", str(plane.kubeconfig)])
    try:
        say("Still running. In another terminal, try:")
        print(f"{kubectl} get sandboxenvs,sandboxpools,events\nCtrl-C here stops and removes everything.", flush=True)
        while True:
            time.sleep(60)
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main(prog_name="scripts/demo")
