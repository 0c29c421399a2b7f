"""The schemas of the three kinds. Their docstrings are what `kubectl explain` shows.

The controller itself works on plain dicts, so that fields which these types lack survive it.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from kit.objects import ATOMIC, Condition, Int32, IntOrString, Quantity, Schemaless, Time, list_by

Count = Annotated[Int32, Meta(ge=0)]
Duration = Annotated[str, Meta(description="A Go duration, such as 90s or 1h30m.")]
ImagePolicy = Literal["PoolDefaultImage", "IdleImage"]
Conditions = Annotated[list[Condition], list_by("type")]
Texts = dict[str, str]
# Copied into pools as one value. Merged by key, a map that is emptied would become null, and hand edits would stay.
Whole = Annotated[Schemaless, ATOMIC]
_NOT_ENFORCED = Meta(description="Stored in the pool for another pool controller. --run-pools does not enforce it.")

# Stored envs can have a value of any type in a scale policy, because the policies once had no schema. If a field with
# `type: integer` or `type: string` holds another type, the API server refuses every server-side apply to that env, even
# one that corrects the value, and the next update erases its managedFields. So these fields refuse a new value of
# another type by other means: a pattern that no string matches, and an enum without a type.
Seconds = Annotated[int, Meta(ge=0, le=2**31 - 1)] | Annotated[str, Meta(pattern="an integer without quotes^")]
_SCALE_UP_MODES = Meta(extra_json_schema={"enum": ["Conservative", "Default", "Aggressive"], "default": "Default"})
_POLICY = Meta(extra_json_schema={"default": {}, "x-kubernetes-preserve-unknown-fields": True})


class _Fields(Struct, rename="camel", kw_only=True):
    pass


class Runtime(_Fields, kw_only=True):
    """Describes a server inside each sandbox. sandbox-controller copies it to the pool, and does not probe it."""

    name: str
    port: Int32 | None = None
    protocol: str = "TCP"
    description: str | None = None
    log_dir: str | None = None
    readiness_probe: Whole | None = None
    config: Whole | None = None


class _Body(_Fields, kw_only=True):
    template: Annotated[Schemaless, Meta(description="A Pod template. Its first container is the main one.")] | None = (
        None
    )
    idle_image: Annotated[str, Meta(description="What the main container runs until it is claimed.")] | None = None
    runtimes: Annotated[list[Runtime], list_by("name")] | None = None


class VisibilityRule(_Fields, kw_only=True):
    team: str | None = None
    users: list[str] | None = None


class Visibility(_Fields, kw_only=True):
    """Stored for other programs. sandbox-controller lets any env use any template."""

    rules: list[VisibilityRule] | None = None


class TemplateSpec(_Body, kw_only=True):
    """What the sandboxes of a pool look like."""

    version: str | None = None
    description: str | None = None
    visibility: Visibility | None = None


class TemplateStatus(_Fields, kw_only=True):
    conditions: Conditions | None = None


class MemberPoolSpec(_Body, kw_only=True):
    """With containers in its template, a frozen snapshot of the pool. Otherwise only replicas is used."""

    template: Whole | None = None
    replicas: Count | None = None
    template_name: str | None = None
    pod_creation_image_policy: ImagePolicy = "IdleImage"
    default_startup_timeout: Duration | None = None
    default_idle_timeout: Duration | None = None
    max_unavailable: IntOrString | None = None
    network_policy: Annotated[Whole, _NOT_ENFORCED] | None = None
    gateway: Annotated[Whole, _NOT_ENFORCED] | None = None


class PoolSpec(MemberPoolSpec, kw_only=True):
    """A set of warm sandboxes."""

    replicas: Count = field()


class PodReport(_Fields, kw_only=True):
    """The fields of a pool's status that the pool controller computes."""

    phase: Literal["Pending", "Ready", "ScalingUp", "ScalingDown", "Degraded", "Terminating"] | None = None
    idle_replicas: Int32 | None = None
    unavailable_idle_replicas: Int32 | None = None
    running_replicas: Int32 | None = None
    starting_replicas: Int32 | None = None
    stopping_replicas: Int32 | None = None
    failed_replicas: Int32 | None = None
    updated_replicas: Int32 | None = None
    current_revision: str | None = None
    update_revision: str | None = None
    selector: str | None = None
    label_selector: Schemaless | None = None
    phase_selectors: Texts | None = None
    autoscaling: Schemaless | None = None


class PoolStatus(PodReport, kw_only=True):
    """Written by the controller that runs the pool's Pods. sandbox-controller does that with --run-pools."""

    pending_requests: Int32 | None = None
    conditions: Conditions | None = None


class ResourceClaim(_Fields, kw_only=True):
    name: str
    request: str | None = None


class Resources(_Fields, kw_only=True):
    """Replaces the main container's resources whole."""

    limits: dict[str, Quantity] | None = None
    requests: dict[str, Quantity] | None = None
    claims: Annotated[list[ResourceClaim], list_by("name")] | None = None


class UpdateStrategy(_Fields, kw_only=True):
    """A member's values win over the env's. The defaults are autoUpdate true and maxUnavailable 20%."""

    auto_update: bool | None = None
    max_unavailable: IntOrString | None = None


class MemberMetadata(_Fields, kw_only=True):
    labels: Texts | None = None
    annotations: Texts | None = None


class MemberConfig(MemberMetadata, kw_only=True):
    """minReplicas and maxReplicas bound the autoscaling of this member's pool, and 0 means no bound.

    instanceType, multiplier and the priorities are stored for other programs.
    """

    inline_resources: Resources | None = None
    scaling_group: str = "default"
    update_strategy: UpdateStrategy | None = None
    instance_type: str | None = None
    multiplier: Count | None = None
    min_replicas: Count | None = None
    max_replicas: Count | None = None
    priority: Int32 | None = None
    scale_up_priority: Int32 | None = None
    scale_down_priority: Int32 | None = None


class Member(_Fields, kw_only=True):
    """Becomes the SandboxPool of this name."""

    name: str
    metadata: MemberMetadata | None = None
    spec: MemberPoolSpec | None = None
    config: MemberConfig | None = None


class Segment(_Fields, kw_only=True):
    """The members of one cluster. A controller acts only on the segment with its own cluster id."""

    cluster_id: str = field(name="clusterID")
    members: Annotated[list[Member], list_by("name")] | None = None


class TemplateRef(_Fields, kw_only=True):
    """Names a SandboxTemplate. The version pins nothing."""

    name: str
    version: str | None = None


class Volume(_Fields, kw_only=True):
    """Mounts an existing PersistentVolumeClaim of the env's namespace in the main container."""

    claim_name: str
    mount_path: str
    sub_path: str | None = None
    read_only: bool = True


class Overrides(_Fields, kw_only=True):
    """Applied to each member that is rendered from the template."""

    image: str | None = None
    pod_creation_image_policy: ImagePolicy | None = None
    default_startup_timeout: Duration | None = None
    default_idle_timeout: Duration | None = None
    network_policy: Annotated[Schemaless, _NOT_ENFORCED] | None = None
    gateway: Annotated[Schemaless, _NOT_ENFORCED] | None = None
    update_strategy: UpdateStrategy | None = None
    volumes: Annotated[list[Volume], Meta(max_length=8)] | None = None
    envd: Annotated[Schemaless, Meta(description="verbose sets the variable AGENTBOX_ENVD_VERBOSE.")] | None = None


class Defaults(_Fields, kw_only=True):
    """Stored for other programs."""

    instance_type: str | None = None
    multiplier: Annotated[Int32, Meta(ge=1)] | None = None


class ScaleUpPolicy(_Fields, kw_only=True):
    """When a pool grows. The times are whole seconds.

    A pool grows if no Pod has been idle for idleThresholdSeconds, cooldownSeconds have passed since it last grew, and
    a claim was tried within idleZeroQuietWindowSeconds. mode and saturationCooldownSeconds are stored for other
    programs.
    """

    mode: Annotated[Any, _SCALE_UP_MODES] = None
    cooldown_seconds: Seconds = 30
    idle_threshold_seconds: Seconds = 30
    idle_zero_quiet_window_seconds: Seconds = 300
    saturation_cooldown_seconds: Seconds = 60


class ScaleDownPolicy(_Fields, kw_only=True):
    """When a pool shrinks. The times are whole seconds.

    A pool shrinks at most once in stabilizationSeconds, and by no more than the Pods that have been idle for
    idleTimeoutSeconds. protectionWindowSeconds is stored for other programs.
    """

    idle_timeout_seconds: Seconds = 300
    stabilization_seconds: Seconds = 60
    protection_window_seconds: Seconds = 10


class AutoscalingGroup(_Fields, kw_only=True):
    """Scales the pools of the members whose config.scalingGroup is this name, unless the member sets spec.replicas.

    Nothing is scaled unless enabled is true. minReplicas and maxReplicas bound the sum of the group's replicas.
    minReplicas only stops a scale-down, and maxReplicas only stops a scale-up.
    """

    name: str
    enabled: bool = False
    min_replicas: Count = 0
    max_replicas: Count | None = None
    scale_up_policy: Annotated[ScaleUpPolicy, _POLICY] | None = None
    scale_down_policy: Annotated[ScaleDownPolicy, _POLICY] | None = None


class Autoscaling(_Fields, kw_only=True):
    """With --run-pools, sandbox-controller scales the pools of each enabled group. Otherwise this is only stored."""

    groups: Annotated[list[AutoscalingGroup], list_by("name")] | None = None


class EnvSpec(_Fields, kw_only=True):
    """Binds a template to member pools. Members become pools in either mode."""

    template_ref: TemplateRef
    mode: Literal["WarmPool", "OnDemandJob"] = "WarmPool"
    clusters: Annotated[list[Segment], list_by("clusterID")] | None = None
    overrides: Overrides | None = None
    defaults: Defaults | None = None
    autoscaling: Autoscaling | None = None


class ObservedMember(_Fields, kw_only=True):
    name: str
    state: Literal["Active", "Saturated", "Missing", "Inconsistent"] | None = None
    instance_type: str | None = None
    multiplier: Int32 | None = None
    scaling_group: str | None = None
    desired_replicas: Int32 | None = None
    current_replicas: Int32 | None = None
    idle_count: Int32 | None = None
    running_count: Int32 | None = None
    pending_requests: Int32 | None = None
    update_revision: str | None = None
    updated_replicas: Int32 | None = None
    template_version: str | None = None
    # Copied from a Pod template that nothing has validated, so a stricter schema could refuse the whole status.
    effective_resources: Schemaless | None = None
    saturated_until: Time | None = None
    autoscaling_enabled: bool | None = None
    scale_up_headroom: Int32 | None = None


class ClusterStatus(_Fields, kw_only=True):
    cluster_id: str = field(name="clusterID")
    is_local: bool | None = None
    observed_members: Annotated[list[ObservedMember], list_by("name")] | None = None
    last_snapshot_time: Time | None = None


class ScalingGroupStatus(_Fields, kw_only=True):
    name: str
    total_desired: Int32 | None = None
    total_running: Int32 | None = None
    total_idle: Int32 | None = None


class EnvStatus(_Fields, kw_only=True):
    """The totals cover the pools of this cluster's members."""

    member_count: Int32 | None = None
    desired_replicas: Int32 | None = None
    running_replicas: Int32 | None = None
    idle_replicas: Int32 | None = None
    scaling_groups: Annotated[list[ScalingGroupStatus], list_by("name")] | None = None
    clusters: Annotated[list[ClusterStatus], list_by("clusterID")] | None = None
    conditions: Conditions | None = None
