"""Operators that create a child correctly, and then fail to carry some change of the spec over to it."""

from kit.kinds import INGRESS, SERVICE, STATEFUL_SET
from tests.known_bugs.shared import (
    HOST,
    NAME,
    STRING_MAP,
    ClusterHandler,
    KnownBug,
    custom_kind,
    definition,
    group,
    is_rolled_out,
    sample_of,
    servers_of,
    service,
)

DNS_NAME = "external-dns.alpha.kubernetes.io/hostname"


class ExposedBroker(ClusterHandler):
    kind = custom_kind("updates", "RabbitmqCluster")
    owns = (STATEFUL_SET, SERVICE)

    def reconcile(self, cluster, status):
        self.apply(cluster, service(cluster.name, 5672, annotations=self.service_annotations(cluster)))
        return self.roll_out(cluster, servers_of(cluster))

    def service_annotations(self, cluster):
        return cluster["spec"].get("service", {}).get("annotations", {})


class BrokerThatMergesAnnotations(ExposedBroker):
    def service_annotations(self, cluster):
        live = self.child(SERVICE, cluster)
        return dict(live.annotations if live else {}) | super().service_annotations(cluster)


class AnnotatedMongo(ClusterHandler):
    kind = custom_kind("updates", "PerconaServerMongoDB")

    def reconcile(self, cluster, status):
        return self.roll_out(cluster, servers_of(cluster, annotations=self.pod_annotations(cluster)))

    def pod_annotations(self, cluster):
        return cluster["spec"].get("annotations", {})


class MongoThatKeepsPodAnnotations(AnnotatedMongo):
    def pod_annotations(self, cluster):
        live = self.child(STATEFUL_SET, cluster)
        existing = live["spec"]["template"]["metadata"].get("annotations", {}) if live else {}
        return existing | super().pod_annotations(cluster)


class NamedEnsemble(ClusterHandler):
    kind = custom_kind("updates", "ZookeeperCluster")
    owns = (STATEFUL_SET, SERVICE)

    def reconcile(self, cluster, status):
        self.apply(cluster, service(cluster.name, 2181, annotations=self.dns_annotations(cluster), clusterIP="None"))
        return self.roll_out(cluster, servers_of(cluster))

    def dns_annotations(self, cluster):
        domain = cluster["spec"].get("domainName")
        return {DNS_NAME: f"{cluster.name}.{domain}."} if domain else {}


class EnsembleThatUpdatesOnlyTheServiceSpec(NamedEnsemble):
    def dns_annotations(self, cluster):
        live = self.child(SERVICE, cluster)
        return dict(live.annotations) if live else super().dns_annotations(cluster)


class Cockroach(ClusterHandler):
    kind = custom_kind("updates", "CrdbCluster")
    owns = (STATEFUL_SET, SERVICE, INGRESS)

    def reconcile(self, cluster, status):
        self.apply(cluster, service(cluster.name, 26257))
        if ingress := cluster["spec"].get("ingress"):
            backend = {"service": {"name": cluster.name, "port": {"name": "client"}}}
            paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]
            spec = {"rules": [{"host": ingress["host"], "http": {"paths": paths}}]}
            if secret := self.tls_secret(cluster):
                spec["tls"] = [{"hosts": [ingress["host"]], "secretName": secret}]
            self.apply(cluster, INGRESS.new(cluster.name, spec=spec))
        else:
            self.prune(INGRESS, cluster)
        return self.roll_out(cluster, servers_of(cluster))

    def tls_secret(self, cluster):
        return cluster["spec"]["ingress"].get("tls", {}).get("secretName")


class CockroachThatKeepsItsFirstSecret(Cockroach):
    def tls_secret(self, cluster):
        live, wanted = self.child(INGRESS, cluster), super().tls_secret(cluster)
        entries = live["spec"].get("tls") if live else None
        return entries[0].get("secretName") if wanted and entries else wanted


class PlacedDatacenter(ClusterHandler):
    kind = custom_kind("updates", "CassandraDatacenter")

    def reconcile(self, cluster, status):
        servers = servers_of(cluster)
        if labels := cluster["spec"].get("nodeAffinityLabels"):
            servers["spec"]["template"]["spec"]["nodeSelector"] = labels
        return self.roll_out(cluster, servers)


class DatacenterThatWaitsForHealth(PlacedDatacenter):
    def roll_out(self, cluster, servers):
        live = self.child(STATEFUL_SET, cluster)
        if live and not is_rolled_out(live):
            return False
        return super().roll_out(cluster, servers)


BUGS = [
    KnownBug(
        name="service-annotation-stays",
        tool="Acto",
        project="rabbitmq/cluster-operator",
        issue="https://github.com/rabbitmq/cluster-operator/issues/968",
        description="An annotation that is removed from the spec stays on the Service.",
        crd=definition(ExposedBroker.kind, service=group(annotations=STRING_MAP)),
        sample=sample_of(ExposedBroker.kind, "rabbitmq:3.9"),
        buggy=BrokerThatMergesAnnotations.build,
        fixed=ExposedBroker.build,
    ),
    KnownBug(
        name="pod-annotation-stays",
        tool="Acto",
        project="percona/percona-server-mongodb-operator",
        issue="https://jira.percona.com/browse/K8SPSMDB-696",
        description="An annotation that is removed from the spec stays in the Pod template.",
        crd=definition(AnnotatedMongo.kind, annotations=STRING_MAP),
        sample=sample_of(AnnotatedMongo.kind, "mongo:4.4"),
        buggy=MongoThatKeepsPodAnnotations.build,
        fixed=AnnotatedMongo.build,
    ),
    KnownBug(
        name="domain-only-at-creation",
        tool="Acto",
        project="pravega/zookeeper-operator",
        issue="https://github.com/pravega/zookeeper-operator/issues/474",
        description="The domain name reaches the Service's annotation only when the Service is created.",
        crd=definition(NamedEnsemble.kind, domainName=HOST),
        sample=sample_of(NamedEnsemble.kind, "zookeeper:3.8"),
        buggy=EnsembleThatUpdatesOnlyTheServiceSpec.build,
        fixed=NamedEnsemble.build,
    ),
    KnownBug(
        name="ingress-keeps-its-first-secret",
        tool="Acto",
        project="cockroachdb/cockroach-operator",
        issue="https://github.com/cockroachdb/cockroach-operator/issues/920",
        description="Once the Ingress has a TLS Secret, another Secret's name in the spec has no effect.",
        crd=definition(Cockroach.kind, ingress=group("host", host=HOST, tls=group("secretName", secretName=NAME))),
        sample=sample_of(Cockroach.kind, "cockroach:v21.2"),
        buggy=CockroachThatKeepsItsFirstSecret.build,
        fixed=Cockroach.build,
    ),
    KnownBug(
        name="no-update-while-unhealthy",
        tool="Acto",
        project="k8ssandra/cass-operator",
        issue="https://github.com/k8ssandra/cass-operator/issues/334",
        description="The operator waits for ready Pods before any update, so a change that breaks the Pods cannot be "
        "undone.",
        crd=definition(PlacedDatacenter.kind, nodeAffinityLabels=STRING_MAP),
        sample=sample_of(PlacedDatacenter.kind, "cassandra:4.0"),
        buggy=DatacenterThatWaitsForHealth.build,
        fixed=PlacedDatacenter.build,
    ),
]
