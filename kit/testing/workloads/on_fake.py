"""The stand-ins on a `FakeCluster`. They read its storage, and write to it without going through a request."""

import functools
from typing import cast

from kit.objects import Object
from kit.objects.codec import Json, decode, encode
from kit.runtime.facade import core_of
from kit.testing.fake import ownership
from kit.testing.fake.built_ins.admission import admitted
from kit.testing.fake.cluster import FakeCluster
from kit.testing.fake.decoding import decoded
from kit.testing.fake.kinds import Served, built_in_kind, namespace_kind
from kit.testing.fake.refusals import RefusedError
from kit.testing.fake.storage import Stored
from kit.testing.fake.writes import Writes, target_of
from kit.testing.workloads.changes import Change, Creation, Edit, Removal
from kit.testing.workloads.daemon_sets import sync_daemon_set
from kit.testing.workloads.deployments import sync_deployment
from kit.testing.workloads.jobs import sync_job
from kit.testing.workloads.kubelet import KUBELET
from kit.testing.workloads.replica_sets import sync_replica_set
from kit.testing.workloads.stand_ins import StandIn, StandIns
from kit.testing.workloads.stateful_sets import sync_stateful_set
from kit.testing.workloads.volumes import BINDER

_MANAGER = ownership.FieldManager("kube-controller-manager", "Update")
_BY_KIND = {
    "Deployment": StandIn("the Deployment controller", sync_deployment),
    "ReplicaSet": StandIn("the ReplicaSet controller", sync_replica_set),
    "StatefulSet": StandIn("the StatefulSet controller", sync_stateful_set),
    "DaemonSet": StandIn("the DaemonSet controller", sync_daemon_set),
    "Job": StandIn("the Job controller", sync_job),
    "PersistentVolumeClaim": BINDER,
    "Pod": KUBELET,
}
_READ = {
    *("apps/deployments", "apps/replicasets", "apps/statefulsets", "apps/daemonsets", "batch/jobs"),
    *("/persistentvolumeclaims", "/pods", "/configmaps", "/secrets", "storage.k8s.io/storageclasses"),
}
_MADE = {
    "ReplicaSet": "apps/v1/replicasets",
    "Pod": "v1/pods",
    "PersistentVolumeClaim": "v1/persistentvolumeclaims",
    "StorageClass": "storage.k8s.io/v1/storageclasses",
}
_PRIORITY_FIELDS = "priorityClassName", "priority", "preemptionPolicy"


class FakeStandIns(StandIns):
    """See `stand_ins` for its members."""

    def __init__(self, cluster: FakeCluster) -> None:
        super().__init__(_BY_KIND, cluster.clock, cluster.clock.time)
        self._server = core_of(cluster)
        self._storage = self._server.storage
        self._writes = Writes(self._storage, cluster.clock)
        self._made: set[str] = set()
        with self._server.lock:
            self._seen = self._storage.version
            for stored in self._storage.by_uid.values():
                if stored.served.place in _READ:
                    self.view.note(None, stored.obj)

    def step(self) -> str | None:
        if self._seen == self._storage.version and not self.view.queue and self._clock.time() < self._soonest:
            return None
        with self._server.lock:
            for revision in self._storage.since(self._seen):
                if revision.place in _READ:
                    old, new = revision.old, revision.new
                    self.view.note(old.obj if old else None, new.obj if new else None)
            self._seen = self._storage.version
            who = self._step()
            while who and self._server.collects_at_once and self._server.collector.step():
                pass
            return who

    def has_made(self, uid: str) -> bool:
        return uid in self._made

    def _write(self, change: Change) -> bool:
        version = self._storage.version
        if isinstance(change, Creation):
            self._create(change.obj)
        elif isinstance(change, Removal):
            self._writes.delete(target_of(self._storage.by_uid[change.obj.uid]), change.options or {})
        else:
            self._edit(change)
        return self._storage.version != version

    def _create(self, given: Object) -> None:
        """The object gets the server's defaults and what admission adds, but is not validated."""
        if (namespace := self._storage.get(namespace_kind(), given.namespace)) and namespace.obj.deleting:
            return
        served, serial = built_in_kind(_MADE[given["kind"]]), self.view.serial("uid")
        uid = f"{serial * 0x85EBCA6B % 2**32:08x}-0000-4000-9000-{serial + 2**44:012x}"
        metadata = given["metadata"] | {"uid": uid, "creationTimestamp": self.view.stamp()}
        if served.counts_generations:
            metadata["generation"] = 1
        obj = Object(_with_defaults(served, encode({**given, "metadata": {}})), metadata=metadata)
        try:
            obj.update(admitted(obj, None, self._storage))
        except RefusedError:  # a Pod's PriorityClass is missing, and the Pod gets the default priority
            spec = {name: value for name, value in obj["spec"].items() if name not in _PRIORITY_FIELDS}
            added = admitted(obj | {"spec": spec}, None, self._storage)
            obj.update(added, spec=obj["spec"] | added["spec"])
        self._made.add(uid)
        self._storage.put(Stored(served, obj, ownership.after_write({}, _MANAGER, {}, given, served.schema, None)))

    def _edit(self, edit: Edit) -> None:
        stored, new = self._storage.by_uid[edit.obj.uid], Object(edit.obj)
        if edit.metadata:
            new["metadata"] = _replaced(new["metadata"], edit.metadata)
        if edit.spec:
            new["spec"] = _replaced(new.get("spec") or {}, edit.spec)
            if new["kind"] == "ReplicaSet":  # binding a Pod or a claim raises no generation
                new["metadata"] = new["metadata"] | {"generation": new.generation + 1}
        if edit.status is not None:
            new["status"] = edit.status
        self._storage.put(Stored(stored.served, new, stored.owners))


def stand_ins_of(cluster: FakeCluster) -> FakeStandIns | None:
    """The cluster's stand-ins, or `None` while they are off."""
    return cast(FakeStandIns | None, core_of(cluster).stand_ins)


def run_stand_ins(cluster: FakeCluster) -> FakeStandIns:
    """Turn the cluster's stand-ins on, unless they are on already."""
    core_of(cluster).stand_ins = stand_ins = stand_ins_of(cluster) or FakeStandIns(cluster)
    return stand_ins


@functools.lru_cache(1024)
def _with_defaults(served: Served, content: bytes) -> Json:
    """Stored objects are never edited, so those with equal content can share it."""
    return decoded(decode(content), served)


def _replaced(fields: Json, changes: Json) -> Json:
    return {name: value for name, value in (fields | changes).items() if name not in changes or value not in (None, [])}
