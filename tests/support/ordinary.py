"""Objects of the built-in kinds as people write them: in YAML, and as the official client's models."""

from datetime import UTC, datetime
from pathlib import Path

import yaml
from kubernetes import client as k8s

from kit.objects.object import as_object

NAMESPACE = "ordinary"


def _named(name):
    return k8s.V1ObjectMeta(name=name)


def _models():
    labels = {"app": "web"}
    pod_name = k8s.V1EnvVarSource(field_ref=k8s.V1ObjectFieldSelector(field_path="metadata.name"))
    container = k8s.V1Container(
        name="app",
        image="app:1",
        env=[k8s.V1EnvVar(name="POD", value_from=pod_name)],
        resources=k8s.V1ResourceRequirements(requests={"cpu": "0.5", "memory": "2048Mi"}),
    )
    workload = {
        "selector": k8s.V1LabelSelector(match_labels=labels),
        "template": k8s.V1PodTemplateSpec(
            metadata=k8s.V1ObjectMeta(labels=labels), spec=k8s.V1PodSpec(containers=[container])
        ),
    }
    storage = k8s.V1VolumeResourceRequirements(requests={"storage": "1Gi"})
    claim = k8s.V1PersistentVolumeClaim(
        metadata=_named("data"), spec=k8s.V1PersistentVolumeClaimSpec(access_modes=["ReadWriteOnce"], resources=storage)
    )
    return [
        k8s.V1Deployment(
            api_version="apps/v1",
            kind="Deployment",
            metadata=_named("model-deployment"),
            spec=k8s.V1DeploymentSpec(strategy=k8s.V1DeploymentStrategy(), **workload),
        ),
        k8s.V1StatefulSet(
            api_version="apps/v1",
            kind="StatefulSet",
            metadata=_named("model-database"),
            spec=k8s.V1StatefulSetSpec(service_name="headless", volume_claim_templates=[claim], **workload),
        ),
        k8s.V1Service(
            api_version="v1",
            kind="Service",
            metadata=_named("model-service"),
            spec=k8s.V1ServiceSpec(selector=labels, ports=[k8s.V1ServicePort(port=80)]),
        ),
        k8s.V1RoleBinding(
            api_version="rbac.authorization.k8s.io/v1",
            kind="RoleBinding",
            metadata=_named("model-binding"),
            role_ref=k8s.V1RoleRef(api_group="", kind="Role", name="reader"),
            subjects=[k8s.RbacV1Subject(kind="User", name="ada")],
        ),
        k8s.V1Lease(
            api_version="coordination.k8s.io/v1",
            kind="Lease",
            metadata=_named("model-lease"),
            spec=k8s.V1LeaseSpec(acquire_time=datetime(2026, 1, 2, 3, 4, 5, 678, UTC)),
        ),
    ]


def ordinary_objects():
    """By name, in the order in which to apply them. None has a namespace."""
    written = yaml.safe_load(Path(__file__).with_name("ordinary_objects.yaml").read_text())
    return {obj.name: obj for obj in map(as_object, [*_models(), *written])}
