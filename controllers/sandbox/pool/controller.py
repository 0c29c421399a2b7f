"""Declares the operator that `--run-pools` adds: one controller for each pool's Pods, and the autoscaler."""

from typing import Any

from controllers.sandbox.kinds import API_VERSION, ENV, POOL, crds
from controllers.sandbox.pool.autoscaler import autoscale
from controllers.sandbox.pool.cache import POOLED_PODS
from controllers.sandbox.pool.marks import POOL_FINALIZER
from controllers.sandbox.pool.pod_sync import PodSync
from controllers.sandbox.pool.spec import PodRecipe
from controllers.sandbox.pool.status import PoolContext
from controllers.sandbox.settings import DEFAULT_CLUSTER_ID
from controllers.sandbox.types import PodReport
from kit import Context, CustomResource, Operator
from kit.kinds import POD
from kit.objects import Access

OPERATOR_NAME = "sandbox-pool-controller"

_POD_RIGHTS = [
    Access(POD, "get", "create", "patch", "delete"),
    Access(POOL, "update", subresource="finalizers"),  # a Pod's owner reference blocks the pool's deletion
]


def pool_operator(*, local_cluster_id: str = DEFAULT_CLUSTER_ID) -> Operator[Any]:
    """Build the operator that `--run-pools` adds. It runs each pool's Pods, and scales pools by their use."""
    [crd] = [each for each in crds() if each["spec"]["names"]["kind"] == POOL.name]
    pool = CustomResource(API_VERSION, POOL.name, spec=PodRecipe, status=PodReport, crd=crd)
    operator: Operator[Any] = Operator(OPERATOR_NAME)

    @operator.controller(pool, reads=[POOLED_PODS], access=_POD_RIGHTS, finalizer_name=POOL_FINALIZER)
    def run_pods(ctx: PoolContext) -> None:
        PodSync(ctx).reconcile()

    @run_pods.finalizer
    def delete_pods(ctx: PoolContext) -> None:
        if "orphan" not in ctx.obj.metadata["finalizers"]:  # as after `kubectl delete --cascade=orphan`
            ctx.require("PodsDeleted", PodSync(ctx).delete_all(), "the pool's Pods are being deleted")

    @operator.controller(ENV, reads=[POOL, POOLED_PODS])
    def scale_pools(ctx: Context[Any]) -> None:
        autoscale(ctx, local_cluster_id)

    return operator
