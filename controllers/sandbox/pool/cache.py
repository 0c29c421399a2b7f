"""The cache of Pods, which the pool controller and the autoscaler share."""

from typing import Any

from controllers.sandbox.pool.marks import POOL_LABEL
from controllers.sandbox.pool.pods import cached_part
from kit import Context, Object
from kit.kinds import POD
from kit.objects import is_owned_by, label_problem
from kit.operator import Reads

POOLED_PODS = Reads(POD, label_selector=POOL_LABEL, transform=cached_part)


def pods_of(ctx: Context[Any, Any], pool: Object) -> list[Object]:
    """Return the pool's Pods. The label alone proves nothing, because anyone can put it on a Pod."""
    if label_problem(POOL_LABEL, pool.name):
        return []
    return [pod for pod in ctx.list(POD, label_selector={POOL_LABEL: pool.name}) if is_owned_by(pod, pool)]
