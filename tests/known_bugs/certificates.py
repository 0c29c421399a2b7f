"""Operators that generate keys, and keep them in Secrets."""

import base64
import secrets

from kit.kinds import POD, SECRET, STATEFUL_SET
from tests.known_bugs.shared import (
    ClusterHandler,
    KnownBug,
    custom_kind,
    definition,
    group,
    is_rolled_out,
    sample_of,
    servers_of,
)


def new_key(name):
    return SECRET.new(name, data={"tls.key": base64.b64encode(secrets.token_hex(16).encode()).decode()})


class MongoWithTwoKeys(ClusterHandler):
    kind = custom_kind("certificates", "PerconaServerMongoDB")
    owns = (STATEFUL_SET, SECRET)

    def reconcile(self, cluster, status):
        names = {volume: f"{cluster.name}-{volume}" for volume in ("ssl", "ssl-internal")}
        if not self.has_keys(cluster, list(names.values())):
            for name in names.values():
                self.apply(cluster, new_key(name), create_only=True)
        volumes = {volume: {"secret": {"secretName": name, "optional": True}} for volume, name in names.items()}
        return self.roll_out(cluster, servers_of(cluster, volumes=volumes))

    def has_keys(self, cluster, names):
        return all(self.child(SECRET, cluster, name) for name in names)


class MongoThatChecksOneKey(MongoWithTwoKeys):
    def has_keys(self, cluster, names):
        return self.child(SECRET, cluster, names[0]) is not None


class Universe(ClusterHandler):
    """It has a key only while TLS is on."""

    kind = custom_kind("certificates", "YBCluster")
    owns = (STATEFUL_SET, SECRET)
    follows = (POD,)

    def reconcile(self, cluster, status):
        name, enabled = f"{cluster.name}-tls", cluster["spec"].get("tls", {}).get("enabled", False)
        volumes = {"tls": {"secret": {"secretName": name}}} if enabled else None
        servers = self.apply(cluster, servers_of(cluster, volumes=volumes))
        if self.needs_key(cluster, servers, enabled):
            self.apply(cluster, new_key(name), create_only=True)
        else:
            self.prune(SECRET, cluster, name)
        return is_rolled_out(servers)

    def needs_key(self, cluster, servers, enabled):
        return enabled


class UniverseThatTrustsOldPods(Universe):
    def needs_key(self, cluster, servers, enabled):
        if not is_rolled_out(servers):
            return enabled
        pods = self.labelled(POD, cluster)
        return any(volume["name"] == "tls" for pod in pods for volume in pod["spec"].get("volumes", ()))


BUGS = [
    KnownBug(
        name="second-secret-never-made",
        tool="Sieve",
        project="percona/percona-server-mongodb-operator",
        issue="https://jira.percona.com/browse/K8SPSMDB-578",
        description="The operator makes two Secrets but looks only for the first, so after a crash between the two the "
        "second is never made.",
        crd=definition(MongoWithTwoKeys.kind),
        sample=sample_of(MongoWithTwoKeys.kind, "mongo:4.4"),
        buggy=MongoThatChecksOneKey.build,
        fixed=MongoWithTwoKeys.build,
    ),
    KnownBug(
        name="stale-tls-setting",
        tool="Sieve",
        project="yugabyte/yugabyte-operator",
        issue="https://github.com/yugabyte/yugabyte-operator/issues/35",
        description="A stale view with TLS off makes the operator delete a key that is in use (here from a lagging "
        "cache of Pods, upstream from an API server that is behind).",
        crd=definition(Universe.kind, tls=group(enabled={"type": "boolean", "default": False})),
        sample=sample_of(Universe.kind, "yugabyte:2.14"),
        buggy=UniverseThatTrustsOldPods.build,
        fixed=Universe.build,
    ),
]
