"""A correct program, for type checkers to read. It is never run."""

from dataclasses import dataclass
from secrets import token_urlsafe
from typing import assert_type

from kubernetes.client import V1ConfigMap, V1Deployment, V1LabelSelector, V1ObjectMeta, V1Secret
from msgspec import Struct
from pydantic import BaseModel

from kit import AdmissionContext, Context, CustomResource, Object, Operator
from kit.kinds import CONFIG_MAP, JOB, SECRET, SERVICE, STATEFUL_SET
from kit.objects import Access
from kit.operator import Owns, Reads


class WidgetSpec(Struct, rename="camel"):
    colour: str


class DatabaseSpec(Struct, rename="camel"):
    version: str
    settings: str
    exposed: bool = False


class DatabaseStatus(Struct, rename="camel"):
    version: str | None = None


class BucketSpec(BaseModel):
    region: str


@dataclass
class BucketStatus:
    url: str = ""


class Cloud:
    async def create(self, name: str, region: str) -> str:
        return f"https://{region}.cloud.example/{name}"

    async def remove(self, name: str) -> None: ...


WIDGET = CustomResource("example.com/v1", "Widget", spec=WidgetSpec)
GADGET = CustomResource("example.com/v1", "Gadget", spec=WidgetSpec)
DATABASE = CustomResource("example.com/v1", "Database", spec=DatabaseSpec, status=DatabaseStatus)
BUCKET = CustomResource("example.com/v1", "Bucket", spec=BucketSpec, status=BucketStatus)
operator = Operator("widget-controller")
cloud_operator = Operator("bucket-controller", outside=Cloud)


@operator.controller(WIDGET, owns=[CONFIG_MAP])
def widget(ctx: Context[WidgetSpec]) -> None:
    ctx.apply(CONFIG_MAP.new(ctx.obj.name, data={"colour": ctx.spec.colour}))


@operator.controller(DATABASE, owns=[SECRET, SERVICE, STATEFUL_SET, JOB], reads=[CONFIG_MAP])
def database(ctx: Context[DatabaseSpec, DatabaseStatus]) -> None:
    found = ctx.get(CONFIG_MAP, ctx.spec.settings)
    settings = ctx.require("SettingsFound", found, f"no ConfigMap {ctx.spec.settings}")
    assert_type(settings, Object)
    ctx.once(SECRET.new(ctx.obj.name, stringData={"password": token_urlsafe()}))
    if ctx.spec.exposed:
        ctx.apply(service(ctx))
    ctx.require("ServerReady", ctx.apply(STATEFUL_SET.new(settings.name)))
    ctx.status.version = ctx.spec.version


@database.finalizer
def delete_backups(ctx: Context[DatabaseSpec, DatabaseStatus]) -> None: ...


def service(ctx: Context[DatabaseSpec]) -> Object:
    return SERVICE.new(ctx.obj.name)


@operator.controller(
    GADGET,
    owns=[V1ConfigMap, Owns(V1Deployment, prune=False)],
    reads=[V1ConfigMap, Reads(WIDGET, optional=True, label_selector=V1LabelSelector())],
    access=[Access.exec()],
)
def gadget(ctx: Context[WidgetSpec]) -> None:
    palette = ctx.require("PaletteFound", ctx.get(V1ConfigMap, "palette"))
    assert_type(palette, V1ConfigMap)
    assert_type(
        ctx.apply(V1ConfigMap(metadata=V1ObjectMeta(name="copy"), binary_data=palette.binary_data)), V1ConfigMap
    )
    assert_type(ctx.list(V1ConfigMap, label_selector=V1LabelSelector(match_labels={"a": "b"})), list[V1ConfigMap])
    assert_type(ctx.list(WIDGET, label_selector="a=b"), list[Object])
    assert_type(ctx.children(V1Deployment), list[V1Deployment])
    ctx.require("Accepting", ctx.exec("pod", ["true"], check=False).exit_code == 0)
    ctx.requeue_after(60)


@operator.validating(DATABASE)
def keep_the_version(request: AdmissionContext[DatabaseSpec]) -> None:
    if request.old is not None and request.new.version < request.old.version:
        request.warn(f"{request.obj.name} is downgraded")


@operator.mutating(V1Secret, operations=["CREATE"])
def freeze(request: AdmissionContext[V1Secret]) -> None:
    request.new.immutable = True


@operator.validating(SERVICE)
def check_service(request: AdmissionContext[Object]) -> None:
    request.warn(request.new.name)


@operator.controller(SECRET)
def secret(ctx: Context) -> None:
    ctx.event("Seen", ctx.obj.name)


@cloud_operator.controller(BUCKET, owns=[V1Secret], reads=[V1Secret])
async def bucket(ctx: Context[BucketSpec, BucketStatus, Cloud]) -> None:
    key = ctx.require("KeyFound", await ctx.get_async(V1Secret, "key"))
    ctx.status.url = await ctx.outside.create(ctx.obj.name, ctx.spec.region)
    assert_type(await ctx.apply_async(V1Secret(data=key.data)), V1Secret)


@bucket.finalizer
async def remove_bucket(ctx: Context[BucketSpec, BucketStatus, Cloud]) -> None:
    await ctx.outside.remove(ctx.obj.name)
