"""Which rules hold for which built-in kind."""

from collections.abc import Callable, Iterable

from kit.objects import Object
from kit.objects.codec import Json
from kit.objects.crd.structural import Schema
from kit.testing.fake.built_ins import (
    data_rules,
    job_rules,
    pod_rules,
    policy_rules,
    rbac_rules,
    service_rules,
    volume_rules,
    workload_rules,
)
from kit.testing.fake.built_ins.field_errors import InvalidField, Problems
from kit.testing.fake.memo import by_content

# These look at nothing but the spec, so their results are remembered.
_OF_SPEC: dict[str, Callable[[str, Json], Problems]] = {
    "CronJob": job_rules.of_cron_job_spec,
    "DaemonSet": workload_rules.of_daemon_set_spec,
    "Deployment": workload_rules.of_deployment_spec,
    "HorizontalPodAutoscaler": policy_rules.of_autoscaler_spec,
    "Ingress": policy_rules.of_ingress_spec,
    "Job": job_rules.of_job_spec,
    "NetworkPolicy": policy_rules.of_network_policy_spec,
    "PersistentVolumeClaim": volume_rules.of_claim_spec,
    "Pod": pod_rules.of_pod_spec,
    "PodDisruptionBudget": policy_rules.of_budget_spec,
    "ReplicaSet": workload_rules.of_replica_set_spec,
    "Service": service_rules.of_service_spec,
    "StatefulSet": workload_rules.of_stateful_set_spec,
}
# These get the new object, and the stored one if there is any.
_OF_OBJECT: dict[str, Callable[[Object, Object | None], Problems]] = {
    "ClusterRole": rbac_rules.of_role,
    "ClusterRoleBinding": rbac_rules.of_binding,
    "ConfigMap": data_rules.of_data,
    "Job": job_rules.of_job,
    "Role": rbac_rules.of_role,
    "RoleBinding": rbac_rules.of_binding,
    "Secret": data_rules.of_secret,
    "Service": service_rules.of_service,
    "StatefulSet": workload_rules.of_stateful_set,
}
_OF_UPDATE: dict[str, Callable[[Object, Object], Problems]] = {
    "DaemonSet": workload_rules.of_selector_update,
    "Deployment": workload_rules.of_selector_update,
    "PersistentVolumeClaim": volume_rules.of_claim_update,
    "Pod": pod_rules.of_pod_update,
    "ReplicaSet": workload_rules.of_selector_update,
    "Service": service_rules.of_service_update,
}


def problems_of_built_in(new: Object, old: Object | None, schema: Schema) -> Problems:
    kind = new["kind"]
    if old is None or old.get("spec") != new.get("spec"):
        if kind in _OF_SPEC:
            yield from _of_spec(new["spec"], schema)
        if old and kind in _OF_UPDATE:
            yield from _OF_UPDATE[kind](new, old)
    if kind in _OF_OBJECT:
        yield from _OF_OBJECT[kind](new, old)


@by_content
def _of_spec(spec: Json, schema: Schema) -> Iterable[InvalidField]:
    return tuple(_OF_SPEC[schema.source["title"].rpartition(".")[2]]("spec", spec))
