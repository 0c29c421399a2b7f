"""The defaults that depend on other fields. The constant ones are in built_in.json.

Each function gets a struct that has its constant defaults, and returns the fields to set. `None` removes a field.
"""

import base64
from collections.abc import Callable

from kit.objects.codec import Json

RBAC_GROUP = "rbac.authorization.k8s.io"
TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"
NAME_LABEL = "kubernetes.io/metadata.name"


def _missing(struct: Json, **defaults: object) -> Json:
    return {name: value for name, value in defaults.items() if name not in struct}


def _pull_policy(container: Json) -> Json:
    image = container.get("image", "")
    name, _, digest = image.partition("@")
    repository, _, tag = name.rpartition("/")[2].partition(":")
    is_readable = repository and repository == repository.lower() and " " not in image
    is_latest = is_readable and (tag == "latest" or not (tag or digest))
    return _missing(container, imagePullPolicy="Always" if is_latest else "IfNotPresent")


def _pod_spec(spec: Json) -> Json:
    account = spec.get("serviceAccountName") or spec.get("serviceAccount")
    return {"serviceAccountName": account, "serviceAccount": account}


def _pod(pod: Json) -> Json:
    """A Pod gets these, and a template does not."""
    spec = pod["spec"]

    def completed(container: Json) -> Json:
        resources = container["resources"]
        if "limits" in resources:
            requests = resources["limits"] | resources.get("requests", {})
            container = container | {"resources": resources | {"requests": requests}}
        if spec.get("hostNetwork") and "ports" in container:
            ports = [
                {"hostPort": each["containerPort"]} | each if each["containerPort"] else each
                for each in container["ports"]
            ]
            container = container | {"ports": ports}
        return container

    lists = {name: list(map(completed, spec[name])) for name in ("containers", "initContainers") if spec.get(name)}
    return {"spec": spec | lists | _missing(spec, enableServiceLinks=True)}


def _deployment_strategy(strategy: Json) -> Json:
    settings = {"maxUnavailable": "25%", "maxSurge": "25%"}
    return _missing(strategy, rollingUpdate=settings) if strategy["type"] == "RollingUpdate" else {}


def _daemon_set_strategy(strategy: Json) -> Json:
    is_rolling = strategy["type"] == "RollingUpdate"
    if not is_rolling and "rollingUpdate" not in strategy:
        return {}
    return {"rollingUpdate": {"maxUnavailable": int(is_rolling), "maxSurge": 0} | strategy.get("rollingUpdate", {})}


def _daemon_set(daemon_set: Json) -> Json:
    metadata = daemon_set["metadata"]
    return {"metadata": metadata | {"annotations": {TEMPLATE_GENERATION: "0"} | metadata.get("annotations", {})}}


def _stateful_set_strategy(strategy: Json) -> Json:
    # `maxUnavailable` is behind a feature gate that is off, so the server drops it.
    if "type" in strategy and "rollingUpdate" not in strategy:
        return {}
    partition = strategy.get("rollingUpdate", {}).get("partition", 0)
    return _missing(strategy, type="RollingUpdate") | {"rollingUpdate": {"partition": partition}}


def _labels_from_template(obj: Json) -> Json:
    labels = obj["spec"]["template"]["metadata"].get("labels")
    return {"metadata": {"labels": labels} | obj["metadata"]} if labels else {}


def _job(job: Json) -> Json:
    spec = job["spec"]
    defaults = _missing(
        spec,
        parallelism=1,
        backoffLimit=2**31 - 1 if "backoffLimitPerIndex" in spec else 6,
        completionMode="NonIndexed",
        suspend=False,
        manualSelector=False,
        podReplacementPolicy="Failed" if "podFailurePolicy" in spec else "TerminatingOrFailed",
        **({} if "parallelism" in spec else {"completions": 1}),
    )
    return {"spec": spec | defaults} | _labels_from_template(job)


def is_reachable_from_outside(spec: Json) -> bool:
    return spec["type"] in ("NodePort", "LoadBalancer") or (spec["type"] == "ClusterIP" and "externalIPs" in spec)


def _service_spec(spec: Json) -> Json:
    found: Json = {}
    if spec["sessionAffinity"] == "None":
        found["sessionAffinityConfig"] = None
    elif spec["sessionAffinity"] == "ClientIP" and not spec.get("sessionAffinityConfig", {}).get("clientIP"):
        found["sessionAffinityConfig"] = {"clientIP": {"timeoutSeconds": 10800}}
    if is_reachable_from_outside(spec):
        found |= _missing(spec, externalTrafficPolicy="Cluster")
    if spec["type"] != "ExternalName":
        found |= _missing(spec, internalTrafficPolicy="Cluster")
    if spec["type"] == "LoadBalancer":
        found |= _missing(spec, allocateLoadBalancerNodePorts=True)
    return found


def name_label(namespace: Json) -> Json:
    metadata = namespace["metadata"]
    if "name" not in metadata:
        return {}
    return {"metadata": metadata | {"labels": metadata.get("labels", {}) | {NAME_LABEL: metadata["name"]}}}


def _secret(secret: Json) -> Json:
    encoded = {key: base64.b64encode(text.encode()).decode() for key, text in secret.get("stringData", {}).items()}
    return {"data": secret.get("data", {}) | encoded, "stringData": None} if encoded else {}


def _network_policy_spec(spec: Json) -> Json:
    return _missing(spec, policyTypes=["Ingress", "Egress"] if "egress" in spec else ["Ingress"])


def _scaling_behavior(behavior: Json) -> Json:
    doubling = {"type": "Percent", "value": 100, "periodSeconds": 15}
    up = {"stabilizationWindowSeconds": 0, "policies": [doubling | {"type": "Pods", "value": 4}, doubling]}
    return {
        name: {"selectPolicy": "Max"} | rules | behavior.get(name, {})
        for name, rules in (("scaleUp", up), ("scaleDown", {"policies": [doubling]}))
    }


def _crd_names(names: Json) -> Json:
    return _missing(names, singular=names["kind"].lower(), listKind=f"{names['kind']}List") if names["kind"] else {}


BY_TYPE: dict[str, Callable[[Json], Json]] = {
    "apiextensions.v1.CustomResourceDefinitionNames": _crd_names,
    "apps.v1.DaemonSet": _daemon_set,
    "apps.v1.DaemonSetUpdateStrategy": _daemon_set_strategy,
    "apps.v1.DeploymentStrategy": _deployment_strategy,
    "apps.v1.StatefulSetUpdateStrategy": _stateful_set_strategy,
    "autoscaling.v2.HorizontalPodAutoscalerBehavior": _scaling_behavior,
    "batch.v1.Job": _job,
    "core.v1.Container": _pull_policy,
    "core.v1.EphemeralContainer": _pull_policy,
    "core.v1.LoadBalancerIngress": lambda ingress: _missing(ingress, ipMode="VIP") if "ip" in ingress else {},
    "core.v1.Namespace": name_label,
    "core.v1.PersistentVolume": lambda volume: {
        "spec": {"persistentVolumeReclaimPolicy": "Retain", "volumeMode": "Filesystem"} | volume["spec"]
    },
    "core.v1.Pod": _pod,
    "core.v1.PodSpec": _pod_spec,
    "core.v1.Secret": _secret,
    "core.v1.ServicePort": lambda port: {"targetPort": port["targetPort"] or port["port"]},
    "core.v1.ServiceSpec": _service_spec,
    "core.v1.Volume": lambda volume: {"emptyDir": {}} if volume.keys() == {"name"} else {},
    "networking.v1.NetworkPolicySpec": _network_policy_spec,
    "rbac.v1.Subject": lambda each: _missing(each, apiGroup=RBAC_GROUP) if each["kind"] in ("User", "Group") else {},
}
