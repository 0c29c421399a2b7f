"""Operators whose scale-down takes several syncs."""

from kit.kinds import POD, STATEFUL_SET
from tests.known_bugs.claims import ClaimSweeper, servers_with_claims
from tests.known_bugs.shared import (
    STRING,
    ClusterHandler,
    KnownBug,
    WaitingError,
    custom_kind,
    definition,
    group,
    sample_of,
    servers_of,
)


class Rack(ClaimSweeper):
    """It records each phase of a scale-down in its status."""

    kind = custom_kind("decommissioning", "CassandraCluster")

    def reconcile(self, cluster, status):
        servers, operation = self.child(STATEFUL_SET, cluster), status.get("decommission")
        if not operation and servers and cluster["spec"]["replicas"] < servers["spec"]["replicas"]:
            status["decommission"] = {"phase": "Ongoing", "pod": f"{cluster.name}-{servers['spec']['replicas'] - 1}"}
            raise WaitingError("a node is being decommissioned")
        if operation and operation["phase"] == "Ongoing":
            pod = self.leaving_pod(cluster, operation["pod"])
            self.apply(cluster, servers_with_claims(cluster))
            status["decommission"] = operation | {"phase": "Finalizing"}
            raise WaitingError(f"{pod.name} is stopping" if pod else "the node has stopped")
        ready = super().reconcile(cluster, status)
        status.pop("decommission", None)
        return ready

    def leaving_pod(self, cluster, name):
        return self.fetch(POD, cluster, name)


class RackThatNeedsTheLeavingPod(Rack):
    def leaving_pod(self, cluster, name):
        return self.client.get(POD, name, namespace=cluster.namespace)


class FakeRings:
    """Cassandra's own record of the nodes in each cluster. A node that has left serves no data."""

    def __init__(self):
        self.rings = {}

    def nodes(self, ring):
        return dict(self.rings.get(ring, {}))

    def join(self, ring, node):
        self.rings.setdefault(ring, {}).setdefault(node, "Normal")

    def decommission(self, ring, node):
        self.rings[ring][node] = "Left"

    def remove(self, ring, node):
        self.rings[ring].pop(node, None)

    def drop(self, ring):
        self.rings.pop(ring, None)

    def state(self):
        return self.rings


class RingKeeper(ClusterHandler):
    """It decommissions a node in one sync, and removes the node's Pod in the next."""

    kind = custom_kind("decommissioning", "CassandraDataCenter")
    follows = (POD,)

    def reconcile(self, cluster, status):
        wanted, nodes = cluster["spec"]["replicas"], self.outside.nodes(cluster.key)
        last = f"{cluster.name}-{len(nodes) - 1}"
        if nodes.get(last) == "Left" and self.finishes_scale_down(wanted, len(nodes)):
            self.apply(cluster, servers_of(cluster, replicas=len(nodes) - 1))
            if not self.fetch(POD, cluster, last):
                self.outside.remove(cluster.key, last)
            raise WaitingError(f"{last} is stopping")
        if "Left" in nodes.values():
            self.apply(cluster, servers_of(cluster, replicas=len(nodes)))
            return False
        if wanted < len(nodes):
            self.outside.decommission(cluster.key, self.node_to_decommission(cluster, last))
            raise WaitingError("a node is being decommissioned")
        for ordinal in range(len(nodes), wanted):
            self.outside.join(cluster.key, f"{cluster.name}-{ordinal}")
        return self.roll_out(cluster, servers_of(cluster))

    def finishes_scale_down(self, wanted, present):
        """A node that has left cannot come back, so its Pod must go even if the spec has changed again."""
        return True

    def node_to_decommission(self, cluster, last):
        return last

    def clean_up(self, cluster):
        self.outside.drop(cluster.key)


class RingKeeperThatForgetsAScaleDown(RingKeeper):
    def finishes_scale_down(self, wanted, present):
        return wanted < present


class RingKeeperThatTakesTheLastListed(RingKeeper):
    def node_to_decommission(self, cluster, last):
        # A Go cache lists in no fixed order. The order of the latest changes stands in for that, so that runs repeat.
        pods = sorted(self.labelled(POD, cluster), key=lambda pod: int(pod.resource_version))
        return pods[-1].name if pods else last


_RING = {
    "tool": "Sieve",
    "project": "instaclustr/cassandra-operator",
    "crd": definition(RingKeeper.kind),
    "sample": sample_of(RingKeeper.kind, "cassandra:4.0"),
    "fixed": RingKeeper.build,
    "outside": FakeRings,
}
BUGS = [
    KnownBug(
        name="scale-down-phase-not-saved",
        tool="Sieve",
        project="Orange-OpenSource/casskop",
        issue="https://github.com/Orange-OpenSource/casskop/issues/370",
        description="After a crash between shrinking the StatefulSet and saving the next phase, every sync fails on "
        "the Pod that is gone.",
        crd=definition(Rack.kind, status={"decommission": group("phase", "pod", phase=STRING, pod=STRING)}),
        sample=sample_of(Rack.kind, "cassandra:4.0"),
        buggy=RackThatNeedsTheLeavingPod.build,
        fixed=Rack.build,
    ),
    KnownBug(
        name="scale-down-undone-halfway",
        issue="https://github.com/instaclustr/cassandra-operator/issues/410",
        description="If a scale-down is undone between two syncs, a node stays decommissioned for ever.",
        buggy=RingKeeperThatForgetsAScaleDown.build,
        **_RING,
    ),
    KnownBug(
        name="wrong-node-decommissioned",
        issue="https://github.com/instaclustr/cassandra-operator/issues/400",
        description="The operator decommissions the last Pod of an unsorted list, which may not be the Pod that the "
        "StatefulSet removes, and the scale-down never ends.",
        buggy=RingKeeperThatTakesTheLastListed.build,
        **_RING,
    ),
]
