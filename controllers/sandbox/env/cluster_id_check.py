"""Detects a wrong --local-cluster-id, which would otherwise make the controller delete every pool."""

from collections.abc import Callable

from controllers.sandbox.env.problems import Problem
from controllers.sandbox.env.spec import segments
from controllers.sandbox.fields import dig
from kit import Object


def cluster_problem(env: Object, cluster_id: str, owns_pools: Callable[[], bool]) -> Problem | None:
    """`owns_pools` is called only if the ID looks wrong, because it may have to decode a pool."""
    known = segments(env)
    if cluster_id not in known and (known or owns_pools()):
        listed = ", ".join(f'"{each}"' for each in known) or "none"
        return Problem(
            "LocalClusterNotFound",
            f'spec.clusters has no segment for the local cluster "{cluster_id}" (it has {listed}), '
            "so no pool is changed; check --local-cluster-id",
        )
    for entry in dig(env, "status", "clusters") or ():
        earlier = entry["clusterID"]
        if entry.get("isLocal") and earlier != cluster_id and earlier in known and owns_pools():
            return Problem(
                "ClusterIDChanged",
                f'the pools were made for the cluster "{earlier}" and the local cluster is now "{cluster_id}", '
                "so no pool is changed; check --local-cluster-id",
            )
    return None
