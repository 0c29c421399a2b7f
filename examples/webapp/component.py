"""What a WebApp is made of. Nothing here needs a cluster."""

import hashlib
import json
from typing import Any

from examples.webapp.kinds import CONFIG_MAP, DEPLOYMENT, SERVICE, WebAppSpec
from kit import Object, PermanentError
from kit.components import (
    BooleanGate,
    Component,
    Data,
    Deployment,
    Entry,
    GuardStatus,
    Mutation,
    Report,
    Static,
    VersionGate,
    at_least,
)


def web_component(app: Object) -> Component:
    spec, labels = app.spec_as(WebAppSpec), {"example.com/webapp": app.name}
    digest, host = Data[str]("settings-digest"), Data[str]("database-host")

    def connect(obj: Object) -> None:
        # The digest makes a change of the settings roll the Pods.
        obj["spec"]["template"]["metadata"]["annotations"] = {"example.com/settings": digest.get("")}
        if host.is_set:
            container_of(obj)["env"] = [{"name": "DATABASE_HOST", "value": host.require()}]

    container = {
        "name": "web",
        "image": f"{spec.image}:{spec.version}",
        "ports": [{"name": "http", "containerPort": 8080}],
        "envFrom": [{"configMapRef": {"name": app.name}}],
    }
    pods = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
    } | ({} if spec.replicas is None else {"replicas": spec.replicas})
    ports = [{"name": "http", "port": 80, "targetPort": "http"}]

    config, clash = CONFIG_MAP.new(app.name, namespace=app.namespace, data=spec.settings), spec.database == app.name
    settings = Static(config, extract={digest: digest_of}, guard=name_is_taken if clash else None)
    database = None
    if spec.database and not clash:
        found = Static(CONFIG_MAP.new(spec.database, namespace=app.namespace), extract={host: host_of})
        database = Entry(found, read_only=True, ignore_if_absent=True)
    web = Deployment(
        DEPLOYMENT.new(app.name, namespace=app.namespace, spec=pods),
        data_guard=[digest, host] if database else [digest],
        mutations=[
            Mutation("connect", connect),
            Mutation("readiness-probe", add_probe, gate=VersionGate(spec.version, [at_least("2.1")])),
            Mutation("metrics", add_metrics_port, gate=BooleanGate(spec.features.metrics)),
        ],
    )
    service = Static(SERVICE.new(app.name, namespace=app.namespace, spec={"selector": labels, "ports": ports}))
    resources = [settings, database, web, service]
    return Component("web", "Ready", resources, grace_period=spec.grace_period_seconds, suspended=spec.suspended)


def container_of(deployment: Object) -> Any:
    return deployment["spec"]["template"]["spec"]["containers"][0]


def add_probe(deployment: Object) -> None:
    container_of(deployment)["readinessProbe"] = {"httpGet": {"path": "/ready", "port": "http"}}


def add_metrics_port(deployment: Object) -> None:
    container_of(deployment)["ports"].append({"name": "metrics", "containerPort": 9090})


def name_is_taken(settings: Object) -> Report:
    return Report(GuardStatus.BLOCKED, "spec.database cannot be the WebApp's own name, which its settings have")


def digest_of(settings: Object) -> str:
    return hashlib.sha256(json.dumps(settings.get("data") or {}, sort_keys=True).encode()).hexdigest()[:16]


def host_of(database: Object) -> str:
    if not (host := database.get("data", {}).get("host")):
        raise PermanentError("it has no data.host")
    return str(host)
