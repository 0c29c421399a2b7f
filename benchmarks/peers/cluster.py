"""What every work needs of its control plane."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from kit import Kind
from kit.testing import ControlPlane

T = TypeVar("T")

NAMESPACE = Kind("v1", "Namespace")
# Some contestants ask for gzip and some do not. With it off, all are sent the same bytes.
API_SERVER_FLAGS = ("--feature-gates=APIResponseCompression=false",)


def account(plane: ControlPlane, name: str, namespace: str) -> Path:
    """The kubeconfig of a service account that may do anything. The audit log counts its requests."""
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    role = Kind("rbac.authorization.k8s.io/v1", "ClusterRole").new("contestant", rules=rules)
    return plane.service_account(name, role=role, namespace=namespace)


def for_each(function: Callable[[T], object], items: Iterable[T]) -> None:
    def call(item: T) -> None:
        function(item)

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(call, items))
