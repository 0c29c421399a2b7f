"""Operators that write their servers' configuration into a ConfigMap."""

import re

from events import Event
from kit import PermanentError, TransientError
from kit.kinds import CONFIG_MAP, POD, STATEFUL_SET
from kit.objects import find_condition
from tests.known_bugs.shared import (
    STRING,
    ClusterHandler,
    KnownBug,
    custom_kind,
    definition,
    digest,
    group,
    integer,
    sample_of,
    servers_of,
)

CONFIG_DIGEST = "bugs.example/config-digest"


def config_volume(cluster):
    return {"config": {"configMap": {"name": cluster.name}}}


class Nifi(ClusterHandler):
    """It runs its nodes as bare Pods, which read their configuration only when they start."""

    kind = custom_kind("configuration", "NifiCluster")
    owns = (CONFIG_MAP, POD)

    def reconcile(self, cluster, status):
        data = {"nifi.properties": cluster["spec"].get("nifiProperties", "")}
        outcome = self.client.apply(CONFIG_MAP.new(cluster.name, data=data), owner=cluster)
        annotations = self.track_config(cluster, status, outcome)
        template = servers_of(cluster, volumes=config_volume(cluster), annotations=annotations)["spec"]["template"]
        names = [f"{cluster.name}-{ordinal}" for ordinal in range(cluster["spec"]["replicas"])]
        ready = [self.run_node(cluster, status, POD.new(name, **template)) for name in names]
        for pod in self.caches[POD].owned_by(cluster):
            if pod.name not in names:
                self.prune(POD, cluster, pod.name)
        status["configState"] = "InSync"
        return all(ready)

    def run_node(self, cluster, status, wanted):
        pod = self.apply(cluster, wanted, create_only=True)
        if pod.deleting:
            return False
        has, wants = (each["spec"]["containers"][0] for each in (pod, wanted))
        if any(has.get(name) != wants[name] for name in ("image", "env")) or self.has_old_config(pod, wanted, status):
            self.client.delete(pod)
            return False
        condition = find_condition(self.apply(cluster, wanted).get("status"), "Ready")
        return condition is not None and condition["status"] == "True"

    def track_config(self, cluster, status, outcome):
        """Returns the annotations for the Pods."""
        return {CONFIG_DIGEST: digest(outcome.object.get("data", {}).get("nifi.properties", ""))}

    def has_old_config(self, pod, wanted, status):
        return pod.annotations.get(CONFIG_DIGEST) != wanted.annotations[CONFIG_DIGEST]


class NifiThatRemembersInItsStatus(Nifi):
    def track_config(self, cluster, status, outcome):
        if outcome.operation == "updated":
            status["configState"] = "OutOfSync"
            self.report(cluster, status, False, "Restarting")

    def has_old_config(self, pod, wanted, status):
        return status.get("configState") == "OutOfSync"


class ConfiguredEnsemble(ClusterHandler):
    """Its servers copy the mounted file when they start, and never read it again."""

    kind = custom_kind("configuration", "ZookeeperCluster")
    owns = (STATEFUL_SET, CONFIG_MAP)

    def reconcile(self, cluster, status):
        data = {"zoo.cfg": "".join(f"{key}={value}\n" for key, value in sorted(cluster["spec"]["config"].items()))}
        self.apply(cluster, CONFIG_MAP.new(cluster.name, data=data))
        servers = servers_of(cluster, volumes=config_volume(cluster), annotations=self.pod_annotations(data))
        return self.roll_out(cluster, servers)

    def pod_annotations(self, data):
        return {CONFIG_DIGEST: digest(data)}


class EnsembleThatNeverRestarts(ConfiguredEnsemble):
    def pod_annotations(self, data):
        return None


def parse_compatibility(text):
    """`4.4` as a pair of numbers, or `None` for any other form."""
    found = re.fullmatch(r"([0-9]+)\.([0-9]+)", text)
    return (int(found[1]), int(found[2])) if found else None


class AutomatedMongo(ClusterHandler):
    """An agent in each Pod follows the mounted configuration, so a change needs no restart."""

    kind = custom_kind("configuration", "MongoDBCommunity")
    owns = (STATEFUL_SET, CONFIG_MAP)
    default_compatibility = "4.4"

    def reconcile(self, cluster, status):
        given, config = cluster["spec"].get("featureCompatibilityVersion"), self.child(CONFIG_MAP, cluster)
        if given:
            self.validate(given)
        elif stored := (config or {}).get("data", {}).get("compatibility"):
            previous = self.parse_stored(stored)
            if previous and previous > parse_compatibility(self.default_compatibility):
                self.recorder.record(cluster, Event("Normal", "CompatibilityLowered", f"it was {stored}"))
        self.apply(cluster, CONFIG_MAP.new(cluster.name, data={"compatibility": given or self.default_compatibility}))
        return self.roll_out(cluster, servers_of(cluster, volumes=config_volume(cluster)))

    def validate(self, given):
        if not parse_compatibility(given):
            raise PermanentError(f"spec.featureCompatibilityVersion must look like 4.4, not {given!r}")

    def parse_stored(self, stored):
        return parse_compatibility(stored)


class MongoThatStoresABadValue(AutomatedMongo):
    def validate(self, given):
        pass

    def parse_stored(self, stored):
        if not (previous := parse_compatibility(stored)):
            raise TransientError(f"the configuration cannot be built, because {stored!r} is not a version")
        return previous


_ZOO_CFG = group(tickTime=integer(500, 10000, default=2000), commitLogCount=integer(1, 10000, default=500))
BUGS = [
    KnownBug(
        name="restart-forgotten-in-a-crash",
        tool="Sieve",
        project="Orange-OpenSource/nifikop",
        issue="https://github.com/Orange-OpenSource/nifikop/issues/130",
        description="After a crash between updating the ConfigMap and noting that in the status, the Pods are never "
        "restarted.",
        crd=definition(Nifi.kind, status={"configState": STRING}, nifiProperties=STRING),
        sample=sample_of(Nifi.kind, "nifi:1.12", nifiProperties="nifi.ui.banner.text=Demo"),
        buggy=NifiThatRemembersInItsStatus.build,
        fixed=Nifi.build,
    ),
    KnownBug(
        name="config-without-a-restart",
        tool="Acto",
        project="pravega/zookeeper-operator",
        issue="https://github.com/pravega/zookeeper-operator/issues/454",
        description="A new configuration reaches the mounted ConfigMap, but the Pods, which read it only when they "
        "start, are not restarted.",
        crd=definition(ConfiguredEnsemble.kind, config=_ZOO_CFG | {"default": {}}),
        sample=sample_of(ConfiguredEnsemble.kind, "zookeeper:3.8"),
        buggy=EnsembleThatNeverRestarts.build,
        fixed=ConfiguredEnsemble.build,
    ),
    KnownBug(
        name="bad-value-outlives-its-removal",
        tool="Acto",
        project="mongodb/mongodb-kubernetes-operator",
        issue="https://github.com/mongodb/mongodb-kubernetes-operator/issues/1072",
        description="An invalid version is stored unchecked, and once it is removed from the spec every sync fails on "
        "the stored copy.",
        crd=definition(AutomatedMongo.kind, featureCompatibilityVersion=STRING),
        sample=sample_of(AutomatedMongo.kind, "mongo:4.4"),
        buggy=MongoThatStoresABadValue.build,
        fixed=AutomatedMongo.build,
    ),
]
