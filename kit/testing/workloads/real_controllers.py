"""The real workload controllers, in a kube-controller-manager of their own that runs only while someone needs it."""

from contextlib import ExitStack

from kit.client import Client
from kit.kinds import CLUSTER_ROLE, CLUSTER_ROLE_BINDING, NODE, ROLE_BINDING, SERVICE_ACCOUNT, STORAGE_CLASS
from kit.objects import Object
from kit.runtime.facade import core_of
from kit.testing.control_plane import CLAIM_PROTECTOR, ControlPlane, spawn_controller_manager
from kit.testing.real_namespaces import WORKLOAD_CONTROLLERS
from kit.testing.workloads.node import NODE_IP, NODE_LABELS, NODE_NAME
from kit.testing.workloads.volumes import PROVISIONER

_CONTROLLERS = (
    *(f"{each}-controller" for each in ("deployment", "replicaset", "statefulset", "daemonset", "job")),
    "ttl-after-finished-controller",
    CLAIM_PROTECTOR,
)
ACCOUNT = SERVICE_ACCOUNT.new(WORKLOAD_CONTROLLERS, namespace="kube-system")


def use_controllers(plane: ControlPlane, admin: Client, clean_up: ExitStack) -> None:
    """Keep the controllers, the Node and the stand-ins' StorageClasses there until `clean_up` is closed.

    The controllers can read everything. They can write only where a `permit` lets them, so that they leave the
    workloads of other tests alone.
    """
    programs = core_of(plane)
    node = NODE.new(NODE_NAME, metadata={"labels": NODE_LABELS})

    def leave() -> None:
        programs.workload_users -= 1
        if not programs.workload_users:
            programs.kill(WORKLOAD_CONTROLLERS)
            admin.delete(node)
            for each in admin.list(STORAGE_CLASS):
                if each["provisioner"] == PROVISIONER:
                    admin.delete(each)

    programs.workload_users += 1
    clean_up.callback(leave)
    if programs.workload_users > 1:
        return
    status = {
        "conditions": [{"type": "Ready", "status": "True"}],
        "addresses": [{"type": "InternalIP", "address": NODE_IP}],
    }
    admin.create(node | {"status": status})
    admin.patch(node, {"spec": {"taints": None}})  # admission marks each new Node as not ready
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]
    reader = CLUSTER_ROLE.new(WORKLOAD_CONTROLLERS, rules=rules)
    kubeconfig = plane.service_account(WORKLOAD_CONTROLLERS, role=reader, namespace=ACCOUNT.namespace)
    limits = "--kube-api-qps=500", "--kube-api-burst=500"
    spawn_controller_manager(plane, kubeconfig, _CONTROLLERS, *limits, name=WORKLOAD_CONTROLLERS)


def permit(namespace: str) -> Object:
    """The binding that lets the controllers write in this namespace, or everywhere if it is empty."""
    role = {"apiGroup": CLUSTER_ROLE.group, "kind": CLUSTER_ROLE.name, "name": "cluster-admin"}
    kind = ROLE_BINDING if namespace else CLUSTER_ROLE_BINDING
    subject = {"kind": SERVICE_ACCOUNT.name, "name": ACCOUNT.name, "namespace": ACCOUNT.namespace}
    return kind.new(WORKLOAD_CONTROLLERS, namespace=namespace, roleRef=role, subjects=[subject])
