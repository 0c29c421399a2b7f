"""How the API server stores the built-in kinds: canonical forms, defaults, and the zeros that it leaves out.

A missing rule costs a needless request, but a wrong rule hides a change. The tests therefore check the rules against a
real server.

A default needs a rule only inside a value that is owned whole, or where users write a zero to get it. Any other default
belongs to no manager and is never compared.
"""

from typing import Any

from kit.objects.codec import Json
from kit.objects.field_rules import FieldRule, completed, default, map_of, omit, rfc3339, struct, unwrapped, verbatim
from kit.objects.quantities import canonical_quantity, canonical_resource_amount

# In every built-in kind these structs merge field by field, so applying an empty one leaves its defaults alone.
_MERGING_STRUCTS = frozenset(
    {
        *("metadata", "spec", "resources", "strategy", "updateStrategy", "rollingUpdate"),
        *("behavior", "scaleUp", "scaleDown", "persistentVolumeClaimRetentionPolicy"),
    }
)


def as_stored(content: Json, kind_of: Json) -> Json:
    """`content`, all or part of an object with the `apiVersion` and `kind` of `kind_of`, in the form that is stored.

    List items keep their positions. A kind without rules, such as a custom one, is returned as it is.
    """
    stored: Json = (_rule_for(kind_of) or verbatim)(content)
    return stored


def has_rewrites(kind_of: Json) -> bool:
    return _rule_for(kind_of) is not None


def merging_structs(kind_of: Json) -> frozenset[str]:
    """The names of fields that are never owned whole, although an empty one looks so in `managedFields`."""
    return _MERGING_STRUCTS if _rule_for(kind_of) else frozenset()


def _rule_for(obj: Json) -> FieldRule | None:
    return _KINDS.get(obj.get("apiVersion", ""), {}).get(obj.get("kind", ""))


def _target_port(port: Json) -> Json:
    return {"targetPort": port["port"]} if "port" in port and port.get("targetPort") in (None, 0, "") else {}


def _ip_mode(ingress: Json) -> Json:
    return {"ipMode": "VIP"} if "ip" in ingress and "ipMode" not in ingress else {}


def _subject_group(subject: Json) -> Json:
    return {"apiGroup": _RBAC} if "apiGroup" not in subject and subject.get("kind") in ("User", "Group") else {}


def _container_limits(item: Json) -> Json:
    maximum, minimum, limit, request = given = [
        item.get(name, {}) for name in ("max", "min", "default", "defaultRequest")
    ]
    if item.get("type") != "Container" or not all(isinstance(each, dict) for each in given):
        return {}
    filled = {"default": maximum | limit, "defaultRequest": minimum | maximum | limit | request}
    return {name: amounts for name, amounts in filled.items() if amounts}


def _json_schema(value: Any) -> Any:
    return _JSON_SCHEMA(value)  # a schema holds schemas


_RBAC = "rbac.authorization.k8s.io"
_TEXT, _FLAG, _NUMBER = omit(""), omit(zero=False), omit(0)
_TIME, _MICRO_TIME = rfc3339(r"(\.\d+)?", "seconds"), rfc3339(r"\.\d{6}", "microseconds")
_AMOUNTS = map_of(canonical_resource_amount)
_PROTOCOL = default("TCP", _TEXT)

_METADATA = struct(labels=map_of(), annotations=map_of(), name=_TEXT, namespace=_TEXT)
_CONDITIONS = struct(lastTransitionTime=_TIME, lastUpdateTime=_TIME, lastProbeTime=_TIME, lastHeartbeatTime=_TIME)
_SELECTOR = struct(matchLabels=map_of())
_REFERENCE = struct(
    apiVersion=_TEXT, kind=_TEXT, name=_TEXT, namespace=_TEXT, uid=_TEXT, resourceVersion=_TEXT, fieldPath=_TEXT
)
_RESOURCES = struct(limits=_AMOUNTS, requests=_AMOUNTS)
_TOLERATIONS = struct(key=_TEXT, operator=_TEXT, value=_TEXT, effect=_TEXT)

_DOWNWARD = {
    "fieldRef": struct(apiVersion=default("v1", _TEXT)),
    "resourceFieldRef": struct(containerName=_TEXT, divisor=default("0", canonical_quantity)),
}
_HTTP_GET = struct(path=default("/", _TEXT), scheme=default("HTTP", _TEXT), httpHeaders=struct(value=_TEXT))
_PROBE = struct(httpGet=_HTTP_GET, initialDelaySeconds=_NUMBER)
_CONTAINER = struct(
    env=struct(value=_TEXT, valueFrom=struct(**_DOWNWARD)),
    envFrom=struct(prefix=_TEXT),
    ports=struct(protocol=_PROTOCOL, name=_TEXT),
    resources=_RESOURCES,
    volumeMounts=struct(readOnly=_FLAG, subPath=_TEXT),
    livenessProbe=_PROBE,
    readinessProbe=_PROBE,
    startupProbe=_PROBE,
    lifecycle=struct(postStart=struct(httpGet=_HTTP_GET), preStop=struct(httpGet=_HTTP_GET)),
    stdin=_FLAG,
    tty=_FLAG,
)
_CLAIM_SPEC = struct(resources=_RESOURCES, selector=_SELECTOR, volumeMode=default("Filesystem"), volumeName=_TEXT)
_DOWNWARD_FILES = struct(items=struct(**_DOWNWARD))
_VOLUME = struct(
    emptyDir=struct(sizeLimit=canonical_quantity, medium=_TEXT),
    downwardAPI=_DOWNWARD_FILES,
    ephemeral=struct(volumeClaimTemplate=struct(metadata=_METADATA, spec=_CLAIM_SPEC)),
    persistentVolumeClaim=struct(readOnly=_FLAG),
    projected=struct(
        sources=struct(
            downwardAPI=_DOWNWARD_FILES,
            serviceAccountToken=struct(audience=_TEXT, expirationSeconds=default(3600)),
        )
    ),
)
_AFFINITY_TERM = struct(labelSelector=_SELECTOR, namespaceSelector=_SELECTOR)
_POD_AFFINITY = struct(
    requiredDuringSchedulingIgnoredDuringExecution=_AFFINITY_TERM,
    preferredDuringSchedulingIgnoredDuringExecution=struct(podAffinityTerm=_AFFINITY_TERM),
)
_POD_SPEC = struct(
    containers=_CONTAINER,
    initContainers=_CONTAINER,
    ephemeralContainers=_CONTAINER,
    volumes=_VOLUME,
    resources=_RESOURCES,
    overhead=_AMOUNTS,
    nodeSelector=map_of(),
    tolerations=_TOLERATIONS,
    affinity=struct(podAffinity=_POD_AFFINITY, podAntiAffinity=_POD_AFFINITY),
    topologySpreadConstraints=struct(labelSelector=_SELECTOR),
    dnsPolicy=default("ClusterFirst", _TEXT),
    restartPolicy=default("Always", _TEXT),
    hostNetwork=_FLAG,
    hostPID=_FLAG,
    hostIPC=_FLAG,
)
_POD_TEMPLATE = struct(metadata=_METADATA, spec=_POD_SPEC)
_WORKLOAD = {"selector": _SELECTOR, "template": _POD_TEMPLATE}
_CLAIM_TEMPLATE = struct(
    apiVersion=default("v1", _TEXT),
    kind=default("PersistentVolumeClaim", _TEXT),
    metadata=_METADATA,
    spec=_CLAIM_SPEC,
    status=default({}, struct(phase=default("Pending", _TEXT))),
)
_JOB_SPEC = struct(
    **_WORKLOAD, podFailurePolicy=struct(rules=struct(onPodConditions=struct(status=default("True", _TEXT))))
)

_METRIC_SOURCE = struct(
    target=struct(value=canonical_quantity, averageValue=canonical_quantity),
    metric=struct(selector=_SELECTOR),
    describedObject=struct(apiVersion=_TEXT),
)
_METRIC = struct(**dict.fromkeys(("resource", "containerResource", "pods", "object", "external"), _METRIC_SOURCE))
_SCALING = struct(tolerance=canonical_quantity)

_ADDRESS = struct(hostname=_TEXT, targetRef=_REFERENCE)
_BACKEND = struct(service=struct(port=struct(name=_TEXT, number=_NUMBER)))
_PEER = struct(podSelector=_SELECTOR, namespaceSelector=_SELECTOR)
_TRAFFIC_RULE = struct(ports=struct(protocol=default("TCP")), to=_PEER, **{"from": _PEER})

_BINDING = {
    "roleRef": struct(apiGroup=default(_RBAC, _TEXT)),
    "subjects": completed(struct(apiGroup=_TEXT, namespace=_TEXT), _subject_group),
}
_CLIENT_CONFIG = struct(caBundle=unwrapped)
_ADMISSION_RULE = struct(scope=default("*"))
_ADMISSION_SELECTORS = {"namespaceSelector": default({}, _SELECTOR), "objectSelector": default({}, _SELECTOR)}
_WEBHOOK = struct(**_ADMISSION_SELECTORS, clientConfig=_CLIENT_CONFIG, rules=_ADMISSION_RULE)
_MATCH_RESOURCES = struct(
    **_ADMISSION_SELECTORS,
    matchPolicy=default("Equivalent"),
    resourceRules=_ADMISSION_RULE,
    excludeResourceRules=_ADMISSION_RULE,
)

_JSON_SCHEMA = struct(
    **dict.fromkeys(("items", "additionalProperties", "allOf", "anyOf", "oneOf", "not"), _json_schema),
    **dict.fromkeys(("default", "example", "enum"), verbatim),
    **dict.fromkeys(("description", "title", "format", "pattern"), _TEXT),
    **dict.fromkeys(("nullable", "uniqueItems", "exclusiveMinimum", "exclusiveMaximum"), _FLAG),
    properties=map_of(_json_schema),
)
_CRD_VERSION = struct(
    schema=struct(openAPIV3Schema=_json_schema),
    served=_FLAG,
    storage=_FLAG,
    deprecated=_FLAG,
    additionalPrinterColumns=struct(priority=_NUMBER, description=_TEXT, format=_TEXT),
)


def _kind(status: dict[str, FieldRule] | None = None, /, **rules: FieldRule) -> FieldRule:
    """`status` has the rules for the fields of the status, apart from its conditions."""
    return struct(metadata=_METADATA, status=struct(conditions=_CONDITIONS, **status or {}), **rules)


_KINDS: dict[str, dict[str, FieldRule]] = {
    "v1": {
        "ConfigMap": _kind(data=map_of(), binaryData=map_of(unwrapped)),
        "Endpoints": _kind(
            subsets=struct(addresses=_ADDRESS, notReadyAddresses=_ADDRESS, ports=struct(name=_TEXT, protocol=_PROTOCOL))
        ),
        "Event": _kind(
            firstTimestamp=_TIME,
            lastTimestamp=_TIME,
            eventTime=_MICRO_TIME,
            series=struct(lastObservedTime=_MICRO_TIME),
            involvedObject=_REFERENCE,
        ),
        "LimitRange": _kind(
            spec=struct(
                limits=completed(
                    struct(
                        **dict.fromkeys(("max", "min", "default", "defaultRequest", "maxLimitRequestRatio"), _AMOUNTS)
                    ),
                    _container_limits,
                )
            )
        ),
        "Namespace": _kind(),
        "Node": _kind(
            {"capacity": _AMOUNTS, "allocatable": _AMOUNTS}, spec=struct(taints=struct(value=_TEXT, timeAdded=_TIME))
        ),
        "PersistentVolume": _kind(spec=struct(capacity=_AMOUNTS)),
        "PersistentVolumeClaim": _kind({"capacity": _AMOUNTS}, spec=_CLAIM_SPEC),
        "Pod": _kind({"startTime": _TIME}, spec=_POD_SPEC),
        "PodTemplate": _kind(template=_POD_TEMPLATE),
        "ReplicationController": _kind(spec=struct(template=_POD_TEMPLATE)),
        "ResourceQuota": _kind(spec=struct(hard=_AMOUNTS)),
        "Secret": _kind(data=map_of(unwrapped), type=default("Opaque", _TEXT)),
        "Service": _kind(
            {"loadBalancer": struct(ingress=completed(struct(ip=_TEXT, hostname=_TEXT), _ip_mode))},
            spec=struct(
                ports=completed(struct(name=_TEXT, protocol=_PROTOCOL), _target_port),
                selector=map_of(),
                type=default("ClusterIP", _TEXT),
            ),
        ),
        "ServiceAccount": _kind(secrets=_REFERENCE),
    },
    "admissionregistration.k8s.io/v1": {
        "MutatingWebhookConfiguration": _kind(webhooks=_WEBHOOK),
        "ValidatingWebhookConfiguration": _kind(webhooks=_WEBHOOK),
        "ValidatingAdmissionPolicy": _kind(
            spec=struct(matchConstraints=_MATCH_RESOURCES, validations=struct(message=_TEXT, messageExpression=_TEXT))
        ),
        "ValidatingAdmissionPolicyBinding": _kind(
            spec=struct(
                matchResources=_MATCH_RESOURCES, paramRef=struct(name=_TEXT, namespace=_TEXT, selector=_SELECTOR)
            )
        ),
    },
    "apiextensions.k8s.io/v1": {
        "CustomResourceDefinition": _kind(
            spec=struct(versions=_CRD_VERSION, conversion=struct(webhook=struct(clientConfig=_CLIENT_CONFIG)))
        )
    },
    "apiregistration.k8s.io/v1": {"APIService": _kind(spec=_CLIENT_CONFIG)},
    "apps/v1": {
        "DaemonSet": _kind(spec=struct(**_WORKLOAD)),
        "Deployment": _kind(spec=struct(**_WORKLOAD, paused=_FLAG)),
        "ReplicaSet": _kind(spec=struct(**_WORKLOAD)),
        "StatefulSet": _kind(spec=struct(**_WORKLOAD, volumeClaimTemplates=_CLAIM_TEMPLATE)),
    },
    "autoscaling/v2": {
        "HorizontalPodAutoscaler": _kind(
            spec=struct(metrics=_METRIC, behavior=struct(scaleUp=_SCALING, scaleDown=_SCALING))
        )
    },
    "batch/v1": {
        "CronJob": _kind(spec=struct(jobTemplate=struct(metadata=_METADATA, spec=_JOB_SPEC))),
        "Job": _kind({"startTime": _TIME, "completionTime": _TIME}, spec=_JOB_SPEC),
    },
    "coordination.k8s.io/v1": {"Lease": _kind(spec=struct(acquireTime=_MICRO_TIME, renewTime=_MICRO_TIME))},
    "discovery.k8s.io/v1": {
        "EndpointSlice": _kind(
            endpoints=struct(conditions=default({}), targetRef=_REFERENCE),
            ports=struct(name=default(""), protocol=default("TCP")),
        )
    },
    "networking.k8s.io/v1": {
        "Ingress": _kind(
            spec=struct(
                defaultBackend=_BACKEND,
                rules=struct(host=_TEXT, http=struct(paths=struct(path=_TEXT, backend=_BACKEND))),
                tls=struct(secretName=_TEXT),
            )
        ),
        "NetworkPolicy": _kind(spec=struct(podSelector=_SELECTOR, ingress=_TRAFFIC_RULE, egress=_TRAFFIC_RULE)),
    },
    "node.k8s.io/v1": {
        "RuntimeClass": _kind(
            overhead=struct(podFixed=map_of(canonical_quantity)), scheduling=struct(tolerations=_TOLERATIONS)
        )
    },
    "policy/v1": {"PodDisruptionBudget": _kind(spec=struct(selector=_SELECTOR))},
    f"{_RBAC}/v1": {
        "ClusterRole": _kind(aggregationRule=struct(clusterRoleSelectors=_SELECTOR)),
        "ClusterRoleBinding": _kind(**_BINDING),
        "Role": _kind(),
        "RoleBinding": _kind(**_BINDING),
    },
    "storage.k8s.io/v1": {
        "CSIStorageCapacity": _kind(
            capacity=canonical_quantity, maximumVolumeSize=canonical_quantity, nodeTopology=_SELECTOR
        ),
        "StorageClass": _kind(parameters=map_of()),
    },
}
