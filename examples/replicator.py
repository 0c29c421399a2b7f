from contextlib import suppress

from kubernetes.client import V1LabelSelector
from msgspec import Struct

from kit import Context, CustomResource, Operator
from kit.kinds import NAMESPACE, SECRET
from kit.objects import is_owned_by
from kit.runtime import ApiError


class ReplicationSpec(Struct, rename="camel"):
    """Copies a Secret into every namespace that matches a selector."""

    source_namespace: str
    secret_name: str
    namespace_selector: V1LabelSelector


class ReplicationStatus(Struct, rename="camel"):
    copies: int = 0


REPLICATION = CustomResource(
    "example.com/v1", "Replication", spec=ReplicationSpec, status=ReplicationStatus, namespaced=False
)
operator = Operator("secret-replicator")


@operator.controller(REPLICATION, owns=[SECRET], reads=[SECRET, NAMESPACE])
def replicate(ctx: Context[ReplicationSpec, ReplicationStatus]) -> None:
    name, home = ctx.spec.secret_name, ctx.spec.source_namespace
    # While the source is missing, the sync waits here and the copies stay as they are.
    source = ctx.require("SourceFound", ctx.get(SECRET, name, namespace=home), f"no Secret {home}/{name}")

    ctx.status.copies = 0
    taken = []
    for namespace in ctx.list(NAMESPACE, label_selector=ctx.spec.namespace_selector):
        if namespace.deleting or namespace.name == home:
            continue
        existing = ctx.get(SECRET, name, namespace=namespace.name, metadata_only=True)
        if existing and not is_owned_by(existing, ctx.obj):
            taken.append(namespace.name)
            continue
        copy = SECRET.new(name, namespace=namespace.name, type=source.get("type"), data=source.get("data"))
        # If one namespace refuses its copy, the others still get theirs. The kit reports the error and retries.
        with suppress(ApiError):
            ctx.apply(copy, recreate="delete-dependents")  # a Secret's type cannot be changed in place
            ctx.status.copies += 1
    ctx.condition("NameFree", not taken, f"another Secret has this name in {', '.join(taken)}" if taken else "")


if __name__ == "__main__":
    operator.main()
