"""ConfigMaps and Secrets feed a view of digests, and a Patcher stamps the Pod templates that use them."""

import hmac
import json
from collections.abc import Iterator
from typing import Any

from kit import InformerFactory, Kind, Object
from kit.objects import Access
from kit.pipeline import Pipeline, Source, Target, ViewStore

OPT_IN = "reloader.example.com/enabled"
STAMP = "reloader.example.com/digest"
CONFIGS = [Kind("v1", "ConfigMap"), Kind("v1", "Secret")]
WORKLOADS = [Kind("apps/v1", name) for name in ("Deployment", "StatefulSet", "DaemonSet")]
ACCESS = [*map(Access.informer, CONFIGS + WORKLOADS), *(Access(kind, "get", "patch") for kind in WORKLOADS)]
# The fields through which a Pod reads one: in `env`, in `envFrom`, and as a volume or a projected source.
REFERENCES = {"configMapKeyRef": "ConfigMap", "configMapRef": "ConfigMap", "configMap": "ConfigMap"}
REFERENCES |= {"secretKeyRef": "Secret", "secretRef": "Secret", "secret": "Secret"}


def references(pod: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    """The name of each one's Digest, and whether the Pod can start without it."""
    places = list(pod.get("volumes") or ())
    places += [source for volume in places for source in volume.get("projected", {}).get("sources") or ()]
    for container in [*pod.get("initContainers", ()), *pod.get("containers", ())]:
        places += [*container.get("envFrom", ()), *(each.get("valueFrom", {}) for each in container.get("env", ()))]
    for place in places:
        for field in place.keys() & REFERENCES:
            used = place[field]
            yield f"{REFERENCES[field]}.{used.get('name') or used.get('secretName')}", used.get("optional", False)


def reloader(informers: InformerFactory, key: bytes) -> list[Pipeline]:
    views = ViewStore()
    digest_kind = views.kind("reloader", "Digest")
    digests = Source(digest_kind)

    def keyed(*parts: object) -> str:
        return hmac.new(key, json.dumps(parts, sort_keys=True).encode(), "sha256").hexdigest()[:32]

    def only_digest(config: Object) -> dict[str, Any]:
        """All that is cached. The name is hashed too, so that nobody can try guesses in a namespace of their own."""
        return {"digest": keyed(config["kind"], config.key, config.get("data") or {}, config.get("binaryData") or {})}

    def digest(config: Object) -> Object:
        return digest_kind.new(f"{config['kind']}.{config.name}", namespace=config.namespace, value=config["digest"])

    def stamp(workload: Object) -> Object | None:
        if workload.annotations.get(OPT_IN) != "true":
            return None
        template = workload["spec"]["template"]
        used = set(references(template["spec"]))
        found = {name: each["value"] for name, _ in used if (each := digests.get(name, namespace=workload.namespace))}
        value = keyed(found)
        if any(name not in found and not optional for name, optional in used):
            # New Pods could not start, so the running ones are left alone.
            value = template.get("metadata", {}).get("annotations", {}).get(STAMP, "")
        patch = {"template": {"metadata": {"annotations": {STAMP: value}}}}
        return workload.kind.new(workload.name, namespace=workload.namespace, spec=patch) if value else None

    configs = [Source(kind, transform=only_digest) for kind in CONFIGS]
    pipelines = [Pipeline("reloader-digests", configs, digest, Target(digest_kind), informers=informers, views=views)]
    for kind in WORKLOADS:
        name, target = f"reloader-{kind.name.lower()}s", Target(kind, type="Patcher")
        pipelines += [
            Pipeline(name, [Source(kind)], stamp, target, lookups=[digests], informers=informers, views=views)
        ]
    return pipelines
