from secrets import token_urlsafe
from typing import Annotated

from kubernetes import client as k8s
from msgspec import Meta, Struct

from kit import Context, CustomResource, Kind, Operator
from kit.kinds import PERSISTENT_VOLUME_CLAIM
from kit.objects import IMMUTABLE, Access
from kit.operator import Owns


class DatabaseSpec(Struct, rename="camel"):
    """A PostgreSQL server. `settings` names a ConfigMap with the server's parameters."""

    version: Annotated[str, Meta(pattern=r"^[0-9]{2}\.[0-9]{1,2}$")]
    settings: str
    storage: Annotated[str, IMMUTABLE] = "1Gi"
    block_eviction: bool = False
    delete_data: bool = False


class DatabaseStatus(Struct, rename="camel"):
    version: str | None = None


DATABASE = CustomResource("example.com/v1", "Database", spec=DatabaseSpec, status=DatabaseStatus)
SERVICE_MONITOR = Kind("monitoring.coreos.com/v1", "ServiceMonitor")
CHILDREN = [k8s.V1Secret, k8s.V1Service, k8s.V1StatefulSet, k8s.V1Job, k8s.V1PodDisruptionBudget]
ACCESS = [Access.exec(), Access(PERSISTENT_VOLUME_CLAIM, "deletecollection")]
operator = Operator("database-controller")


@operator.controller(
    DATABASE, owns=[*CHILDREN, Owns(SERVICE_MONITOR, optional=True)], reads=[k8s.V1ConfigMap], access=ACCESS
)
def database(ctx: Context[DatabaseSpec, DatabaseStatus]) -> None:
    name, spec, labels = ctx.obj.name, ctx.spec, {"database": ctx.obj.name}
    meta, selector = k8s.V1ObjectMeta(name=name, labels=labels), k8s.V1LabelSelector(match_labels=labels)
    settings = ctx.require("SettingsFound", ctx.get(k8s.V1ConfigMap, spec.settings), f"no ConfigMap {spec.settings}")
    password = token_urlsafe()
    ctx.once(k8s.V1Secret(metadata=meta, string_data={"POSTGRES_PASSWORD": password, "PGPASSWORD": password}))
    ports = [k8s.V1ServicePort(name="sql", port=5432)]
    ctx.apply(k8s.V1Service(metadata=meta, spec=k8s.V1ServiceSpec(selector=labels, ports=ports)))
    if spec.block_eviction:
        budget = k8s.V1PodDisruptionBudgetSpec(selector=selector, min_available=1)
        ctx.apply(k8s.V1PodDisruptionBudget(metadata=meta, spec=budget))
    if ctx.is_served(SERVICE_MONITOR):
        ctx.apply(SERVICE_MONITOR.new(name, spec={"selector": selector, "endpoints": [{"port": "metrics"}]}))

    # The settings are arguments in the Pod template, so a change of them restarts the Pod.
    arguments = [f"--{key}={value}" for key, value in sorted((settings.data or {}).items())]
    mount = k8s.V1VolumeMount(name="data", mount_path="/var/lib/postgresql")
    template = k8s.V1PodTemplateSpec(metadata=meta, spec=pod(ctx, arguments, "Always", [mount]))
    size = k8s.V1VolumeResourceRequirements(requests={"storage": spec.storage})
    disk = k8s.V1PersistentVolumeClaimSpec(access_modes=["ReadWriteOnce"], resources=size)
    claims = [k8s.V1PersistentVolumeClaim(metadata=k8s.V1ObjectMeta(name="data"), spec=disk)]
    server = k8s.V1StatefulSetSpec(
        service_name=name, selector=selector, template=template, volume_claim_templates=claims
    )
    ctx.require("ServerReady", ctx.apply(k8s.V1StatefulSet(metadata=meta, spec=server)))

    command = ["vacuumdb", "--host", name, "--username", "postgres", "--all", "--analyze-in-stages"]
    migration = k8s.V1JobSpec(template=k8s.V1PodTemplateSpec(spec=pod(ctx, command, "Never", [])))
    job = k8s.V1Job(metadata=k8s.V1ObjectMeta(name=f"{name}-migrate-{spec.version}"), spec=migration)
    ctx.require("Migrated", ctx.apply(job))  # the last version's Job is pruned
    ctx.status.version = spec.version

    ctx.requeue_after(60)
    ctx.require("Accepting", ctx.exec(f"{name}-0", ["pg_isready"], check=False).exit_code == 0, "pg_isready fails")


@database.finalizer
def delete_data(ctx: Context[DatabaseSpec, DatabaseStatus]) -> None:
    if ctx.spec.delete_data:  # a StatefulSet leaves its claims behind
        labels = {"database": ctx.obj.name}
        ctx.client.delete_collection(PERSISTENT_VOLUME_CLAIM, namespace=ctx.obj.namespace, label_selector=labels)


def pod(ctx: Context[DatabaseSpec], args: list[str], restart: str, mounts: list[k8s.V1VolumeMount]) -> k8s.V1PodSpec:
    image, env = (
        f"postgres:{ctx.spec.version}",
        [k8s.V1EnvFromSource(secret_ref=k8s.V1SecretEnvSource(name=ctx.obj.name))],
    )
    container = k8s.V1Container(name="postgres", image=image, args=args, env_from=env, volume_mounts=mounts)
    return k8s.V1PodSpec(containers=[container], restart_policy=restart)


if __name__ == "__main__":
    operator.main()
