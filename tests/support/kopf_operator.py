"""An ordinary kopf operator, which a test runs as a process and then replaces."""

import kopf
from kubernetes import client, config

SHOPS = ("takeover.test", "v1", "shops")


def deployment(name, env):
    labels = {"app": name}
    container = {"name": "app", "image": "shop:1", "env": [{"name": each, "value": "on"} for each in env]}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    return {"metadata": {"name": name}, "spec": {"selector": {"matchLabels": labels}, "template": template}}


@kopf.on.startup()
def log_in(**_):
    config.load_kube_config()


@kopf.on.create(*SHOPS)
def create(name, namespace, spec, **_):
    settings = {"metadata": {"name": name}, "data": {"text": spec["text"], "legacy": "yes"}}
    ports = [{"name": "http", "port": 80}, {"name": "debug", "port": 9000}]
    service = {"metadata": {"name": name}, "spec": {"selector": {"app": f"{name}-web"}, "ports": ports}}
    web, worker = deployment(f"{name}-web", ["CACHE"]), deployment(f"{name}-worker", ["CACHE", "LEGACY"])
    kopf.adopt([settings, service, web, worker])

    client.CoreV1Api().create_namespaced_config_map(namespace, settings)
    client.CoreV1Api().create_namespaced_service(namespace, service)
    client.AppsV1Api().create_namespaced_deployment(namespace, web)
    client.AppsV1Api().create_namespaced_deployment(namespace, worker)
    return {"children": 4}


@kopf.on.delete(*SHOPS)
def delete(name, logger, **_):
    logger.info("closing %s", name)
