"""Workloads on a real API server: the real controllers, with stand-ins for the kubelet and for volume binding."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from kit import kinds
from kit.client import Client
from kit.objects import Kind, Object
from kit.runtime import AlreadyExistsError, ApiError, Clock, ConflictError, NotFoundError
from kit.runtime.facade import core_of
from kit.testing.accounts import is_allowed
from kit.testing.control_plane import ControlPlane
from kit.testing.real_namespaces import remove
from kit.testing.waiting import wait_for
from kit.testing.workloads.catching_up import has_caught_up
from kit.testing.workloads.changes import Change, Edit, Removal
from kit.testing.workloads.kubelet import KUBELET
from kit.testing.workloads.real_controllers import ACCOUNT, permit, use_controllers
from kit.testing.workloads.stand_ins import StandIns
from kit.testing.workloads.volumes import BINDER

log = logging.getLogger(__name__)

# They are listed in this order, so that a Pod is never seen in an older state than the status that counts it.
WORKLOAD_KINDS = (
    *(kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.STATEFUL_SET, kinds.DAEMON_SET, kinds.JOB),
    *(kinds.POD, kinds.PERSISTENT_VOLUME_CLAIM),
)
PATIENCE = 20  # seconds without any change, after which a controller counts as unable to go on
_MANAGER = "stand-in"


class RealStandIns(StandIns):
    """It acts in `namespaces`, a list that may grow. An empty name stands for all. Call `close` at the end."""

    def __init__(self, plane: ControlPlane, admin: Client, namespaces: Sequence[str], clock: Clock) -> None:
        # The real controllers compare the times in a Pod's status with the real time.
        super().__init__({"Pod": KUBELET, "PersistentVolumeClaim": BINDER}, clock, time.time)
        self.changes = 0  # how many changes of objects it has seen
        self._plane = plane
        self._admin = admin
        self._namespaces = namespaces
        self._given_up: set[tuple[str, str]] = set()  # UIDs and resource versions
        with ExitStack() as clean_up:
            use_controllers(plane, admin, clean_up)
            for name in namespaces:
                self.admit(name)
            self._clean_up = clean_up.pop_all()

    def admit(self, namespace: str) -> None:
        """Let the real controllers write in this namespace."""
        try:
            self._admin.apply(permit(namespace), field_manager=_MANAGER)
        except ApiError as error:
            if error.status not in (403, 404):  # the namespace is being deleted, or is gone
                raise
        else:
            wait_for(lambda: is_allowed(self._admin, ACCOUNT, "create", "", "pods", namespace), "a new RoleBinding")

    def step(self) -> str | None:
        self._refresh()
        try:
            return self._step()
        except ApiError:
            queue = self.view.queue  # a write that keeps being refused must not hold up the other objects
            first = next(iter(queue))
            queue[first] = queue.pop(first)
            raise

    def wait_for_controllers(self) -> None:
        """Return when the real controllers have caught up, or as soon as something has changed."""
        seen = self.changes

        def has_news() -> bool:
            core_of(self._plane).check_alive()
            self._refresh()
            return self.changes != seen

        if not (behind := self._behind()):
            return
        try:
            wait_for(has_news, timeout=PATIENCE)
        except TimeoutError:
            self._given_up |= {(each.uid, each.resource_version) for each in behind}
            names = ", ".join(map(str, behind))
            log.warning("the real controllers have made no progress on %s for %d s; see its Events", names, PATIENCE)

    def close(self) -> None:
        """Stop the controllers, unless others use them too, and remove the workloads, Pods and claims."""
        self._clean_up.close()
        for name in self._namespaces:
            self._admin.delete(permit(name))
        wait_for(self._try_to_remove_all, "the workloads to be removed")

    def _try_to_remove_all(self) -> bool:
        left = self._list(*WORKLOAD_KINDS, kinds.CONTROLLER_REVISION)
        for obj in left.values():
            remove(self._admin, obj)
        return not left

    def _behind(self) -> list[Object]:
        self.view.begin("")
        awaited = (
            each for each in self.view.by_uid.values() if (each.uid, each.resource_version) not in self._given_up
        )
        return [each for each in awaited if not has_caught_up(self.view, each)]

    def _list(self, *wanted: Kind) -> dict[str, Object]:
        lists = (self._admin.list(kind, namespace=name or None) for kind in wanted for name in self._namespaces)
        return {obj.uid: obj for each in lists for obj in each}

    def _refresh(self) -> None:
        live, known = self._list(*WORKLOAD_KINDS, kinds.CONFIG_MAP, kinds.SECRET), self.view.by_uid
        live |= {each.uid: each for each in self._admin.list(kinds.STORAGE_CLASS)}
        for uid in [each for each in known if each not in live]:
            self.view.note(known[uid], None)
            self.changes += 1
        for uid, obj in live.items():
            if uid not in known or known[uid].resource_version != obj.resource_version:
                self.view.note(known.get(uid), obj)
                self.changes += 1

    def _write(self, change: Change) -> bool:
        # An object that has been changed or deleted in the meantime is synced again after the next list.
        with suppress(ConflictError, NotFoundError):
            if isinstance(change, Removal):
                return self._admin.delete(change.obj, grace_period=(change.options or {})["gracePeriodSeconds"])
            if isinstance(change, Edit):
                return self._edit(change).resource_version != change.obj.resource_version
            with suppress(AlreadyExistsError):
                self._admin.create(change.obj, field_manager=_MANAGER)
            return True
        return False

    def _edit(self, edit: Edit) -> Object:
        obj = edit.obj
        if edit.spec and obj.kind == kinds.POD:
            target = {"kind": "Node", "name": edit.spec["nodeName"]}
            binding = Kind("v1", "Binding").new(obj.name, metadata={"uid": obj.uid}, target=target)
            self._admin.request("POST", f"/api/v1/namespaces/{obj.namespace}/pods/{obj.name}/binding", body=binding)
        elif edit.spec:
            self._admin.update(obj | {"spec": obj["spec"] | edit.spec}, field_manager=_MANAGER)
        # With no resource version, only the UID has to match.
        metadata = {name: value for name, value in obj.metadata.items() if name != "resourceVersion"}
        return self._admin.update_status(obj | {"metadata": metadata, "status": edit.status}, field_manager=_MANAGER)
