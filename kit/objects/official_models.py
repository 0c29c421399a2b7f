"""What the official client's models do not say: their kinds, and which of their strings are quantities.

The tests compare these tables with the installed client and with a real API server.
"""

import functools
import re
from collections.abc import Sequence
from typing import Any

_PACKAGES = ("kubernetes.client.models.", "kubernetes.aio.client.models.")
# A model is named for its version and its type, after its group where two groups have that type: `EventsV1Event`.
_NAME = re.compile(r"((?:[A-Z][a-z]+)?)(V[0-9]+(?:(?:alpha|beta)[0-9]+)?)([A-Z]\w*)")

# A kind is listed once for all of its versions. It has a model's longer name only where two groups have that kind.
_KINDS = {
    "": (
        "Binding ComponentStatus ConfigMap CoreV1Event Endpoints LimitRange Namespace Node PersistentVolume "
        "PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount"
    ),
    "admissionregistration.k8s.io": (
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration "
        "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration"
    ),
    "apiextensions.k8s.io": "CustomResourceDefinition",
    "apiregistration.k8s.io": "APIService",
    "apps": "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
    "authentication.k8s.io": "AuthenticationV1TokenRequest SelfSubjectReview TokenReview",
    "authorization.k8s.io": (
        "LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview"
    ),
    "autoscaling": "HorizontalPodAutoscaler Scale",
    "batch": "CronJob Job",
    "certificates.k8s.io": "CertificateSigningRequest ClusterTrustBundle PodCertificateRequest",
    "coordination.k8s.io": "Lease LeaseCandidate",
    "discovery.k8s.io": "EndpointSlice",
    "events.k8s.io": "EventsV1Event",
    "flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
    "internal.apiserver.k8s.io": "StorageVersion",
    "lifecycle.k8s.io": "EvictionRequest V1alpha1Eviction",
    "networking.k8s.io": "IPAddress Ingress IngressClass NetworkPolicy ServiceCIDR",
    "node.k8s.io": "RuntimeClass",
    "policy": "PodDisruptionBudget V1Eviction",
    "rbac.authorization.k8s.io": "ClusterRole ClusterRoleBinding Role RoleBinding",
    "resource.k8s.io": (
        "DeviceClass DeviceTaintRule ResourceClaim ResourceClaimTemplate ResourcePoolStatusRequest ResourceSlice"
    ),
    "scheduling.k8s.io": "CompositePodGroup PodGroup PriorityClass Workload",
    "storage.k8s.io": "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment VolumeAttributesClass",
    "storagemigration.k8s.io": "StorageVersionMigration",
}
_GROUPS = {name: group for group, names in _KINDS.items() for name in names.split()}

# The fields that hold a quantity, or a list or map of quantities.
_QUANTITIES = {
    "CSIStorageCapacity": "capacity maximumVolumeSize",
    "CapacityRequestPolicy": "default validValues",
    "CapacityRequestPolicyRange": "max min step",
    "CapacityRequirements": "requests",
    "ContainerStatus": "allocatedResources",
    "Counter": "value",
    "DeviceCapacity": "value",
    "DeviceRequestAllocationResult": "consumedCapacity",
    "EmptyDirVolumeSource": "sizeLimit",
    "HPAScalingRules": "tolerance",
    "LimitRangeItem": "default defaultRequest max maxLimitRequestRatio min",
    "MetricTarget": "averageValue value",
    "MetricValueStatus": "averageValue value",
    "NodeStatus": "allocatable capacity",
    "Overhead": "podFixed",
    "PersistentVolumeClaimStatus": "allocatedResources capacity",
    "PersistentVolumeSpec": "capacity",
    "PodSpec": "overhead",
    "PodStatus": "allocatedResources",
    "ResourceFieldSelector": "divisor",
    "ResourceQuotaSpec": "hard",
    "ResourceQuotaStatus": "hard used",
    "ResourceRequirements": "limits requests",
    "VolumeResourceRequirements": "limits requests",
}


def is_model_class(value: object) -> bool:
    """Whether it is one of the official client's models, such as `V1Pod` or `V1PodSpec`, or a subclass of one."""
    return isinstance(value, type) and _official_base(value) is not None


def type_fields_of(cls: type) -> dict[str, str]:
    """Return the `apiVersion` and `kind` of a top-level model, and nothing for any other class."""
    base: Any = _official_base(cls)
    # `CoreV1ResourceClaim`, for one, is a part of a Pod that has the name of a kind.
    match = _NAME.fullmatch(base.__name__) if base and "api_version" in base.model_fields else None
    if not match or (group := _GROUPS.get(match[0], _GROUPS.get(match[3]))) is None:
        return {}
    return {"apiVersion": f"{group}/{match[2].lower()}".removeprefix("/"), "kind": match[3]}


@functools.lru_cache(2048)
def quantity_fields_of(cls: type) -> Sequence[str]:
    """Return the JSON names of the fields in which each string is a quantity."""
    base = _official_base(cls)
    match = _NAME.fullmatch(base.__name__) if base else None
    return _QUANTITIES.get(match[3], "").split() if match else []


def model_to_json(model: object) -> Any:
    return _api_client().sanitize_for_serialization(model)


@functools.cache
def _api_client() -> Any:
    """It only serializes, and never connects."""
    from kubernetes.client import ApiClient, Configuration

    return ApiClient(Configuration())


@functools.lru_cache(2048)
def _official_base(cls: type) -> type | None:
    return next((base for base in cls.__mro__ if base.__module__.startswith(_PACKAGES)), None)
