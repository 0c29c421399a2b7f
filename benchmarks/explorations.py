"""`explore` on the examples and on sandbox-controller, with its default budget and against the clock."""

import functools
import time
from collections.abc import Callable

import click

from benchmarks.released import ROOT
from controllers.sandbox import POOL, crds
from controllers.sandbox.handler import pool_operator, sandbox_kit
from examples import database, replicator, widget, widget_operator
from examples.reloader.pipelines import OPT_IN, reloader
from examples.webapp.handler import webapp_kit
from examples.webapp.kinds import CRD as WEB_APP_CRD
from kit import ControllerKit, InformerFactory
from kit.kinds import CONFIG_MAP, DEPLOYMENT, NAMESPACE, SECRET
from kit.testing import Exploration, SimulationError, explore

_SANDBOX_WAIVERS = [
    # A pool keeps its count once its member no longer sets one, so that an autoscaler can take over.
    "history:spec.clusters.members.spec",
    # These are stored for other programs. Only the pool controller acts on `autoscaling`.
    *(f"ignored:spec.{each}" for each in ("mode", "templateRef.version", "defaults", "autoscaling")),
]
_POOL_WAIVERS = [
    # A Pod is never repaired, because it may be someone's sandbox. It is replaced only if the hash label changes, and
    # it is the env's controller that computes that label.
    "drift:Pod",
    "history:spec.containers.image",
    # These are read by claimers, by the env's controller and by other programs.
    *(f"ignored:spec.{each}" for each in ("defaultStartupTimeout", "defaultIdleTimeout", "templateName", "runtimes")),
    "ignored:spec.maxUnavailable",  # it counts only during a rollout
]
_POD = {"containers": [{"name": "main", "image": "app:1", "envFrom": [{"configMapRef": {"name": "settings"}}]}]}
_PODS = {"selector": {"matchLabels": {"app": "a"}}, "template": {"metadata": {"labels": {"app": "a"}}, "spec": _POD}}
_WARM_POD = {
    "metadata": {"labels": {"agentbox.navix.sh/template-hash": "a"}},
    "spec": {"containers": [{"name": "main", "image": "app:1"}]},
}
_COPIES = {"sourceNamespace": "home", "secretName": "token", "namespaceSelector": {"matchLabels": {"team": "red"}}}


def _widget_kit(informers: InformerFactory) -> ControllerKit:
    client = informers.client
    return ControllerKit(widget.WidgetHandler(client), client, informers.informer(widget.WIDGET), [CONFIG_MAP])


EXPLORATIONS: dict[str, Callable[..., Exploration]] = {
    "widget": functools.partial(
        explore, _widget_kit, widget.WIDGET.new("a", spec={"colour": "red"}), crds=[ROOT / "examples/widget-crd.yaml"]
    ),
    "widget-operator": functools.partial(
        explore, widget_operator.operator, widget_operator.WIDGET.new("a", spec={"colour": "red"})
    ),
    "database": functools.partial(
        explore,
        database.operator,
        database.DATABASE.new("a", spec={"version": "18.1", "settings": "tuning"}),
        CONFIG_MAP.new("tuning", data={"work_mem": "8MB"}),
    ),
    "replicator": functools.partial(
        explore,
        replicator.operator,
        replicator.REPLICATION.new("a", spec=_COPIES),
        NAMESPACE.new("home"),
        NAMESPACE.new("red", metadata={"labels": {"team": "red"}}),
        SECRET.new("token", namespace="home", stringData={"token": "first"}),
    ),
    "webapp": functools.partial(
        explore,
        webapp_kit,
        ROOT / "examples/webapp/sample.yaml",
        CONFIG_MAP.new("shop-database", data={"host": "db1"}),
        crds=[WEB_APP_CRD],
    ),
    "reloader": functools.partial(
        explore,
        functools.partial(reloader, key=b"key"),
        DEPLOYMENT.new("a", metadata={"annotations": {OPT_IN: "true"}}, spec=_PODS | {"replicas": 1}),
        CONFIG_MAP.new("settings", data={"level": "info"}),
    ),
    "sandbox": functools.partial(explore, sandbox_kit, ROOT / "manifests/samples", crds=crds(), waive=_SANDBOX_WAIVERS),
    "pool": functools.partial(
        explore,
        pool_operator(),
        POOL.new("a", spec={"replicas": 2, "idleImage": "idle:1", "template": _WARM_POD}),
        crds=crds(),
        waive=_POOL_WAIVERS,
    ),
}


@click.command("explore")
@click.option("--controller", "names", type=click.Choice(list(EXPLORATIONS)), multiple=True, help="Without it: all.")
@click.option("--budget", type=click.IntRange(1), help="Runs for each. Without it: the default of explore.")
def explorations(names: list[str], budget: int | None) -> None:
    """Explore each example, and print the CPU time that it takes."""
    for name in names or EXPLORATIONS:
        began = time.process_time()
        try:
            result = EXPLORATIONS[name](**({"budget": budget} if budget else {}))
        except SimulationError as error:
            raise click.ClickException(f"{name}: {error}") from None
        seconds = time.process_time() - began
        print(f"{name:20}{result.runs} runs, {result.scenarios:4} scenarios, {seconds:5.1f} s of CPU", flush=True)
