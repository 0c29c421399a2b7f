"""Operators whose spec describes a StatefulSet's claim template, which cannot be changed in place."""

from kubernetes.utils import parse_quantity

from kit import PermanentError
from kit.kinds import PERSISTENT_VOLUME_CLAIM as CLAIM
from kit.kinds import STATEFUL_SET
from tests.known_bugs.claims import ClaimOwner, servers_with_claims
from tests.known_bugs.shared import NAME, KnownBug, WaitingError, custom_kind, definition, group, sample_of


def claim_template(servers):
    return servers["spec"]["volumeClaimTemplates"][0]


def size_of(claim):
    return claim["spec"]["resources"]["requests"]["storage"]


def has_other_size(claim, size):
    return parse_quantity(size_of(claim)) != parse_quantity(size)


class GrowingBroker(ClaimOwner):
    """It grows the claims, and replaces the StatefulSet while its Pods keep running."""

    kind = custom_kind("sizes", "RabbitmqCluster")

    def reconcile(self, cluster, status):
        wanted, servers = cluster["spec"]["persistence"]["storage"], self.child(STATEFUL_SET, cluster)
        if servers and servers.deleting:
            raise WaitingError("the StatefulSet is being replaced")
        size = self.possible_size(cluster, servers, wanted)
        outdated = servers if servers and has_other_size(claim_template(servers), size) else None
        self.resize(cluster, outdated, size)
        if outdated:
            raise WaitingError("the StatefulSet is being replaced")
        ready = self.roll_out(cluster, servers_with_claims(cluster, size=size))
        if size != wanted:
            raise PermanentError(f"spec.persistence.storage cannot shrink from {size} to {wanted}")
        return ready

    def possible_size(self, cluster, servers, wanted):
        existing = self.claims_in_use(cluster) + ([claim_template(servers)] if servers else [])
        return max([wanted, *map(size_of, existing)], key=parse_quantity)

    def resize(self, cluster, outdated, size):
        self.resize_claims(cluster, size)
        if outdated:
            self.client.delete(outdated, propagation="Orphan")

    def resize_claims(self, cluster, size):
        for claim in self.claims_in_use(cluster):
            if has_other_size(claim, size) and claim.get("status", {}).get("phase") == "Bound":
                unchanged = {"resourceVersion": claim.resource_version}
                self.client.patch(
                    claim, {"metadata": unchanged, "spec": {"resources": {"requests": {"storage": size}}}}
                )

    def claims_in_use(self, cluster):
        return [claim for claim in self.labelled(CLAIM, cluster) if not claim.deleting]


class BrokerThatGoesByTheTemplate(GrowingBroker):
    def resize(self, cluster, outdated, size):
        if outdated:
            self.client.delete(outdated, propagation="Orphan")
            self.resize_claims(cluster, size)


class BrokerThatAlsoShrinks(GrowingBroker):
    def possible_size(self, cluster, servers, wanted):
        return wanted

    def resize(self, cluster, outdated, size):
        if outdated:
            self.client.delete(outdated, propagation="Orphan")
        self.resize_claims(cluster, size)


class BrokerWithAStorageClass(ClaimOwner):
    kind = custom_kind("classes", "RabbitmqCluster")

    def reconcile(self, cluster, status):
        wanted = cluster["spec"].get("persistence", {}).get("storageClassName")
        servers = self.child(STATEFUL_SET, cluster)
        in_use = claim_template(servers)["spec"].get("storageClassName") if servers else wanted
        ready = self.roll_out(cluster, servers_with_claims(cluster, storage_class=in_use))
        if in_use != wanted:
            self.turn_down(in_use or "the default")
        return ready

    def turn_down(self, in_use):
        raise PermanentError(f"spec.persistence.storageClassName cannot change, because the claims use {in_use}")


class BrokerThatKeepsQuiet(BrokerWithAStorageClass):
    def turn_down(self, in_use):
        pass


_SIZE = {"type": "string", "pattern": "^[1-9][0-9]{0,3}(Mi|Gi|Ti)$", "default": "10Gi"}
_GROWING = {
    "tool": "Sieve",
    "project": "rabbitmq/cluster-operator",
    "crd": definition(GrowingBroker.kind, persistence=group(storage=_SIZE) | {"default": {}}),
    "sample": sample_of(GrowingBroker.kind, "rabbitmq:3.9", persistence={"storage": "10Gi"}),
    "fixed": GrowingBroker.build,
}
BUGS = [
    KnownBug(
        name="half-done-resize",
        issue="https://github.com/rabbitmq/cluster-operator/issues/782",
        description="After a crash between deleting the StatefulSet and growing its claims, the claims never grow.",
        buggy=BrokerThatGoesByTheTemplate.build,
        **_GROWING,
    ),
    KnownBug(
        name="resize-to-a-smaller-size",
        issue="https://github.com/rabbitmq/cluster-operator/issues/653",
        description="A smaller size makes the operator delete the StatefulSet and try to shrink its claims (here the "
        "user sets that size, upstream it came from an API server that is behind).",
        buggy=BrokerThatAlsoShrinks.build,
        **_GROWING,
    ),
    KnownBug(
        name="storage-class-ignored",
        tool="Acto",
        project="rabbitmq/cluster-operator",
        issue="https://github.com/rabbitmq/cluster-operator/issues/992",
        description="A change of the storage class is neither made nor turned down.",
        crd=definition(BrokerWithAStorageClass.kind, persistence=group(storageClassName=NAME)),
        sample=sample_of(BrokerWithAStorageClass.kind, "rabbitmq:3.9"),
        buggy=BrokerThatKeepsQuiet.build,
        fixed=BrokerWithAStorageClass.build,
    ),
]
