"""What a settled component costs."""

import statistics
import time

import click

from benchmarks.deployment import total
from examples.webapp.component import add_metrics_port, add_probe, digest_of
from examples.webapp.kinds import CONFIG_MAP, CRD, DEPLOYMENT, SERVICE, WEB_APP
from kit import ControllerHandler, ControllerKit, InformerFactory, Manager, Object, Result
from kit.components import (
    ApplyMetrics,
    Component,
    Data,
    Deployment,
    Mutation,
    Part,
    ReconcileContext,
    Static,
    VersionGate,
    at_least,
)
from kit.objects import find_condition
from kit.testing import ControlPlane

SYNCS = 10_000


def ten_resources(app: Object) -> Component:
    """Four ConfigMaps, three Deployments with two mutations and a data guard each, and three Services."""
    parts: list[Part] = [Static(CONFIG_MAP.new("shared", namespace=app.namespace, data={"a": "1"}))]
    for name in ("web", "api", "worker"):
        digest, labels = Data[str](name), {"app": name}
        container = {"name": name, "image": "a:1", "ports": [{"name": "http", "containerPort": 8080}]}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
        pods = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
        gate = VersionGate(app["spec"]["version"], [at_least("2")])
        parts += [
            Static(CONFIG_MAP.new(name, namespace=app.namespace, data={"a": "1"}), extract={digest: digest_of}),
            Deployment(
                DEPLOYMENT.new(name, namespace=app.namespace, spec=pods),
                data_guard=[digest],
                mutations=[Mutation("probe", add_probe, gate), Mutation("metrics", add_metrics_port)],
            ),
            Static(SERVICE.new(name, namespace=app.namespace, spec={"selector": labels, "ports": [{"port": 80}]})),
        ]
    return Component("all", "Ready", parts, grace_period=300)


class Handler(ControllerHandler):
    agent_name = "benchmark"
    kind = WEB_APP

    def __init__(self, manager: Manager) -> None:
        self.client, self.metrics = manager.client, ApplyMetrics(manager.registry)

    def sync(self, app: Object) -> Result:
        with ReconcileContext(self.client, app, recorder=self.recorder, metrics=self.metrics) as context:
            return ten_resources(app).reconcile(context)


def measure(plane: ControlPlane, title: str) -> None:
    manager = Manager(informers := InformerFactory(plane.client()))
    apps = informers.informer(WEB_APP)
    manager.add(kit := ControllerKit(Handler(manager), manager.client, apps, [CONFIG_MAP, DEPLOYMENT, SERVICE]))

    def requests() -> int:
        return int(total(manager.registry, "rest_client_requests_total"))

    def is_healthy() -> bool:
        (app,) = apps.list()
        return (find_condition(app.get("status"), "Ready") or {}).get("reason") == "Healthy"

    with informers:
        while not is_healthy():
            if not kit.step(raise_errors=True):
                time.sleep(0.01)
        time.sleep(1)  # for the watches to open
        before, seconds = requests(), []
        for _ in range(SYNCS):
            kit.enqueue("default/app")
            began = time.perf_counter()
            kit.step(raise_errors=True)
            seconds.append(time.perf_counter() - began)
        median, slow = statistics.median(seconds) * 1000, statistics.quantiles(seconds, n=100)[98] * 1000
        print(f"{title}: {median:.2f} ms a sync (p99 {slow:.2f}), {requests() - before} requests in {SYNCS} syncs")


@click.command()
def component() -> None:
    """Sync a settled component of ten resources many times, building it anew in each."""
    with ControlPlane() as plane:
        plane.install(CRD)
        plane.start_controllers("deployment-controller", "replicaset-controller")
        plane.client().create(WEB_APP.new("app", namespace="default", spec={"image": "a", "version": "2.1"}))
        for title in ("settled", "after a restart"):
            measure(plane, title)
