"""The schemas of the three kinds. Their docstrings are what `kubectl explain` shows.

The controller itself works on plain dicts, so that fields which these types lack survive it.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from kit.objects import ATOMIC, Condition, Int32, IntOrString, Quantity, Schemaless, Time, list_by

Count = Annotated[Int32, Meta(ge=0)]
Duration = Annotated[str, Meta(description="A Go duration, such as 90s or 1h30m.")]
ImagePolicy = Literal["PoolDefaultImage", "IdleImage"]
Conditions = Annotated[list[Condition], list_by("type")]
Texts = dict[str, str]
# Copied into pools as one value. Merged by key, a map that is emptied would become null, and hand edits would stay.
Whole = Annotated[Schemaless, ATOMIC]


class _Fields(Struct, rename="camel", kw_only=True):
    pass


class Runtime(_Fields, kw_only=True):
    """A server that runs inside each sandbox."""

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
    network_policy: Whole | None = None
    gateway: Whole | None = None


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
    """Written by the controller that runs the pool's Pods."""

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
    """Stored, but not supported: the members of an env with volumes are not rendered."""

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
    network_policy: Schemaless | None = None
    gateway: Schemaless | None = None
    update_strategy: UpdateStrategy | None = None
    volumes: Annotated[list[Volume], Meta(max_length=8)] | None = None
    envd: Schemaless | None = None


class Defaults(_Fields, kw_only=True):
    instance_type: str | None = None
    multiplier: Annotated[Int32, Meta(ge=1)] | None = None


class AutoscalingGroup(_Fields, kw_only=True):
    name: str
    enabled: bool = False
    min_replicas: Int32 = 0
    max_replicas: Int32 | None = None
    scale_up_policy: Schemaless | None = None
    scale_down_policy: Schemaless | None = None


class Autoscaling(_Fields, kw_only=True):
    """Stored for an autoscaler. This controller does not act on it."""

    groups: Annotated[list[AutoscalingGroup], list_by("name")] | None = None


class EnvSpec(_Fields, kw_only=True):
    """Binds a template to member pools."""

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
