"""An operator that has only webhooks. It is also a program."""

from kubernetes.client import V1EnvVar, V1Pod
from msgspec import Struct

from kit import AdmissionContext, CustomResource, Operator, PermanentError


class DiskSpec(Struct, rename="camel"):
    gibibytes: int
    storage_class: str | None = None
    encrypted: bool = False


DISK = CustomResource("admission.example.com/v1", "Disk", spec=DiskSpec)
operator = Operator("disk-guard")


@operator.mutating(DISK)
def choose_class(ctx: AdmissionContext[DiskSpec]) -> None:
    if ctx.new.storage_class is None:
        ctx.new.storage_class = "bulk" if ctx.new.gibibytes > 100 else "fast"


@operator.validating(DISK)
def never_shrink(ctx: AdmissionContext[DiskSpec]) -> None:
    if ctx.old and ctx.new.gibibytes < ctx.old.gibibytes:
        raise PermanentError(f"spec.gibibytes cannot go below {ctx.old.gibibytes}")
    if ctx.new.storage_class == "tape":
        ctx.warn("the class tape is slow")


@operator.mutating(V1Pod, operations=["CREATE"], label_selector="disk")
def name_the_disk(ctx: AdmissionContext[V1Pod]) -> None:
    assert ctx.new.spec is not None
    for container in ctx.new.spec.containers:
        container.env = [V1EnvVar(name="DISK", value=ctx.obj.labels["disk"]), *(container.env or [])]


if __name__ == "__main__":
    operator.main()
