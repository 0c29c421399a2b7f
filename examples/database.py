from secrets import token_urlsafe
from typing import Annotated

from kubernetes import client as k8s
from msgspec import Meta, Struct

from kit import Context, CustomResource, Kind, Operator
from kit.kinds import PERSISTENT_VOLUME_CLAIM
from kit.objects import IMMUTABLE, Access
from kit.operator import Owns


class DatabaseSpec(Struct, rename="camel"):
    """A PostgreSQL 18 server. `settings` names a ConfigMap with the server's parameters."""

    # Another major version could not read the data on the disk.
    version: Annotated[str, Meta(pattern=r"^18\.[0-9]{1,2}$")]
    settings: str
    storage: Annotated[str, IMMUTABLE] = "1Gi"
    block_eviction: bool = False
    # A disk that is kept still has its password, so save the Secret before you delete the Database.
    delete_data: bool = False


class DatabaseStatus(Struct, rename="camel"):
    version: str | None = None


DATABASE = CustomResource("example.com/v1", "Database", spec=DatabaseSpec, status=DatabaseStatus)
MONITOR = Kind("monitoring.coreos.com/v1", "ServiceMonitor")
CHILDREN = (k8s.V1Secret, k8s.V1Service, k8s.V1StatefulSet, k8s.V1Job, k8s.V1PodDisruptionBudget)
ACCESS = [Access.exec(), Access(PERSISTENT_VOLUME_CLAIM, "deletecollection")]
LABEL = "example.com/database"
EXPORTER = "quay.io/prometheuscommunity/postgres-exporter:v0.18.1"
operator = Operator("database-controller")


@operator.controller(DATABASE, owns=[*CHILDREN, Owns(MONITOR, optional=True)], reads=[k8s.V1ConfigMap], access=ACCESS)
def database(ctx: Context[DatabaseSpec, DatabaseStatus]) -> None:
    name, spec, labels = ctx.obj.name, ctx.spec, {LABEL: ctx.obj.name}
    meta = k8s.V1ObjectMeta(name=name, labels=labels)
    selector = k8s.V1LabelSelector(match_labels=labels)
    settings = ctx.require("SettingsFound", ctx.get(k8s.V1ConfigMap, spec.settings), f"no ConfigMap {spec.settings}")

    # The server, the Job and the exporter each look for the password under another name.
    passwords = dict.fromkeys(["POSTGRES_PASSWORD", "PGPASSWORD", "DATA_SOURCE_PASS"], token_urlsafe())
    login = {"DATA_SOURCE_USER": "postgres", "DATA_SOURCE_URI": "localhost:5432/postgres?sslmode=disable"}
    ctx.once(k8s.V1Secret(metadata=meta, string_data=passwords | login))

    ports = [k8s.V1ServicePort(name="sql", port=5432), k8s.V1ServicePort(name="metrics", port=9187)]
    ctx.apply(k8s.V1Service(metadata=meta, spec=k8s.V1ServiceSpec(selector=labels, ports=ports)))
    if spec.block_eviction:
        budget = k8s.V1PodDisruptionBudgetSpec(selector=selector, min_available=1)
        ctx.apply(k8s.V1PodDisruptionBudget(metadata=meta, spec=budget))
    if ctx.is_served(MONITOR):
        ctx.apply(MONITOR.new(name, spec={"selector": selector, "endpoints": [{"port": "metrics"}]}))

    size = k8s.V1VolumeResourceRequirements(requests={"storage": spec.storage})
    disk = k8s.V1PersistentVolumeClaimSpec(access_modes=["ReadWriteOnce"], resources=size)
    server = k8s.V1StatefulSetSpec(service_name=name, selector=selector, template=server_pod(ctx, settings))
    server.volume_claim_templates = [k8s.V1PersistentVolumeClaim(metadata=k8s.V1ObjectMeta(name="data"), spec=disk)]
    ctx.require("ServerReady", ctx.apply(k8s.V1StatefulSet(metadata=meta, spec=server)))

    ctx.require("Migrated", ctx.apply(migration(ctx)))  # the previous version's Job is pruned
    ctx.status.version = spec.version

    ctx.requeue_after(60)
    check = ctx.exec(f"{name}-0", ["pg_isready", "--username=postgres"], container="postgres", check=False)
    ctx.require("Accepting", check.exit_code == 0, "the server does not accept connections")


@database.finalizer
def delete_data(ctx: Context[DatabaseSpec, DatabaseStatus]) -> None:
    if ctx.spec.delete_data:  # a StatefulSet leaves its claims behind
        labels = {LABEL: ctx.obj.name}
        ctx.client.delete_collection(PERSISTENT_VOLUME_CLAIM, namespace=ctx.obj.namespace, label_selector=labels)


def server_pod(ctx: Context[DatabaseSpec], settings: k8s.V1ConfigMap) -> k8s.V1PodTemplateSpec:
    # The settings are arguments, so changing one restarts the Pod. Doubling `$` stops Kubernetes from expanding it.
    arguments = [f"--{key}={value.replace('$', '$$')}" for key, value in sorted((settings.data or {}).items())]
    postgres = container(ctx, "postgres", args=arguments)
    postgres.volume_mounts = [k8s.V1VolumeMount(name="data", mount_path="/var/lib/postgresql")]
    postgres.readiness_probe = k8s.V1Probe(tcp_socket=k8s.V1TCPSocketAction(port=5432))
    pod = k8s.V1PodSpec(containers=[postgres, container(ctx, "exporter", image=EXPORTER)])
    return k8s.V1PodTemplateSpec(metadata=k8s.V1ObjectMeta(labels={LABEL: ctx.obj.name}), spec=pod)


def migration(ctx: Context[DatabaseSpec]) -> k8s.V1Job:
    # This refreshes the planner's statistics. An application would run its own migrations here.
    command = ["vacuumdb", f"--host={ctx.obj.name}", "--username=postgres", "--all", "--analyze-only"]
    pod = k8s.V1PodSpec(containers=[container(ctx, "migrate", args=command)], restart_policy="Never")
    meta = k8s.V1ObjectMeta(name=f"{ctx.obj.name}-migrate-{ctx.spec.version.replace('.', '-')}")
    return k8s.V1Job(metadata=meta, spec=k8s.V1JobSpec(template=k8s.V1PodTemplateSpec(spec=pod)))


def container(ctx: Context[DatabaseSpec], name: str, image: str = "", args: list[str] | None = None) -> k8s.V1Container:
    env = [k8s.V1EnvFromSource(secret_ref=k8s.V1SecretEnvSource(name=ctx.obj.name))]
    return k8s.V1Container(name=name, image=image or f"postgres:{ctx.spec.version}", args=args or None, env_from=env)


if __name__ == "__main__":
    operator.main()
