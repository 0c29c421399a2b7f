"""The work with writes: each parent gets a child and a status. For Go, the nearest equal is a ReplicaSet of one Pod."""

import collections
import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks.figures import exact_cpu_seconds, megabytes
from benchmarks.peers import report
from benchmarks.peers.cluster import NAMESPACE, account, for_each
from benchmarks.peers.contestants import operator
from benchmarks.peers.contestants.cues import GROUP, KIND, PLURAL, VERSION
from benchmarks.peers.pod import IMAGE, POD
from benchmarks.peers.process import Contestant, Process, ready, running
from kit import Client, Kind, Object
from kit.runtime.facade import core_of
from kit.testing import ControlPlane

PARENT, CONFIG_MAP = Kind(f"{GROUP}/{VERSION}", KIND), Kind("v1", "ConfigMap")
REPLICA_SET = Kind("apps/v1", "ReplicaSet")
TIMED = "kit_timed"  # this contestant also reports the CPU of some of its steps
_TEXT = {"type": "string"}
_SCHEMA = {
    "spec": {"type": "object", "properties": {"colour": _TEXT, "size": _TEXT}},
    # kopf keeps its own record there, which spares it a second write.
    "status": {"type": "object", "properties": {"child": _TEXT}, "x-kubernetes-preserve-unknown-fields": True},
}
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition").new(
    f"{PLURAL}.{GROUP}",
    spec={
        "group": GROUP,
        "scope": "Namespaced",
        "names": {"kind": KIND, "plural": PLURAL},
        "versions": [
            {
                "name": VERSION,
                "served": True,
                "storage": True,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "properties": _SCHEMA}},
            }
        ],
    },
)


def crd_for(contestant: Contestant) -> Object:
    """An Operator generates its own CRD, which also declares the conditions."""
    return operator.PARENT.crd if contestant.name in ("operator", "operator_bare") else CRD


def serve_parents(plane: ControlPlane, contestant: Contestant, count: int, workers: int) -> report.Figures:
    """The parents are there before the contestant starts. The contestant's CRD must be installed."""
    client, namespace, is_go = plane.client(), f"parents-{contestant.name}".replace("_", "-"), contestant.name == "go"
    kind, new = (REPLICA_SET, _replica_set) if is_go else (PARENT, _parent)
    client.create(NAMESPACE.new(namespace))
    kubeconfig = account(plane, namespace, namespace)
    for_each(lambda number: client.create(new(f"parent-{number}", namespace)), range(count))
    version = client.list(kind, namespace=namespace, metadata_only=True).resource_version

    if is_go:
        starting = _go_started(plane, contestant, kubeconfig, namespace, workers)
    else:
        starting = ready(contestant, kubeconfig, "parents", namespace, count, workers)
    with starting as process:
        server_before = exact_cpu_seconds(core_of(plane).api_server_pid)
        process.go()
        _wait_until_served(client, kind, namespace, version, count, process)
        seconds = process.seconds()
        process.come_to_rest()
        figures = {
            report.CPU_PER_PARENT: process.cpu_seconds() / count * 1000,
            report.TIME: seconds,
            report.PEAK: megabytes(process.pid, peak=True),
            report.SERVER_CPU: (exact_cpu_seconds(core_of(plane).api_server_pid) - server_before) / count * 1000,
            report.START_UP_CPU: process.cpu_before,
        }
        if contestant.name == TIMED:
            figures |= {group: float(cpu) / count * 1000 for group, cpu in process.tell().items()}
        check_served(
            client.list(kind, namespace=namespace), client.list(POD if is_go else CONFIG_MAP, namespace=namespace)
        )
    calls = plane.calls(namespace)
    kinds = collections.Counter(f"{call.verb} {call.resource or '(discovery)'}" for call in calls)
    click.echo("    " + ", ".join(f"{times} {what}" for what, times in kinds.most_common()), err=True)
    return figures | {report.REQUESTS: len(calls), report.WRITES: sum(call.is_write for call in calls) / count}


def check_served(parents: list[Object], children: list[Object]) -> None:
    """Each parent has its status, and controls exactly one child, which carries its spec."""
    found = {
        owner["uid"]: child
        for child in children
        for owner in child["metadata"].get("ownerReferences", ())
        if owner.get("controller")
    }
    if len(children) != len(parents):
        raise click.ClickException(f"{len(parents)} parents have {len(children)} children")
    for parent in parents:
        child = found.get(parent.uid)
        if child is None or not _has_status(parent) or (parent.kind == PARENT and child.get("data") != parent["spec"]):
            raise click.ClickException(f"{parent} lacks its child or its status")


@contextlib.contextmanager
def _go_started(
    plane: ControlPlane, contestant: Contestant, kubeconfig: Path, account_name: str, workers: int
) -> Iterator[Process]:
    """Only the ReplicaSet controller, with no rate limit. It takes no cues: its start-up ends with its first list."""
    flags = [f"--kubeconfig={kubeconfig}", "--secure-port=0", "--leader-elect=false", "--kube-api-qps=-1"]
    flags += ["--controllers=replicaset-controller", f"--concurrent-replicaset-syncs={workers}"]
    with running(contestant, flags, kubeconfig) as process:
        while not any(call.resource in ("pods", "replicasets") for call in plane.calls(account_name)):
            process.check_alive()
            time.sleep(0.005)
        yield process


def _wait_until_served(client: Client, kind: Kind, namespace: str, version: str, count: int, process: Process) -> None:
    served: set[str] = set()
    while True:
        process.check_alive()
        with client.watch(kind, namespace=namespace, resource_version=version, seconds=5) as watch:
            for _, parent in watch:
                version = parent.resource_version
                if _has_status(parent):
                    served.add(parent.name)
                if len(served) == count:
                    return


def _has_status(parent: Object) -> bool:
    status = parent.get("status") or {}
    return bool(status.get("replicas") == 1 if parent.kind == REPLICA_SET else status.get("child") == parent.name)


def _parent(name: str, namespace: str) -> Object:
    return PARENT.new(name, namespace=namespace, spec={"colour": "red", "size": name})


def _replica_set(name: str, namespace: str) -> Object:
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": IMAGE}]}}
    spec = {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}
    return REPLICA_SET.new(name, namespace=namespace, spec=spec)
