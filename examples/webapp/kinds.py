"""The WebApp kind, and the operator's rights."""

from typing import Annotated

from msgspec import Meta, Struct, field

from kit import Kind
from kit.objects import Access, Column, Condition, Int32, custom_resource_definition, list_by

WEB_APP = Kind("example.com/v1", "WebApp")
OWNED = CONFIG_MAP, DEPLOYMENT, SERVICE = Kind("v1", "ConfigMap"), Kind("apps/v1", "Deployment"), Kind("v1", "Service")

ACCESS = [
    Access(WEB_APP, "get", "list", "watch"),
    Access(WEB_APP, "patch", subresource="status"),
    *(Access.informer(kind) for kind in OWNED),
    *(Access.apply(kind, owner=WEB_APP) for kind in OWNED),
]


class Features(Struct):
    metrics: bool = False


class WebAppSpec(Struct, rename="camel"):
    """A web application. Without `replicas`, an autoscaler may set them. `database` names a ConfigMap with a `host`."""

    image: str
    version: str
    replicas: Annotated[Int32, Meta(ge=0)] | None = None
    settings: dict[str, str] = {}
    database: str | None = None
    features: Features = field(default_factory=Features)
    suspended: bool = False
    grace_period_seconds: Annotated[Int32, Meta(ge=0)] = 300


class WebAppStatus(Struct):
    conditions: Annotated[list[Condition], list_by("type")] | None = None


_READY = '.status.conditions[?(@.type=="Ready")]'
CRD = custom_resource_definition(
    WEB_APP,
    plural="webapps",
    spec=WebAppSpec,
    status=WebAppStatus,
    columns=[Column("Version", ".spec.version"), Column("State", f"{_READY}.reason")],
)
