"""Operators that delete the claims of their StatefulSet, after a scale-down or with the cluster."""

from contextlib import suppress

from kit.kinds import PERSISTENT_VOLUME_CLAIM as CLAIM
from kit.kinds import POD, STATEFUL_SET
from kit.runtime import ConflictError
from tests.known_bugs.shared import (
    CLUSTER,
    ClusterHandler,
    KnownBug,
    WaitingError,
    custom_kind,
    definition,
    is_rolled_out,
    ordinal_of,
    sample_of,
    servers_of,
)

CLUSTER_UID = "bugs.example/cluster-uid"


def servers_with_claims(cluster, *, size="1Gi", storage_class=None, replicas=None):
    servers = servers_of(cluster, replicas=replicas)
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    if storage_class:
        spec["storageClassName"] = storage_class
    labels = {CLUSTER: cluster.name, CLUSTER_UID: cluster.uid}
    servers["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data", "labels": labels}, "spec": spec}]
    servers["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    return servers


class ClaimOwner(ClusterHandler):
    """Its finalizer deletes the claims, once nothing is left that could make them again."""

    follows = (CLAIM, POD)

    def clean_up(self, cluster):
        for kind in (STATEFUL_SET, POD, CLAIM):
            remaining = self.client.list(kind, namespace=cluster.namespace, label_selector={CLUSTER: cluster.name})
            for each in remaining:
                if not each.deleting:
                    self.client.delete(each)
            if remaining:
                raise WaitingError(f"a {kind.name} is being deleted")


class ClaimSweeper(ClaimOwner):
    """It also deletes the claim of each member that a scale-down has removed."""

    def reconcile(self, cluster, status):
        ready = self.roll_out(cluster, servers_with_claims(cluster))
        self.sweep(cluster)
        return ready

    def sweep(self, cluster):
        for claim in self.labelled(CLAIM, cluster):
            if ordinal_of(claim) >= cluster["spec"]["replicas"] and not claim.deleting:
                if self.fetch(POD, cluster, claim.name.removeprefix("data-")):
                    raise WaitingError(f"the Pod of {claim.name} has not stopped yet")
                if self.is_current(cluster):
                    self.client.delete(claim)


class Datacenter(ClaimSweeper):
    kind = custom_kind("claims", "CassandraDataCenter")


class DatacenterThatMustSeeThePodStop(Datacenter):
    def sweep(self, cluster):
        for pod in self.labelled(POD, cluster):
            claim = self.caches[CLAIM].get(f"data-{pod.name}", namespace=pod.namespace)
            if pod.deleting and ordinal_of(pod) >= cluster["spec"]["replicas"] and claim and not claim.deleting:
                self.client.delete(claim)


class Ensemble(ClaimSweeper):
    kind = custom_kind("claims", "ZookeeperCluster")

    def reconcile(self, cluster, status):
        for claim in self.labelled(CLAIM, cluster):
            if claim.labels.get(CLUSTER_UID, cluster.uid) != cluster.uid and self.is_current(cluster):
                self.delete_earlier_claim(cluster, claim)
        return super().reconcile(cluster, status)

    def delete_earlier_claim(self, cluster, claim):
        """The claim is left over from a deleted cluster of the same name."""
        if not claim.deleting:
            with suppress(ConflictError):  # a new claim has taken its name
                self.client.delete(claim)


class EnsembleThatDeletesClaimsByName(Ensemble):
    def delete_earlier_claim(self, cluster, claim):
        if (found := self.fetch(CLAIM, cluster, claim.name)) and not found.deleting:
            self.client.delete(found)


class EnsembleThatTrustsAnOldCount(Ensemble):
    def sweep(self, cluster):
        servers, members = self.child(STATEFUL_SET, cluster), len(self.labelled(POD, cluster))
        for claim in self.labelled(CLAIM, cluster) if servers and is_rolled_out(servers) else ():
            if ordinal_of(claim) >= members and not claim.deleting:
                self.client.delete(claim)


class EnsembleThatGoesOnAfterItsFinalizer(Ensemble):
    def finalize(self, cluster):
        return super().finalize(cluster) or self.reconcile_and_report(cluster)


_ZOOKEEPER = {
    "tool": "Sieve",
    "project": "pravega/zookeeper-operator",
    "crd": definition(Ensemble.kind),
    "sample": sample_of(Ensemble.kind, "zookeeper:3.8"),
    "fixed": Ensemble.build,
}
BUGS = [
    KnownBug(
        name="missed-pod-deletion",
        tool="Sieve",
        project="instaclustr/cassandra-operator",
        issue="https://github.com/instaclustr/cassandra-operator/issues/398",
        description="After a scale-down, a claim stays for ever unless the operator saw its Pod while that Pod was "
        "terminating.",
        crd=definition(Datacenter.kind),
        sample=sample_of(Datacenter.kind, "cassandra:4.0"),
        buggy=DatacenterThatMustSeeThePodStop.build,
        fixed=Datacenter.build,
    ),
    KnownBug(
        name="claims-deleted-by-name",
        issue="https://github.com/pravega/zookeeper-operator/issues/312",
        description="A stale view of a deleted cluster makes the operator delete the claims of a new cluster with the "
        "same name (here from a lagging cache of claims, upstream from an API server that is behind).",
        buggy=EnsembleThatDeletesClaimsByName.build,
        **_ZOOKEEPER,
    ),
    KnownBug(
        name="stale-member-count",
        issue="https://github.com/pravega/zookeeper-operator/issues/314",
        description="An old count of members makes the operator delete the claim of a member that was just added (here "
        "from a lagging cache of Pods, upstream from an API server that is behind).",
        buggy=EnsembleThatTrustsAnOldCount.build,
        **_ZOOKEEPER,
    ),
    KnownBug(
        name="children-after-the-finalizer",
        issue="https://github.com/pravega/zookeeper-operator/issues/410",
        description="The sync goes on after it has removed the finalizer, and creates children for a deleted cluster.",
        buggy=EnsembleThatGoesOnAfterItsFinalizer.build,
        **_ZOOKEEPER,
    ),
]
