"""Operators that misread a valid spec. An `Operator` can have these bugs too, so each of them is written as one."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from kit import CustomResource, Operator, PermanentError
from kit.kinds import POD_DISRUPTION_BUDGET, STATEFUL_SET
from tests.known_bugs.shared import CLUSTER, NAME, KnownBug, api_version, pod_template, sample_of, stateful_set


class ServerFields(Struct, rename="camel"):
    image: Annotated[str, Meta(min_length=1)]
    replicas: Annotated[int, Meta(ge=1, le=7)] = 1


def operator_for(kind, function, choice, owns=(STATEFUL_SET,)):
    """`function` gets the context and `choice`, which is the one part in which the twins differ."""
    operator = Operator("cluster-operator")

    @operator.controller(kind, owns=list(owns))
    def sync(ctx):
        function(ctx, choice)

    return operator


def run_servers(ctx, **options):
    template = pod_template(ctx.obj.name, ctx.spec.image, **options)
    ctx.require("ServersReady", ctx.apply(stateful_set(ctx.obj.name, ctx.spec.replicas, template)))


class CrdbSpec(ServerFields):
    cache_percent: Annotated[int, Meta(ge=1, le=75)] = 25


CRDB = CustomResource(api_version("images"), "CrdbCluster", spec=CrdbSpec)


def cockroach(ctx, version_of):
    run_servers(ctx, env={"VERSION": version_of(ctx.spec.image), "CACHE": f"{ctx.spec.cache_percent}%"})


def unchecked_tag(image):
    return image.split(":")[1]


def checked_tag(image):
    if ":" not in image:
        raise PermanentError(f"spec.image needs a tag that gives the version, and {image!r} has none")
    return unchecked_tag(image)


class CaReference(Struct):
    name: Annotated[str, Meta(pattern=NAME["pattern"], max_length=NAME["maxLength"])]


class MongoTls(Struct, rename="camel"):
    enabled: bool = False
    ca_config_map_ref: CaReference | None = None


class MongoTlsSpec(ServerFields):
    tls: MongoTls | None = None


MONGO_WITH_TLS = CustomResource(api_version("tls"), "MongoDBCommunity", spec=MongoTlsSpec)


def mongo_with_tls(ctx, authority_of):
    tls = ctx.spec.tls
    run_servers(ctx, volumes={"ca": {"configMap": {"name": authority_of(tls)}}} if tls and tls.enabled else None)


def unchecked_authority(tls):
    return tls.ca_config_map_ref.name


def checked_authority(tls):
    if tls.ca_config_map_ref is None:
        raise PermanentError("spec.tls.caConfigMapRef is needed when TLS is enabled")
    return unchecked_authority(tls)


class MongoAuthentication(Struct):
    modes: list[Literal["SCRAM", "SCRAM-SHA-256", "SCRAM-SHA-1"]]


class MongoAuthenticationSpec(ServerFields, kw_only=True):
    authentication: MongoAuthentication


MONGO_WITH_MODES = CustomResource(api_version("modes"), "MongoDBCommunity", spec=MongoAuthenticationSpec)


def mongo_with_modes(ctx, agent_mode_of):
    modes = ctx.spec.authentication.modes
    run_servers(ctx, env={"AGENT_MODE": agent_mode_of(modes), "MODES": ",".join(modes)})


def unchecked_first_mode(modes):
    return modes[0]


def checked_first_mode(modes):
    if not modes:
        raise PermanentError("spec.authentication.modes needs at least one mode")
    return unchecked_first_mode(modes)


class RedisBudget(Struct, rename="camel"):
    enabled: bool = False
    max_unavailable: Annotated[int, Meta(ge=1, le=3)] = 1


class RedisRole(Struct):
    pdb: RedisBudget | None = None


class RedisClusterSpec(ServerFields):
    redis_leader: RedisRole | None = None
    redis_follower: RedisRole | None = None


REDIS = CustomResource(api_version("budgets"), "RedisCluster", spec=RedisClusterSpec)


def redis(ctx, settings_of):
    servers = {}
    for role in ("leader", "follower"):
        name, settings = f"{ctx.obj.name}-{role}", settings_of(ctx.spec, role)
        servers[role] = ctx.apply(stateful_set(name, ctx.spec.replicas, pod_template(name, ctx.spec.image)))
        if settings and settings.pdb and settings.pdb.enabled:
            spec = {"selector": {"matchLabels": {CLUSTER: name}}, "maxUnavailable": settings.pdb.max_unavailable}
            ctx.apply(POD_DISRUPTION_BUDGET.new(name, spec=spec))
    ctx.require("LeadersReady", servers["leader"])
    ctx.require("FollowersReady", servers["follower"])


def leader_settings(spec, role):
    return spec.redis_leader


def own_settings(spec, role):
    return spec.redis_leader if role == "leader" else spec.redis_follower


def twins(kind, function, buggy, fixed, **options):
    operators = {"buggy": buggy, "fixed": fixed}
    operators = {name: operator_for(kind, function, choice, **options) for name, choice in operators.items()}
    return operators | {"crd": operators["fixed"].crds[0]}


BUGS = [
    KnownBug(
        name="image-without-a-tag",
        tool="Acto",
        project="cockroachdb/cockroach-operator",
        issue="https://github.com/cockroachdb/cockroach-operator/issues/918",
        description="An image name without a colon crashes the operator.",
        sample=sample_of(CRDB, "cockroach:v21.2"),
        **twins(CRDB, cockroach, unchecked_tag, checked_tag),
    ),
    KnownBug(
        name="tls-without-an-authority",
        tool="Acto",
        project="mongodb/mongodb-kubernetes-operator",
        issue="https://github.com/mongodb/mongodb-kubernetes-operator/issues/1054",
        description="Turning TLS on without the optional reference to a certificate authority crashes the operator.",
        sample=sample_of(MONGO_WITH_TLS, "mongo:4.4"),
        **twins(MONGO_WITH_TLS, mongo_with_tls, unchecked_authority, checked_authority),
    ),
    KnownBug(
        name="empty-list-of-modes",
        tool="Acto",
        project="mongodb/mongodb-kubernetes-operator",
        issue="https://github.com/mongodb/mongodb-kubernetes-operator/issues/1055",
        description="An empty list of authentication modes crashes the operator.",
        sample=sample_of(MONGO_WITH_MODES, "mongo:4.4", authentication={"modes": ["SCRAM"]}),
        **twins(MONGO_WITH_MODES, mongo_with_modes, unchecked_first_mode, checked_first_mode),
    ),
    KnownBug(
        name="follower-budget-ignored",
        tool="Acto",
        project="OT-CONTAINER-KIT/redis-operator",
        issue="https://github.com/OT-CONTAINER-KIT/redis-operator/issues/287",
        description="The followers' disruption budget in the spec has no effect.",
        sample=sample_of(REDIS, "redis:6.2", replicas=1),
        **twins(REDIS, redis, leader_settings, own_settings, owns=(STATEFUL_SET, POD_DISRUPTION_BUDGET)),
    ),
]
