"""What the re-created operators have in common: their schemas, their children, and the frame of a sync."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass

from kit import ControllerHandler, ControllerKit, Kind, Object, PermanentError, Result, Watch
from kit.kinds import SERVICE, STATEFUL_SET
from kit.objects import is_owned_by, set_condition
from kit.runtime import ApiError, NotFoundError

CLUSTER = "bugs.example/cluster"
FINALIZER = "bugs.example/clean-up"
POLL_SECONDS = 2


@dataclass(frozen=True)
class KnownBug:
    """A bug of a real operator, re-created small. `buggy` and `fixed` are what `Simulation` takes as `build`."""

    name: str
    tool: str
    project: str
    issue: str
    description: str
    crd: dict
    sample: Object
    buggy: Callable
    fixed: Callable
    outside: type | None = None


def integer(minimum, maximum, **more):
    return {"type": "integer", "format": "int32", "minimum": minimum, "maximum": maximum, **more}


def group(*required, **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


STRING = {"type": "string"}
STRING_MAP = {"type": "object", "additionalProperties": STRING}
IMAGE = {"type": "string", "minLength": 1}
NAME = {"type": "string", "maxLength": 63, "pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"}
HOST = {"type": "string", "maxLength": 63, "pattern": r"^[a-z]([-a-z0-9]*[a-z0-9])?(\.[a-z]([-a-z0-9]*[a-z0-9])?)*$"}
COMMON_FIELDS = {
    "replicas": integer(1, 7, default=1),
    "image": IMAGE,
    "logLevel": {"type": "string", "enum": ["debug", "info", "error"], "default": "info"},
}
CONDITIONS = {
    "type": "array",
    "x-kubernetes-list-type": "map",
    "x-kubernetes-list-map-keys": ["type"],
    "items": group(
        "type",
        "status",
        type=STRING,
        status=STRING,
        reason=STRING,
        message=STRING,
        lastTransitionTime={"type": "string", "format": "date-time"},
        observedGeneration={"type": "integer", "format": "int64"},
    ),
}


def definition(kind, status=None, **fields):
    """A CRD whose spec has `replicas`, `image`, `logLevel` and these fields."""
    plural = kind.name.lower() + "s"
    schema = group(
        "spec", spec=group("image", **COMMON_FIELDS | fields), status=group(conditions=CONDITIONS, **status or {})
    )
    version = {"name": kind.version, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{kind.group}"},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": plural, "singular": kind.name.lower()},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


def api_version(topic):
    """Several bugs come from one project. Each schema has its own API group, so that one cluster can serve them all."""
    return f"{topic}.bugs.example/v1"


def custom_kind(topic, name):
    return Kind(api_version(topic), name)


def sample_of(kind, image, **spec):
    return kind.new("demo", namespace="default", spec={"replicas": 2, "image": image} | spec)


def digest(data):
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def pod_template(name, image, *, env=None, volumes=None, annotations=None):
    """`volumes` maps the name of each volume to its source. They are mounted under /etc."""
    container = {"name": "server", "image": image}
    template = {"metadata": {"labels": {CLUSTER: name}}, "spec": {"containers": [container]}}
    if env:
        container["env"] = [{"name": key, "value": value} for key, value in env.items()]
    if volumes:
        container["volumeMounts"] = [{"name": key, "mountPath": f"/etc/{key}"} for key in volumes]
        template["spec"]["volumes"] = [{"name": key} | source for key, source in volumes.items()]
    if annotations:
        template["metadata"]["annotations"] = annotations
    return template


def stateful_set(name, replicas, template):
    spec = {"serviceName": name, "replicas": replicas, "selector": {"matchLabels": {CLUSTER: name}}}
    return STATEFUL_SET.new(name, metadata={"labels": {CLUSTER: name}}, spec=spec | {"template": template})


def servers_of(cluster, *, replicas=None, **options):
    """The StatefulSet for the fields that all these CRDs have. The options are those of `pod_template`."""
    spec = cluster["spec"]
    template = pod_template(cluster.name, spec["image"], env={"LOG_LEVEL": spec["logLevel"]}, **options)
    return stateful_set(cluster.name, spec["replicas"] if replicas is None else replicas, template)


def service(name, port, *, annotations=None, **spec):
    return SERVICE.new(
        name,
        metadata={"annotations": annotations} if annotations else {},
        spec={"selector": {CLUSTER: name}, "ports": [{"name": "client", "port": port}]} | spec,
    )


def is_rolled_out(servers):
    status = servers.get("status", {})
    counts = {status.get(name, 0) for name in ("replicas", "readyReplicas", "updatedReplicas")}
    return status.get("observedGeneration") == servers.generation and counts == {servers["spec"]["replicas"]}


def ordinal_of(obj):
    return int(obj.name.rpartition("-")[2])


class WaitingError(Exception):
    """Ends a sync that has to wait. The object is not ready, and is synced again soon."""


class ClusterHandler(ControllerHandler):
    """A subclass writes `reconcile`, and also `clean_up` if it needs a finalizer."""

    agent_name = "cluster-operator"
    owns = (STATEFUL_SET,)
    follows = ()  # the kinds that the StatefulSet controller makes, which are matched to a cluster by their label
    clean_up = None

    def __init__(self, informers, outside=None):
        self.client, self.outside = informers.client, outside
        self.caches = {kind: informers.informer(kind) for kind in (*self.owns, *self.follows)}

    @classmethod
    def build(cls, informers, outside=None):
        return ControllerKit(cls(informers, outside), informers.client, informers.informer(cls.kind), cls.owns)

    def watches(self):
        def cluster_of(obj):
            return (obj.namespace, obj.labels[CLUSTER]) if CLUSTER in obj.labels else None

        return [Watch(kind, cluster_of) for kind in self.follows]

    def reconcile(self, cluster, status):
        """Returns whether the cluster is ready. The edits that it makes to `status` are written afterwards."""
        raise NotImplementedError

    def sync(self, cluster):
        if cluster.deleting:
            return self.finalize(cluster)
        if self.clean_up:
            self.client.add_finalizer(cluster, FINALIZER)
        return self.reconcile_and_report(cluster)

    def finalize(self, cluster):
        if FINALIZER in cluster.metadata.get("finalizers", ()) and self.is_current(cluster):
            try:
                self.clean_up(cluster)
            except WaitingError:
                return Result(requeue_after=POLL_SECONDS)
            self.client.remove_finalizer(cluster, FINALIZER)
        return None

    def reconcile_and_report(self, cluster):
        status = {name: value for name, value in cluster.get("status", {}).items() if name != "conditions"}
        try:
            ready = self.reconcile(cluster, status)
        except WaitingError as waiting:
            self.report(cluster, status, False, "Waiting", str(waiting))
            return Result(requeue_after=POLL_SECONDS)
        except (PermanentError, ApiError) as error:
            if isinstance(error, PermanentError) or error.permanent:
                self.report(cluster, status, False, "Refused", str(error))
            raise
        self.report(cluster, status, ready, "Running" if ready else "RollingOut")
        return None

    def report(self, cluster, status, ready, reason, message=""):
        status, now = dict(status), self.client.clock.time()
        set_condition(status, "Ready", ready, reason, message, generation=cluster.generation, now=now)
        self.client.apply_status(cluster, status)

    def apply(self, cluster, child, **options):
        return self.client.apply(child, owner=cluster, **options).object

    def roll_out(self, cluster, servers):
        return is_rolled_out(self.apply(cluster, servers))

    def child(self, kind, cluster, name=None):
        """The cluster's own child of that name, from the cache."""
        found = self.caches[kind].get(name or cluster.name, namespace=cluster.namespace)
        return found if found and is_owned_by(found, cluster) else None

    def labelled(self, kind, cluster):
        return self.caches[kind].list(namespace=cluster.namespace, label_selector={CLUSTER: cluster.name})

    def prune(self, kind, cluster, name=None):
        if (found := self.child(kind, cluster, name)) and not found.deleting and self.is_current(cluster):
            self.client.delete(found)

    def fetch(self, kind, cluster, name):
        """Asks the API server, and not a cache."""
        try:
            return self.client.get(kind, name, namespace=cluster.namespace)
        except NotFoundError:
            return None

    def is_current(self, cluster):
        """Whether the API server still has this spec. If it does not, another sync will follow."""
        live = self.fetch(self.kind, cluster, cluster.name)
        return live is not None and (live.uid, live.generation) == (cluster.uid, cluster.generation)
